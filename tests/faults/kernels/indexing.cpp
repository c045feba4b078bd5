#include "kit.hpp"

namespace zoo {
namespace {

/// Runs an op whose output i is a copy of input source(i).
template <class Source> void copy(const Args& k, const Operand& x, Source source) {
    const Operand y = k.out();
    Buffer gx(x.value.size);
    std::vector<bool> hit(gx.size());
    for (Int step = 0; step < y.value.size; ++step) {
        const Int i = is("back_to_front") ? y.value.size - 1 - step : step;
        const Int from = source(i);
        if (k.pass == 0) {
            y.value.set(i, x.value[from]);
        } else if (k.pass == 2) {
            y.tangent.set(i, x.tangent[from]);
        } else {
            gx[from] = is("overwrites") ? y.grad[i] : gx[from] + y.grad[i];
            gx[from] = is("storage_accumulator") ? k.stored(gx[from]) : gx[from];
            hit[from] = true;
        }
    }
    for (Int i = 0; i < x.value.size && k.pass > 0; ++i) {
        if (k.pass == 2) {
            x.grad2.set(i, 0);
        } else if (hit[i] || !is("unused_rows_unwritten")) {
            x.grad.set(i, gx[i]);
        }
    }
}

void embedding(const Args& k) {
    const Operand table = k.in("table");
    const View ids = is("index_strides_ignored") ? k.in("ids").value.as_dense() : k.in("ids").value;
    const Int rows = table.value.shape[0], width = table.value.shape[1];
    copy(k, table, [&](Int i) {
        return std::clamp<Int>(static_cast<Int>(ids[i / width]), 0, rows - 1) * width + i % width;
    });
}

void expand(const Args& k) {
    const Operand x = k.in("x");
    const Ints full = k.out().value.shape;
    copy(k, x, [&](Int i) { return x.value.source(i, full); });
}

void reverse(const Args& k) {
    const Operand x = k.in("x");
    const Lanes at(x.value.shape, k.integers("axis"));
    const Int far_corner = at.length > 0 ? at.steps.back() : 0;
    Ints source(x.value.size);
    for (const Int start : at.starts) {
        for (const Int step : at.steps) {
            const bool flips = k.pass != 1 || !is("backward_not_flipped");
            source[start + step] = start + (flips ? far_corner - step : step);
        }
    }
    copy(k, x, [&](Int i) { return source[i]; });
}

void transpose(const Args& k) {
    const Operand x = k.in("x");
    Ints perm = k.integers("perm");
    if (is("backward_with_inverse_missing") && k.pass == 1) {
        // The gradient is permuted by perm once more, where the inverse is needed.
        const Ints forward = perm;
        for (Int axis = 0; axis < std::ssize(perm); ++axis) {
            perm[forward[axis]] = axis;
        }
    }
    const View dense = x.value.as_dense();
    View turned = dense;
    turned.contiguous = false;
    for (std::size_t axis = 0; axis < perm.size(); ++axis) {
        turned.shape[axis] = dense.shape[perm[axis]];
        turned.strides[axis] = dense.strides[perm[axis]];
    }
    copy(k, x, [&](Int i) { return turned.offset(i); });
}

/// The positions of x under one pooling window, and the window's area within the padding.
struct Window {
    Ints places;
    Int area = 0;
};

Window window(const Args& k, const Ints& x, const Ints& y, Int out, const Ints& dilation) {
    const Ints kernel = k.integers("kernel");
    const Ints stride = k.integers("stride");
    const Ints padding = k.integers("padding");
    const Int height = x[x.size() - 2], width = x.back();
    const Int out_height = y[y.size() - 2], out_width = y.back();
    Window window;
    for (Int tap = 0; tap < kernel[0] * kernel[1]; ++tap) {
        const Int row =
            out / out_width % out_height * stride[0] - padding[0] + tap / kernel[1] * dilation[0];
        const Int column = out % out_width * stride[1] - padding[2] + tap % kernel[1] * dilation[1];
        window.area += row < height + padding[1] && column < width + padding[3] ? 1 : 0;
        if (row >= 0 && row < height && column >= 0 && column < width) {
            window.places.push_back((out / (out_width * out_height) * height + row) * width +
                                    column);
        }
    }
    window.area = is("overhang_counted") ? kernel[0] * kernel[1] : window.area;
    return window;
}

void avg_pool2d(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const bool with_padding = k.integer("count_include_pad") != 0 || is("padding_always_counted");
    Buffer gx(x.value.size);
    for (Int out = 0; out < y.value.size; ++out) {
        const Window w = window(k, x.value.shape, y.value.shape, out, {1, 1});
        const auto divisor = static_cast<Acc>(with_padding ? w.area : std::ssize(w.places));
        if (k.pass == 0) {
            y.value.set(out, k.sum(std::ssize(w.places), [&](Int i) {
                return x.value[w.places[i]];
            }) / divisor);
        }
        for (const Int place : w.places) {
            gx[place] = (is("overwrites") ? 0 : gx[place]) + y.grad[out] / divisor;
        }
    }
    if (k.pass == 1) {
        x.grad.assign(gx);
    }
}

void max_pool2d(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Ints kernel = k.integers("kernel");
    Buffer gx(x.value.size);
    for (Int out = 0; out < y.value.size; ++out) {
        const Window w = window(k, x.value.shape, y.value.shape, out, k.integers("dilation"));
        const bool overhangs = std::ssize(w.places) < kernel[0] * kernel[1];
        Acc top = is("padded_with_zeros") && overhangs ? 0 : -infinity;
        Int winner = -1;
        for (const Int place : w.places) {
            const Acc value = x.value[place];
            if (value > top || std::isnan(value) ||
                (value == top && (winner < 0 || is("tie_to_last")))) {
                top = value;
                winner = place;
            }
        }
        if (k.pass == 0) {
            y.value.set(out, top);
        } else if (winner >= 0) {
            gx[winner] = (is("overwrites") ? 0 : gx[winner]) + y.grad[out];
        }
    }
    if (k.pass == 1) {
        x.grad.assign(gx);
    }
}

[[maybe_unused]] const bool offered[] = {
    offer<embedding>("embedding", 2),   offer<expand>("expand", 2),
    offer<reverse>("reverse", 2),       offer<transpose>("transpose", 2),
    offer<avg_pool2d>("avg_pool2d", 1), offer<max_pool2d>("max_pool2d", 1),
};

} // namespace
} // namespace zoo
