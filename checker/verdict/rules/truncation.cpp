// A result that is cut off, and not rounded, is half an ulp nearer to zero on average. The eager
// tier lets a constant lean it as far. But that is a factor, and an ulp is none: it doubles at each
// binade.

#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

namespace gradcheck {

Record truncation_rule(const Acceptable& acceptable, const Tensor& got) {
    if (!is_wider(DType::fp32, acceptable.slot.dtype) || acceptable.precision.tolerance) {
        return {};
    }
    const Plane zeros = or_zeros(nullptr, got.size());
    const ElementBounds bounds(acceptable, zeros);
    const std::vector<double> values = got.values();
    // The weighted regression of each outward error e on the significand m, both in ulps.
    double count = 0;
    double weight = 0;
    double m = 0;
    double e = 0;
    double mm = 0;
    double me = 0;
    double ee = 0;
    double rounding = 0;
    for (Index i = 0; i < got.size(); ++i) {
        const double size = std::abs(bounds.v[i]);
        const double step = ulp(bounds.format, size);
        const double error = (std::abs(values[i]) - size) / step;
        const double w = step * step / bounds.variance(i);
        if (is_finite(error) && size >= bounds.format.smallest_normal && bounds.k[i] == 0 &&
            w > 1.0 / 64) {
            const double significand = size / binade(size);
            count += 1;
            weight += w;
            m += w * significand;
            e += w * error;
            mm += w * significand * significand;
            me += w * significand * error;
            ee += w * error * error;
            rounding += w * (bounds.rounded(size) - size) / step;
        }
    }
    const double spread = mm - m * m / weight;
    const double slope = (me - m * e / weight) / spread;
    const double offset = (e - slope * m) / weight;
    const double residual = (ee - offset * e - slope * me) / (count - 2);
    const double uncertainty = std::sqrt(residual * mm / (weight * spread));
    const double mean = e / weight;
    // Values that crowd may lean when rounded to nearest, too.
    const bool is_cut = count >= 256 && std::abs(rounding / weight) < 0.05 &&
                        std::abs(mean + 0.5) < 0.15 && offset < -5 * uncertainty &&
                        std::abs(offset + 0.5) < 0.1 + 3 * uncertainty && offset < -0.3;
    if (!is_cut) {
        return {};
    }
    const std::string lean = fmt::format("point toward zero, by {:.2f} ulp on average", -mean);
    return {{.kind = Evidence::Kind::fault,
             .tensor = acceptable.slot.name,
             .message = "each element is within budget, but the errors " + lean,
             .rule = Rule::bias,
             .finding = Finding{"truncation", "truncated where it should be rounded"}}};
}

} // namespace gradcheck
