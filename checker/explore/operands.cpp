// Data, layouts and subsets of gradients.

#include "checker/explore/operands.hpp"

#include "base/core/tensor_spec.hpp"
#include "checker/data/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gradcheck::exploring {
namespace {

using Law = TensorSpec::Source;
constexpr double infinite = std::numeric_limits<double>::infinity();

/// An input or an upstream gradient.
struct Target {
    TensorSpec* tensor;
    Operand operand;
    Values values;
};

/// A port whose usual data keeps within (-1, 1) or to one sign has a reason to.
Values values_within(const Domain& domain) {
    if (domain.low > 0) {
        return {.least = 0, .zero = false};
    }
    return {.least = domain.low > -1 ? domain.low : -infinite,
            .most = domain.high < 1 ? domain.high : infinite};
}

class OperandChooser {
  public:
    OperandChooser(Case& spec, const Call& call, const std::map<std::string, Values>& declared,
                   const Attempt& attempt, Rng& rng)
        : spec_(spec), call_(call), attempt_(attempt), rng_(rng) {
        for (const Operand& operand : call.inputs) {
            const auto found = declared.find(operand.port);
            const Target target{&input_spec(spec, operand), operand,
                                found != declared.end() ? found->second
                                                        : values_within(operand.domain)};
            if (operand.role == Operand::Role::data) {
                (is_floating(operand.dtype) ? floating_ : discrete_).push_back(target);
            }
        }
        for (Operand output : call.outputs) {
            if (output.differentiated) {
                output.domain = {};
                TensorSpec& tensor = spec.grad_outputs[output.name] =
                    cotangent_spec(spec.grad_outputs, output.name);
                upstream_.push_back({&tensor, output, {}});
            }
        }
    }

    bool choose() {
        for (const Target& target : discrete_) {
            choose_discrete(target);
        }
        const bool applies = floating_.empty() || choose_data();
        const Aim aim = attempt_.aim;
        if (aim == Aim::subsets || rng_.chance(0.08)) {
            choose_gradients();
        }
        if (aim == Aim::layouts || aim == Aim::alignment ||
            rng_.chance(aim == Aim::ones         ? 0.7
                        : aim == Aim::offsets    ? 0.4
                        : aim == Aim::attributes ? 0
                                                 : 0.1)) {
            choose_layouts();
        }
        drop_plain_upstream();
        return applies;
    }

    void choose_upstream() {
        const Aim aim = attempt_.aim;
        for (const Target& target : upstream_) {
            if (aim == Aim::magnitudes && rng_.chance(0.4)) {
                const double reach = rng_.pick({1e-3, 30.0});
                draw_between(target, -reach, reach);
            } else if (aim == Aim::zeros && rng_.chance(0.3)) {
                place_values(target, {0}, rng_.pick({0.1, 0.4}));
            }
            if (rng_.chance(aim == Aim::layouts || aim == Aim::alignment ? 0.6 : 0.1)) {
                target.tensor->memory = some_memory(target);
            }
        }
        drop_plain_upstream();
    }

  private:
    void drop_plain_upstream() {
        std::erase_if(spec_.grad_outputs, [](const auto& entry) {
            return entry.second.source == Law::domain && entry.second.memory == Memory{};
        });
    }

    static double largest(const Target& target) { return format_of(target.operand.dtype).largest; }

    /// One of the floating inputs in turn, and each other by chance.
    std::vector<Target> some_inputs(double others) {
        const Index first = rng_.chance(0.5) ? 0 : rng_.below(std::ssize(floating_));
        std::vector<Target> chosen;
        for (Index i = 0; i < std::ssize(floating_); ++i) {
            if (i == first || rng_.chance(others)) {
                chosen.push_back(floating_[i]);
            }
        }
        return chosen;
    }

    /// Uniform, as far as the op is defined there. A range of one number is a constant.
    void draw_between(const Target& target, double low, double high) const {
        const Values& values = target.values;
        if (!values.zero && low < 0 && high > 0) {
            // Keep as far from 0 as the range is wide, on either side in turn.
            (attempt_.turn % 2 == 0 || values.least >= 0 ? low : high) *= -0.01;
        }
        low = std::max({low, values.least, -largest(target)});
        high = std::min({high, values.most, largest(target)});
        if (low < high || (low == high && (low != 0 || values.zero))) {
            target.tensor->source = low < high ? Law::uniform : Law::constant;
            target.tensor->first = low;
            target.tensor->second = high;
        }
    }

