#include "checker/oracle/shadow/noise.hpp"

#include "base/core/dtype_table.hpp"
#include "base/core/random.hpp"
#include "base/core/simd.hpp"

#include <numbers>

namespace gradcheck::shadowing {
namespace {

constexpr Index table_size = Index{1} << 16;
constexpr Index chunk = 1024;
/// The deviation of an error that is uniform within one roundoff.
constexpr double uniform = std::numbers::inv_sqrt3;

/// Op by op, a short sum may be added up in 16 bits. A long one still needs an accumulator.
constexpr double most_narrow_steps = 16;

/// Shadows come in teams of this many.
constexpr int team = 4;

/// Draws come from tables, since making each would cost more than the replay.
using Draws = std::array<double, table_size + chunk>;

const Draws& normal_draws() {
    static const auto table = [] {
        auto numbers = std::make_unique<Draws>();
        fill_normal(stable_hash("shadows"), 0, *numbers);
        return numbers;
    }();
    return *table;
}

/// At each position, the team's draws are a random point on a sphere, with a mean square of exactly
/// 1. Normal ones would all be small somewhere in a large tensor, and call for more shadows.
const Draws& draws_of_member(int member) {
    static const auto tables = [] {
        auto numbers = std::make_unique<std::array<Draws, team>>();
        for (int n = 0; n < team; ++n) {
            fill_normal(substream(stable_hash("shadows"), n), 0, numbers->at(n));
        }
        for (Index i = 0; i < table_size + chunk; ++i) {
            double squares = 0;
            for (const Draws& draws : *numbers) {
                squares += draws[i] * draws[i];
            }
            for (Draws& draws : *numbers) {
                draws[i] *= std::sqrt(team / squares);
            }
        }
        return numbers;
    }();
    return tables->at(member);
}

/// The runs of a team of shadows, or of a pair of sides, draw at the same positions.
int group_of(const Replay& replay) {
    return replay.number / (replay.kind == Replay::Kind::side ? 2 : team);
}

double on_grid(const Format& grid, double x) {
    const double shift = ulp(grid, x) * 0x1.8p52;
    return (x + shift) - shift;
}

/// Reads a gauge, which may be one number or none.
struct Gauge {
    explicit Gauge(const std::vector<double>& plane)
        : data(plane.empty() ? &zero : plane.data()), step(plane.size() > 1 ? 1 : 0) {}
    double operator[](Index i) const { return data[i * step]; }

