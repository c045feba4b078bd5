#include "devices/onednn/session.hpp"

#include <algorithm>
#include <limits>

namespace gradcheck::onednn {
namespace {

struct Function {
    algorithm kind;
    double alpha = 0;
    double beta = 0;
};

using Choose = Function (*)(const gc_call&);

template <algorithm Kind> Function plain(const gc_call& /*call*/) { return {Kind}; }

Function rrelu(const gc_call& call) {
    if (integer(call, "training") != 0) {
        throw Refusal("oneDNN cannot draw rrelu's slopes");
    }
    return {algorithm::eltwise_relu, (number(call, "lower") + number(call, "upper")) / 2};
}

Function gelu(const gc_call& call) {
    const bool by_tanh = word(call, "approximate") == "tanh";
    return {by_tanh ? algorithm::eltwise_gelu_tanh : algorithm::eltwise_gelu_erf};
}

Function clamp(const gc_call& call) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return {algorithm::eltwise_clip_v2, number_or(call, "min", -infinity),
            number_or(call, "max", infinity)};
}

const std::map<std::string, Choose, std::less<>>& functions() {
    using enum algorithm;
    using Call = const gc_call&;
    static const std::map<std::string, Choose, std::less<>> all{
        {"abs", plain<eltwise_abs>},
        {"clamp", clamp},
        {"elu", [](Call call) { return Function{eltwise_elu, number(call, "alpha")}; }},
        {"exp", plain<eltwise_exp>},
        {"gelu", gelu},
        {"hardswish", [](Call) { return Function{eltwise_hardswish, 1.0 / 6, 0.5}; }},
        {"leaky_relu", [](Call call) { return Function{eltwise_relu, number(call, "slope")}; }},
        {"log", plain<eltwise_log>},
        {"mish", plain<eltwise_mish>},
        {"neg", [](Call) { return Function{eltwise_linear, -1}; }},
        {"relu", plain<eltwise_relu>},
        {"rrelu", rrelu},
        {"rsqrt", [](Call) { return Function{eltwise_pow, 1, -0.5}; }},
        {"sigmoid", plain<eltwise_logistic>},
        {"silu", [](Call) { return Function{eltwise_swish, 1}; }},
        {"softplus", [](Call call) { return Function{eltwise_soft_relu, number(call, "beta")}; }},
        {"sqrt", plain<eltwise_sqrt>},
        {"tanh", plain<eltwise_tanh>},
    };
    return all;
}

void eltwise(Session& session, int pass) {
    const Function function = functions().find(session.call.op)->second(session.call);
    const auto alpha = static_cast<float>(function.alpha);
    const auto beta = static_cast<float>(function.beta);
    const Views x(session.call.inputs[0]);
    const Views y(session.call.outputs[0]);
    const memory::desc data = session.describe(x.value);
    const dnnl::eltwise_forward::primitive_desc forward(session.engine, training, function.kind,
                                                        data, data, alpha, beta);
    if (pass == GC_FORWARD) {
        session.run(forward, {{DNNL_ARG_SRC, session.wrap(x.value)}},
                    {{DNNL_ARG_DST, session.wrap(y.value)}});
        return;
    }
    session.run(dnnl::eltwise_backward::primitive_desc(session.engine, function.kind, data, data,
                                                       data, alpha, beta, forward),
                {{DNNL_ARG_SRC, session.wrap(x.value)}, {DNNL_ARG_DIFF_DST, session.wrap(y.grad)}},
                {{DNNL_ARG_DIFF_SRC, session.wrap(x.grad)}});
}

template <algorithm Kind> void binary(Session& session, int /*pass*/) {
    const View y = session.call.outputs[0]->value;
    const View a = with_rank(Views(session.call.inputs[0]), y.shape.size()).value;
    const View b = with_rank(Views(session.call.inputs[1]), y.shape.size()).value;
    session.run(dnnl::binary::primitive_desc(session.engine, Kind, session.describe(a),
                                             session.describe(b), session.describe(y)),
                {{DNNL_ARG_SRC_0, session.wrap(a)}, {DNNL_ARG_SRC_1, session.wrap(b)}},
                {{DNNL_ARG_DST, session.wrap(y)}});
}

void prelu(Session& session, int pass) {
    const Views x(session.call.inputs[0]);
    const Views y(session.call.outputs[0]);
    Dims slopes(x.value.shape.size(), 1);
    if (slopes.size() > 1) {
        slopes[1] = gc_size(&session.call.inputs[1]->value);
    }
    const Views w = reshaped(Views(session.call.inputs[1]), slopes);
    const memory::desc data = session.describe(x.value);
    const memory::desc weights = session.describe(w.value);
    const dnnl::prelu_forward::primitive_desc forward(session.engine, training, data, weights,
                                                      data);
    Arguments inputs{{DNNL_ARG_SRC, session.wrap(x.value)},
                     {DNNL_ARG_WEIGHTS, session.wrap(w.value)}};
    if (pass == GC_FORWARD) {
        session.run(forward, inputs, {{DNNL_ARG_DST, session.wrap(y.value)}});
        return;
    }
    inputs[DNNL_ARG_DIFF_DST] = session.wrap(y.grad);
    session.run(dnnl::prelu_backward::primitive_desc(session.engine, data, weights, data, weights,
                                                     data, forward),
                inputs,
                {{DNNL_ARG_DIFF_SRC, session.gradient_of(x)},
                 {DNNL_ARG_DIFF_WEIGHTS, session.gradient_of(w)}});
}

} // namespace

Operations elementwise_operations() {
    using enum algorithm;
    Operations all{{"add", {0, binary<binary_add>, true}},
                   {"sub", {0, binary<binary_sub>, true}},
                   {"mul", {0, binary<binary_mul>, true}},
                   {"div", {0, binary<binary_div>, true}},
                   {"maximum", {0, binary<binary_max>, true}},
                   {"minimum", {0, binary<binary_min>, true}},
                   {"prelu", {1, prelu}}};
    for (const auto& [name, choose] : functions()) {
        all[name] = {1, eltwise};
    }
    return all;
}

} // namespace gradcheck::onednn
