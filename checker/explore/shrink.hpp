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

/// The failing case without the features that the failure does not need. It keeps its order, and
/// its sizes unless it has many given values.
Case plainer(const Case& spec, const Subject& subject);

} // namespace gradcheck::exploring
