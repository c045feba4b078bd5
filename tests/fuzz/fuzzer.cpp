// libFuzzer's entry point, for the reader that GRADCHECK_READER names. scripts/fuzz runs it.

#include "readers.hpp"

#include <gradcheck/error.hpp>

#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    static const char* const name = std::getenv("GRADCHECK_READER");
    try {
        readers().at(name == nullptr ? "spec" : name)({bytes, size});
        return 0;
    } catch (const gradcheck::Error&) {
        return 0;
    }
}