    /// Draws the tensor now, and gives it the values that `edit(position, drawn)` returns.
    template <class Edit> void set_values(const Target& target, const Edit& edit) {
        const Tensor values = make_tensor(*target.tensor, target.operand, rng_.bits());
        for (Index i = 0; i < values.size(); ++i) {
            values.set(i, edit(i, values.at(i)));
        }
        target.tensor->source = Law::given;
        target.tensor->values = values;
        target.tensor->shape = values.shape();
    }

    void place_values(const Target& target, std::vector<double> points, double share) {
        const Values& values = target.values;
        std::erase_if(points, [&](double x) {
            return x < values.least || x > values.most || (std::abs(x) < 1e-3 && !values.zero);
        });
        if (!points.empty()) {
            const Index certain =
                rng_.below(std::max<Index>(element_count(target.operand.shape), 1));
            set_values(target, [&](Index i, double x) {
                return i == certain || rng_.chance(share) ? rng_.pick(points) : x;
            });
        }
    }

    bool choose_data() {
        switch (attempt_.aim) {
        case Aim::long_sums:
        case Aim::huge_sums: same_signs(); return true;
        case Aim::saturation: saturate(); return true;
        case Aim::offsets: offset(); return true;
        case Aim::magnitudes: scale(); return true;
        case Aim::zeros: place_zeros(); return true;
        case Aim::ties: tie(); return true;
        case Aim::masks: return mask();
        case Aim::non_finite: return place_non_finite();
        case Aim::tiles:
        case Aim::attributes:
        case Aim::bulk:
            // A tile or a border padded with zeros shows once all the real values are below zero.
            if (rng_.chance(0.35)) {
                const double reach = rng_.pick({4.0, 8.0});
                draw_between(floating_[0], -reach, rng_.chance(0.5) ? reach : -reach / 4);
            }
            return true;
        case Aim::subsets:
        case Aim::ones:
            // No recipe says which signs matter to an op of the device's own.
            for (const Target& target :
                 call_.definition ? std::vector<Target>() : some_inputs(0.5)) {
                const double reach = rng_.pick({0.1, 1.0, 4.0});
                const Index side = rng_.below(3);
                draw_between(target, side == 0 ? reach / 8 : -reach,
                             side == 1 ? -reach / 8 : reach);
            }
            return true;
        default: return true;
        }
    }

    void same_signs() {
        const double low = attempt_.aim == Aim::huge_sums ? rng_.pick({0.95, 1.0, 0.5})
                                                          : rng_.pick({0.5, 0.5, 0.0, 1.0});
        // A norm's gradients sum gy x and gy alone, so x sometimes has to keep its spread.
        const bool inputs_too = rng_.chance(0.8);
        for (const Target& target : inputs_too ? floating_ : std::vector<Target>{}) {
            draw_between(target, low, 1);
        }
        // Small enough that a sum of them all fits in fp16.
        const double scale = attempt_.aim == Aim::huge_sums ? 0.25 : 1;
        for (const Target& target : upstream_) {
            draw_between(target, scale * std::min(low, 0.5), scale);
        }
        if (!call_.definition) {
            draw_between({&spec_.grad_outputs["y"]}, scale / 2, scale);
        }
        for (const Target& target : floating_) {
            if (target.operand.differentiated) {
                draw_between({&spec_.directions[target.operand.name]}, scale / 2, scale);
            }
        }
    }

    void saturate() {
        const double overflow = call_.dtype == DType::fp64 ? 710 : 89;
        const double reach =
            rng_.pick({12.0, 24.0, 50.0, 1.3 * overflow, 1.3 * overflow, 3 * overflow});
        for (const Target& target : some_inputs(0.2)) {
            const Index side = rng_.below(4);
            draw_between(target, side == 0 ? 0.8 * reach : -reach,
                         side == 1 ? -0.8 * reach : reach);
        }
    }

    void offset() {
        const double distance = rng_.pick({100.0, 1000.0, 10000.0});
        const double sign = rng_.pick({1.0, 1.0, -1.0});
        const double spread = rng_.pick({2.0, 2.0, 2.0, 0.0});
        for (const Target& target : some_inputs(0.15)) {
            // The deviation has to span a few of the dtype's values.
            const double mean =
                sign * std::min(distance, 0.25 / format_of(target.operand.dtype).unit_roundoff);
            const double middle = spread == 0 && rng_.chance(0.5) ? 0.7 : mean;
            draw_between(target, middle - spread, middle + spread);
        }
    }

