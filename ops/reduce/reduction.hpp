#pragma once

#include "ops/common/lanes.hpp"

#include <gradcheck/rules.hpp>

namespace gradcheck {

inline OpInfo reduction_info(const char* name, const char* summary, bool multilinear = false) {
    return {name,
            "reduce",
            summary,
            {{"x"}},
            {{"axis", Attribute::Type::integers, {}, "The axes to reduce; all of them if unset."},
             {"keepdim", Attribute::Type::flag, false, "Keep each reduced axis, with size 1."}},
            multilinear};
}

/// The shape of x with size 1 on the reduced axes.
inline Shape kept_shape(const Call& call) {
    Shape shape = call.shape("x");
    for (const Index axis : call.attr("axis").integers()) {
        shape[axis] = 1;
    }
    return shape;
}

inline void resolve_reduction(Call& call) {
    const Shape axes = resolve_axes(call, "axis", call.shape("x").size());
    const Shape kept = kept_shape(call);
    Shape shape;
    for (Index axis = 0; axis < std::ssize(kept); ++axis) {
        if (call.attr("keepdim").flag() || std::count(axes.begin(), axes.end(), axis) == 0) {
            shape.push_back(kept[axis]);
        }
    }
    add_output(call, shape);
}

/// Lane i of x reduces to element i of y.
inline Lanes reduced_lanes(const Call& call) {
    return {call.shape("x"), call.attr("axis").integers()};
}

} // namespace gradcheck
