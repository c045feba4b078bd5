#include "base/array/error_model.hpp"

#include "base/core/dtype_table.hpp"

namespace gradcheck {
namespace {

Rounding rounding_to(DType dtype, bool flush_to_zero) {
    const Format& format = format_of(dtype);
    return {format.unit_roundoff, flush_to_zero ? format.smallest_normal : 2 * format.smallest};
}

} // namespace

ErrorModel::ErrorModel(DType tested, const Precision& precision, Independence independence,
                       bool is_fused)
    : dtype(tested), measures_patterns(independence == Independence::measured),
      flush_inputs(precision.flush_inputs), storage(rounding_to(tested, precision.flush_to_zero)) {
    // Whether fp16 results are flushed says nothing of the fp32 arithmetic behind them.
    const bool wider = format_of(precision.accumulator).bits > format_of(tested).bits;
    accumulator = rounding_to(precision.accumulator,
                              precision.flush_to_zero || (wider && !has_wide_range(tested)));
    const bool eager = wider && precision.tier >= Tier::eager;
    accumulator_dtype = precision.accumulator;
    step_dtype = eager ? tested : precision.accumulator;
    step = eager ? storage : accumulator;
    saved = wider && precision.tier >= Tier::saved ? storage : Rounding{};
    fused = is_fused;
    fp8_overflow = precision.fp8_overflow;
    kinks = precision.kinks;
    stage = wider && !fused ? storage : saved;
    partial_sums = wider && precision.tier == Tier::split ? 32 : 0;
    library = precision.library_error * accumulator.unit;
    // A truncation loses half an ulp of the partial sum, which is about u S / 2 on average; as
    // u S / 4 it is covered four times by 8 deviations.
    drift = precision.truncate_every > 0 ? accumulator.unit / (4.0 * precision.truncate_every) : 0;
    if (precision.operand_bits > 0 && precision.operand_bits < format_of(tested).bits) {
        // Twice the unit roundoff, since tensor cores may simply drop the other bits.
        operand = {std::ldexp(2.0, -precision.operand_bits), accumulator.floor};
    }
}

Rounding ErrorModel::stage_to(DType value) const {
    if (value == dtype || (fused && is_wider(value, dtype))) {
        return stage;
    }
    return is_wider(accumulator_dtype, value) ? rounding_to(value, has_wide_range(value))
                                              : Rounding{};
}

ErrorModel ErrorModel::without_storage() const {
    ErrorModel rest = *this;
    rest.step_dtype = accumulator_dtype;
    rest.step = accumulator;
    rest.saved = rest.stage = {};
    return rest;
}

} // namespace gradcheck
