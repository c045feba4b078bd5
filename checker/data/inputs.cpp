#include "checker/data/inputs.hpp"

#include "base/core/random.hpp"
#include "base/core/rounding.hpp"
#include "base/core/simd.hpp"
#include "base/core/tensor_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace gradcheck {
namespace {

using Source = TensorSpec::Source;

/// A draw narrower than this many ulps repeats so few values that its rounding errors are shared.
constexpr double least_spread_in_ulps = 8;

/// What `spec` draws for the operand, with the default made explicit.
struct Law {
    Source source;
    double first;
    double second;
    double largest = infinity; ///< The tails of a normal draw are cut off here.
};

Law law_of(const TensorSpec& spec, const Operand& operand) {
    if (spec.source != Source::domain) {
        const bool bounded = is_fp8(operand.dtype) || spec.dtype == operand.dtype;
        return {spec.source, spec.first, spec.second,
                bounded && is_floating(operand.dtype) ? format_of(operand.dtype).largest
                                                      : infinity};
    }
    if (operand.dtype == DType::boolean) {
        return {Source::randint, 0, 2};
    }
    return {is_floating(operand.dtype) ? Source::uniform : Source::randint, operand.domain.low,
            operand.domain.high};
}

/// The dtype's least value that is at least x; above it if it is 0, where log and division fail.
double round_up(DType dtype, double x) {
    const Format& format = format_of(dtype);
    const double step = ulp(format, x);
    return x == 0 ? step : std::max(std::ceil(x / step) * step, -format.largest);
}

/// The ends of a uniform draw, moved inward to values of the dtype so that rounding cannot cross
/// them. A range that holds no such value stays as it is.
std::pair<double, double> inner_bounds(const Law& law, DType dtype) {
    if (is_floating(dtype)) {
        const double low = round_up(dtype, law.first);
        const double high = -round_up(dtype, -law.second);
        if (low <= high) {
            return {low, high};
        }
    }
    return {law.first, law.second};
}

void draw_values(const Law& law, DType dtype, std::uint64_t stream, Index start,
                 std::span<double> values) {
    const auto transform = [values](auto map) {
        each(std::ssize(values), [map, at = values.data()](Index i) { at[i] = map(at[i]); });
    };
    const double first = law.first;
    const double second = law.second;
    if (law.source == Source::normal) {
        fill_normal(stream, start, values);
        transform([first, second, most = law.largest](double z) {
            return std::min(std::max(first + (second * z), -most), most);
        });
        return;
    }
    fill_uniform(stream, start, values);
    if (law.source == Source::randint) {
        const double last = std::max(first, second - 1);
        transform(
            [=](double u) { return std::min(first + std::floor(u * (second - first)), last); });
        return;
    }
    // From the middle, since the width may overflow.
    const double middle = (first / 2) + (second / 2);
    const double radius = (second / 2) - (first / 2);
    transform([middle, radius, bounds = inner_bounds(law, dtype)](double u) {
        const double x = middle + (radius * ((2 * u) - 1));
        return std::min(std::max(x, bounds.first), bounds.second);
    });
}

Tensor draw_tensor(const Law& law, DType dtype, const Shape& shape, std::uint64_t stream) {
    const Tensor tensor(dtype, shape);
    parallel_ranges(tensor.size(), parallel_grain, [&](Index begin, Index end) {
        constexpr Index chunk = 2048;
        std::array<double, chunk> buffer;
        for (Index start = begin; start < end; start += chunk) {
            const std::span values = std::span(buffer).first(std::min(chunk, end - start));
            draw_values(law, dtype, stream, start, values);
            tensor.write(start, values);
        }
    });
    return tensor;
}

bool repeats(const Operand& operand) {
    return operand.memory.kind == Memory::Kind::broadcast && !operand.shape.empty() &&
           operand.shape[0] > 1;
}

bool is_drawn(const TensorSpec& spec) {
    return spec.source != Source::constant && spec.source != Source::given;
}

bool is_independent(const TensorSpec& spec, const Operand& operand) {
    if (is_fp8(operand.dtype)) {
        return false; // It has so few values that any draw repeats them.
    }
    if (spec.source == Source::given) {
        return spec.independent && !repeats(operand);
    }
    const Law law = law_of(spec, operand);
    if (repeats(operand) || (law.source != Source::uniform && law.source != Source::normal)) {
        return false;
    }
    const bool normal = law.source == Source::normal;
    const double low = normal ? law.first - law.second : law.first;
    const double high = normal ? law.first + law.second : law.second;
    const double magnitude = std::max(std::abs(low), std::abs(high));
    return high - low >= least_spread_in_ulps * ulp(operand.dtype, magnitude);
}

/// The operand for an upstream gradient (order 1) or a direction (2). Neither an input's domain nor
/// its layout binds its direction.
Operand cotangent_of(Operand operand, const TensorSpec& spec, int order) {
    operand.domain = {};
    if (order == 2 || spec.memory.kind == Memory::Kind::broadcast) {
        operand.memory = spec.memory;
    }
    return operand;
}

/// A tensor in the working dtype is rounded as a cast would round it, to an infinity if need be.
void require_held(const TensorSpec& spec, const Operand& operand) {
    if (!is_floating(operand.dtype) || !(spec.dtype || is_fp8(operand.dtype)) ||
        (spec.source == Source::given && spec.values.dtype() == operand.dtype)) {
        return;
    }
    for (const double value :
         spec.source == Source::given ? spec.values.values()
         : spec.source == Source::constant
             ? std::vector{spec.first}
             : std::vector{spec.first, spec.second - (spec.source == Source::randint ? 1 : 0)}) {
        if (overflows(operand.dtype, value)) {
            throw Error(fmt::format("'{}' is {}, which cannot hold {}", operand.name,
                                    name(operand.dtype), value));
        }
    }
}

template <class AnyCase> auto& find_input_spec(AnyCase& spec, const Operand& operand) {
    for (auto& input : spec.inputs) {
        for (std::size_t i = 0; i < input.tensors.size(); ++i) {
            if (operand.name == input.name ||
                operand.name == input.name + "[" + std::to_string(i) + "]") {
                return input.tensors[i];
            }
        }
    }
    throw Error(spec.id + " has no input '" + operand.name + "'");
}

} // namespace

