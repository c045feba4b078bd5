// Where a value meets another dtype than the working one.

#include "base/array/body.hpp"
#include "base/array/boundaries.hpp"
#include "base/core/dtype_table.hpp"

#include <gradcheck/op.hpp>

#include <algorithm>

namespace gradcheck {
namespace {

/// As round_to, but fp8 gets binades without end, so that an overflow keeps its size.
double nearest(DType dtype, double x) {
    Format format = format_of(dtype);
    format.largest = is_fp8(dtype) ? 0x1p900 : format.largest;
    return dtype == DType::fp64 ? x : round_to_narrow(format, x);
}

Array saturated(const Array& a, double largest) {
    Body result = a.body();
    result.value = tabulate(result.size, [largest, v = elements(a.body().value)](Index i) {
        return std::clamp(v[i], -largest, largest);
    });
    return finish(std::move(result));
}

/// `a` after one more rounding, which leaves an exact zero as it is.
Array rounded_but_zeros(const Array& a, Rounding rounding) {
    Array all = rounded(a, rounding);
    if (rounding.unit == 0 || is_shadow(a)) {
        return all;
    }
    Body result = all.body();
    const TrackedView before(a.body());
    const TrackedView after(all.body());
    set_errors(result, {}, [x = *before, y = *after](Index i) {
        const bool zero = (x.v[i] == 0) & (x.e[i] + x.k[i] == 0);
        return Errors{pick(zero, 0, y.e[i]), pick(zero, 0, y.s[i])};
    });
    return finish(std::move(result));
}

} // namespace

bool fits(const Array& a, DType dtype) {
    const double* v = elements(a.body().value);
    return std::all_of(v, v + a.body().size,
                       [dtype](double x) { return !is_finite(x) || nearest(dtype, x) == x; });
}

Array under(const Arithmetic& arithmetic, const Array& a) {
    if (!a || a.body().arithmetic == &arithmetic) {
        return a;
    }
    Body result = a.body();
    result.arithmetic = &arithmetic;
    return finish(std::move(result));
}

Array number_in(const Array& like, double value, DType dtype) {
    const Array number = exact(like, {}, {&value, 1});
    return like.body().model() == nullptr || nearest(dtype, value) == value
               ? number
               : rounded(number, {format_of(dtype).unit_roundoff, 0});
}

Array cast(const Array& a, DType dtype) {
    const Body& from = a.body();
    const ErrorModel* model = from.model();
    if (dtype == DType::fp64) {
        return a;
    }
    // Where a device's own errors span many values of the dtype, this is one more rounding.
    if (from.worst && !is_wider(model->accumulator_dtype, dtype)) {
        Body result = rounded(a, model->accumulator).body();
        result.value = tabulate(result.size, [dtype, v = elements(from.value)](Index i) {
            return nearest(dtype, v[i]);
        });
        return finish(std::move(result));
    }
    std::vector<double> typical = a.values();
    std::vector<double> radii = a.radii();
    radii.resize(typical.size());
    std::vector<double> low(typical.size());
    std::vector<double> high(typical.size());
    for (std::size_t i = 0; i < typical.size(); ++i) {
        const double radius = is_finite(typical[i]) ? radii[i] : 0;
        low[i] = nearest(dtype, typical[i] - radius);
        high[i] = nearest(dtype, typical[i] + radius);
        typical[i] = nearest(dtype, typical[i]);
        if (std::isnan(typical[i])) {
            low[i] = high[i] = 0;
        }
    }
    Body result = within(a, from.shape, typical, low, high).body();
    result.lineage = from.lineage;
    result.lineage.common_error = 0;
    result.lineage.origin = std::max(from.lineage.origin, origin_of(dtype));
    return finish(std::move(result));
}

Array staged(const Array& a, DType dtype) {
    if (!a || a.body().model() == nullptr) {
        return a;
    }
    const bool inexact = a.body().worst || !fits(a, dtype);
    if (!inexact && !a.body().slack && !is_fp8(dtype)) {
        return a;
    }
    const ErrorModel& model = *a.body().model();
    const Format& format = format_of(dtype);
    const bool saturates = is_fp8(dtype) && model.fp8_overflow == Overflow::saturate;
    const Array kept = saturates ? saturated(a, format.largest) : a;
    Body result = (inexact ? rounded_but_zeros(kept, model.stage_to(dtype)) : kept).body();
    result.lineage.staged = result.lineage.staged || result.worst;
    result.lineage.origin = std::max(result.lineage.origin, origin_of(dtype));
    result.lineage.staged_slack = result.slack != nullptr;
    if (has_sites(a, Shadow::Sites::stages)) {
        result.awaits_rounding = dtype;
    }
    const double limit = model.fused && !is_wider(model.dtype, dtype) ? infinity : format.largest;
    const auto overflows = [limit](double v) { return (std::abs(v) > limit) & is_finite(v); };
    if (const double* v = elements(result.value); std::any_of(v, v + result.size, overflows)) {
        const Body known = result;
        const TrackedView view(known);
        set_errors(result, {}, [overflows, x = *view](Index i) {
            return overflows(x.v[i]) ? Errors{infinity, infinity} : x.errors(i);
        });
        result.lineage.staged = true;
    }
    return finish(std::move(result));
}

Arrays autocast(const Call& call, const std::vector<Operand>& operands, Arrays arrays) {
    for (std::size_t i = 0; i < std::min(operands.size(), arrays.size()); ++i) {
        const DType dtype = operands[i].dtype;
        if (!call.definition->info().autocast || !arrays[i] || !is_floating(dtype) ||
            !is_wider(dtype, call.dtype) || arrays[i].body().model() == nullptr ||
            arrays[i].body().model()->saved.unit == 0) {
            continue;
        }
        Body narrowed = rounded(arrays[i], arrays[i].body().model()->saved).body();
        narrowed.lineage.adds_stored_sums |= narrowed.lineage.longest_sum > 1;
        arrays[i] = finish(std::move(narrowed));
    }
    return arrays;
}

} // namespace gradcheck
