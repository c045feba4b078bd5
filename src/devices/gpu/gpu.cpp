#include "devices/gpu/gpu.hpp"

#include <algorithm>

namespace gradcheck::gpu {
namespace {

void add_axis(Walk& walk, Index size, const std::array<Index, 3>& strides) {
    walk.size[walk.rank] = size;
    for (std::size_t tensor = 0; tensor < strides.size(); ++tensor) {
        walk.stride[tensor][walk.rank] = strides[tensor];
    }
    walk.count *= size;
    ++walk.rank;
}

Launch launch_on(const std::array<View, 3>& views) {
    Launch launch{.job = {.kept = {.count = 1}, .summed = {.count = 1}}};
    for (std::size_t tensor = 0; tensor < views.size(); ++tensor) {
        launch.buffers[tensor] = views[tensor].buffer;
        launch.job.offset[tensor] = views[tensor].offset;
    }
    return launch;
}

View with_rank(View view, std::size_t rank) {
    while (view.shape.size() < rank) {
        view = view.with_new_axis(0);
    }
    return view;
}

View flip(View view, const Dims& axes) {
    for (const Index axis : axes) {
        view.offset += (view.shape[axis] - 1) * view.strides[axis];
        view.strides[axis] = -view.strides[axis];
    }
    return view;
}

} // namespace

void Pass::run(int pass) {
    const std::string_view op = call.op;
    if (op == "rrelu") {
        rrelu(pass);
    } else if (op == "expand" || op == "reverse") {
        move(pass, Views(call.inputs[0]), Views(call.outputs[0]),
             op == "reverse" ? integers(call, "axis") : Dims{});
    } else if (op == "reverse_list") {
        for (std::size_t i = 0; i < call.output_count; ++i) {
            move(pass, Views(call.inputs[i]), Views(call.outputs[call.output_count - 1 - i]), {});
        }
    } else {
        const Window window(call);
        Bilinear::run(pass, window.channels_first(call.inputs[0]), Views(call.inputs[1]),
                      Views(gc_input(&call, "bias")), window.channels_first(call.outputs[0]));
    }
}

void Pass::transfer(const View& source, const View& target) {
    const std::size_t rank = std::max(source.shape.size(), target.shape.size());
    const View from = with_rank(source, rank);
    const View to = with_rank(target, rank);
    Launch plan = launch_on({from, from, to});
    for (std::size_t axis = 0; axis < rank; ++axis) {
        if (to.shape[axis] == 1) {
            add_axis(plan.job.summed, from.shape[axis], {from.strides[axis], 0, 0});
        } else {
            const Index step = from.shape[axis] == 1 ? 0 : from.strides[axis];
            add_axis(plan.job.kept, to.shape[axis], {step, 0, to.strides[axis]});
        }
    }
    if (plan.job.kept.count > 0) {
        launch(plan);
    }
}

void Pass::clear(const View& target) {
    // A sum of no terms. The target stands in for a source that is never read.
    Launch plan = launch_on({target, target, target});
    plan.job.summed.count = 0;
    for (std::size_t axis = 0; axis < target.shape.size(); ++axis) {
        add_axis(plan.job.kept, target.shape[axis], {0, 0, target.strides[axis]});
    }
    if (plan.job.kept.count > 0) {
        launch(plan);
    }
}

void Pass::backward_bias(const View& gy, const View& gbias) {
    transfer(gy.with_axis_moved(1, gy.shape.size() - 1), gbias);
}

void Pass::elementwise(SmallKernel kernel, const std::array<View, 3>& views, double low,
                       double high) {
    const auto& [a, b, out] = views;
    Launch plan = launch_on(views);
    plan.kernel = kernel;
    plan.low = low;
    plan.high = high;
    for (std::size_t axis = 0; axis < out.shape.size(); ++axis) {
        add_axis(plan.job.kept, out.shape[axis],
                 {a.strides[axis], b.strides[axis], out.strides[axis]});
    }
    if (plan.job.kept.count > 0) {
        launch(plan);
    }
}

/// A linear map that only moves elements.
void Pass::move(int pass, const Views& x, const Views& y, const Dims& flipped) {
    if (pass == GC_FORWARD) {
        transfer(flip(x.value, flipped), y.value);
    } else if (!x.grad) {
        if (pass == GC_DOUBLE_BACKWARD && y.tangent) {
            clear(y.tangent);
        }
    } else if (pass == GC_BACKWARD) {
        transfer(flip(y.grad, flipped), x.grad);
    } else {
        transfer(flip(x.tangent, flipped), y.tangent);
        clear(x.grad2);
    }
}

void Pass::rrelu(int pass) {
    const Views x(call.inputs[0]);
    const Views y(call.outputs[0]);
    const View noise = call.outputs[1]->value;
    const bool training = integer(call, "training") != 0;
    const double lower = number(call, "lower");
    const double upper = number(call, "upper");
    const double middle = (lower + upper) / 2;
    // In training the stored draw is the slope. In evaluation it is only a rounded copy of it.
    const auto scale = [&](const View& from, const View& to) {
        if (training) {
            elementwise(SmallKernel::multiply, {from, noise, to});
        } else {
            elementwise(SmallKernel::leak, {from, x.value, to}, middle);
        }
    };
    if (pass == GC_FORWARD) {
        elementwise(SmallKernel::draw_slopes, {x.value, x.value, noise}, training ? lower : middle,
                    training ? upper : middle);
        scale(x.value, y.value);
    } else if (pass == GC_BACKWARD) {
        scale(y.grad, x.grad);
    } else {
        scale(x.tangent, y.tangent);
        clear(x.grad2);
    }
}

} // namespace gradcheck::gpu
