#include "kit.hpp"

#include <map>

namespace zoo {
namespace {

/// An operand as a matrix unit reads it.
Buffer operand_values(const Args& k, const View& view, Int size) {
    Buffer values = view ? view.values() : Buffer(size);
    if (k.call->dtype == GC_FP32 && (is("tf32") || is("declared_tf32"))) {
        for (Acc& value : values) {
            int exponent = 0;
            const Acc fraction = std::frexp(value, &exponent);
            value = std::ldexp(std::nearbyint(fraction * 2048), exponent - 11);
        }
    }
    return values;
}

/// The three contractions of a layer that is linear in x and in w. Each adds to its last argument.
struct Layer {
    virtual ~Layer() = default;
    virtual void forward(const Buffer& x, const Buffer& w, Buffer& y) const = 0;
    virtual void to_input(const Buffer& gy, const Buffer& w, Buffer& gx) const = 0;
    virtual void to_weight(const Buffer& gy, const Buffer& x, Buffer& gw) const = 0;
};

void run_layer(const Args& k, const Layer& layer, const Operand& y, Int channel_axis) {
    const Operand x = k.in("x");
    const Operand w = k.in("w");
    const Operand bias = k.in("bias");
    const Buffer xs = operand_values(k, x.value, x.value.size);
    Buffer ws = operand_values(k, w.value, w.value.size);
    if (is("packed_weights_cached")) {
        static std::map<Ints, Buffer> by_shape;
        ws = by_shape.try_emplace(w.value.shape, ws).first->second;
    }
    const Buffer gy = operand_values(k, y.grad, y.value.size);
    const Lanes channel(y.value.shape, {channel_axis});
    Buffer ys(y.value.size), gx(xs.size()), gw(ws.size()), gb(channel.length);
    const auto add_bias = [&](const View& from) {
        for (Int lane = 0; lane < channel.count; ++lane) {
            for (Int c = 0; c < channel.length; ++c) {
                Acc& value = ys[channel(lane, c)];
                const bool skipped =
                    is("last_odd_channel_without_bias") && c == channel.length / 2 * 2;
                value = (is("bias_in_second_kernel") ? k.stored(value) : value) +
                        (skipped ? 0 : from[c]);
            }
        }
    };
    if (k.pass == 0) {
        layer.forward(xs, ws, ys);
        add_bias(bias.value);
        y.value.assign(ys);
    } else if (k.pass == 1) {
        if (is("returns_early_if_empty") && y.value.size == 0) {
            return;
        }
        layer.to_input(gy, ws, gx);
        layer.to_weight(gy, xs, gw);
        for (Int c = 0; c < channel.length && (w.grad || !is("bias_gradient_only_with_weight"));
             ++c) {
            gb[c] = k.sum(channel.count, [&](Int lane) { return y.grad[channel(lane, c)]; });
        }
        for (Int i = 0; is("adds_to_unzeroed_gradient") && i < std::ssize(gw); ++i) {
            gw[i] += w.grad[i];
        }
        x.grad.assign(gx);
        w.grad.assign(gw);
        bias.grad.assign(gb);
    } else {
        const Buffer vx = operand_values(k, x.tangent, x.value.size);
        const Buffer vw = operand_values(k, w.tangent, w.value.size);
        layer.forward(vx, ws, ys);
        layer.forward(xs, vw, ys);
        add_bias(is("jvp_without_bias") ? View() : bias.tangent);
        layer.to_input(gy, vw, gx);
        layer.to_weight(gy, vx, gw);
        y.tangent.assign(ys);
        x.grad2.assign(gx);
        w.grad2.assign(gw);
        bias.grad2.assign(gb);
    }
}

struct Dense : Layer {
    const Args& k;
    Int rows, outs, ins;

    Dense(const Args& k, Int rows, Int outs, Int ins) : k(k), rows(rows), outs(outs), ins(ins) {}

    void forward(const Buffer& x, const Buffer& w, Buffer& y) const override {
        for (Int i = 0; i < rows * outs; ++i) {
            y[i] +=
                k.sum(ins, [&](Int j) { return x[i / outs * ins + j] * w[i % outs * ins + j]; });
        }
    }
    void to_input(const Buffer& gy, const Buffer& w, Buffer& gx) const override {
        for (Int i = 0; i < rows * ins; ++i) {
            gx[i] +=
                k.sum(outs, [&](Int o) { return gy[i / ins * outs + o] * w[o * ins + i % ins]; });
        }
    }
    void to_weight(const Buffer& gy, const Buffer& x, Buffer& gw) const override {
        for (Int i = 0; i < outs * ins; ++i) {
            gw[is("weight_gradient_transposed") ? i % ins * outs + i / ins : i] +=
                k.sum(rows, [&](Int r) { return gy[r * outs + i / ins] * x[r * ins + i % ins]; });
        }
    }
};

void linear(const Args& k) {
    const Operand y = k.out();
    const Ints w = k.in("w").value.shape;
    const Int last = std::ssize(y.value.shape) - 1;
    run_layer(k, Dense(k, Lanes(y.value.shape, {last}).count, w[0], w[1]), y, last);
}

struct Convolution : Layer {
    const Args& k;
    bool channels_last = k.word("layout") == "NHWC";
    Ints x = as_nchw(k.in("x").value.shape);
    Ints y = as_nchw(k.out().value.shape);
    Ints w = k.in("w").value.shape;
    Ints stride = k.integers("stride");
    Ints padding = k.integers("padding");
    Ints dilation = k.integers("dilation");
    Int groups = k.integer("groups");

