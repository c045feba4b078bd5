#include "checker/smaller_case.hpp"

#include <functional>
#include <set>

namespace gradcheck {
namespace {

using Resize = std::function<Index(Index)>;

/// Smaller integers are axes, strides or the like, and not sizes.
Value resized(const Value& value, const Resize& resize) {
    if (value.is<Index>()) {
        return value.integer() > static_cast<Index>(max_rank) ? resize(value.integer()) : value;
    }
    if (!value.is<Value::List>()) {
        return value;
    }
    Value::List items;
    for (const Value& item : value.list()) {
        items.push_back(resized(item, resize));
    }
    return items;
}

void resize_attributes(Attrs& attrs, const Resize& resize) {
    for (auto& [name, value] : attrs) {
        value = resized(value, resize);
    }
}

void resize_tensor(TensorSpec& tensor, const Resize& resize) {
    const Shape before = tensor.shape;
    for (Index& size : tensor.shape) {
        size = resize(size);
    }
    if (tensor.dtype && tensor.dtype != DType::boolean &&
        (before != tensor.shape || tensor.source != TensorSpec::Source::given)) {
        tensor.source = tensor.source == TensorSpec::Source::constant ? tensor.source
                                                                      : TensorSpec::Source::domain;
    } else if (tensor.source == TensorSpec::Source::given) {
        tensor.values =
            Tensor(tensor.values.contiguous(), tensor.shape, contiguous_strides(before), 0).clone();
    }
}

std::optional<Case> with_sizes(Case spec, DType dtype, const Resize& resize, bool attributes) {
    spec.grad_outputs.clear();
    spec.directions.clear();
    spec.recorded.clear();
    for (Input& input : spec.inputs) {
        for (TensorSpec& tensor : input.tensors) {
            resize_tensor(tensor, resize);
        }
    }
    if (attributes) {
        resize_attributes(spec.attrs, resize);
        for (GraphNode& node : spec.graph) {
            resize_attributes(node.attrs, resize);
        }
    }
    try {
        resolve(spec, dtype);
    } catch (const Error&) {
        return std::nullopt;
    }
    return spec;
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
