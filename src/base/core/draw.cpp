#include "base/core/draw.hpp"

#include "base/core/random.hpp"

namespace gradcheck {

Tensor sample_draw(const Operand& output, std::uint64_t stream) {
    const Draw& draw = *output.draw;
    std::vector<double> values(element_count(output.shape));
    fill_uniform(stream, 0, values);
    for (double& value : values) {
        value = draw.law == Draw::Law::uniform ? draw.low + (draw.high - draw.low) * value
                                               : static_cast<double>(value < draw.chance);
    }
    return Tensor::from_values(output.dtype, output.shape, values);
}

} // namespace gradcheck