    void scale() {
        const bool half = call_.dtype == DType::fp16;
        const double small = rng_.pick({1e-2, 1e-3, half ? 1e-3 : 1e-6});
        const double large = half ? rng_.pick({400.0, 2000.0}) : rng_.pick({400.0, 1e4, 1e6});
        const double huge = half ? 60000 : call_.dtype == DType::fp64 ? 1e300 : 1e30;
        const Index size = rng_.below(3);
        for (const Target& target : some_inputs(rng_.pick({0.0, 1.0}))) {
            const double reach = std::min(size == 0                         ? small
                                          : size == 2 && target.values.huge ? huge
                                                                            : large,
                                          largest(target));
            draw_between(target, rng_.chance(0.4) ? reach / 2 : -reach, reach);
        }
    }

    void place_zeros() {
        std::vector<Target> chosen = some_inputs(0.4);
        if (!upstream_.empty() && rng_.chance(0.3)) {
            chosen.push_back(upstream_[0]);
        }
        for (const Target& target : chosen) {
            place_values(target, {0}, rng_.pick({0.0, 0.1, 0.4, 1.0}));
        }
    }

    void tie() {
        const bool neighbours = rng_.chance(0.5);
        for (const Target& target : some_inputs(0.8)) {
            std::vector<double> points = target.values.corners;
            points.push_back(0);
            if (neighbours) {
                for (const double corner : std::vector(points)) {
                    const double step =
                        corner == 0 ? std::max(0x1p-14, format_of(target.operand.dtype).smallest)
                                    : ulp(target.operand.dtype, corner);
                    points.insert(points.end(), {corner - step, corner + step});
                }
            } else {
                points.insert(points.end(), {1, 1, 0.5, -1});
            }
            place_values(target, points, rng_.pick({0.5, 1.0}));
        }
    }

    /// Hides a run of scores at one end of each row, never all. A finite mask may hide a whole row.
    void mask_scores(const Target& target) {
        const Shape& shape = target.operand.shape;
        const std::size_t axis = target.values.score_axis.value_or(0);
        const Index length = shape[axis];
        const Index inner = contiguous_strides(shape)[axis];
        const Index hidden = std::max<Index>(length - 1 - rng_.below(length / 4 + 1), 0);
        const bool boolean = target.operand.dtype == DType::boolean;
        const double mask = boolean ? 0
                            : rng_.chance(0.65) && format_of(target.operand.dtype).has_infinity
                                ? -infinite
                                : std::max(-1e9, -largest(target) / 2);
        const bool whole_row = !boolean && mask > -infinite && rng_.chance(0.6);
        set_values(target, [&](Index i, double x) {
            const Index along = i / inner % length;
            const bool masked =
                target.values.first_score_stays ? along >= length - hidden : along < hidden;
            const bool in_first_row = i == along * inner;
            return masked || (whole_row && in_first_row) ? mask : boolean ? 1 : x;
        });
    }

    bool mask() {
        bool found = false;
        for (const auto* targets : {&floating_, &discrete_}) {
            for (const Target& target : *targets) {
                const auto axis = target.values.score_axis;
                // Mostly wait for a case whose rows are longer than a tile.
                if (axis && (target.operand.shape[*axis] > 16 || rng_.chance(0.03))) {
                    mask_scores(target);
                    found = true;
                } else if (found && targets == &discrete_ &&
                           target.operand.dtype != DType::boolean) {
                    set_values(target,
                               [&](Index, double) { return target.operand.domain.high - 1; });
                }
            }
        }
        return found;
    }

    /// Derivatives at such values are a matter of convention, so only the output is judged.
    bool place_non_finite() {
        const Target target = some_inputs(0)[0];
        const bool nan = !target.values.infinity || !format_of(target.operand.dtype).has_infinity ||
                         rng_.chance(0.5);
        place_values(target, nan ? std::vector{std::nan("")} : std::vector{infinite, -infinite},
                     rng_.pick({0.0, 0.3, 1.0}));
        spec_.order = 0;
        return nan ? target.values.nan : true;
    }

