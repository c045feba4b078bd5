#include "devices/onednn/session.hpp"

namespace gradcheck::onednn {
namespace {

using dnnl::normalization_flags;

template <algorithm Kind> void softmax(Session& session, int pass) {
    const Views x(session.call.inputs[0]);
    const Views y(session.call.outputs[0]);
    const auto axis = static_cast<int>(integer(session.call, "axis"));
    const memory::desc data = session.describe(x.value);
    const dnnl::softmax_forward::primitive_desc forward(session.engine, training, Kind, data, data,
                                                        axis);
    if (pass == GC_FORWARD) {
        session.run(forward, {{DNNL_ARG_SRC, session.wrap(x.value)}},
                    {{DNNL_ARG_DST, session.wrap(y.value)}});
        return;
    }
    session.run(dnnl::softmax_backward::primitive_desc(session.engine, Kind, data, data, data, axis,
                                                       forward),
                {{DNNL_ARG_DST, session.wrap(y.value)}, {DNNL_ARG_DIFF_DST, session.wrap(y.grad)}},
                {{DNNL_ARG_DIFF_SRC, session.wrap(x.grad)}});
}

/// The three normalisations take the same arguments, and group_norm its `groups` as well. The
/// statistics go from the forward pass to the backward, and scale and shift are fp32 inside.
template <class Forward, class Backward, class... Groups>
void normalize(Session& session, int pass, const Views& x, const Views& y,
               normalization_flags flags, Groups... groups) {
    const Views scale(gc_input(&session.call, "weight"));
    const Views shift(gc_input(&session.call, "bias"));
    flags |= scale.value ? normalization_flags::use_scale : normalization_flags::none;
    flags |= shift.value ? normalization_flags::use_shift : normalization_flags::none;
    const auto eps = static_cast<float>(number(session.call, "eps"));
    const memory::desc data = session.describe(x.value);
    const memory::desc result = session.describe(y.value);
    const typename Forward::primitive_desc forward(session.engine, training, data, result,
                                                   groups..., eps, flags);
    Arguments inputs{{DNNL_ARG_SRC, session.wrap(x.value)},
                     {DNNL_ARG_SCALE, session.wrap(scale.value)},
                     {DNNL_ARG_SHIFT, session.wrap(shift.value)}};
    if (pass == GC_FORWARD) {
        session.keep(forward, {DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
        Arguments outputs = session.saved;
        outputs[DNNL_ARG_DST] = session.wrap(y.value);
        session.run(forward, inputs, outputs);
        return;
    }
    inputs.insert(session.saved.begin(), session.saved.end());
    inputs[DNNL_ARG_DIFF_DST] = session.wrap(y.grad);
    session.run(typename Backward::primitive_desc(session.engine, dnnl::prop_kind::backward, data,
                                                  result, data, groups..., eps, flags, forward),
                inputs,
                {{DNNL_ARG_DIFF_SRC, session.gradient_of(x)},
                 {DNNL_ARG_DIFF_SCALE, session.gradient_of(scale)},
                 {DNNL_ARG_DIFF_SHIFT, session.gradient_of(shift)}});
}

template <normalization_flags Flags> void layer_norm(Session& session, int pass) {
    normalize<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
        session, pass, as_matrix(Views(session.call.inputs[0])),
        as_matrix(Views(session.call.outputs[0])), Flags);
}

/// As [batch, channels, the rest], unless it has three to five axes. The primitives refuse more,
/// and given two, oneDNN 3.13.4's group normalisation writes past the end of its result.
Views by_channel(const gc_operand* operand) {
    const Views views(operand);
    const Dims& shape = views.value.shape;
    return shape.size() >= 3 && shape.size() <= 5
               ? views
               : reshaped(views, {shape[0], shape[1], views.value.size() / (shape[0] * shape[1])});
}

void batch_norm(Session& session, int pass) {
    normalize<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
        session, pass, by_channel(session.call.inputs[0]), by_channel(session.call.outputs[0]),
        normalization_flags::none);
}

void group_norm(Session& session, int pass) {
    normalize<dnnl::group_normalization_forward, dnnl::group_normalization_backward>(
        session, pass, by_channel(session.call.inputs[0]), by_channel(session.call.outputs[0]),
        normalization_flags::none, integer(session.call, "groups"));
}

} // namespace

Operations normalization_operations() {
    return {
        {"softmax", {1, softmax<algorithm::softmax_accurate>}},
        {"log_softmax", {1, softmax<algorithm::softmax_log>}},
        {"layer_norm", {1, layer_norm<normalization_flags::none>, true}},
#if DNNL_VERSION_MINOR >= 9
        {"rms_norm", {1, layer_norm<normalization_flags::rms_norm>, true}},
#endif
        {"batch_norm", {1, batch_norm, true}},
        {"group_norm", {1, group_norm, true}},
    };
}

} // namespace gradcheck::onednn
