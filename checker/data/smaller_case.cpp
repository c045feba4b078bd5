#include "checker/data/smaller_case.hpp"

#include "checker/data/resize.hpp"

#include <functional>
#include <set>

namespace gradcheck {
namespace {

using Resize = std::function<Index(Index)>;

/// Smaller integers among the attributes are axes, strides or the like, and not sizes.
std::optional<Case> with_sizes(Case spec, DType dtype, const Resize& resize, bool attributes) {
    spec.grad_outputs.clear();
    spec.directions.clear();
    std::vector<Extent> extents = extents_of(spec);
    for (Extent& extent : extents) {
        if (!extent.is_attribute || (attributes && extent.value > static_cast<Index>(max_rank))) {
            extent.value = resize(extent.value);
        }
    }
    return with_extents(spec, dtype, extents);
}

} // namespace

std::optional<Case> smaller_case(const Case& spec, DType dtype) {
    const Call call = resolve(spec, dtype);
    std::set<Index, std::greater<>> sizes;
    for (const auto* operands : {&call.inputs, &call.outputs}) {
        for (const Operand& operand : *operands) {
            sizes.insert(operand.shape.begin(), operand.shape.end());
        }
    }
    const auto weight = [](const Call& candidate) {
        Index total = 0;
        for (const Operand& operand : candidate.inputs) {
            total += element_count(operand.shape);
        }
        return total + element_count(candidate.outputs[0].shape);
    };
    // Halving keeps groups and heads dividing; a size may have to go with all the larger ones.
    const auto half = [](Index size) { return size % 2 == 0 ? size / 2 : (size + 1) / 2; };
    for (const Index largest : sizes) {
        const Resize alone = [&](Index size) { return size == largest ? half(size) : size; };
        const Resize together = [&](Index size) { return size >= largest ? half(size) : size; };
        for (const Resize& resize : {alone, together}) {
            for (const bool attributes : {true, false}) {
                auto smaller =
                    largest > 2 ? with_sizes(spec, dtype, resize, attributes) : std::nullopt;
                if (smaller && weight(resolve(*smaller, dtype)) < weight(call)) {
                    return smaller;
                }
            }
        }
    }
    return std::nullopt;
}

} // namespace gradcheck
