#include "base/array/body.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// The body's values, element i being formula(i). A shadow needs no digits beyond fp64.
template <class Formula> void set_values(Body& body, const Formula& formula) {
    body.value = tabulate(body.size, formula);
    body.low = body.low ? or_zeros(nullptr, body.size) : nullptr;
}

} // namespace

bool is_shadow(const Array& a) { return a.body().arithmetic->shadow.has_value(); }

bool budgets_saved_values(const Array& a) {
    return a && a.body().model() != nullptr && a.body().model()->saved.unit > 0 && !is_shadow(a);
}

void round_in_shadow(Body& body) {
    const Shadow& shadow = *body.arithmetic->shadow;
    const DType dtype = body.awaits_rounding.value();
    const double* v = elements(body.value);
    body.awaits_rounding.reset();
    if (dtype == DType::fp64) {
        body.low = or_zeros(nullptr, body.size);
    } else if (!body.shape.empty() || shadow.rounds_scalars) {
        set_values(body, [v, format = format_of(dtype), c = shadow.stretch](Index i) {
            return round_to_narrow(format, v[i] * c) / c;
        });
    }
}

void divide_in_shadow(Body& quotient, const Body& dividend, const Body& divisor) {
    const double reciprocal = round_to(quotient.model()->dtype, 1 / *elements(divisor.value));
    set_values(quotient, [x = *elements(dividend.value) * reciprocal](Index) { return x; });
}

Array with_overflowed_outputs(const Array& a) {
    Body result = a.body();
    set_values(result, [v = elements(a.body().value),
                        &overflowed = result.arithmetic->shadow->overflowed](Index i) {
        return std::ranges::binary_search(overflowed, std::abs(v[i])) ? v[i] * infinity : v[i];
    });
    return finish(std::move(result));
}

Array chosen_in_shadow(const Array& primary, std::span<const std::function<Array()>> customary) {
    const Shadow& shadow = *primary.body().arithmetic->shadow;
    const bool seeks_infinities = shadow.sites == Shadow::Sites::outputs;
    Body result = primary.body();
    for (std::size_t n = 0; n < customary.size(); ++n) {
        const bool chosen = seeks_infinities || shadow.formula % (customary.size() + 1) == n + 1;
        if (const Array other = chosen ? broadcast_to(customary[n](), result.shape) : Array()) {
            set_values(
                result, [=, x = elements(result.value), y = elements(other.body().value)](Index i) {
                    return (seeks_infinities ? std::isinf(y[i]) : is_finite(y[i])) ? y[i] : x[i];
                });
            // Or the value would count as one that lies in storage already.
            result.worst = result.worst ? result.worst : other.body().worst;
            result.variance = result.variance ? result.variance : other.body().variance;
        }
    }
    return finish(std::move(result));
}

} // namespace gradcheck
