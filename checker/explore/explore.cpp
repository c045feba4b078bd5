// Which case comes next, and what is kept of its result.

#include "checker/data/resize.hpp"
#include "checker/explore/causes.hpp"
#include "checker/explore/operands.hpp"
#include "checker/explore/pace.hpp"
#include "checker/explore/rng.hpp"
#include "checker/explore/simpler.hpp"
#include "checker/oracle/precise/evaluation.hpp"
#include "spec/write.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

namespace gradcheck::exploring {
namespace {

using Clock = std::chrono::steady_clock;
using enum Aim;

/// One round. The cheap and telling aims come first and most often.
constexpr std::array schedule{attributes, repeats,    layouts,    tiles,      subsets,   ones,
                              saturation, zeros,      attributes, repeats,    tiles,     long_sums,
                              offsets,    ties,       masks,      magnitudes, alignment, attributes,
                              repeats,    layouts,    ones,       non_finite, empty,     long_sums,
                              bulk,       saturation, attributes, repeats,    subsets,   tiles,
                              layouts,    offsets,    magnitudes, long_sums,  huge_sums};

/// Attempts at a case that the op's rules allow and the device takes.
constexpr int attempts = 48;
/// The search gives up after this many rounds in a row without one.
constexpr Index most_empty_rounds = 3;
constexpr std::size_t most_remembered = 4096;

/// The results of one aim and dtype that did not fail.
struct Group {
    Result closest;
    Case spec;
    std::map<Status, Index> counts;
    double seconds = 0;
};

/// A pass before anything else, then the one that used most of its budget.
std::pair<int, double> interest(const Result& result) {
    double used = 0;
    for (const TensorResult& tensor : result.tensors) {
        used = std::max(used, tensor.worst.empty() ? 0 : tensor.worst[0].budget_used);
    }
    return {result.status == Status::pass ? 2
                                          : static_cast<int>(result.status == Status::inconclusive),
            used};
}

/// The attributes with two neighbours in a list exchanged, such as the padding before and after,
/// which often leaves every shape as it is.
Attrs with_a_swap(const Case& spec, Rng& rng) {
    std::vector<Extent> extents = extents_of(spec);
    const std::vector<Operand> outputs = resolve(spec, spec.dtypes[0]).outputs;
    std::vector<Attrs> found;
    for (std::size_t i = 1; i < extents.size(); ++i) {
        if (extents[i].is_attribute && extents[i].position > 0 &&
            extents[i].value != extents[i - 1].value) {
            std::swap(extents[i].value, extents[i - 1].value);
            if (const auto other = with_extents(spec, spec.dtypes[0], extents)) {
                const Call call = resolve(*other, spec.dtypes[0]);
                if (!outputs.empty() && call.outputs[0].shape == outputs[0].shape) {
                    found.push_back(other->attrs);
                }
            }
            std::swap(extents[i].value, extents[i - 1].value);
        }
    }
    return found.empty() ? spec.attrs : rng.pick(found);
}

/// Attributes may leave an op undefined at some sizes, as a variance is with no degree of freedom.
bool has_finite_outputs(const Case& spec, const Call& call) {
    if (!call.definition) {
        return true;
    }
    const Evaluation outputs({call, draw_data(spec, call, 0), sample_draws(call, 0)}, 0, {});
    return std::ranges::all_of(outputs.run(), [](const Acceptable& output) {
        return std::ranges::all_of(output.bounds->value, is_finite);
    });
}

class Search {
  public:
    Search(const Source& source, const Subject& subject, const ExploreOptions& options)
        : source_(source), subject_(subject), options_(options), causes_(subject, options.dtypes),
          label_(source.base.id.empty() ? source.base.op : source.base.id),
          stream_(substream(stable_hash(label_), options.checking.seed)) {}

