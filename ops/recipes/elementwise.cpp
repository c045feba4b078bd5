#include "ops/recipes/parts.hpp"

namespace gradcheck::recipes {
namespace {

Recipe unary(const Values& values, const char* attribute = nullptr,
             const std::vector<double>& settings = {}) {
    return [=](Sketch& sketch) {
        sketch.input("x", sketch.sizes(sketch.rank()), values);
        if (attribute != nullptr) {
            sketch.attribute(attribute, settings[sketch.choice(std::ssize(settings))]);
        }
    };
}

Recipe binary(const Values& a, const Values& b) {
    return [=](Sketch& sketch) {
        const Shape shape = sketch.sizes(sketch.rank());
        sketch.input("a", broadcastable(sketch, shape), a);
        sketch.input("b", broadcastable(sketch, shape), b);
    };
}

const Values finite{.nan = true};
const Values positive{.least = 0, .zero = false, .corners = {1}, .nan = true};

const Values any_exponent{.huge = true, .nan = true, .infinity = true, .exponent = true};
const Values finite_exponent{.nan = true, .exponent = true};

const RegisteredRecipe plain({"abs", "neg", "exp", "expm1", "erf", "relu"}, unary(any_value));
const RegisteredRecipe saturating({"sigmoid", "tanh"}, unary(any_exponent));
// These multiply x by something that vanishes at one end, so an infinity has no agreed result.
const RegisteredRecipe gated({"silu", "mish", "gelu"}, unary(finite_exponent));
const RegisteredRecipe hardswish({"hardswish"}, unary({.corners = {-3, 3}, .nan = true}));
const RegisteredRecipe periodic({"sin", "cos"}, unary({.least = -1e4, .most = 1e4, .nan = true}));
const RegisteredRecipe roots({"log", "sqrt", "rsqrt"}, unary(positive));
const RegisteredRecipe log1p({"log1p"}, unary({.least = -0.99, .nan = true}));
const RegisteredRecipe leaky_relu({"leaky_relu"}, unary({.huge = true, .nan = true}, "slope",
                                                        {0.01, 0.2, 0, 1.5, -0.5}));
const RegisteredRecipe elu({"elu"}, unary(any_exponent, "alpha", {1, 0.5, 1.7}));
const RegisteredRecipe softplus({"softplus"}, unary(finite_exponent, "beta", {1, 2, 0.3, 10}));
const RegisteredRecipe dropout({"dropout"}, unary({}, "p", {0.5, 0.1, 0.9, 0, 1}));

const RegisteredRecipe clamp({"clamp"}, [](Sketch& sketch) {
    const double low = sketch.one_of({-0.5, 0.0, -0.3, 0.25});
    const double high = low + sketch.one_of({1.0, 0.4, 6.0, 0.0});
    const Index left_out = sketch.choice(3);
    sketch.attribute("min", left_out == 1 ? Value() : Value(low));
    sketch.attribute("max", left_out == 2 ? Value() : Value(high));
    Values values = any_value;
    values.corners = {low, high};
    sketch.input("x", sketch.sizes(sketch.rank()), values);
});

const RegisteredRecipe rrelu({"rrelu"}, [](Sketch& sketch) {
    const double lower = sketch.one_of({0.125, 0.3, 0.0, 0.9});
    sketch.attribute("lower", lower);
    sketch.attribute(
        "upper", sketch.one_of({std::max(lower, 1.0 / 3), lower, lower + 1e-7, lower + 1e-3, 1.0}));
    sketch.input("x", sketch.sizes(sketch.rank()));
});

const RegisteredRecipe arithmetic({"add", "sub", "mul"}, binary(finite, finite));
const RegisteredRecipe extremes({"maximum", "minimum"}, binary(any_value, any_value));
const RegisteredRecipe quotient({"div"}, binary({.huge = true, .nan = true},
                                                {.zero = false, .huge = true, .nan = true}));
const RegisteredRecipe power({"pow"},
                             binary({.least = 0, .most = 1e3, .zero = false, .corners = {1}},
                                    {.least = -4, .most = 4, .corners = {1, 2, -1, 0.5}}));

const RegisteredRecipe where({"where"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank());
    for (const char* port : {"cond", "a", "b"}) {
        sketch.input(port, broadcastable(sketch, shape), any_value);
    }
});

const RegisteredRecipe prelu({"prelu"}, [](Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.rank());
    const bool shared = shape.size() < 2 || sketch.flag();
    sketch.input("x", shape);
    sketch.input("w", {shared ? 1 : shape[1]});
});

const RegisteredRecipe swiglu({"swiglu"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank());
    sketch.input("gate", shape, finite_exponent);
    sketch.input("up", shape, finite);
});

} // namespace
} // namespace gradcheck::recipes
