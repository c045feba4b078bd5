#include "base/core/layout.hpp"

#include <algorithm>

namespace gradcheck {

Layout lay_out(const Shape& shape, const Memory& memory) {
    Layout layout{contiguous_strides(shape)};
    Index step = 1;
    switch (memory.kind) {
    case Memory::Kind::contiguous: break;
    case Memory::Kind::shifted: layout.offset = 1; break;
    case Memory::Kind::broadcast:
        if (!shape.empty()) {
            layout.strides[0] = 0;
        }
        break;
    case Memory::Kind::permuted:
        for (std::size_t i = memory.axes.size(); i-- > 0;) {
            layout.strides.at(memory.axes[i]) = step;
            step *= std::max<Index>(shape[memory.axes[i]], 1);
        }
        break;
    case Memory::Kind::strided:
        // One more than a dense stride on every axis, so that no two axes can be joined.
        layout.offset = 1;
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            layout.strides[axis] = step + 1;
            step = (step + 1) * std::max<Index>(shape[axis], 1);
        }
        break;
    }
    if (element_count(shape) > 0) {
        layout.extent = 1;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            layout.extent += (shape[axis] - 1) * layout.strides[axis];
        }
    }
    return layout;
}

Call without_strides(Call call) {
    for (auto* operands : {&call.inputs, &call.outputs}) {
        for (Operand& operand : *operands) {
            operand.memory = {};
        }
    }
    return call;
}

} // namespace gradcheck