    Exploration run() && {
        Exploration exploration;
        Index empty_steps = 0;
        for (Index step = 0;
             empty_steps < most_empty_rounds * std::ssize(schedule) && !is_over(exploration.cases);
             ++step) {
            const Aim aim = schedule.at(step % schedule.size());
            std::optional<Case> spec = next(aim, step);
            empty_steps = spec ? 0 : empty_steps + 1;
            if (spec) {
                examine(*spec, aim);
                ++exploration.cases;
                last_ = std::move(spec);
            }
        }
        if (exploration.cases == 0 && refused_) {
            examine(*refused_, attributes); // Its result says why.
        } else if (exploration.cases == 0 && !subject_.is_interrupted()) {
            throw Error(fmt::format(
                "no valid case of '{}' could be guessed; explore a spec that has an example of it",
                label_));
        }
        exploration.failures = std::move(causes_).failures();
        for (Failure& failure : exploration.failures) {
            failure.spec.description = failure.result.description = fmt::format(
                "Shrunk from {} generated case{} failed alike.",
                failure.cases == 1 ? "the one" : fmt::format("one of {}", failure.cases),
                failure.cases == 1 ? " that" : "s that");
            failure.result.spec = spec::case_summary(failure.spec);
        }
        for (auto& [key, group] : groups_) {
            exploration.others.push_back(summary(key.first, std::move(group)));
        }
        return exploration;
    }

  private:
    [[nodiscard]] bool is_over(Index cases) const {
        const std::chrono::duration<double> elapsed = Clock::now() - start_;
        return (options_.count > 0 && cases >= options_.count) ||
               (options_.seconds > 0 && elapsed.count() >= options_.seconds &&
                (cases > 0 || refused_)) ||
               (options_.fail_fast && !causes_.empty()) || subject_.is_interrupted();
    }

    /// A case that is larger than any so far may have half of the time that is left.
    [[nodiscard]] bool fits_in_time(const Case& spec) const {
        const std::chrono::duration<double> elapsed = Clock::now() - start_;
        return !(options_.seconds > 0) || pace_.seconds_for(resolve(spec, spec.dtypes[0])) <=
                                              std::max(options_.seconds - elapsed.count(), 0.0) / 2;
    }

    /// Each in turn, but sums and ranges go wrong in the narrow dtypes first.
    [[nodiscard]] DType dtype_for(Aim aim, Index turn, int attempt, Rng& rng) const {
        const std::vector<DType>& dtypes = options_.dtypes;
        const bool prefers_narrow = aim == long_sums || aim == huge_sums || aim == magnitudes;
        if (prefers_narrow && attempt < attempts / 2 && rng.chance(0.7)) {
            const DType narrow = aim == long_sums && rng.chance(0.6) ? DType::bf16 : DType::fp16;
            if (std::count(dtypes.begin(), dtypes.end(), narrow) > 0) {
                return narrow;
            }
        }
        return turn < std::ssize(dtypes) && attempt < 2 ? dtypes[turn] : rng.pick(dtypes);
    }

    std::optional<Case> next(Aim aim, Index step) {
        const Index turn = turns_[aim]++;
        for (int attempt = 0; attempt < attempts; ++attempt) {
            Rng rng(substream(substream(stream_, step), attempt));
            // A device that refuses much gets ever plainer cases.
            const double usual = aim == attributes || aim == repeats ? rng.pick({0.0, 0.2, 0.5})
                                                                     : rng.pick({0.3, 0.6, 0.85});
            const double plainness =
                step == 0 ? 1 - 0.02 * attempt : std::max(usual, 1.2 * attempt / attempts - 0.2);
            const Attempt choices{aim, dtype_for(aim, turn, attempt, rng), turn + (attempt / 4),
                                  rng.bits(), plainness};
            std::optional<Case> spec = generate(source_, choices);
            if (spec && aim == repeats) {
                spec = last_with(attempt == 0 && last_ ? with_a_swap(*last_, rng) : spec->attrs);
            }
            if (!spec || !fits_in_time(*spec)) {
                continue;
            }
            spec = completed(*spec, spec->dtypes[0], options_.checking);
            spec->seed = 0;
            spec->id = fmt::format("explore/{}-{}-{}-{}", subject_.device.info().name, label_,
                                   options_.checking.seed, step);
            spec->tags = {std::string(name(aim))};
            if (const std::optional<Call> call = subject_.call_taken(*spec)) {
                if (!call->definition) {
                    choose_upstream(*spec, *call, choices, rng);
                }
                return spec;
            }
            refused_ = refused_ ? refused_ : spec;
        }
        return std::nullopt;
    }

