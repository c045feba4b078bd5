#include "checker/data/resize.hpp"

#include "base/core/tensor_spec.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

namespace gradcheck {
namespace {

using Source = TensorSpec::Source;

/// The value with `change` applied to each of its integers, in reading order.
template <class Change> Value with_integers(const Value& value, const Change& change) {
    if (value.is<Index>()) {
        return change(value.integer());
    }
    if (!value.is<Value::List>()) {
        return value;
    }
    Value::List items;
    for (const Value& item : value.list()) {
        items.push_back(with_integers(item, change));
    }
    return items;
}

/// Replaces each extent by what `visit` returns for it.
template <class Visit> void visit_extents(Case& spec, const Visit& visit) {
    for (Input& input : spec.inputs) {
        for (std::size_t i = 0; i < input.tensors.size(); ++i) {
            const std::string name =
                input.is_list ? fmt::format("{}[{}]", input.name, i) : input.name;
            Shape& shape = input.tensors[i].shape;
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                shape[axis] = visit(Extent{shape[axis], false, name, axis});
            }
        }
    }
    const auto visit_attributes = [&](Attrs& attrs) {
        for (auto& entry : attrs) {
            std::size_t position = 0;
            entry.second = with_integers(entry.second, [&](Index integer) {
                return visit(Extent{integer, true, entry.first, position++});
            });
        }
    };
    visit_attributes(spec.attrs);
    for (GraphNode& node : spec.graph) {
        visit_attributes(node.attrs);
    }
}

void fit(TensorSpec& tensor, const Shape& shape, bool keep_last) {
    tensor.shape = shape;
    if (tensor.source != Source::given || tensor.values.shape() == shape) {
        return;
    }
    const Tensor old = std::exchange(tensor.values, {});
    const Shape& before = old.shape();
    if (old.size() == 0 || before.size() != shape.size()) {
        tensor.source = Source::domain;
        return;
    }
    tensor.values = Tensor(old.dtype(), shape);
    const Shape strides = contiguous_strides(before);
    for (Index i = 0; i < tensor.values.size(); ++i) {
        Index from = 0;
        Index rest = i;
        for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
            const Index skipped = keep_last ? std::max<Index>(before[axis] - shape[axis], 0) : 0;
            from += (rest % shape[axis] + skipped) % before[axis] * strides[axis];
        }
        tensor.values.set(i, old.at(from));
    }
    tensor.independent = tensor.independent && tensor.values.size() <= old.size();
}

void fit_all(std::map<std::string, TensorSpec>& tensors, const std::vector<Operand>& operands,
             bool keep_last) {
    for (const Operand& operand : operands) {
        if (const auto found = tensors.find(operand.name); found != tensors.end()) {
            fit(found->second, operand.shape, keep_last);
        }
    }
}

} // namespace

std::vector<Extent> extents_of(const Case& spec) {
    std::vector<Extent> extents;
    Case copy = spec;
    visit_extents(copy, [&](const Extent& extent) { return extents.emplace_back(extent).value; });
    return extents;
}

std::optional<Case> with_extents(Case spec, DType dtype, const std::vector<Extent>& extents,
                                 bool keep_last) {
    spec.recorded.clear();
    std::size_t next = 0;
    visit_extents(spec, [&](const Extent&) { return extents[next++].value; });
    const auto each_input = [&spec](bool indices, const auto& change) {
        for (Input& input : spec.inputs) {
            for (TensorSpec& tensor : input.tensors) {
                if ((is_discrete(tensor) && tensor.dtype != DType::boolean) == indices) {
                    change(tensor);
                }
            }
        }
    };
    // The rules read indices, which may no longer be in range, and no other data.
    const auto fit_values = [&](TensorSpec& tensor) { fit(tensor, tensor.shape, keep_last); };
    each_input(true, fit_values);
    std::optional<Call> call = try_resolve(spec, dtype);
    for (const Source source : {Source::constant, Source::domain}) {
        bool changed_any = false;
        each_input(true, [&](TensorSpec& tensor) {
            if (!call && tensor.source != Source::domain &&
                (source == Source::domain || tensor.source == source)) {
                tensor = {.shape = tensor.shape,
                          .source = source,
                          .dtype = tensor.dtype,
                          .memory = tensor.memory};
                changed_any = true;
            }
        });
        call = changed_any ? try_resolve(spec, dtype) : call;
    }
    if (!call) {
        return std::nullopt;
    }
    each_input(false, fit_values);
    fit_all(spec.directions, call->inputs, keep_last);
    fit_all(spec.grad_outputs, call->outputs, keep_last);
    if (!call->definition) {
        // Only the device knows the outputs' shapes.
        for (auto& [name, tensor] : spec.grad_outputs) {
            fit(tensor, {}, false);
        }
    }
    return spec;
}

std::optional<Call> try_resolve(const Case& spec, DType dtype) {
    try {
        return resolve(spec, dtype);
    } catch (const Error&) {
        return std::nullopt;
    }
}

double work_of(const Call& call) {
    double work = 0;
    for (const auto* operands : {&call.inputs, &call.outputs}) {
        for (const Operand& operand : *operands) {
            work += static_cast<double>(element_count(operand.shape));
        }
    }
    for (const Node& node : call.nodes) {
        work += work_of(node.call);
    }
    if (call.definition && call.nodes.empty()) {
        work += call.definition->scratch_elements(call) / 4 +
                static_cast<double>(element_count(call.definition->pieces(call))) / 16;
    }
    return work;
}

} // namespace gradcheck