    static constexpr double zero = 0;
    const double* data;
    Index step;
};

} // namespace

bool rounds_inside(const Ancestry& value) {
    switch (value.step->operation) {
    case Operation::library: // As rsqrt does when it is 1 / sqrt.
    case Operation::logarithm:
    case Operation::wave:
    case Operation::exponential:
    case Operation::saturating:
    case Operation::tanh:
    case Operation::accumulating:
    case Operation::opaque: return value.narrow;
    default: return false;
    }
}

Noise::Noise(const Replay& replay, DType working)
    : model_(working, replay.latitude.precision, Independence::known),
      eager_(replay.latitude.stores && model_.step.unit > model_.accumulator.unit),
      operand_bits_(replay.latitude.precision.operand_bits),
      gain_(noise_gain(replay.latitude.precision)),
      stream_(substream(substream(replay.seed, static_cast<std::uint64_t>(replay.kind)),
                        group_of(replay))),
      draws_(replay.kind == Replay::Kind::side ? normal_draws()
                                               : draws_of_member(replay.number % team)) {
    model_ = replay.latitude.stores ? model_ : model_.without_storage();
    if (replay.kind == Replay::Kind::shadow) {
        // Spread over a binade by the golden ratio, which keeps any two grids far from a simple
        // ratio.
        stretch_ = 0.7 * (1 + std::fmod((replay.number + 1) * std::numbers::phi, 1.0));
    } else if (replay.kind == Replay::Kind::side) {
        boldness_ = (replay.number < 16 ? 2.5 : 5) * (replay.number % 2 == 0 ? 1 : -1);
    }
}

template <class Deviation>
void Noise::add(std::uint64_t salt, std::span<double> values, Deviation deviation) const {
    const std::uint64_t stream = substream(stream_, salt);
    const double scale = boldness_ != 0 ? boldness_ : 1;
    parallel_ranges(std::ssize(values), parallel_grain, [&](Index begin, Index end) {
        for (Index first = begin; first < end; first += chunk) {
            const std::uint64_t bits = random_bits(stream, first);
            each(std::min(chunk, end - first), [deviation, first, x = values.data() + first,
                                                z = draws_.data() + (bits >> 1U) % table_size,
                                                size = bits % 2 == 0 ? scale : -scale](Index j) {
                const double shift = size * z[j] * deviation(x[j], first + j);
                x[j] = pick(is_finite(shift) & (shift != 0), x[j] + shift, x[j]);
            });
        }
    });
}

void Noise::round(const Format& grid, const Format* exact, std::uint64_t salt,
                  std::span<double> values) const {
    const auto is_exact = [spares = exact != nullptr, own = exact != nullptr ? *exact : grid](
                              double x) { return spares & (on_grid(own, x) == x); };
    if (boldness_ != 0) {
        add(salt, values, [is_exact, unit = grid.unit_roundoff](double x, Index) {
            return pick(is_exact(x), 0, unit * uniform * std::abs(x));
        });
        return;
    }
    // One grid serves the whole run, so equal values round alike, and rounding again changes
    // nothing.
    each(std::ssize(values), [grid, is_exact, c = stretch_, x = values.data()](Index i) {
        const double rounded = std::copysign(on_grid(grid, x[i] * c) / c, x[i]);
        x[i] = pick(is_finite(rounded) & !is_exact(x[i]), rounded, x[i]);
    });
}

void Noise::of_storage(std::optional<DType> dtype, bool varies, std::uint64_t salt,
                       std::span<double> values) const {
    Format grid = format_of(dtype.value_or(DType::fp32));
    if (!dtype && boldness_ == 0) {
        // Dropped bits all lean toward zero, which rounded ones would not show.
        const auto dropped = static_cast<unsigned>(format_of(DType::fp64).bits - operand_bits_);
        const auto cut = [dropped](double x) {
            return std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) >> dropped << dropped);
        };
        each(std::ssize(values), [cut, varies, c = stretch_, x = values.data()](Index i) {
            x[i] =
                pick(is_finite(x[i] * c) & (varies | (cut(x[i]) != x[i])), cut(x[i] * c) / c, x[i]);
        });
        return;
    }
    grid.unit_roundoff = dtype ? grid.unit_roundoff : std::ldexp(2.0, -operand_bits_);
    round(grid, varies ? nullptr : &grid, substream(salt, "storage"), values);
}

void Noise::truncate(const Truncation& cores, const Gauges& gauges, std::uint64_t salt,
                     std::span<double> values) const {
    const auto moments = [squares = Gauge(gauges.first), terms = Gauge(gauges.second),
                          half = Gauge(gauges.fourth),
                          halved = !gauges.fourth.empty()](double x, Index i) {
        // Sorted terms take the partial sums on a detour, which is widest about halfway.
        const double detour = half[i] - x / 2;
        return Moments{.count = larger(terms[i], 1),
                       .sum = x,
                       .squares = squares[i],
                       .stray =
                           pick(halved & (squares[i] > 0), detour * detour / (3 * squares[i]), 0)};
    };
    each(std::ssize(values), [=, x = values.data(), signs = Gauge(gauges.third),
                              counted = !gauges.third.empty()](Index i) {
        const Moments t = moments(x[i], i);
        const double share = Truncation::like_signs(t, pick(counted, signs[i], t.count));
        // Equal terms may lose twice the mean, and the noise rule admits 1.5 times a shadow's
        // error.
        const double loss = std::copysign(1.35 * cores.loss(t, share), x[i]);
        x[i] -= pick(is_finite(loss), loss, 0);
    });
    add(substream(salt, "cores"), values,
        [=](double x, Index i) { return std::sqrt(cores.noise_variance(moments(x, i))); });
}

