#include "spec/shipped.hpp"

#include "base/core/location.hpp"
#include "spec/install_paths.hpp"

#include <gradcheck/error.hpp>

namespace gradcheck::spec {

std::string locate(const std::string& path) {
    static const std::string prefix = "@shipped";
    if (path != prefix && !path.starts_with(prefix + "/")) {
        return path;
    }
    const auto folder = this_library().parent_path();
    // Installed, and then in a build folder.
    for (const char* relative : {GRADCHECK_SPECS_FROM_LIBRARY, "shipped"}) {
        if (std::filesystem::is_directory(folder / relative)) {
            return (folder / relative).lexically_normal().string() + path.substr(prefix.size());
        }
    }
    throw Error(path + ": the shipped specs are not installed at " +
                (folder / GRADCHECK_SPECS_FROM_LIBRARY).lexically_normal().string());
}

} // namespace gradcheck::spec