    void choose_discrete(const Target& target) {
        const Domain& domain = target.operand.domain;
        const Shape& shape = target.operand.shape;
        if (target.tensor->source != Law::domain) {
            return;
        }
        if (target.operand.dtype == DType::boolean) {
            if (const auto axis = target.values.score_axis) {
                const Index inner = contiguous_strides(shape)[*axis];
                set_values(target, [&](Index i, double x) {
                    return i / inner % shape[*axis] == 0 ? 1 : x;
                });
            }
            return;
        }
        const bool is_long = attempt_.aim == Aim::long_sums || attempt_.aim == Aim::huge_sums;
        if (rng_.chance(is_long || attempt_.aim == Aim::ties ? 0.7 : 0.1)) {
            draw_between({target.tensor, {.dtype = call_.dtype}}, domain.high - 1, domain.high - 1);
        } else if (domain.also && !is_long) {
            // The first stays in play, since a mean over none is undefined.
            const double share = rng_.pick({0.0, 0.4, 0.4});
            set_values(target, [&](Index i, double x) {
                return i == 0               ? domain.high - 1
                       : rng_.chance(share) ? static_cast<double>(*domain.also)
                                            : x;
            });
        }
    }

    void choose_gradients() {
        std::vector<std::string> names;
        for (const Target& target : floating_) {
            if (target.operand.differentiated) {
                names.push_back(target.operand.name);
            }
        }
        if (names.size() > 1) {
            rng_.shuffle(names);
            names.resize(1 + rng_.below(std::ssize(names)));
            std::sort(names.begin(), names.end());
            std::erase_if(spec_.directions, [&](const auto& entry) {
                return !std::binary_search(names.begin(), names.end(), entry.first);
            });
            spec_.wrt = names;
        }
    }

    Memory some_memory(const Target& target) {
        using enum Memory::Kind;
        const Index rank = std::ssize(target.operand.shape);
        const Memory::Kind kind =
            attempt_.aim == Aim::alignment
                ? shifted
                : rng_.pick({permuted, permuted, permuted, strided, shifted, broadcast});
        if (kind == broadcast) {
            return {rank > 0 && target.tensor->source != Law::given ? broadcast : strided};
        }
        if (kind != permuted || rank < 2) {
            return {kind == permuted ? strided : kind};
        }
        Shape axes(rank);
        std::iota(axes.begin(), axes.end(), 0);
        if (rank > 2 && rng_.chance(0.5)) {
            std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end()); // Channels last.
        } else if (rng_.chance(0.5)) {
            rng_.shuffle(axes);
        }
        if (std::is_sorted(axes.begin(), axes.end())) {
            std::swap(axes[rank - 1], axes[rank - 2]);
        }
        return {permuted, axes};
    }

    /// One operand alone in turn, or several crossed.
    void choose_layouts() {
        std::vector<Target> all = floating_;
        all.insert(all.end(), upstream_.begin(), upstream_.end());
        all.insert(all.end(), discrete_.begin(), discrete_.end());
        const double others = rng_.pick({0.0, 0.5});
        const Index first = attempt_.aim == Aim::layouts ? attempt_.turn : rng_.below(840);
        for (Index i = 0; i < std::ssize(all); ++i) {
            if (i == first % std::ssize(all) || rng_.chance(others)) {
                all[i].tensor->memory = some_memory(all[i]);
            }
        }
    }

    Case& spec_;
    const Call& call_;
    const Attempt& attempt_;
    Rng& rng_;
    std::vector<Target> floating_;
    std::vector<Target> discrete_;
    std::vector<Target> upstream_;
};

} // namespace

bool choose_operands(Case& spec, const Call& call, const std::map<std::string, Values>& declared,
                     const Attempt& attempt, Rng& rng) {
    return OperandChooser(spec, call, declared, attempt, rng).choose();
}

void choose_upstream(Case& spec, const Call& call, const Attempt& attempt, Rng& rng) {
    OperandChooser(spec, call, {}, attempt, rng).choose_upstream();
}

TensorSpec drawn_like(const TensorSpec& example) {
    TensorSpec tensor{.source = example.source,
                      .first = example.first,
                      .second = example.second,
                      .dtype = example.dtype};
    if (example.source == Law::given) {
        std::vector<double> values = example.values.values();
        std::erase_if(values, [](double x) { return !std::isfinite(x); });
        const auto [low, high] = std::minmax_element(values.begin(), values.end());
        const bool usual = values.empty() || is_discrete(example) || *low == *high;
        tensor.source = usual ? Law::domain : Law::uniform;
        tensor.first = usual ? 0 : *low;
        tensor.second = usual ? 0 : *high;
    }
    return tensor;
}

} // namespace gradcheck::exploring
