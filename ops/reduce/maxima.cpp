#include "ops/reduce/maxima.hpp"

#include "base/array/arithmetic.hpp"
#include "base/core/rounding.hpp"

#include <algorithm>

namespace gradcheck {

Array shares_of_maximum(const Array& x, std::span<const Index> sources) {
    const std::vector<double> values = x.values();
    std::vector<double> radii = x.radii();
    radii.resize(values.size());
    std::vector<double> shares(values.size());
    std::vector<double> least(values.size());
    std::vector<double> most(values.size());
    const Index length = x.size(-1);
    const bool by_convention = holds_to_convention(x);
    std::vector<double> divisors(by_convention ? values.size() : 0, 1);
    std::vector<Index> tied;
    for (Index first = 0; first < std::ssize(values); first += length) {
        // The least that the maximum can be on a correct device.
        double floor = -infinity;
        for (Index i = first; i < first + length; ++i) {
            floor = std::isnan(values[i]) ? values[i] : std::max(floor, values[i] - radii[i]);
        }
        tied.clear();
        for (Index i = first; i < first + length; ++i) {
            if ((std::isnan(values[i]) || values[i] + radii[i] >= floor) &&
                (sources.empty() || sources[i % std::ssize(sources)] >= 0)) {
                tied.push_back(i);
            }
        }
        const auto is_exact = [&](Index i) { return radii[i] == 0 && values[i] == floor; };
        if (by_convention && std::ranges::all_of(tied, is_exact)) {
            for (const Index i : tied) {
                shares[i] = least[i] = most[i] = 1;
                divisors[i] = static_cast<double>(tied.size());
            }
            continue;
        }
        for (const Index i : tied) {
            shares[i] = 1 / static_cast<double>(tied.size());
            least[i] = tied.size() == 1 ? 1 : 0;
            most[i] = 1;
        }
    }
    const Array found = within(x, x.shape(), shares, least, most);
    return by_convention ? found / exact(x, x.shape(), divisors) : found;
}

Array among_tied(const Array& mean, const Array& shares, const Array& directions) {
    return narrowed(mean, [&] {
        const std::vector<double> weights = shares.values();
        const std::vector<double> values = directions.values();
        std::vector<double> radii = directions.radii();
        radii.resize(values.size());
        std::vector<double> typical = mean.values();
        std::vector<double> least(typical.size(), infinity);
        std::vector<double> most(typical.size(), -infinity);
        const Index length = shares.size(-1);
        for (Index i = 0; i < std::ssize(values); ++i) {
            if (weights[i] > 0) {
                const bool known = is_finite(values[i] + radii[i]);
                const double reach = radii[i] + 0x1p-52 * std::abs(values[i]);
                least[i / length] =
                    known ? std::min(least[i / length], values[i] - reach) : -infinity;
                most[i / length] = known ? std::max(most[i / length], values[i] + reach) : infinity;
            }
        }
        for (std::size_t i = 0; i < typical.size(); ++i) {
            if (least[i] > most[i]) { // A window of nothing but padding.
                least[i] = most[i] = typical[i];
            }
            typical[i] = std::clamp(typical[i], least[i], most[i]);
        }
        return within(mean, mean.shape(), typical, least, most);
    });
}

Real define_maximum(const std::vector<Index>& positions, Terms& terms) {
    Real largest = -infinity;
    for (const Index& position : positions) {
        const Real x = terms.read(0, position);
        if (&position == positions.data() || x > largest || std::isnan(x.rounded())) {
            largest = x;
        }
    }
    return largest;
}

void add_ties(const std::vector<Index>& positions, const Tensor& x, Index output,
              std::vector<std::vector<Place>>& ties) {
    double largest = -infinity;
    std::vector<Place> tied;
    for (const Index position : positions) {
        const double value = x.at(position);
        if (std::isnan(value)) {
            return;
        }
        if (value > largest) {
            largest = value;
            tied.clear();
        }
        if (value == largest) {
            tied.push_back({0, position, output});
        }
    }
    if (tied.size() > 1) {
        ties.push_back(std::move(tied));
    }
}

} // namespace gradcheck
