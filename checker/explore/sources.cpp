// Recipes for what has none: an op from its ports and attributes, or a case from its shapes.

#include "base/core/tensor_spec.hpp"
#include "base/core/text.hpp"
#include "checker/explore/generator.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradcheck::exploring {
namespace {

/// The ways in which a further input usually relates to the first.
Shape related_shape(Sketch& sketch, const Shape& first) {
    if (first.empty()) {
        return first;
    }
    switch (sketch.choice(9)) {
    case 1: return {first.back()};
    case 2: return {first[first.size() > 1 ? 1 : 0]};
    case 3: return {first.begin(), first.end() - 1};
    case 4: return {sketch.size(1), first.back()};
    case 5: return {first.back(), sketch.size(1)};
    case 6: return {};
    case 7: return {1};
    case 8: return sketch.sizes(sketch.rank(1, 4), 1);
    default: return first;
    }
}

Value guessed_value(Sketch& sketch, const Attribute& attribute, const Shape& shape) {
    if (!attribute.required && !sketch.flag()) {
        return {};
    }
    if (attribute.type == Attribute::Type::number) {
        return sketch.one_of({0.5, 0.1, 2.0, 1.0, -0.5});
    }
    const auto integer = [&] { return sketch.one_of<Index>({1, 0, 2, -1, 3}); };
    if (attribute.type == Attribute::Type::integer || sketch.flag()) {
        return integer();
    }
    return sketch.flag() ? shape : Shape{integer(), integer()};
}

void guess(const OpInfo& info, Sketch& sketch) {
    const Shape first = sketch.sizes(sketch.rank());
    for (const Port& port : info.inputs) {
        for (int count = port.list ? sketch.one_of({2, 1, 3}) : 1; count > 0; --count) {
            sketch.input(port.name,
                         &port == info.inputs.data() ? first : related_shape(sketch, first));
        }
    }
    for (const Attribute& attribute : info.attributes) {
        if (attribute.type != Attribute::Type::flag && attribute.type != Attribute::Type::word) {
            sketch.attribute(attribute.name, guessed_value(sketch, attribute, first));
        }
    }
}

/// None if it is drawn from a law that has no least value of its own.
std::optional<double> least_of(const TensorSpec& tensor) {
    using enum TensorSpec::Source;
    if (tensor.source == given && tensor.values.size() > 0) {
        return std::ranges::min(tensor.values.values());
    }
    return tensor.source == uniform ? std::optional(tensor.first) : std::nullopt;
}

/// Data that keeps to one sign is taken to have to.
std::optional<Values> values_like(const TensorSpec& tensor) {
    return least_of(tensor) >= 0 ? std::optional(Values{.least = 0, .zero = false}) : std::nullopt;
}

/// Takes the plainest of every choice, and notes what is said of each input.
class ValuesRecorder final : public Sketch {
  public:
    std::map<std::string, Values> declared;

    Index size(Index least) override { return std::max<Index>(least, 2); }
    Index choice(Index /*count*/) override { return 0; }
    void input(const std::string& port, Shape /*shape*/, std::optional<Values> values) override {
        declared[port] = values.value_or(Values{});
    }
    void attribute(const std::string& /*name*/, Value /*value*/) override {}
};

/// The inputs that carry an attribute of the op, or of a node.
std::set<std::string> attribute_inputs(const Case& example) {
    const Call call = resolve(example, example.dtypes.at(0));
    std::set<std::string> names;
    for (const Operand& input : call.inputs) {
        if (input.role == Operand::Role::attribute) {
            names.insert(input.port);
        }
    }
    for (const Node& node : call.nodes) {
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            if (node.call.inputs[i].role == Operand::Role::attribute) {
                names.insert(call.inputs.at(node.arguments[i]).port);
            }
        }
    }
    return names;
}

void vary(const Case& example, const Shape& held, Sketch& sketch) {
    std::map<std::string, Values> declared = declared_values(example.op);
    for (auto& [port, values] : declared) {
        values.score_axis.reset(); // It depends on attributes that the example may set otherwise.
    }
    const bool tries_other_signs =
        example.graph.empty() && !find_op(example.op) && sketch.choice(3) == 2;
    std::map<Index, Index> sizes{{1, 1}};
    for (const Index size : held) {
        sizes[size] = size;
    }
    for (const Input& input : example.inputs) {
        for (const TensorSpec& tensor : input.tensors) {
            Shape shape = tensor.shape;
            for (Index& size : shape) {
                if (!sizes.contains(size)) {
                    // Leaving one alone now and then gets past a size that may not change.
                    const Index other = sketch.size(1);
                    sizes[size] = sketch.choice(4) == 3 ? size : other;
                }
                size = sizes[size];
            }
            sketch.input(input.name, shape,
                         declared.contains(input.name) ? declared[input.name]
                         : tries_other_signs           ? std::nullopt
                                                       : values_like(tensor));
        }
    }
}

} // namespace

std::map<std::string, Values> declared_values(const std::string& op) {
    ValuesRecorder recorder;
    if (const Recipe recipe = find_recipe(op)) {
        recipe(recorder);
    }
    return recorder.declared;
}

bool leaves_signs_of(const Case& example, const Case& spec) {
    if (!example.graph.empty() || find_op(example.op)) {
        return false;
    }
    for (const Input& input : spec.inputs) {
        const auto own = std::ranges::find(example.inputs, input.name, &Input::name);
        for (std::size_t i = 0; own != example.inputs.end() && i < input.tensors.size(); ++i) {
            const TensorSpec& tensor = input.tensors[i];
            const bool is_constant = tensor.source == TensorSpec::Source::constant;
            if (values_like(own->tensors.at(i)) && !is_discrete(tensor) &&
                (is_constant ? tensor.first : least_of(tensor).value_or(0)) <= 0) {
                return true;
            }
        }
    }
    return false;
}

Source source_for(const std::string& op) {
    const std::shared_ptr<const Op> found = catalogue_op(op);
    const Recipe recipe = find_recipe(op);
    return {{.op = op},
            recipe ? recipe : [found](Sketch& sketch) { guess(found->info(), sketch); }};
}

Source source_like(const Case& example, const Shape& held) {
    const std::set<std::string> attributes = attribute_inputs(example);
    Case varying = example;
    varying.inputs.clear();
    std::vector<Input> fixed;
    double held_work = 0;
    const auto is_held = [&](Index size) {
        return size == 1 || std::ranges::count(held, size) > 0;
    };
    for (const Input& input : example.inputs) {
        (attributes.contains(input.name) ? fixed : varying.inputs).push_back(input);
        for (const TensorSpec& tensor : input.tensors) {
            if (!held.empty() && std::ranges::all_of(tensor.shape, is_held)) {
                held_work += static_cast<double>(element_count(tensor.shape));
            }
        }
    }
    return {{.id = example.id,
             .op = example.op,
             .inputs = example.inputs,
             .attrs = example.attrs,
             .graph = example.graph,
             .order = example.order,
             .wrt = example.wrt,
             .tolerance = example.tolerance,
             .output_dtypes = example.output_dtypes,
             .outputs = example.outputs,
             .modes = example.modes},
            [varying, held](Sketch& sketch) { vary(varying, held, sketch); },
            fixed,
            held_work};
}

} // namespace gradcheck::exploring
