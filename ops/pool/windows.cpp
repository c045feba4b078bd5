#include "ops/pool/windows.hpp"

namespace gradcheck {
namespace {

Shape as_planes(const Shape& shape) {
    return {element_count(std::span(shape).first(shape.size() - 2)), shape.rbegin()[1],
            shape.back()};
}

} // namespace

Windows::Windows(const Call& call, const std::vector<Index>& rows,
                 const std::vector<Index>& columns) {
    const Shape image = as_planes(call.shape("x"));
    const Shape result = as_planes(call.outputs[0].shape);
    const Index row_taps = std::ssize(rows) / result[1];
    const Index column_taps = std::ssize(columns) / result[2];
    pixels = image[1] * image[2];
    outputs = result[1] * result[2];
    taps = row_taps * column_taps;
    for (Index output = 0; output < outputs; ++output) {
        for (Index tap = 0; tap < taps; ++tap) {
            const Index row = rows[output / result[2] * row_taps + tap / column_taps];
            const Index column = columns[output % result[2] * column_taps + tap % column_taps];
            sources.push_back(row < 0 || column < 0 ? -1 : row * image[2] + column);
        }
    }
}

Array Windows::gather(const Array& x) const {
    return reshape(take(x, 1, sources), {x.size(0), outputs, taps});
}

Array Windows::scatter(const Array& terms) const {
    const Index planes = terms.size(0);
    return scatter_sum(
        reshape(broadcast_to(terms, {planes, outputs, taps}), {planes, outputs * taps}), 1, sources,
        pixels);
}

Array Windows::by_planes(Arrays operands, const Shape& shape,
                         const std::function<Array(const Arrays&)>& body) {
    for (Array& operand : operands) {
        const Shape planes = as_planes(operand.shape());
        operand = reshape(operand, {planes[0], planes[1] * planes[2]});
    }
    return reshape(by_rows(operands, [&](const Arrays& block) { return Arrays{body(block)}; })[0],
                   shape);
}

Shape PlaneOp::pieces(const Call& call) const { return as_planes(call.outputs[0].shape); }

Shape PlaneOp::readers(const Call& call, Place input) const {
    return {unravel(input.position, as_planes(call.shape("x")))[0]};
}

Shape PlaneOp::writers(const Call& call, std::size_t /*output*/, Index position) const {
    return unravel(position, pieces(call));
}

SecondOrder PlaneOp::double_backward(const Call& call, const Named& /*in*/, const Arrays& /*gy*/,
                                     const Named& v) const {
    return {Named(call), forward(call, v)};
}

void PlaneOp::require_image(const Call& call) {
    require_rank(call, "x", 3, 4);
    if (image_size(call, 0) * image_size(call, 1) == 0) {
        refuse_shape(call, "x", "at least one row and one column");
    }
}

void PlaneOp::add_result(Call& call, const Shape& size) {
    Shape shape = call.shape("x");
    std::copy(size.begin(), size.end(), shape.end() - 2);
    add_output(call, shape);
}

} // namespace gradcheck
