#pragma once

#include "checker/explore/aim.hpp"

#include <gradcheck/case.hpp>
#include <gradcheck/recipe.hpp>

namespace gradcheck::exploring {

/// Where cases come from.
struct Source {
    Case base; ///< What every case shares: the op or the graph, and any fixed attributes.
    Recipe recipe;
    std::vector<Input> fixed; ///< Inputs that stand for attributes, and so never vary.
    double held_work = 0;     ///< Of inputs that keep their shapes, which no limit counts.
};

/// From the op's recipe, or else from what its ports and attributes suggest. Throws Error.
Source source_for(const std::string& op);
/// An axis whose size is among `held` keeps it.
Source source_like(const Case& example, const Shape& held = {});

/// Whether an input of a device's own op that is positive in the example is not in `spec`, which
/// may then lie outside the op's domain.
bool leaves_signs_of(const Case& example, const Case& spec);

/// By port, what the op's recipe says of the values in its plainest case. Empty if it has none.
std::map<std::string, Values> declared_values(const std::string& op);

/// What one attempt at a case depends on.
struct Attempt {
    Aim aim = Aim::attributes;
    DType dtype = DType::fp64;
    Index turn = 0; ///< How many cases of this aim came before, so that each axis gets its turn.
    std::uint64_t stream = 0;
    double plainness = 0; ///< The chance that a choice is simply the plainest.
};

/// None if the op's rules refuse it, if it is too large, or if the aim finds nothing to work on.
std::optional<Case> generate(const Source& source, const Attempt& attempt);

} // namespace gradcheck::exploring
