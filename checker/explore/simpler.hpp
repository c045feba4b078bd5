#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/result.hpp>

#include <set>

namespace gradcheck::exploring {

/// A case with one of its features taken away.
struct Simpler {
    std::string feature; ///< Such as "attrs.stride", "memory.w" or "values.x".
    Finding if_needed;   ///< What it shows if this case passes where the other fails.
    Case spec;           ///< The op's rules may refuse it.
};

/// One for each feature of the case.
std::vector<Simpler> simpler_cases(const Case& spec);

std::set<std::string> features_of(const Case& spec);

/// "x is [33, 8], w is [2, 8]".
std::string shapes_in_words(const Case& spec);

} // namespace gradcheck::exploring
