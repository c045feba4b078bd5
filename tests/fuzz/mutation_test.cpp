#include "core/random.hpp"
#include "readers.hpp"
#include "spec/document.hpp"

#include <doctest/doctest.h>

#include <array>

using namespace gradcheck;

namespace {

/// Replaces a number or a word, which keeps the syntax and so reaches the checks behind it.
std::string damaged(std::string text, std::uint64_t stream) {
    constexpr std::array values{"0",    "-1",   "1.5",  "9",    "4294967296", "9223372036854775807",
                                "[]",   "{}",   "null", "true", "1e308",      "\"x\"",
                                "\"\"", "[[1]]"};
    const std::size_t start = text.find_first_of(":[(,", random_bits(stream, 0) % text.size()) + 1;
    const std::size_t end = std::min(text.find_first_of(",])}", start), text.size());
    return text.replace(start, end - start, values.at(random_bits(stream, 1) % values.size()));
}

} // namespace

TEST_CASE("a damaged file is refused, or read so that it can be written again") {
    for (const auto& [name, read] : readers()) {
        const std::string file = name == "npy" ? "x.npy" : name + ".json";
        const std::string clean = spec::read_text("tests/data/v1/" + file);
        read(clean);
        int refused = 0;
        for (int seed = 0; seed < 1000; ++seed) {
            const std::string text = damaged(clean, substream(seed, name));
            CAPTURE(text);
            try {
                read(text);
            } catch (const Error&) {
                ++refused;
            }
        }
        CHECK(refused > 100);
    }
}