    explicit Convolution(const Args& k) : k(k) {
        if (is("dilations_swapped")) {
            std::swap(dilation[0], dilation[1]);
        } else if (is("padding_taken_as_symmetric")) {
            padding[0] = padding[1];
            padding[2] = padding[3];
        } else if (is("pointwise_path_ignores_stride") && w[2] == 1 && w[3] == 1) {
            stride = {1, 1};
        } else if (is("backward_ignores_dilation_if_grouped") && k.pass == 1 && groups > 1) {
            dilation = {1, 1};
        } else if (is("plan_cached_by_shapes")) {
            static std::map<std::vector<Ints>, Ints> plans;
            padding = plans.try_emplace({x, w, y}, padding).first->second;
        }
    }

    [[nodiscard]] Ints as_nchw(const Ints& s) const {
        return channels_last ? Ints{s[0], s[3], s[1], s[2]} : s;
    }
    [[nodiscard]] Int place(const Ints& s, Int n, Int c, Int row, Int column) const {
        return channels_last ? ((n * s[2] + row) * s[3] + column) * s[1] + c
                             : ((n * s[1] + c) * s[2] + row) * s[3] + column;
    }

    /// Calls tap(position in x, in w, in y) for each product of one image.
    template <class Tap> void taps(Int n, Tap tap) const {
        const Int per_output = w[1] * w[2] * w[3];
        for (Int out = 0; out < y[1] * y[2] * y[3]; ++out) {
            const Int o = out / (y[2] * y[3]), r = out / y[3] % y[2], c = out % y[3];
            for (Int t = 0; t < per_output; ++t) {
                const Int channel = o / (y[1] / groups) * w[1] + t / (w[2] * w[3]);
                const Int row = r * stride[0] - padding[0] + t / w[3] % w[2] * dilation[0];
                Int column = c * stride[1] - padding[2] + t % w[3] * dilation[1];
                if (is("border_clamped")) {
                    column = std::min(std::max<Int>(column, 0), x[3] - 1);
                }
                if (row >= 0 && row < x[2] && column >= 0 && column < x[3]) {
                    tap(place(x, n, channel, row, column), o * per_output + t,
                        place(y, n, o, r, c));
                }
            }
        }
    }

    void forward(const Buffer& xs, const Buffer& ws, Buffer& ys) const override {
        for (Int n = 0; n < x[0]; ++n) {
            taps(n, [&](Int i, Int j, Int o) {
                ys[o] = is("fused_multiply_add") ? std::fma(xs[i], ws[j], ys[o])
                                                 : ys[o] + xs[i] * ws[j];
                ys[o] = is("taps_added_in_storage_type") ? k.stored(ys[o]) : ys[o];
            });
        }
    }
    void to_input(const Buffer& gy, const Buffer& ws, Buffer& gx) const override {
        const Int area = w[2] * w[3];
        for (Int n = 0; n < x[0]; ++n) {
            taps(n, [&](Int i, Int j, Int o) {
                j = is("kernel_not_flipped") ? j / area * area + area - 1 - j % area : j;
                gx[i] += gy[o] * ws[j];
            });
        }
    }
    void to_weight(const Buffer& gy, const Buffer& xs, Buffer& gw) const override {
        for (Int n = 0; n < x[0]; ++n) {
            Buffer image(gw.size());
            taps(n, [&](Int i, Int j, Int o) { image[j] += gy[o] * xs[i]; });
            for (std::size_t j = 0; j < gw.size(); ++j) {
                gw[j] = is("each_image_overwrites") ? image[j] : gw[j] + image[j];
                gw[j] = is("rounded_after_each_image") ? k.stored(gw[j]) : gw[j];
            }
        }
    }
};

void conv2d(const Args& k) {
    const Convolution layer(k);
    const View x = k.in("x").value;
    Operand y = k.out();
    const Ints nhwc{0, 2, 3, 1};
    if (y.grad && x.is_dense(nhwc)) {
        // With one channel, a contiguous x passes for channels-last.
        const bool same_format = x.contiguous && y.grad.contiguous;
        if ((is("gy_in_format_of_x") && !x.contiguous) ||
            (is("one_channel_taken_as_channels_last") && same_format)) {
            y.grad = y.grad.as_dense(nhwc);
        }
    }
    run_layer(k, layer, y, layer.channels_last ? 3 : 1);
}

[[maybe_unused]] const bool offered[] = {offer<linear>("linear", 2), offer<conv2d>("conv2d", 2)};

} // namespace
} // namespace zoo