TensorSpec& input_spec(Case& spec, const Operand& operand) {
    return find_input_spec(spec, operand);
}

Tensor make_tensor(const TensorSpec& spec, const Operand& operand, std::uint64_t stream) {
    require_held(spec, operand);
    if (spec.source == Source::constant) {
        return Tensor::filled(operand.dtype, operand.shape, spec.first);
    }
    if (spec.source == Source::given) {
        if (spec.values.size() != element_count(operand.shape)) {
            throw Error("values of shape " + to_string(spec.values.shape()) + " do not fit '" +
                        operand.name + "', of shape " + to_string(operand.shape));
        }
        return {spec.values.to(operand.dtype), operand.shape, contiguous_strides(operand.shape), 0};
    }
    const Law law = law_of(spec, operand);
    if (!repeats(operand)) {
        return draw_tensor(law, operand.dtype, operand.shape, stream);
    }
    const Shape row(operand.shape.begin() + 1, operand.shape.end());
    Shape strides = contiguous_strides(operand.shape);
    strides[0] = 0;
    return Tensor(draw_tensor(law, operand.dtype, row, stream), operand.shape, strides, 0).clone();
}

TensorSpec cotangent_spec(const std::map<std::string, TensorSpec>& given, const std::string& name) {
    const auto found = given.find(given.contains(name) ? name : name.substr(0, name.find('[')));
    return found == given.end() ? TensorSpec{} : found->second;
}

Data draw_data(const Case& spec, const Call& call, std::uint64_t seed, int attempt) {
    const std::uint64_t root =
        substream(substream(substream(stable_hash(spec.id), spec.seed), seed),
                  static_cast<std::uint64_t>(attempt));
    Data data{.independent = {true, true, true}};
    // `order` is that of the first pass that reads the tensor.
    const auto make = [&](const TensorSpec& tensor, const Operand& operand, std::size_t order) {
        for (std::size_t pass = order; pass < data.independent.size(); ++pass) {
            data.independent[pass] &=
                !is_floating(operand.dtype) || is_independent(tensor, operand);
            data.redrawable[pass] |= is_drawn(tensor) && element_count(operand.shape) > 0;
        }
        return make_tensor(tensor, operand, substream(substream(root, order), operand.name));
    };
    const auto cotangents = [&](const std::map<std::string, TensorSpec>& given,
                                const std::vector<Operand>& operands, int order) {
        Tensors tensors(operands.size());
        for (std::size_t i = 0; i < operands.size() && order <= call.order; ++i) {
            if (!operands[i].differentiated) {
                continue;
            }
            const TensorSpec tensor = cotangent_spec(given, operands[i].name);
            tensors[i] = make(tensor, cotangent_of(operands[i], tensor, order), order);
        }
        return tensors;
    };
    for (const Operand& operand : call.inputs) {
        data.frame.inputs.push_back(make(find_input_spec(spec, operand), operand, 0));
    }
    data.frame.grad_outputs = cotangents(spec.grad_outputs, call.outputs, 1);
    data.frame.directions = cotangents(spec.directions, call.inputs, 2);
    return data;
}

Case with_given_data(Case spec, const Call& call, const Frame& frame) {
    const auto give = [](TensorSpec& tensor, const Operand& operand, const Tensor& values) {
        const bool floating = is_floating(operand.dtype);
        tensor = {.shape = operand.shape,
                  .source = Source::given,
                  .values = values,
                  .dtype = floating ? tensor.dtype : operand.dtype,
                  .memory = tensor.memory,
                  .independent = floating && is_independent(tensor, operand)};
    };
    const auto give_all = [&](std::map<std::string, TensorSpec>& specs,
                              const std::vector<Operand>& operands, const Tensors& tensors,
                              int order) {
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            if (tensors[i]) {
                TensorSpec& tensor = specs[operands[i].name];
                give(tensor, cotangent_of(operands[i], tensor, order), tensors[i]);
            }
        }
    };
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        give(input_spec(spec, call.inputs[i]), call.inputs[i], frame.inputs[i]);
    }
    give_all(spec.grad_outputs, call.outputs, frame.grad_outputs, 1);
    give_all(spec.directions, call.inputs, frame.directions, 2);
    spec.dtypes = {call.dtype};
    spec.order = call.order < 2 ? call.order : std::max(spec.order, 2);
    spec.recorded.clear();
    return spec;
}

} // namespace gradcheck
