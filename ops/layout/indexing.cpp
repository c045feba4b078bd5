#include "ops/layout/indexing.hpp"

#include "ops/common/sketching.hpp"

#include <gradcheck/rules.hpp>

namespace gradcheck {

void require_index_within(const Call& call, const std::string& other, Index spared) {
    const Shape& bounds = call.shape(other);
    require_rank(call, "index", bounds.size(), bounds.size());
    for (Index axis = 0; axis < std::ssize(bounds); ++axis) {
        if (axis != spared && call.shape("index")[axis] > bounds[axis]) {
            refuse_shape(call, "index",
                         "sizes within those of '" + other + "', " + to_string(bounds));
        }
    }
}

void resolve_index(Call& call) {
    const Shape& x = call.shape("x");
    const Index axis = resolve_axis(call, "axis", x.size());
    require_index_within(call, "x", axis);
    call.inputs[1].domain = {0, x.empty() ? 1 : static_cast<double>(x[axis])};
}

Index indexed(const Call& call, Shape at, Terms& terms) {
    if (!at.empty()) {
        at[call.attr("axis").integer()] = terms.read_index(1, ravel(at, call.shape("index")));
    }
    return ravel(at, call.shape("x"));
}

std::vector<Index> positions_in(const Shape& shape, const Shape& box, Index axis,
                                const std::vector<Index>& indices) {
    const Shape strides = contiguous_strides(shape);
    std::vector<Index> positions(element_count(box));
    for (Index i = 0; i < std::ssize(positions); ++i) {
        Index rest = i;
        for (Index a = std::ssize(box); a-- > 0; rest /= box[a]) {
            positions[i] += (a == axis ? indices[i] : rest % box[a]) * strides[a];
        }
    }
    return positions;
}

std::vector<Index> indexed_positions(const Call& call, const Named& in) {
    return positions_in(call.shape("x"), call.shape("index"), call.attr("axis").integer(),
                        in["index"].indices());
}

Shape sketch_indexing(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(1, 5), 1);
    const std::size_t axis = sketch.choice(std::ssize(shape));
    Shape index = shape;
    for (Index& size : index) {
        size -= size > 1 && sketch.choice(4) == 3 ? 1 : 0;
    }
    index[axis] = sketch.size();
    sketch.input("x", shape);
    sketch.input("index", index);
    sketch.attribute("axis", spelled(sketch, axis, shape.size()));
    return index;
}

} // namespace gradcheck
