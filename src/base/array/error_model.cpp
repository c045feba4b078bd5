#include "base/array/error_model.hpp"

#include "base/core/dtype_table.hpp"

namespace gradcheck {
namespace {

Rounding rounding_to(DType dtype, bool flush_to_zero) {
    const Format& format = format_of(dtype);
    return {format.unit_roundoff, flush_to_zero ? format.smallest_normal : 2 * format.smallest};
}

/// By Origin. Whatever the GPU lacks is taken in the next wider format.
std::array<Truncation, 3> truncations_for(DType tested, const Precision& precision) {
    const Gpu& gpu = gpu_with(precision.tensor_cores);
    const bool is_named = precision.tensor_cores != TensorCores::none;
    const double least = format_of(DType::fp16).smallest_normal;
    const Truncation tf32 = tested == DType::fp32 && allows_tf32(precision.operand_bits)
                                ? Truncation(gpu.tf32.terms > 0 ? gpu.tf32 : any_gpu.tf32, 0)
                                : Truncation();
    if (!is_named || tested == DType::fp64) {
        return {tf32, tf32, tf32};
    }
    const Truncation half =
        tested == DType::bf16 ? Truncation(gpu.bf16, 0) : Truncation(gpu.fp16, least);
    // The B200 has fp8, of which there is no model.
    const TensorCoreStep fp8 = gpu.cores == TensorCores::b200 ? any_gpu.fp8 : gpu.fp8;
    return {tested == DType::fp32 ? tf32 : half, half,
            fp8.terms > 0 ? Truncation(fp8, least) : half};
}

} // namespace

Truncation::Truncation(TensorCoreStep step, double least) {
    if (step.terms > 0) {
        of_term = std::ldexp(1.0, -1 - step.fraction_bits);
        last_step = std::max(of_term, format_of(DType::fp32).unit_roundoff);
        of_sum = (last_step - of_term) / step.terms;
        least_factor = least;
    }
}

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
    fast_math = precision.fast_math;
    truncations = truncations_for(tested, precision);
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
