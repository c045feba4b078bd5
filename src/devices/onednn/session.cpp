#include "devices/onednn/session.hpp"

#include <algorithm>
#include <cstring>

namespace gradcheck::onednn {
namespace {

const dnnl::engine& cpu_engine() {
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

memory::data_type type_of(const View& view) {
    switch (view.dtype) {
    case GC_FP64: return memory::data_type::f64;
    case GC_FP32: return memory::data_type::f32;
    case GC_FP16: return memory::data_type::f16;
    case GC_BF16: return memory::data_type::bf16;
#if DNNL_VERSION_MINOR >= 4
    case GC_E4M3: return memory::data_type::f8_e4m3;
    case GC_E5M2: return memory::data_type::f8_e5m2;
#else
    case GC_E4M3:
    case GC_E5M2: throw Refusal("oneDNN has fp8 from version 3.4 on");
#endif
    default: return memory::data_type::undef;
    }
}

/// oneDNN has no rank 0.
memory::desc describe_as(const View& view, memory::data_type type) {
    if (!view) {
        return {};
    }
    return view.shape.empty() ? memory::desc({1}, type, Dims{1})
                              : memory::desc(view.shape, type, view.strides);
}

} // namespace

Session::Session(const gc_call& call, bool rehearsal)
    : call(call), engine(cpu_engine()), rehearsal_(rehearsal) {}

memory Session::wrap(const View& view) const {
    return view ? memory(describe_as(view, type_of(view)), engine, view.buffer) : memory();
}

memory::desc Session::describe(const View& view) const {
    // A primitive may lay its results out as its input is, and none can write with a stride of 0.
    const bool broadcast = std::ranges::count(view.strides, 0) > 0;
    return describe_as(broadcast ? reshaped(view, view.shape) : view, type_of(view));
}

memory::desc Session::any_layout(const View& view) const {
    return {view.shape, type_of(view), memory::format_tag::any};
}

memory Session::scratch(const memory::desc& description) const {
    return {description, engine, rehearsal_ ? DNNL_MEMORY_NONE : DNNL_MEMORY_ALLOCATE};
}

memory Session::wide_scratch(const View& like) const {
    return scratch(describe_as(like, memory::data_type::f32));
}

memory Session::gradient_of(const Views& input) const {
    return input.grad || !input.value ? wrap(input.grad) : scratch(describe(input.value));
}

void Session::run(const dnnl::primitive_desc_base& primitive, const Arguments& inputs,
                  const Arguments& outputs) const {
    Arguments fitted;
    for (const Arguments* arguments : {&inputs, &outputs}) {
        for (const auto& [number, given] : *arguments) {
            const memory::desc wanted = primitive.query_md(dnnl::query::exec_arg_md, number);
            if (given && !wanted.is_zero()) {
                fitted[number] = wanted == given.get_desc() ? given : scratch(wanted);
            }
        }
    }
    const auto differs = [&fitted](int number, const memory& given) {
        return fitted.contains(number) && fitted[number] != given;
    };
    for (const auto& [number, given] : inputs) {
        if (differs(number, given)) {
            copy(given, fitted[number]);
        }
    }
    if (!rehearsal_) {
        dnnl::stream stream(engine);
        dnnl::primitive(primitive.get()).execute(stream, fitted);
        stream.wait();
    }
    for (const auto& [number, given] : outputs) {
        if (differs(number, given)) {
            copy(fitted[number], given);
        }
    }
}

void Session::keep(const dnnl::primitive_desc_base& primitive,
                   std::initializer_list<int> arguments) {
    for (const int number : arguments) {
        if (const auto wanted = primitive.query_md(dnnl::query::exec_arg_md, number);
            !wanted.is_zero()) {
            saved[number] = scratch(wanted);
        }
    }
}

void Session::copy(const memory& source, const memory& target) const {
    run(dnnl::reorder::primitive_desc(source, target), {{DNNL_ARG_FROM, source}},
        {{DNNL_ARG_TO, target}});
}

void Session::clear(const View& target) const {
    if (!rehearsal_) {
        std::memset(target.buffer, 0, describe(target).get_size());
    }
}

void Session::broadcast(const memory& source, const View& target) const {
    clear(target);
    run(dnnl::binary::primitive_desc(engine, algorithm::binary_add, describe(target),
                                     source.get_desc(), describe(target)),
        {{DNNL_ARG_SRC_0, wrap(target)}, {DNNL_ARG_SRC_1, source}}, {{DNNL_ARG_DST, wrap(target)}});
}

void Session::reduce(algorithm reduction, const memory& source, const memory& target) const {
    // The primitive refuses to reduce nothing.
    if (source.get_desc().get_dims() == target.get_desc().get_dims()) {
        copy(source, target);
        return;
    }
    run(dnnl::reduction::primitive_desc(engine, reduction, source.get_desc(), target.get_desc(), 0,
                                        0),
        {{DNNL_ARG_SRC, source}}, {{DNNL_ARG_DST, target}});
}

View reshaped(const View& view, Dims shape) {
    View dense(view.buffer, std::move(shape));
    dense.dtype = view.dtype;
    return view ? dense : view;
}

Views reshaped(Views views, const Dims& shape) {
    for (View* view : {&views.value, &views.grad, &views.tangent, &views.grad2}) {
        *view = reshaped(*view, shape);
    }
    return views;
}

Views with_rank(const Views& views, std::size_t rank) {
    Dims shape = views.value.shape;
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return reshaped(views, shape);
}

Views as_matrix(const Views& views) {
    const Index columns = views.value.shape.empty() ? 1 : views.value.shape.back();
    return reshaped(views, {views.value.size() / columns, columns});
}

Dims from_zero(Dims dilation) {
    for (Index& step : dilation) {
        --step;
    }
    return dilation;
}

} // namespace gradcheck::onednn
