#include "kit.hpp"

namespace zoo {
namespace {

enum class Norm : std::uint8_t { layer, rms, batch };

struct Moments {
    Acc mean = 0;
    Acc rstd = 0;
};

Moments moments(const Args& k, const Buffer& x, bool centred) {
    const Int length = std::ssize(x);
    const auto n = static_cast<Acc>(length);
    Acc mean = centred ? k.add_up(x) / n : 0;
    Acc squares = k.sum(length, [&](Int i) {
        const Acc square = (x[i] - mean) * (x[i] - mean);
        return is("squares_in_storage_type") ? k.stored(square) : square;
    });
    if (is("one_pass")) {
        squares =
            std::max<Acc>(k.sum(length, [&](Int i) { return x[i] * x[i]; }) - n * mean * mean, 0);
    } else if (is("welford")) {
        mean = squares = 0;
        for (Int i = 0; i < length; ++i) {
            const Acc delta = x[i] - mean;
            mean += delta / static_cast<Acc>(i + 1);
            squares += delta * (x[i] - mean);
        }
    }
    const Acc variance = squares / (is("unbiased_variance") ? n - 1 : n);
    const Acc eps = k.number("eps");
    Acc rstd =
        is("eps_outside_root") ? 1 / (std::sqrt(variance) + eps) : 1 / std::sqrt(variance + eps);
    rstd = is("float_rsqrt") ? 1 / std::sqrt(static_cast<float>(variance + eps)) : rstd;
    return {mean, rstd};
}

/// One row, with z = (x - mean) rstd and g = gy weight.
struct Row {
    Buffer z;
    Buffer g;
    Acc rstd;
    bool centred;

    [[nodiscard]] Acc mean_of(const Args& k, const Buffer& a) const {
        return centred ? k.add_up(a) / static_cast<Acc>(a.size()) : 0;
    }
    static Acc mean_product(const Args& k, const Buffer& a, const Buffer& b) {
        return k.sum(std::ssize(a), [&](Int i) { return a[i] * b[i]; }) /
               static_cast<Acc>(a.size());
    }
    /// The Jacobian of z, which is symmetric, times a.
    [[nodiscard]] Buffer through(const Args& k, Buffer a) const {
        const Acc mean = is("backward_without_mean_term") ? 0 : mean_of(k, a);
        const Acc along = mean_product(k, a, z);
        for (std::size_t i = 0; i < a.size(); ++i) {
            a[i] = (a[i] - mean - z[i] * along) * rstd;
        }
        return a;
    }
};

template <Norm norm> void normalise(const Args& k) {
    const Operand x = k.in("x");
    Operand weight = k.in("weight");
    const Operand bias = k.in("bias");
    const Operand y = k.out();
    if (is("weight_strides_ignored")) {
        weight.value = weight.value.as_dense();
    }
    const Int rank = std::ssize(x.value.shape);
    Ints axes{norm == Norm::batch ? 0 : rank - 1};
    for (Int axis = 2; norm == Norm::batch && axis < rank; ++axis) {
        axes.push_back(axis);
    }
    const Lanes at(x.value.shape, axes);
    const Int parameters = norm == Norm::batch ? at.count : at.length;
    double* saved = saved_buffer(k.call, 2 * at.count);
    Buffer gw(parameters);
    Buffer gb(parameters);
    for (Int lane = 0; lane < at.count; ++lane) {
        const auto which = [&](Int i) { return norm == Norm::batch ? lane : i; };
        const auto scale = [&](Int i) { return weight.value ? weight.value[which(i)] : 1; };
        Row row{Buffer(at.length), Buffer(at.length), 0, norm != Norm::rms};
        Buffer v(at.length);
        for (Int i = 0; i < at.length; ++i) {
            row.z[i] = x.value[at(lane, i)];
            row.g[i] = y.grad[at(lane, i)] * (is("backward_without_weight") ? 1 : scale(i));
            v[i] = x.tangent[at(lane, i)];
        }
        if (k.pass == 0) {
            const Moments m = moments(k, row.z, row.centred);
            saved[2 * lane] = m.mean;
            saved[2 * lane + 1] = m.rstd;
        }
        auto mean = static_cast<Acc>(saved[2 * lane]);
        mean = is("mean_saved_in_storage_type") && k.pass > 0 ? k.stored(mean) : mean;
        row.rstd = static_cast<Acc>(saved[2 * lane + 1]);
        for (Acc& z : row.z) {
            z = (z - mean) * row.rstd;
            const bool rounded = is("cast_before_weight") || (is("saved_normalised") && k.pass > 0);
            z = rounded ? k.stored(z) : z;
        }
        if (k.pass == 0) {
            for (Int i = 0; i < at.length; ++i) {
                const bool shifted = weight.value || !is("bias_only_with_weight");
                y.value.set(at(lane, i),
                            row.z[i] * scale(i) + (shifted ? bias.value[which(i)] : 0));
            }
            continue;
        }
        const Buffer gx = row.through(k, row.g);
        if (k.pass == 1) {
            const bool skipped =
                is("last_rows_skipped") && at.count > 32 && lane >= at.count / 32 * 32;
            for (Int i = 0; i < at.length; ++i) {
                x.grad.set(at(lane, i), gx[i]);
                gw[which(i)] += skipped ? 0 : y.grad[at(lane, i)] * row.z[i];
                gb[which(i)] += y.grad[at(lane, i)];
                if (is("parameter_sums_in_storage_type")) {
                    gw[which(i)] = k.stored(gw[which(i)]);
                    gb[which(i)] = k.stored(gb[which(i)]);
                }
            }
            continue;
        }
        const Buffer dz = row.through(k, v);
        Buffer mixed(at.length);
        for (Int i = 0; i < at.length && !is("mixed_term_missing"); ++i) {
            mixed[i] = y.grad[at(lane, i)] * weight.tangent[which(i)];
        }
        mixed = row.through(k, mixed);
        const Acc vz = Row::mean_product(k, v, row.z);
        const Acc gz = Row::mean_product(k, row.g, row.z);
        const Acc gdz = Row::mean_product(k, row.g, dz);
        for (Int i = 0; i < at.length; ++i) {
            x.grad2.set(at(lane, i),
                        mixed[i] - row.rstd * (gx[i] * vz + dz[i] * gz + row.z[i] * gdz));
            y.tangent.set(at(lane, i), dz[i] * scale(i) + row.z[i] * weight.tangent[which(i)] +
                                           bias.tangent[which(i)]);
            gw[which(i)] += y.grad[at(lane, i)] * dz[i];
        }
    }
    if (k.pass > 0) {
        (k.pass == 1 ? weight.grad : weight.grad2).assign(gw);
        (k.pass == 1 ? bias.grad : bias.grad2).assign(gb);
    }
}

[[maybe_unused]] const bool offered[] = {
    offer<normalise<Norm::layer>>("layer_norm", 2),
    offer<normalise<Norm::rms>>("rms_norm", 2),
    offer<normalise<Norm::batch>>("batch_norm", 1),
};

} // namespace
} // namespace zoo