    [[nodiscard]] std::optional<Case> last_with(const Attrs& attrs) const {
        if (!last_ || last_->attrs == attrs) {
            return std::nullopt;
        }
        Case spec = *last_;
        spec.attrs = attrs;
        spec.tolerance = source_.base.tolerance;
        spec.grad_outputs.clear();
        const std::optional<Call> call = try_resolve(spec, spec.dtypes[0]);
        // Other attributes may give the same data another meaning, such as a row with no score
        // left.
        const std::set<std::string> features = call ? features_of(spec) : std::set<std::string>{};
        const bool plain =
            std::none_of(features.begin(), features.end(), [](const std::string& it) {
                return it.starts_with("values.") || it.starts_with("non_finite.");
            });
        return call && plain && work_of(*call) < 1e5 && has_finite_outputs(spec, *call)
                   ? std::optional(spec)
                   : std::nullopt;
    }

    void examine(const Case& spec, Aim aim) {
        const Clock::time_point start = Clock::now();
        Result result = subject_.check(spec);
        const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
        const Call call = resolve(spec, spec.dtypes[0]);
        if (result.status != Status::unsupported) {
            pace_.note(call, seconds);
        }
        const std::string shapes = shapes_in_words(spec);
        const Symptom symptom = symptom_of(result);
        if ((symptom.kind == Symptom::Kind::non_finite || symptom.kind == Symptom::Kind::crash) &&
            leaves_signs_of(source_.base, spec)) {
            result = {
                spec.id,      result.op,           result.device,
                result.dtype, Status::unsupported, "it takes no other signs than the example's"};
        } else if (symptom) {
            const auto earlier = first_with_shapes_.find(shapes);
            const bool differs =
                earlier != first_with_shapes_.end() && earlier->second.attrs != spec.attrs;
            std::optional<Case> twin;
            if (differs) {
                twin = earlier->second;
                twin->dtypes = spec.dtypes;
            }
            causes_.add(spec, result, twin ? &*twin : nullptr);
            return;
        }
        if (first_with_shapes_.size() < most_remembered && work_of(call) < 1e4) {
            first_with_shapes_.try_emplace(shapes, spec);
        }
        Group& group = groups_[{aim, spec.dtypes[0]}];
        const bool is_first = group.counts.empty();
        ++group.counts[result.status];
        group.seconds += seconds;
        if (is_first || interest(result) > interest(group.closest)) {
            group.closest = std::move(result);
            group.spec = spec;
        }
    }

    [[nodiscard]] Result summary(Aim aim, Group group) const {
        std::string counts;
        for (const auto& [status, count] : group.counts) {
            counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", count, name(status));
        }
        Result& result = group.closest;
        result.case_id = fmt::format("explore/{}/{}", label_, name(aim));
        result.description =
            fmt::format("Generated cases: {}. This one came closest to failing.", counts);
        result.tags = group.spec.tags;
        result.spec = spec::case_summary(group.spec);
        result.seconds = group.seconds;
        return std::move(result);
    }

    const Source& source_;
    const Subject& subject_;
    const ExploreOptions& options_;
    Causes causes_;
    std::string label_;
    std::uint64_t stream_;
    Clock::time_point start_ = Clock::now();
    Pace pace_{!source_.base.inputs.empty()};
    std::map<Aim, Index> turns_;
    std::map<std::pair<Aim, DType>, Group> groups_;
    std::map<std::string, Case> first_with_shapes_;
    std::optional<Case> last_;
    std::optional<Case> refused_; ///< The first that the device did not take.
};

Subject subject_for(Device& device, const ExploreOptions& options) {
    return {
        .device = device, .oracle = options.checking.oracle, .interrupted = options.interrupted};
}

} // namespace

Exploration explore(const Source& source, const Subject& subject, const ExploreOptions& options) {
    if (options.dtypes.empty() ||
        (options.count <= 0 && !(options.seconds > 0) && !options.interrupted)) {
        throw Error("exploring needs a dtype, and a count or a time to stop at");
    }
    return Search(source, subject, options).run();
}

} // namespace gradcheck::exploring

namespace gradcheck {

Exploration explore(const std::string& op, Device& device, const ExploreOptions& options) {
    return explore(exploring::source_for(op), exploring::subject_for(device, options), options);
}

Exploration explore(const Case& example, Device& device, const ExploreOptions& options) {
    return explore(exploring::source_like(example), exploring::subject_for(device, options),
                   options);
}

} // namespace gradcheck
