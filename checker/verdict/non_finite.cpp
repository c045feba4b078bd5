#include "checker/verdict/non_finite.hpp"

#include "base/array/error_model.hpp"
#include "checker/oracle/precise/confirm.hpp"
#include "checker/run/execute.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <set>

namespace gradcheck {
namespace {

/// Judges the other elements again. If none of them fails, the verdict is inconclusive.
void set_aside(const std::vector<Index>& positions, const Truth& truth, const Tensor& got,
               const char* reason, TensorResult& verdict) {
    if (positions.empty()) {
        return;
    }
    const Tensor mended = got.clone();
    for (const Index i : positions) {
        mended.set(i, truth.expected.value[i]);
    }
    verdict = judge_elements(truth.slot, mended, truth.expected, verdict.precision);
    verdict.compared -= std::min(std::ssize(positions), verdict.compared);
    if (verdict.status != Status::fail) {
        verdict.status = Status::inconclusive;
        verdict.message =
            fmt::format("{} of {} elements {}", positions.size(), verdict.elements, reason);
    }
}

/// A derivative may be formed from the stored output, as that of exp is. Where the true output is
/// too large for the dtype, such a derivative need not be finite.
void excuse_overflow(const PreciseOracle& oracle, std::span<const Truth> outputs,
                     const Truth& truth, const Tensor& got, TensorResult& verdict) {
    const Call& call = oracle.call();
    const Op& op = *call.definition;
    const Slot& slot = truth.slot;
    const auto pieces_behind = [&](Index position) {
        return slot.kind == Slot::Kind::jvp ? op.writers(call, slot.operand, position)
                                            : op.readers(call, {slot.operand, position});
    };
    const Shape pattern = pieces_behind(0);
    if (op.info().multilinear || pattern.empty() || truth.expected.value.empty()) {
        return;
    }
    // The pieces of the definition that give such an output, as far as this slot tells them apart.
    std::set<Shape> overflowing;
    // An infinite input gives an infinite output too, but that is no overflow. Below fp64 the
    // oracle's range tells the two apart.
    const bool finite_data = call.dtype == DType::fp64 && all_finite(oracle.frame_with_draws());
    for (const Truth& output : outputs) {
        for (Index i = 0; i < std::ssize(output.expected.value); ++i) {
            const double y = output.expected.value[i];
            if (std::isinf(round_to(call.dtype, y)) && (is_finite(y) || (finite_data && y > 0))) {
                Shape piece = op.writers(call, output.slot.operand, i);
                for (std::size_t axis = 0; axis < std::min(piece.size(), pattern.size()); ++axis) {
                    piece[axis] = pattern[axis] == Op::any_piece ? Op::any_piece : piece[axis];
                }
                overflowing.insert(std::move(piece));
            }
        }
    }
    const Tensor mended = got.clone();
    Index excused = 0;
    for (Index i = 0; i < got.size() && !overflowing.empty(); ++i) {
        if (std::isinf(got.at(i)) && got.at(i) * truth.expected.value[i] > 0 &&
            is_finite(round_to(call.dtype, truth.expected.value[i])) &&
            overflowing.contains(pieces_behind(i))) {
            mended.set(i, truth.expected.value[i]);
            ++excused;
        }
    }
    if (excused > 0) {
        verdict = judge_elements(slot, mended, truth.expected, verdict.precision);
        verdict.message += fmt::format(
            "{}{} elements are infinite, with the right sign, where the output itself overflows",
            verdict.message.empty() ? "" : "; ", excused);
    }
}

/// The split tier lets a partial sum be stored, and so overflow, where the total fits.
void set_aside_split_overflow(const Truth& truth, const Tensor& got, TensorResult& verdict) {
    const Expected& expected = truth.expected;
    if (verdict.precision.tier != Tier::split || verdict.precision.tolerance ||
        format_of(got.dtype()).bits >= format_of(verdict.precision.accumulator).bits ||
        truth.lineage.longest_sum < 2 || expected.worst.empty()) {
        return;
    }
    const Format& format = format_of(got.dtype());
    const double partial_sums =
        std::min(ErrorModel(got.dtype(), verdict.precision, false).partial_sums,
                 static_cast<double>(truth.lineage.longest_sum));
    std::vector<Index> unjudged;
    for (Index i = 0; i < got.size(); ++i) {
        // e holds m u A for m partial sums, and the terms of one sign add up to (A +- S) / 2.
        const double magnitude = expected.worst[i] / (partial_sums * format.unit_roundoff);
        const bool up = (magnitude + expected.value[i]) / 2 > format.largest;
        const bool down = (magnitude - expected.value[i]) / 2 > format.largest;
        const double value = got.at(i);
        if (!is_finite(value) && (up || value < 0) && (down || value > 0) &&
            value != round_to(got.dtype(), expected.value[i])) {
            unjudged.push_back(i);
        }
    }
    set_aside(unjudged, truth, got,
              "are NaN or infinite where a partial sum may overflow, as the split tier allows",
              verdict);
}

/// The analytic kernels multiply some terms by zero that the definition skips, which matters if
/// they are not finite.
void set_aside_masked_non_finite(const PreciseOracle& oracle, const Truth& truth, const Tensor& got,
                                 TensorResult& verdict) {
    std::vector<Index> unjudged;
    for (Index i = 0; i < std::ssize(truth.expected.value) && truth.lineage.longest_sum > 1; ++i) {
        if (std::isnan(truth.expected.value[i]) && is_finite(got.at(i))) {
            unjudged.push_back(i);
        }
    }
    if (!unjudged.empty() && !all_finite(oracle.frame_with_draws())) {
        set_aside(possibly_finite(oracle, truth, std::move(unjudged)), truth, got,
                  "depend on whether a masked or padded term is skipped or multiplied by zero",
                  verdict);
    }
}

/// Both finite, both NaN, or the same infinity.
bool of_one_kind(double a, double b) {
    return a == b || (is_finite(a) && is_finite(b)) || (std::isnan(a) && std::isnan(b));
}

/// Right kernels in a row give NaN or infinity once a value between them has overflowed. At a pole
/// inside a graph, a derivative depends on whether a kink masks the infinity or multiplies it. And
/// a rounding may carry a value over the edge of a domain, as the reference kernels then show.
void set_aside_in_graph(const PreciseOracle& oracle, const Truth& truth, const Tensor& got,
                        bool fused, TensorResult& verdict) {
    const Expected& expected = truth.expected;
    const Frame data = oracle.frame_with_draws();
    const bool finite_data = all_finite(data);
    const Tensor reference = finite_data && !fused && !has_draws(oracle.call())
                                 ? execute(*cpu_device(), oracle.call(), data).frame[truth.slot]
                                 : Tensor();
    std::vector<Index> unjudged;
    for (Index i = 0; i < std::ssize(expected.worst); ++i) {
        const double want = expected.value[i];
        const bool overflowed = is_finite(want) && expected.worst[i] == infinity;
        const bool at_pole = !is_finite(want) && finite_data && truth.slot.order > 0;
        const bool over_edge = reference && of_one_kind(got.at(i), reference.at(i)) &&
                               !of_one_kind(got.at(i), round_to(got.dtype(), want));
        if (over_edge || ((overflowed || at_pole) && !of_one_kind(got.at(i), want))) {
            unjudged.push_back(i);
        }
    }
    set_aside(unjudged, truth, got,
              "cannot be judged, since a value inside the graph overflows or is not finite",
              verdict);
}

} // namespace

void reconsider_non_finite(const PreciseOracle& oracle, std::span<const Truth> outputs,
                           const Truth& truth, const Tensor& got, bool fused,
                           TensorResult& verdict) {
    const auto still_fails = [&verdict] { return verdict.rule == "non_finite"; };
    if (truth.slot.order > 0) {
        excuse_overflow(oracle, outputs, truth, got, verdict);
    }
    if (still_fails()) {
        set_aside_split_overflow(truth, got, verdict);
    }
    if (still_fails()) {
        set_aside_masked_non_finite(oracle, truth, got, verdict);
    }
    if (still_fails() && !oracle.call().nodes.empty()) {
        set_aside_in_graph(oracle, truth, got, fused, verdict);
    }
}

} // namespace gradcheck