void Noise::of_operation(const Ancestry& value, const Gauges& gauges, std::uint64_t salt,
                         std::span<double> values) const {
    const bool varies = value.varies;
    const double unit = gain_ * model_.accumulator.unit;
    const double inner = eager_ && rounds_inside(value) ? model_.step.unit * uniform : 0;
    const double library = gain_ * model_.library * uniform + inner;
    const double fast = model_.fast_math ? uniform : 0;
    const Format& single = format_of(DType::fp32);
    const Gauge first(gauges.first);
    const Gauge second(gauges.second);
    const auto disturb = [&](auto deviation) {
        add(salt, values, [deviation, varies, single](double x, Index i) {
            return pick(varies | (on_grid(single, x) != x), deviation(std::abs(x), i), 0);
        });
    };
    switch (value.step->operation) {
    case Operation::move:
    case Operation::cast:
    case Operation::choice: return;
    case Operation::add:
        if (!gauges.first.empty()) {
            disturb([=](double, Index i) { return unit * first[i]; });
        }
        break;
    case Operation::made:
    case Operation::multiply:
    case Operation::arithmetic: break;
    case Operation::library: disturb([=](double size, Index) { return library * size; }); break;
    case Operation::logarithm:
    case Operation::wave:
        disturb([=](double size, Index i) {
            return library * size +
                   fast * fast_absolute_error * larger(first[i] * std::numbers::inv_pi, 1);
        });
        break;
    case Operation::exponential:
        // exp(x) may be formed as 2^(x log2 e), and |x| is about ln 2 times the result's exponent.
        disturb([=](double size, Index) {
            const double exponent =
                std::bit_cast<double>((std::bit_cast<std::uint64_t>(size) >> 52U) |
                                      0x4330'0000'0000'0000U) -
                0x1p52;
            return size *
                   (library + 2 * unit * uniform * std::numbers::ln2 * std::abs(exponent - 1023));
        });
        break;
    case Operation::saturating:
    case Operation::tanh:
        // The fast tanh may be off by its whole error everywhere.
        disturb([=, relative = library + (value.step->operation == Operation::tanh && fast > 0
                                              ? fast_tanh_error
                                              : 0)](double size, Index) {
            return relative * size + unit * pick(size < 0x1p-7, 256 * size, 2);
        });
        break;
    case Operation::sum:
    case Operation::accumulating:
    case Operation::product:
        disturb([=, model = model_, gain = gain_](double size, Index i) {
            const double terms = larger(second[i], 1);
            const Moments moments{terms, size, std::sqrt(terms * first[i]), first[i]};
            const double steps = pick(terms < most_narrow_steps, terms, most_narrow_steps);
            const double narrow = inner * inner * steps * (size * size / 3 + first[i]) / 2;
            return pick(first[i] > 0,
                        gain * std::sqrt(model.accumulation(moments, false).variance + narrow), 0);
        });
        if (const Truncation& cores = model_.truncation(value.factors);
            cores && value.may_use_cores && varies) {
            truncate(cores, gauges, salt, values);
        }
        break;
    case Operation::opaque:
        // Another right algorithm may be twice as far off as the framework's. What has no error at
        // all, as a mask has none, is exact.
        disturb([=, scale = 2 * unit / single.unit_roundoff, narrow = eager_ ? 1.5 : 0.0,
                 measured = !gauges.first.empty()](double size, Index i) {
            return pick(measured & (first[i] == 0), 0, library * size) +
                   scale * std::sqrt(first[i]) + narrow * std::sqrt(second[i]);
        });
        break;
    case Operation::recomputed: disturb([=](double, Index i) { return unit * first[i]; }); return;
    case Operation::restated:
        // In TF32 the two ways to a value cut different factors, whatever is saved.
        disturb([=, saved = std::max({unit, model_.saved.unit, model_.operand.unit / 2})](
                    double, Index i) { return saved * first[i]; });
        return;
    }
    // One bit fewer than the accumulator has, since a kernel may take more steps to the same value.
    Format grid = format_of(model_.accumulator_dtype);
    grid.unit_roundoff = 2 * unit;
    grid.smallest = model_.accumulator.floor;
    round(grid, unit > single.unit_roundoff ? &grid : &single, substream(salt, "accumulator"),
          values);
}

void nudge(const Replay& side, std::size_t input, std::span<double> values) {
    std::vector<double> moves(values.size());
    fill_normal(substream(substream(side.seed, side.number / 2), input), 0, moves);
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double ramp = static_cast<double>(1 + input) +
                            static_cast<double>(i) / static_cast<double>(values.size());
        const double move = (side.number < 2 ? ramp : moves[i]) * (side.number % 2 == 0 ? 1 : -1);
        const double size = values[i] == 0 ? 0x1p-200 : 0x1p-40 * std::abs(values[i]);
        values[i] += is_finite(size) ? move * size : 0;
    }
}

} // namespace gradcheck::shadowing
