#include "checker/oracle/precise/graph_spread.hpp"

#include "base/array/boundaries.hpp"
#include "base/core/dtype_table.hpp"
#include "base/core/random.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

namespace gradcheck {
namespace {

// A node's errors are not all independent. In deviations, its noise has a part for each element,
// one that is a factor common to all, and one that is an offset common to those that read one sum.
constexpr double separate_part = std::numbers::sqrt3 / 2;
constexpr double common_part = 0.5;

/// Over a binade, a rounding has 0.54 of the variance (u v)^2 / 3 that it has at the low end.
constexpr double to_low_end = 1.36;

/// The shadows' variance counts this much more where it lowers the tracked one, and has to be this
/// much more to raise a whole row's.
constexpr double margin = 1.5;
/// Short rows are pooled up to this many elements.
constexpr Index least_pool = 32;
/// So that one element does not widen its row.
constexpr double largest_ratio = 16;
/// Below this a square may have underflowed.
constexpr double least_square = 0x1p-900;

/// What a mean of so many squares of unit normals seldom exceeds: about 3 of its deviations.
double by_chance(double squares) { return 1 + 4 / std::sqrt(squares); }

std::uint64_t stream_of(std::string_view use, int shadow, std::size_t place) {
    return substream(substream(stable_hash(use), shadow), place);
}

double random_sign(std::uint64_t stream) { return (random_bits(stream, 0) & 1U) != 0 ? 1 : -1; }

/// Unit normals. Elements with the same value and the same deviation were most likely computed
/// alike, as in the rows of a padded batch, so they get the same one.
class Noise {
  public:
    explicit Noise(std::uint64_t stream) : stream_(stream), normals_(table().data()) {}

    double operator()(double value, double deviation) const {
        // Without the last bits, which depend on where in a block the oracle computed them.
        const std::uint64_t key = mixed(stream_ + (std::bit_cast<std::uint64_t>(value) >> 8U)) +
                                  (std::bit_cast<std::uint64_t>(deviation) >> 40U);
        return normals_[mixed(key) >> (64 - table_bits)];
    }

  private:
    static constexpr unsigned table_bits = 12;

    /// The mixer of SplitMix64, up to its last shift.
    static std::uint64_t mixed(std::uint64_t x) {
        x = (x ^ (x >> 30U)) * 0xbf58'476d'1ce4'e5b9U;
        return (x ^ (x >> 27U)) * 0x94d0'49bb'1331'11ebU;
    }

    /// In pairs of opposite signs, so that their mean is zero.
    static const std::vector<double>& table() {
        static const std::vector<double> normals = [] {
            std::vector<double> all(std::size_t{1} << table_bits);
            fill_normal(stable_hash("noise"), 0, all);
            for (std::size_t i = 0; i < all.size(); i += 2) {
                all[i + 1] = -all[i];
            }
            return all;
        }();
        return normals;
    }

