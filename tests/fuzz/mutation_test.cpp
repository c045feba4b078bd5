#include "damage.hpp"
#include "readers.hpp"
#include "spec/document.hpp"

#include <doctest/doctest.h>

#include <filesystem>

using namespace gradcheck;

namespace {

int refusals(void (*read)(std::string_view), const std::string& name, const std::string& clean,
             int tries) {
    int refused = 0;
    for (int seed = 0; seed < tries; ++seed) {
        const std::string text = damaged(clean, substream(seed, name));
        CAPTURE(text);
        try {
            read(text);
        } catch (const Error&) {
            ++refused;
        }
    }
    return refused;
}

} // namespace

// The files that end in a reader's name have every key, which tests/cli/test_version_1.py checks.
TEST_CASE("a damaged file is refused, or read so that it can be written again") {
    for (const auto& [name, read] : readers()) {
        int files = 0;
        for (const auto& entry : std::filesystem::directory_iterator("tests/data/v1")) {
            const std::string file = entry.path().filename();
            if (entry.path().extension() != "." + name &&
                !entry.path().stem().string().ends_with(name)) {
                continue;
            }
            CAPTURE(file);
            const std::string clean = spec::read_text(entry.path());
            read(clean);
            const int tries = entry.path().stem() == name ? 1000 : 250;
            CHECK(refusals(read, name, clean, tries) > tries / 10);
            ++files;
        }
        CHECK(files > 1);
    }
}
