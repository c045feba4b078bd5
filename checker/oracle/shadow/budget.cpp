#include "checker/oracle/shadow/budget.hpp"

#include "checker/oracle/shadow/spread.hpp"
#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

#include <algorithm>
#include <numbers>

namespace gradcheck::shadowing {
namespace {

/// For the bias rule, as under the precise oracle.
constexpr int aligned_shadows = 1;
constexpr int stretched_shadows = 12;

constexpr Index longest_chunk = 64;

/// What an Acceptable's bounds point to.
struct Planes {
    Tensor truth;
    Plane variance;
    Plane worst;
    Hull hull;
};

std::vector<std::size_t> slots_in(const Basis& basis) {
    std::vector<std::size_t> found;
    for (std::size_t n = 0; n < basis.slots.size(); ++n) {
        if (basis.slots[n].order == basis.order) {
            found.push_back(n);
        }
    }
    return found;
}

/// Visits a slot's tensor in each shadow that did not break down.
void each_shadow(const Basis& basis, std::size_t slot,
                 const std::function<void(const Tensor&)>& visit) {
    for (int number = 0; number < basis.shadows; ++number) {
        if (const Tensors results = basis.ensemble->shadow(basis.latitude, number);
            !results.empty()) {
            visit(results[slot]);
        }
    }
}

/// The rms of error over deviation that a right kernel stays under, from the shadows' own. Errors
/// that many elements share make that vary.
double noise_limit(const Basis& basis, std::size_t slot, const Acceptable& tensor) {
    const double gain = noise_gain(basis.latitude.precision);
    const Index size = element_count(tensor.slot.shape);
    const Plane zeros = or_zeros(nullptr, size);
    const ElementBounds bounds(tensor, zeros);
    double total = 0;
    double squares = 0;
    double count = 0;
    each_shadow(basis, slot, [&](const Tensor& shadow) {
        double sum = 0;
        for (Index i = 0; i < size; ++i) {
            const double error = (bounds.rounded(numbers_of(shadow)[i]) - bounds.v[i]) / gain;
            const double square = error * error / bounds.variance(i);
            sum += is_finite(square) && bounds.k[i] == 0 ? square : 0;
        }
        squares += sum / static_cast<double>(size);
        total += std::sqrt(sum / static_cast<double>(size));
        ++count;
    });
    const double mean = total / count;
    return std::max(mean, 1.0) * least_noise_limit +
           6 * std::sqrt(std::max(squares / count - mean * mean, 0.0));
}

std::vector<Leeway> leeway_of(const Basis& basis, std::size_t slot,
                              std::span<const Index> positions) {
    const Tensor& truth = basis.ensemble->outline().truth[slot];
    std::vector<Leeway> found(positions.size());
    for (std::size_t n = 0; n < positions.size(); ++n) {
        const double value = truth.at(positions[n]);
        if (std::isnan(value) && !basis.nan_in_data) {
            found[n].undecided.fill("are NaN in the reference, which so has no value to judge by");
        } else if (std::isinf(value) && basis.ensemble->outline().overflows) {
            found[n].undecided.fill("overflow in the reference, even in fp64");
        }
    }
    each_shadow(basis, slot, [&](const Tensor& shadow) {
        for (std::size_t n = 0; n < positions.size(); ++n) {
            const char*& reason = found[n].about(kind_of(shadow.at(positions[n])));
            reason = reason != nullptr ? reason : "may leave the function's domain by rounding";
        }
    });
    return found;
}

/// Unless a caller names eager, only as autocast or the reference itself would have it.
bool may_be_narrow(const Basis& basis, std::size_t n, DType narrow) {
    Latitude latitude = basis.latitude;
    if (is_wider(basis.slots[n].dtype, DType::fp16)) {
        latitude.precision.tier = std::min(basis.limit, Tier::saved);
        const auto tier = static_cast<std::size_t>(latitude.precision.tier);
        if (latitude.narrows_results || basis.ensemble->outline().results[n].narrowed.at(tier)) {
            return true;
        }
    }
    const Tensors aligned = basis.ensemble->shadow(latitude, 0, Replay::Kind::aligned);
    return !aligned.empty() && has_only_digits_of(narrow, numbers_of(aligned[n]));
}

/// `further` is a variance that every element has beyond the shadows'.
Acceptable acceptable_from(const Basis& basis, std::size_t n, double further) {
    Ensemble& ensemble = *basis.ensemble;
    const Provenance& provenance = ensemble.outline().results[n];
    const Precision& precision = basis.latitude.precision;
    Acceptable tensor = blank_acceptable(basis.slots[n], basis.working, precision);
    const Scatter& scatter = ensemble.scatter(basis.latitude, n, basis.shadows);
    if (2 * scatter.count() < basis.shadows) {
        tensor.obstacle = {"the reference raises an error when its values are rounded"};
        return tensor;
    }
    const Tensor& truth = ensemble.outline().truth[n];
    const double gain = noise_gain(precision);
    // In fp64 the truth's own error is as large as the kernel's.
    Spread spread =
        spread_of(truth, scatter, gain > 1 ? gain / std::numbers::sqrt2 : 1,
                  provenance.computed ? format_of(precision.accumulator).unit_roundoff : 0);
    const auto planes = std::make_shared<Planes>(
        Planes{truth, std::move(spread.variance), allocate(truth.size() * sizeof(double)),
               hull_of(truth, ensemble.sides(basis.latitude, n, basis.sides, basis.order == 0),
                       basis.sides)});
    const Hull& hull = planes->hull;
    const double flushed = precision.flush_to_zero && !tensor.keeps_subnormals
                               ? format_of(tensor.slot.dtype).smallest_normal
                               : 0;
    const double relative = std::max(std::min(spread.relative, 0x1p-12),
                                     std::pow(format_of(precision.accumulator).unit_roundoff, 2));
    // A chunked scan forms each decay from a cumsum of the gates, which grows with the chunk. For
    // gates near -1, a quarter of the chunk in roundoffs leaves a margin of four.
    const double chunked =
        basis.is_last_resort
            ? static_cast<double>(std::min(ensemble.outline().decays, longest_chunk)) *
                  format_of(precision.accumulator).unit_roundoff / 4
            : 0;
    const Plane zeros = or_zeros(nullptr, truth.size());
    const auto of_hull = [&](const std::vector<double>& plane) -> const double* {
        return plane.empty() ? elements(zeros) : plane.data();
    };
    each(truth.size(), [=, middle = of_hull(hull.middle), radius = of_hull(hull.radius),
                        s = elements(planes->variance), e = elements(planes->worst)](Index i) {
        double variance = s[i] + pick(chunked > 0, chunked * chunked * s[i] / relative, 0);
        // The shadows had the truth's side alone.
        const double reach = std::abs(middle[i]) + radius[i];
        variance += pick(radius[i] > 0, relative * (reach * reach), 0);
        s[i] = variance + (further + flushed * flushed);
        e[i] = 4 * std::sqrt(s[i]);
    });
    const auto size = static_cast<std::size_t>(truth.size());
    tensor.bounds = Bounds{.value = hull.middle.empty() ? numbers_of(truth) : hull.middle,
                           .worst = {elements(planes->worst), size},
                           .variance = {elements(planes->variance), size},
                           .slack = hull.radius,
                           .statistical = true,
                           .exact_kinks = hull.exact,
                           .lineage = {.common_error = 2 * spread.common_error,
                                       .longest_sum = provenance.longest_sum,
                                       .fewest_sums = provenance.fewest_sums},
                           .owner = planes};
    tensor.may_be_narrow = [basis, n](DType narrow) { return may_be_narrow(basis, n, narrow); };
    tensor.noise_limit = [basis, n, tensor] { return noise_limit(basis, n, tensor); };
    tensor.leeway = [basis, n](std::span<const Index> positions) {
        return leeway_of(basis, n, positions);
    };
    return tensor;
}

/// A kernel may form a gate's gradient as the reversed cumsum of q dq - k dk, and so add up their
/// errors over the whole sequence. This is the variance of that, for the most exact such pair.
double variance_of_reversed_sum(const Basis& basis, const Slot& gate, Index steps,
                                std::span<const Acceptable> gradients) {
    double least = infinity;
    for (const Acceptable& other : gradients) {
        const Index size = element_count(other.slot.shape);
        if (other.slot.name == gate.name || !other.has_bounds() ||
            size < element_count(gate.shape)) {
            continue;
        }
        const Plane zeros = or_zeros(nullptr, size);
        const ElementBounds bounds(other, zeros);
        const std::vector<double> x = basis.inputs[other.slot.operand].values();
        double total = 0;
        for (Index i = 0; i < size; ++i) {
            total += x[i] * x[i] * bounds.variance(i);
        }
        least = std::min(least, total);
    }
    return least < infinity ? least * static_cast<double>(steps) / 2 /
                                  static_cast<double>(element_count(gate.shape))
                            : 0;
}

std::vector<Acceptable> tensors_from(const Basis& basis) {
    std::vector<Acceptable> tensors;
    for (const std::size_t n : slots_in(basis)) {
        tensors.push_back(acceptable_from(basis, n, 0));
    }
    const std::vector<Acceptable> plain = tensors;
    for (std::size_t t = 0; t < tensors.size() && basis.is_last_resort; ++t) {
        const std::size_t n = slots_in(basis)[t];
        if (const Index steps = basis.ensemble->outline().results[n].decays; steps > 0) {
            tensors[t] = acceptable_from(
                basis, n, variance_of_reversed_sum(basis, basis.slots[n], steps, plain));
        }
    }
    return tensors;
}

/// One that broke down is replaced by the last of its kind that did not, or by the truth.
std::vector<Acceptable> one_shadow(const Basis& basis, int index) {
    const bool aligned = index < aligned_shadows;
    Tensors results;
    for (int number = aligned ? index : index - aligned_shadows; number >= 0 && results.empty();
         --number) {
        results = basis.ensemble->shadow(basis.latitude, number,
                                         aligned ? Replay::Kind::aligned : Replay::Kind::shadow);
    }
    std::vector<Acceptable> tensors;
    for (const std::size_t n : slots_in(basis)) {
        const auto values = std::make_shared<Tensor>(
            results.empty() ? basis.ensemble->outline().truth[n] : results[n]);
        tensors.push_back({.slot = basis.slots[n],
                           .bounds = Bounds{.value = numbers_of(*values), .owner = values}});
    }
    return tensors;
}

Shadows shadows_from(const Basis& basis, const std::vector<Acceptable>& tensors) {
    const auto tier =
        static_cast<std::size_t>(std::min(basis.latitude.precision.tier, Tier::eager));
    const bool stores = std::ranges::any_of(slots_in(basis), [&](std::size_t n) {
        return basis.ensemble->outline().results[n].stores.at(tier);
    });
    if (!stores || noise_gain(basis.latitude.precision) > 1) {
        return {.remainder = [tensors] { return tensors; }};
    }
    Basis plain = basis;
    plain.latitude.stores = plain.latitude.narrows_results = false;
    plain.latitude.precision.tier = plain.limit == Tier::split ? Tier::split : Tier::strict;
    plain.sides = 0;
    plain.is_last_resort = false;
    return {aligned_shadows, aligned_shadows + stretched_shadows,
            [basis](int index) { return one_shadow(basis, index); },
            [plain] { return tensors_from(plain); }};
}

/// A direction along which all sides agree is one that a right gradient agrees along too: tied
/// maxima share what they are due. Along any other, nothing is known.
Ties::Range range_along(const Basis& basis, const Tensors& directions) {
    Ties::Range range;
    std::vector<double> moves(basis.sides);
    double size = 0;
    for (const std::size_t n : slots_in(basis)) {
        const Tensor& direction = directions[basis.slots[n].operand];
        const Tensor& truth = basis.ensemble->outline().truth[n];
        for (Index i = 0; i < truth.size(); ++i) {
            if (direction.at(i) != 0) {
                range.middle += DoubleDouble(truth.at(i) * direction.at(i));
            }
        }
        std::size_t number = 0;
        for (const Side& side : basis.ensemble->sides(basis.latitude, n, basis.sides, false)) {
            for (const auto& [position, by] : side.changes) {
                moves[number] += by * direction.at(position);
                size += std::abs(by * direction.at(position));
            }
            ++number;
        }
    }
    const bool agree =
        std::ranges::all_of(moves, [&](double move) { return std::abs(move) <= 0x1p-30 * size; });
    range.radius = agree ? 0x1p-30 * size : 0x1p500;
    return range;
}

Ties ties_from(const Basis& basis, std::vector<Acceptable> tensors) {
    for (Acceptable& tensor : tensors) {
        if (!tensor.has_bounds()) {
            return {};
        }
        if (const Hull& hull = static_cast<const Planes*>(tensor.bounds->owner.get())->hull;
            !hull.mean.empty()) {
            Bounds even = *tensor.bounds;
            even.value = hull.mean;
            tensor.bounds = std::move(even);
        }
    }
    return {.even = tensors,
            .along = [basis](const Tensors& directions) { return range_along(basis, directions); },
            .largest = tensors};
}

} // namespace

Expectation expectation_from(const Basis& basis) {
    Expectation expected{.tensors = tensors_from(basis), .working = basis.working};
    expected.shadows = shadows_from(basis, expected.tensors);
    const auto has_hull = [](const Acceptable& it) { return !it.bounds->slack.empty(); };
    if (basis.order == 1 && std::ranges::any_of(expected.tensors, has_hull)) {
        expected.ties = [basis, tensors = expected.tensors] { return ties_from(basis, tensors); };
    }
    return expected;
}

} // namespace gradcheck::shadowing
