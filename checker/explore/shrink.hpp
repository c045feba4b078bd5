#pragma once

#include "checker/explore/subject.hpp"

#include <set>

namespace gradcheck::exploring {

struct Shrunk {
    Failure failure;
    /// The features without which the small case does not fail in that way.
    std::set<std::string> needs;
};

/// `result` is the verdict on `spec`, a complete case.
Shrunk shrink(const Case& spec, const Result& result, const Subject& subject);

} // namespace gradcheck::exploring
