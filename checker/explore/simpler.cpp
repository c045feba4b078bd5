#include "checker/explore/simpler.hpp"

#include "base/core/text.hpp"
#include "checker/data/inputs.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::exploring {
namespace {

using Law = TensorSpec::Source;

std::string layout_in_words(const Memory& memory) {
    switch (memory.kind) {
    case Memory::Kind::permuted:
        return "permuted (axes " + to_string(memory.axes) + " from the outermost)";
    case Memory::Kind::strided: return "strided";
    case Memory::Kind::broadcast: return "broadcast (stride 0)";
    default: return "one element past an aligned address";
    }
}

bool has_non_finite(const TensorSpec& tensor) {
    const std::vector<double> values =
        tensor.source == Law::given ? tensor.values.values() : std::vector{tensor.first};
    return std::any_of(values.begin(), values.end(), [](double x) { return !std::isfinite(x); });
}

std::string values_in_words(const TensorSpec& tensor) {
    constexpr std::size_t most_shown = 6;
    if (tensor.source == Law::constant) {
        return fmt::format("is {:g} throughout", tensor.first);
    }
    if (tensor.source == Law::normal) {
        return fmt::format("has mean {:g} and deviation {:g}", tensor.first, tensor.second);
    }
    if (tensor.source != Law::given) {
        return fmt::format("lies between {:g} and {:g}", tensor.first, tensor.second);
    }
    std::vector<std::string> shown;
    for (Index i = 0; i < tensor.values.size() && shown.size() <= most_shown; ++i) {
        shown.push_back(shown.size() < most_shown ? fmt::format("{:g}", tensor.values.at(i))
                                                  : "...");
    }
    return shown.size() == 1 ? "is " + shown[0] : "holds " + join(shown);
}

class Simplifier {
  public:
    explicit Simplifier(const Case& spec) : spec_(spec), call_(resolve(spec, spec.dtypes[0])) {}

    std::vector<Simpler> all() && {
        drop_inputs();
        reset_attributes();
        for (const Operand& operand : call_.inputs) {
            if (operand.role == Operand::Role::data) {
                reset_tensor(operand.name, operand.name,
                             [&](Case& it) -> TensorSpec& { return input_spec(it, operand); });
            }
        }
        for (const auto& entry : spec_.grad_outputs) {
            reset_tensor("g" + entry.first, "the upstream gradient of " + entry.first,
                         [&](Case& it) -> TensorSpec& { return it.grad_outputs[entry.first]; });
        }
        for (const auto& entry : spec_.directions) {
            reset_tensor("v." + entry.first, "the direction for " + entry.first,
                         [&](Case& it) -> TensorSpec& { return it.directions[entry.first]; });
        }
        if (spec_.wrt) {
            add("wrt", "only_with_subset",
                "fails with gradients for " + join(*spec_.wrt) + " alone, and passes with all")
                .wrt.reset();
        }
        return std::move(found_);
    }

  private:
    Case& add(const std::string& feature, const char* kind, const std::string& text) {
        return found_.emplace_back(Simpler{feature, {kind, text}, spec_}).spec;
    }

    static void forget(Case& spec, const std::string& name) {
        spec.directions.erase(name);
        if (spec.wrt) {
            std::erase(*spec.wrt, name);
        }
    }

    void drop_inputs() {
        if (!call_.definition || !call_.nodes.empty()) {
            return;
        }
        for (std::size_t i = 0; i < spec_.inputs.size(); ++i) {
            const Input& input = spec_.inputs[i];
            const auto& ports = call_.definition->info().inputs;
            if (std::any_of(ports.begin(), ports.end(), [&](const Port& port) {
                    return port.name == input.name && port.optional;
                })) {
                Case& without =
                    add("inputs." + input.name, "only_with_input", "passes without " + input.name);
                without.inputs.erase(without.inputs.begin() + static_cast<Index>(i));
                forget(without, input.name);
            } else if (const std::size_t count = input.tensors.size(); count > 1) {
                Case& shorter = add("inputs." + input.name, "only_with_input",
                                    fmt::format("passes without the last of the {} tensors of {}",
                                                count, input.name));
                shorter.inputs[i].tensors.pop_back();
                forget(shorter, fmt::format("{}[{}]", input.name, count - 1));
                shorter.grad_outputs.clear();
            }
        }
    }

    void reset_attributes() {
        if (!call_.definition) {
            return;
        }
        for (const auto& [name, value] : spec_.attrs) {
            Case& plain = add("attrs." + name, "only_with_attribute",
                              fmt::format("fails with {} {}, and passes with its default", name,
                                          to_string(value)));
            plain.attrs.erase(name);
            // Its shape may change with the output's.
            for (auto& [output, tensor] : plain.grad_outputs) {
                tensor.shape = tensor.source == Law::given ? tensor.shape : Shape{};
            }
        }
    }

    template <class Find>
    void reset_tensor(const std::string& key, const std::string& name, const Find& find) {
        Case copy = spec_;
        const TensorSpec& tensor = find(copy);
        if (tensor.memory != Memory{}) {
            find(
                add("memory." + key, "only_with_layout",
                    fmt::format("only when {} is {}: passes when it is contiguous{}", name,
                                layout_in_words(tensor.memory),
                                tensor.memory.kind == Memory::Kind::shifted ? " and aligned" : "")))
                .memory = {};
        }
        if (tensor.source != Law::domain) {
            find(add((has_non_finite(tensor) ? "non_finite." : "values.") + key, "only_with_values",
                     fmt::format("fails when {} {}, and passes on ordinary values", name,
                                 values_in_words(tensor)))) = {
                .shape = tensor.shape, .dtype = tensor.dtype, .memory = tensor.memory};
        }
    }

    const Case& spec_;
    Call call_;
    std::vector<Simpler> found_;
};

} // namespace

std::vector<Simpler> simpler_cases(const Case& spec) { return Simplifier(spec).all(); }

std::set<std::string> features_of(const Case& spec) {
    std::set<std::string> features;
    for (const Simpler& simpler : simpler_cases(spec)) {
        features.insert(simpler.feature);
    }
    return features;
}

std::string shapes_in_words(const Case& spec) {
    std::vector<std::string> parts;
    for (const Operand& operand : resolve(spec, spec.dtypes[0]).inputs) {
        parts.push_back(operand.name + (parts.empty() ? " is " : " ") + to_string(operand.shape));
    }
    return join(parts);
}

} // namespace gradcheck::exploring