    std::uint64_t stream_;
    const double* normals_;
};

Index row_length(const Shape& shape) {
    return shape.empty() ? 1 : std::max<Index>(shape.back(), 1);
}

/// `a`, with change(i) added to each finite element.
template <class Change> Body moved(const Body& a, const Change& change) {
    Body result = Body::blank(*a.arithmetic, a.shape);
    result.lineage = a.lineage;
    const Plane changes = tabulate(a.size, change);
    with_number(a, [&]<class T>(T) {
        each(a.size,
             [from = Numbers<T>(a), to = Numbers<T>(result), by = elements(changes)](Index i) {
                 to.set(i, is_finite(leading(from[i])) && is_finite(by[i])
                               ? from[i] + static_cast<T>(by[i])
                               : from[i]);
             });
    });
    return result;
}

/// Rounded on a grid that is stretched at random, so that equal values round alike. An underflow
/// moves a value away from zero, which is as large an error and keeps it in its domain.
Body stored_in_shadow(const Body& a, Rounding rounding, double gain, std::uint64_t stream) {
    double place = 0;
    fill_uniform(stream, 0, {&place, 1});
    return moved(a, [=, v = elements(a.value), stretch = 0.7 * (1 + place),
                     splitter = 0x1p53 * rounding.unit + 1](Index i) {
        // Veltkamp's splitting keeps the leading bits.
        const double x = v[i] * stretch;
        const double kept = x * splitter - (x * splitter - x);
        const bool underflows = (v[i] != 0) & (std::abs(v[i]) * rounding.unit < rounding.floor);
        return pick(underflows, std::copysign(rounding.floor, v[i]), gain * (kept - x) / stretch);
    });
}

/// `sum`, plus the squares of the body's errors from a true value and its low part.
Plane with_squared_errors(const Plane& sum, const Body& body, const Plane& value,
                          const Plane& low) {
    const Plane zeros = or_zeros(nullptr, body.size);
    const auto or_none = [&](const Plane& plane) { return elements(plane ? plane : zeros); };
    return tabulate(body.size,
                    [before = or_none(sum), x = elements(body.value), x_low = or_none(body.low),
                     v = elements(value), v_low = or_none(low)](Index i) {
                        const double error = (x[i] - v[i]) + (x_low[i] - v_low[i]);
                        return before[i] + error * error;
                    });
}

/// The mean, in which a few large ratios count as `largest_ratio` times the level of the rest.
double typical_ratio(std::span<const double> ratios) {
    for (double level = 1;;) {
        double total = 0;
        for (const double ratio : ratios) {
            total += std::min(ratio, largest_ratio * level);
        }
        const double mean = total / static_cast<double>(ratios.size());
        if (!(mean > 2 * level)) {
            return mean;
        }
        level = mean;
    }
}

} // namespace

void GraphSpread::add_stage(const Array& own, DType dtype, bool converts) {
    const Body& body = own.body();
    Stage& stage = stages_.emplace_back(Stage{body.size, body.value, body.low});
    if (body.worst) {
        // An exact zero has only the allowance for underflow, which it cannot use.
        const double underflow = 1024 * std::max(model_.accumulator.floor, 0x1p-1022);
        stage.deviation =
            tabulate(body.size, [underflow, v = elements(body.value), e = elements(body.worst),
                                 s = elements(body.variance)](Index i) {
                const double deviation = pick(e[i] * e[i] < s[i], e[i], std::sqrt(s[i]));
                return pick((v[i] == 0) & (deviation < underflow), 0, deviation);
            });
    }
    const Index sums = body.lineage.fewest_sums;
    stage.shared_run = sums > 0 ? std::max<Index>(body.size / sums, 1) : row_length(body.shape);
    // What a node only moves is in storage already.
    if (body.worst || (converts && !fits(own, dtype))) {
        stage.storing = model_.stage_to(dtype);
    }
    if (is_fp8(dtype) && model_.fp8_overflow == Overflow::saturate) {
        stage.ceiling = format_of(dtype).largest;
    }
}

GraphSpread::Stage& GraphSpread::stage_of(const Array& a, std::size_t stage) {
    if (stage >= stages_.size() || stages_[stage].size != a.size()) {
        throw std::logic_error("two runs of a graph took different steps");
    }
    return stages_[stage];
}

Array GraphSpread::in_shadow(const Array& a, int shadow, std::size_t stage) {
    Stage& known = stage_of(a, stage);
    Body body = a.body();
    if (known.deviation) {
        body = moved(body, [noise = Noise(stream_of("elements", shadow, stage)),
                            offsets = Noise(stream_of("offsets", shadow, stage)),
                            factor = random_sign(stream_of("factor", shadow, stage)),
                            run = known.shared_run, deviation = elements(known.deviation),
                            v = elements(known.value), tiny = model_.accumulator.floor](Index i) {
            const Index first = i / run * run;
            const double common = factor * std::copysign(1.0, v[i]) +
                                  std::copysign(1.0, offsets(v[first], deviation[first]));
            const double change =
                deviation[i] * (separate_part * noise(v[i], deviation[i]) + common_part * common);
            const bool underflows =
                (v[i] != 0) & (std::abs(v[i]) < 16 * tiny) & (deviation[i] < 1024 * tiny);
            return pick(underflows, std::copysign(change, v[i]), change);
        });
    }
    known.squares = with_squared_errors(known.squares, body, known.value, known.low);
    ++known.shadows;
    if (known.storing.unit > 0) {
        body = stored_in_shadow(body, known.storing, model_.fused ? 1 : to_low_end,
                                stream_of("stored", shadow, stage));
        body.lineage.staged = true;
    }
    if (known.ceiling < infinity) {
        body.value = tabulate(body.size, [v = elements(body.value), most = known.ceiling](Index i) {
            return std::clamp(v[i], -most, most);
        });
    }
    return finish(std::move(body));
}

Array GraphSpread::as_read(const Array& a, DType dtype, int shadow, std::size_t read) const {
    const Rounding rounding = model_.stage_to(dtype);
    return model_.fused && a.body().lineage.staged && rounding.unit > 0 && !is_fp8(dtype)
               ? finish(stored_in_shadow(a.body(), rounding, 1, stream_of("read", shadow, read)))
               : a;
}

void GraphSpread::add_aligned(const Array& a, std::size_t stage) {
    Stage& known = stage_of(a, stage);
    known.aligned = with_squared_errors(nullptr, a.body(), known.value, known.low);
}

Array GraphSpread::corrected(const Array& a, std::size_t stage) {
    const Stage known = std::exchange(stage_of(a, stage), {});
    Body body = a.body();
    if (!body.worst) {
        return a;
    }
    const TrackedView view(a.body());
    const Tracked x = *view;
    const double shadows = known.shadows;
    const auto measured = [shadows, sum = elements(known.squares)](Index i) {
        return sum[i] / shadows;
    };
    const Plane squares = or_zeros(known.aligned, body.size);
    const auto aligned = [square = elements(squares)](Index i) {
        return is_finite(square[i]) ? square[i] : 0;
    };
    // Behind a kink that a shadow may have crossed, its error is mostly the slack's.
    const auto is_comparable = [&](Index i) {
        return measured(i) > least_square && is_finite(measured(i) + x.s[i]) &&
               16 * x.k[i] * x.k[i] < x.s[i];
    };
    const Index row = row_length(body.shape);
    const Index pool = (least_pool + row - 1) / row * row;
    body.variance = allocate(body.size * sizeof(double));
    const auto correct_pool = [&](Index first, Index last) {
        std::vector<double> ratios;
        std::vector<double> aligned_ratios;
        for (Index i = first; i < last; ++i) {
            if (is_comparable(i)) {
                ratios.push_back(measured(i) / x.s[i]);
                aligned_ratios.push_back(aligned(i) / x.s[i]);
            }
        }
        const auto count = static_cast<double>(ratios.size());
        const double ratio =
            std::max(typical_ratio(ratios), typical_ratio(aligned_ratios) / by_chance(count));
        const double chance = by_chance(count * shadows);
        const double factor =
            ratio > std::max(margin, chance) ? ratio : std::min(1.0, ratio * margin * chance);
        for (Index i = first; i < last; ++i) {
            const double pooled = is_comparable(i) ? factor * x.s[i] : x.s[i];
            const double beyond_slack =
                std::max(std::sqrt(std::max(measured(i), aligned(i) / 4)) - 2 * x.k[i], 0.0);
            const double own = beyond_slack * beyond_slack;
            elements(body.variance)[i] =
                is_finite(own) && own > by_chance(shadows) * pooled ? own : pooled;
        }
    };
    parallel_ranges((body.size + pool - 1) / pool, parallel_grain / pool + 1,
                    [&](Index begin, Index end) {
                        for (Index n = begin; n < end; ++n) {
                            correct_pool(n * pool, std::min((n + 1) * pool, body.size));
                        }
                    });
    return finish(std::move(body));
}

Array with_likely_bound(const Array& a) {
    Body body = a.body();
    if (!body.worst) {
        return a;
    }
    // No bound at all says that a pole or an overflow is within reach, which has to be kept.
    body.worst =
        tabulate(body.size, [e = elements(body.worst), s = elements(body.variance)](Index i) {
            const double likely = 4 * std::sqrt(s[i]);
            return pick((likely < e[i]) & (e[i] < infinity), likely, e[i]);
        });
    return finish(std::move(body));
}

} // namespace gradcheck
