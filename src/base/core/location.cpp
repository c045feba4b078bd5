#include "base/core/location.hpp"

#include <dlfcn.h>

namespace gradcheck {

const std::filesystem::path& this_library() {
    static const std::filesystem::path path = [] {
        static const char inside = 0;
        Dl_info found{};
        dladdr(&inside, &found);
        return std::filesystem::canonical(found.dli_fname);
    }();
    return path;
}

} // namespace gradcheck
