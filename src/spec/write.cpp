#include "spec/write.hpp"

#include "base/core/text.hpp"
#include "spec/policies.hpp"
#include "spec/tensors.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace gradcheck {
namespace spec {
namespace {

using Source = TensorSpec::Source;

/// Adds a given tensor's source to its object.
using WriteGiven =
    std::function<void(Json&, const std::string& key, const std::string& name, const Tensor&)>;

Json number(double x) {
    if (!std::isfinite(x)) {
        return std::isnan(x) ? "nan" : x > 0 ? "inf" : "-inf";
    }
    return is_whole(x) ? Json(static_cast<Index>(x)) : Json(x);
}

Json nested(const Shape& shape, std::size_t axis, const double*& next) {
    if (axis == shape.size()) {
        return number(*next++);
    }
    Json list = Json::array();
    for (Index i = 0; i < shape[axis]; ++i) {
        list.push_back(nested(shape, axis + 1, next));
    }
    return list;
}

Json values_json(const Tensor& tensor) {
    const std::vector<double> values = tensor.values();
    const double* next = values.data();
    return values.empty() ? Json::array() : nested(tensor.shape(), 0, next);
}

Json value_json(const Value& value) {
    if (value.is<Value::List>()) {
        Json list = Json::array();
        for (const Value& item : value.list()) {
            list.push_back(value_json(item));
        }
        return list;
    }
    return value.is<bool>()          ? Json(value.flag())
           : value.is<Index>()       ? Json(value.integer())
           : value.is<double>()      ? number(value.number())
           : value.is<std::string>() ? Json(value.word())
                                     : Json();
}

/// Keys that hold their default are left out.
void put(Json& object, const char* key, Json value) {
    if (value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty()) {
        object[key] = std::move(value);
    }
}

template <class List, class Write> Json list_of(const List& list, Write write) {
    Json all = Json::array();
    for (const auto& item : list) {
        all.push_back(write(item));
    }
    return all;
}

Json dtype_json(DType dtype) { return std::string(name(dtype)); }
Json dtype_json_if(std::optional<DType> dtype) { return dtype ? dtype_json(*dtype) : Json(); }

Json attrs_json(const Attrs& attrs) {
    Json object = Json::object();
    for (const auto& [name, value] : attrs) {
        if (!value.is_null()) {
            object[name] = value_json(value);
        }
    }
    return object;
}

Json node_json(const GraphNode& node) {
    Json object{{"op", node.op}, {"inputs", Json::object()}};
    for (const GraphNode::Argument& argument : node.inputs) {
        object["inputs"][argument.port] = argument.number    ? number(*argument.number)
                                          : argument.is_list ? Json(argument.names)
                                                             : Json(argument.names.at(0));
    }
    put(object, "attrs", attrs_json(node.attrs));
    put(object, "dtype", dtype_json_if(node.dtype));
    put(object, "as", node.name);
    return object;
}

Json rule_json(const PolicyRule& rule) {
    Json object = Json::object();
    const auto put_optional = [&](const char* key, const auto& value) {
        put(object, key, value ? Json(*value) : Json());
    };
    put(object, "dtypes", list_of(rule.dtypes, dtype_json));
    put(object, "ops", rule.ops);
    put(object, "orders", rule.orders);
    put(object, "tier", rule.tier && !rule.tolerance ? std::string(name(*rule.tier)) : "");
    put(object, "accumulator", dtype_json_if(rule.accumulator));
    put_optional("truncate_every", rule.truncate_every);
    put_optional("operand_bits", rule.operand_bits);
    put_optional("flush_to_zero", rule.flush_to_zero);
    put_optional("flush_inputs", rule.flush_inputs);
    put_optional("library_error", rule.library_error);
    put_optional("exact_probes", rule.exact_probes);
    put(object, "fp8_overflow", rule.fp8_overflow ? std::string(name(*rule.fp8_overflow)) : "");
    put(object, "kinks", rule.kinks ? std::string(name(*rule.kinks)) : "");
    put(object, "tensor_cores", rule.tensor_cores ? std::string(name(*rule.tensor_cores)) : "");
    put_optional("fast_math", rule.fast_math);
    if (rule.tolerance) {
        object["atol"] = number(rule.tolerance->atol);
        object["rtol"] = number(rule.tolerance->rtol);
        put(object, "ulp", rule.tolerance->ulp == 0 ? Json() : number(rule.tolerance->ulp));
    }
    return object;
}

/// Without the rules for other ops, whose names may mean nothing outside their own file.
Json tolerance_json(const Case& spec) {
    const auto is_foreign = [&](const std::string& op) {
        return op != (spec.op.empty() ? unnamed_graph : spec.op) &&
               std::ranges::count(spec.graph, op, &GraphNode::op) == 0;
    };
    Policy policy{spec.tolerance.name};
    for (PolicyRule rule : spec.tolerance.rules) {
        if (std::erase_if(rule.ops, is_foreign) == 0 || !rule.ops.empty()) {
            policy.rules.push_back(std::move(rule));
        }
    }
    const Json rules = list_of(policy.rules, rule_json);
    const auto named = preset(policy.name);
    return named && list_of(named->rules, rule_json) == rules ? Json(policy.name) : rules;
}

Json known_failure_json(const KnownFailure& known) {
    Json object = Json::object();
    put(object, "device", known.device.value_or(""));
    put(object, "dtype", dtype_json_if(known.dtype));
    object["reason"] = known.reason;
    return object;
}

Json tensor_json(const TensorSpec& tensor, const std::string& key, const std::string& name,
                 const WriteGiven& write_given) {
    Json object = Json::object();
    const Shape& shape = tensor.source == Source::given ? tensor.values.shape() : tensor.shape;
    // Outside `inputs`, a case built in code may leave the shape to the operand.
    if (key == "inputs" || !shape.empty()) {
        object["shape"] = shape;
    }
    put(object, "dtype", dtype_json_if(tensor.dtype));
    const Json pair = Json::array({number(tensor.first), number(tensor.second)});
    switch (tensor.source) {
    case Source::domain: break;
    case Source::uniform: object["uniform"] = pair; break;
    case Source::normal: object["normal"] = pair; break;
    case Source::randint: object["randint"] = pair; break;
    case Source::constant: object["constant"] = number(tensor.first); break;
    case Source::given:
        write_given(object, key, name, tensor.values);
        put(object, "independent", tensor.independent ? Json(true) : Json());
        break;
    }
    if (tensor.memory.kind == Memory::Kind::permuted) {
        object["memory"] = tensor.memory.axes;
    } else if (tensor.memory.kind != Memory::Kind::contiguous) {
        object["memory"] = memory_names().at(static_cast<std::size_t>(tensor.memory.kind));
    }
    return object;
}

Json case_json(const Case& spec, const WriteGiven& write_given) {
    const std::string own_name = spec.id.substr(spec.id.find('/') + 1);
    Json object{{"name", own_name.empty() ? "case" : own_name}};
    put(object, "description", spec.description);
    put(object, "tags", spec.tags);
    put(object, "op", spec.op);
    object["inputs"] = Json::object();
    for (const Input& input : spec.inputs) {
        std::size_t position = 0;
        Json tensors = list_of(input.tensors, [&](const TensorSpec& tensor) {
            const std::string name =
                input.is_list ? fmt::format("{}[{}]", input.name, position++) : input.name;
            return tensor_json(tensor, "inputs", name, write_given);
        });
        object["inputs"][input.name] = std::move(input.is_list ? tensors : tensors.at(0));
    }
    put(object, "attrs", attrs_json(spec.attrs));
    put(object, "graph", list_of(spec.graph, node_json));
    put(object, "outputs", spec.outputs);
    put(object, "dtypes", spec.dtypes == Case().dtypes ? Json() : list_of(spec.dtypes, dtype_json));
    for (const auto& [output, dtype] : spec.output_dtypes) {
        object["output_dtypes"][output] = dtype_json(dtype);
    }
    put(object, "order", spec.order == Case().order ? Json() : Json(spec.order));
    if (spec.modes != Case().modes) {
        object["modes"] = list_of(spec.modes, [](Mode mode) { return Json(name(mode)); });
    }
    if (spec.wrt) {
        object["wrt"] = *spec.wrt;
    }
    put(object, "seed", spec.seed == 0 ? Json() : Json(spec.seed));
    for (const auto& [key, tensors] :
         {std::pair{"grad_outputs", &spec.grad_outputs}, std::pair{"directions", &spec.directions},
          std::pair{"recorded", &spec.recorded}}) {
        for (const auto& [name, tensor] : *tensors) {
            object[key][name] = tensor_json(tensor, key, name, write_given);
        }
    }
    put(object, "expect_error", spec.expect_error ? std::string(name(*spec.expect_error)) : "");
    put(object, "tolerance", tolerance_json(spec));
    put(object, "known_failures", list_of(spec.known_failures, known_failure_json));
    return object;
}

/// A line for each child of the outer `levels`, if it has an object among its children.
std::string laid_out(const Json& json, int levels, const std::string& indent = "") {
    if (!json.is_structured()) {
        return json.dump(-1, ' ', false, Json::error_handler_t::replace);
    }
    const bool broken =
        levels > 0 &&
        (indent.empty() || std::any_of(json.begin(), json.end(),
                                       [](const Json& child) { return child.is_object(); }));
    const std::string inner = indent + "  ";
    std::string text = json.is_object() ? "{" : "[";
    for (auto at = json.begin(); at != json.end(); ++at) {
        text += at == json.begin() ? "" : broken ? "," : ", ";
        text += broken ? "\n" + inner : "";
        text += json.is_object() ? laid_out(at.key(), 0) + ": " : "";
        text += laid_out(*at, levels - 1, inner);
    }
    return text + (broken ? "\n" + indent : "") + (json.is_object() ? "}" : "]");
}

std::string file_text(const Case& spec, const WriteGiven& write_given) {
    Json root{{"version", 1}};
    const std::size_t slash = spec.id.find('/');
    put(root, "name", slash == std::string::npos ? "" : spec.id.substr(0, slash));
    root["cases"].push_back(case_json(spec, write_given));
    return laid_out(root, 4) + "\n";
}

} // namespace

std::string spec_text(const Case& spec, const TensorFiles& files) {
    return file_text(spec,
                     [&](Json& object, const auto& key, const auto& name, const Tensor& values) {
                         object["file"] = files(key, name, values);
                     });
}

} // namespace spec

std::string spec_text(const Case& spec) {
    return spec::file_text(spec,
                           [](spec::Json& object, const auto&, const auto&, const Tensor& values) {
                               object["values"] = spec::values_json(values);
                           });
}

std::string spec::case_summary(const Case& spec) {
    constexpr Index most_values = 32;
    const auto elide = [](spec::Json& object, const auto&, const auto&, const Tensor& values) {
        object["values"] = values.size() <= most_values
                               ? spec::values_json(values)
                               : spec::Json(fmt::format("({} values)", values.size()));
    };
    return spec::laid_out(spec::case_json(spec, elide), 2);
}

std::string policy_text(const Policy& policy) {
    spec::Json root{{"kind", "policy"}, {"version", 1}};
    spec::put(root, "name", policy.name);
    root["rules"] = spec::list_of(policy.rules, spec::rule_json);
    return spec::laid_out(root, 2) + "\n";
}

} // namespace gradcheck
