#include "ops/reduce/reduction.hpp"

#include "ops/common/sketching.hpp"

#include <algorithm>

namespace gradcheck {

OpInfo reduction_info(const char* name, const char* summary, bool multilinear) {
    return {name,
            "reduce",
            summary,
            {{"x"}},
            {{"axis", Attribute::Type::integers, {}, "The axes to reduce; all of them if unset."},
             {"keepdim", Attribute::Type::flag, false, "Keep each reduced axis, with size 1."}},
            multilinear};
}

Shape kept_shape(const Call& call) {
    Shape shape = call.shape("x");
    for (const Index axis : call.attr("axis").integers()) {
        shape[axis] = 1;
    }
    return shape;
}

void resolve_reduction(Call& call) {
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

Lanes reduced_lanes(const Call& call) { return {call.shape("x"), call.attr("axis").integers()}; }

void sketch_reduction(Sketch& sketch, Index least, Values values, bool scores) {
    const std::size_t rank = sketch.rank(least > 1 ? 1 : 0);
    Shape axes = shuffled_axes(sketch, rank);
    const bool all = rank == 0 || sketch.choice(4) == 3;
    if (!all) {
        axes.resize(sketch.flag() ? 1 + sketch.choice(static_cast<Index>(rank)) : 1);
    }
    Shape shape(rank);
    for (std::size_t axis = 0; axis < rank; ++axis) {
        shape[axis] = sketch.size(std::count(axes.begin(), axes.end(), axis) > 0 ? least : 0);
    }
    values.score_axis = scores && rank > 0 ? std::optional<std::size_t>(axes[0]) : std::nullopt;
    sketch.input("x", shape, values);
    for (Index& axis : axes) {
        axis = spelled(sketch, axis, rank);
    }
    sketch.attribute("axis", all ? Value() : Value(axes));
}

} // namespace gradcheck
