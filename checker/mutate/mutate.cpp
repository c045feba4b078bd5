#include "checker/mutate/mutate.hpp"

#include "base/core/recording.hpp"
#include "checker/data/inputs.hpp"
#include "checker/data/resize.hpp"
#include "checker/explore/rng.hpp"
#include "checker/explore/shrink.hpp"
#include "checker/mutate/mutant.hpp"
#include "checker/mutate/truth_device.hpp"
#include "checker/run/own_ops.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::mutating {
namespace {

/// Of the search for a case that catches a fault: how many are generated, and how many of those in
/// which it shows are checked.
constexpr Index most_attempts = 160;
constexpr Index most_long_attempts = 32;
constexpr int most_checks = 5;

struct Mutant {
    Fault fault;
    std::unique_ptr<Device> device;
    std::optional<Verdict> verdict;
    const Case* example = nullptr; ///< If set, the fault needs this case's dtypes.
};

/// What the suite's own cases narrow or loosen is no limit on a case that is added to it.
exploring::Source unrestricted(exploring::Source source) {
    source.base.order = 2;
    source.base.wrt.reset();
    source.base.tolerance = {};
    return source;
}

/// An unnamed graph gets a name, so that a fault is planted in the whole and not in each node.
Case as_one_kernel(Case spec) {
    spec.op = spec.op.empty() ? "unnamed_graph" : spec.op;
    return spec;
}

class Auditor {
  public:
    Auditor(std::span<const Case> cases, const std::vector<DType>& dtypes, CheckOptions options,
            std::shared_ptr<Device> right)
        : right_(std::move(right)), cases_(cases), dtypes_(dtypes), options_(std::move(options)),
          topic_(topic_of(cases[0])),
          source_(unrestricted(cases[0].graph.empty() && find_op(topic_)
                                   ? exploring::source_for(topic_)
                                   : exploring::source_like(cases[0]))) {
        options_.diagnose = false;
        for (Fault& fault : faults_for(source_)) {
            std::erase_if(fault.dtypes, [&](DType it) { return !takes(it); });
            if (fault.pass <= options_.order && !fault.dtypes.empty()) {
                mutants_.push_back(
                    {fault, mutant_device(fault, as_one_kernel(cases[0]).op, right_)});
            }
        }
        add_mixed_mutants();
    }

    Audit run() && {
        for (const auto& [spec, dtype] : cheapest_first()) {
            for (Mutant* mutant : caught(*spec, dtype, survivors())) {
                mutant->verdict = {mutant->fault.kind, mutant->fault.text, spec->id};
            }
        }
        Audit audit;
        // The faults that need the most come last, and their cases catch many of the others.
        for (auto mutant = mutants_.rbegin(); mutant != mutants_.rend(); ++mutant) {
            if (const auto remedy =
                    mutant->verdict ? std::nullopt : find_remedy(*mutant, audit.remedies.size())) {
                std::vector<Mutant*> found = caught(*remedy, remedy->dtypes[0], survivors());
                found.push_back(&*mutant);
                for (Mutant* other : found) {
                    other->verdict = {other->fault.kind, other->fault.text, "",
                                      audit.remedies.size()};
                }
                audit.remedies.push_back(*remedy);
            }
        }
        for (const Mutant& mutant : mutants_) {
            if (mutant.verdict) {
                audit.verdicts.push_back(*mutant.verdict);
            }
        }
        return audit;
    }

  private:
    [[nodiscard]] bool takes(DType dtype) const {
        return std::count(dtypes_.begin(), dtypes_.end(), dtype) > 0;
    }

    [[nodiscard]] Call call_of(const Case& spec, DType dtype) const {
        const Call call = up_to_order(resolve(spec, dtype), options_.order);
        return call.definition ? call : with_outputs_from(*right_, spec, call);
    }

    /// Each fault once, in every working dtype in which some case makes it possible.
    void add_mixed_mutants() {
        std::vector<Mutant> mixed;
        for (const auto& [spec, dtype] : cheapest_first()) {
            for (const Fault& fault : mixed_faults(call_of(*spec, dtype))) {
                const auto known = std::ranges::find_if(
                    mixed, [&](const Mutant& it) { return it.fault.text == fault.text; });
                if (known == mixed.end()) {
                    mixed.push_back({.fault = fault, .example = spec});
                } else {
                    known->fault.dtypes.push_back(dtype);
                }
            }
        }
        for (Mutant& mutant : mixed) {
            mutant.device = mutant_device(mutant.fault, as_one_kernel(cases_[0]).op, right_);
            mutants_.push_back(std::move(mutant));
        }
    }

    std::vector<Mutant*> survivors() {
        std::vector<Mutant*> alive;
        for (Mutant& mutant : mutants_) {
            if (!mutant.verdict) {
                alive.push_back(&mutant);
            }
        }
        return alive;
    }

    [[nodiscard]] std::vector<std::pair<const Case*, DType>> cheapest_first() const {
        std::multimap<double, std::pair<const Case*, DType>> by_work;
        for (const Case& spec : cases_) {
            for (const DType dtype : spec.dtypes) {
                if (takes(dtype)) {
                    by_work.insert({work_of(resolve(spec, dtype)), {&spec, dtype}});
                }
            }
        }
        std::vector<std::pair<const Case*, DType>> runs;
        for (const auto& [work, run] : by_work) {
            runs.push_back(run);
        }
        return runs;
    }

    /// Those of the mutants whose fault shows on the case's data.
    [[nodiscard]] std::vector<Mutant*> exposed(const Case& spec, DType dtype,
                                               std::vector<Mutant*> mutants) const {
        Call call;
        try {
            call = call_of(spec, dtype);
        } catch (const Unsupported&) {
            return {};
        } catch (const Crash&) {
            return {}; // An op of a device's own may refuse a generated case in any way.
        }
        const Data data = draw_data(spec, call, options_.seed);
        std::erase_if(mutants, [&](const Mutant* it) {
            return it->fault.targets({call, data.frame, *right_}).empty();
        });
        return mutants;
    }

    /// A case that the right kernel fails as well catches nothing, and neither does one that is
    /// expected to fail everywhere.
    [[nodiscard]] std::vector<Mutant*> caught(const Case& spec, DType dtype,
                                              std::vector<Mutant*> mutants) const {
        mutants = exposed(spec, dtype, std::move(mutants));
        std::vector<Device*> devices;
        for (const Mutant* mutant : mutants) {
            devices.push_back(mutant->device.get());
        }
        if (devices.empty()) {
            return {};
        }
        const auto right = mutant_device({}, as_one_kernel(spec).op, right_);
        devices.push_back(right.get());
        const std::vector<Result> results =
            check_by({.confirms = false}, as_one_kernel(spec), dtype, devices, options_);
        const auto fails = [](const Result& it) {
            return it.status == Status::fail || it.status == Status::crash;
        };
        std::vector<Mutant*> found;
        for (std::size_t i = 0; i < mutants.size() && !fails(results.back()); ++i) {
            if (fails(results[i])) {
                found.push_back(mutants[i]);
            }
        }
        return found;
    }

    std::optional<Case> find_remedy(Mutant& mutant, std::size_t number) const {
        using exploring::Aim;
        const Fault& fault = mutant.fault;
        const Index attempts = fault.aim == Aim::long_sums || fault.aim == Aim::huge_sums
                                   ? most_long_attempts
                                   : most_attempts;
        const exploring::Source source = mutant.example != nullptr
                                             ? unrestricted(exploring::source_like(*mutant.example))
                                             : source_;
        int checks = 0;
        for (Index turn = 0; turn < attempts && checks < most_checks; ++turn) {
            exploring::Rng rng(substream(substream(stable_hash(fault.text), options_.seed), turn));
            const bool has_fp32 =
                std::count(fault.dtypes.begin(), fault.dtypes.end(), DType::fp32) > 0;
            const DType dtype = has_fp32 ? DType::fp32 : fault.dtypes.back();
            const double plainness = fault.aim == Aim::attributes ? 0.1 : turn < 8 ? 0.8 : 0.4;
            auto spec = generate(source, {fault.aim, dtype, turn, rng.bits(), plainness});
            if (!spec) {
                continue;
            }
            spec->id = fmt::format("gaps/{}-{}-{}", topic_, fault.kind, number + 1);
            spec->description = fmt::format("Catches a fault of this kind. {}.", fault.text);
            spec->order = std::min(spec->order, options_.order);
            if (exposed(*spec, dtype, {&mutant}).empty()) {
                continue;
            }
            ++checks;
            if (!caught(*spec, dtype, {&mutant}).empty()) {
                return tidied(*spec, mutant);
            }
            // The fault is no less real for a policy that is too loose to show it.
            spec->tolerance = tier_policy(Tier::saved);
            if (!options_.policy.rules.empty() && !caught(*spec, dtype, {&mutant}).empty()) {
                return tidied(*spec, mutant);
            }
        }
        return std::nullopt;
    }

    /// Without what the fault does not need, if it is still caught then.
    Case tidied(const Case& spec, Mutant& mutant) const {
        const exploring::Subject subject{*mutant.device, options_.oracle};
        const DType dtype = spec.dtypes[0];
        Case plain =
            exploring::plainer(exploring::completed(as_one_kernel(spec), dtype, options_), subject);
        plain.op = spec.op;
        plain.tolerance = spec.tolerance;
        return caught(plain, dtype, {&mutant}).empty() ? spec : plain;
    }

    std::shared_ptr<Device> right_;
    std::span<const Case> cases_;
    const std::vector<DType>& dtypes_;
    CheckOptions options_;
    std::string topic_;
    exploring::Source source_;
    std::vector<Mutant> mutants_;
};

} // namespace

std::string topic_of(const Case& spec) {
    std::string nodes;
    for (const GraphNode& node : spec.graph) {
        nodes += (nodes.empty() ? "" : "+") + node.op;
    }
    return spec.op.empty() ? nodes : spec.op;
}

Audit audit(std::span<const Case> cases, const std::vector<DType>& dtypes,
            const CheckOptions& options, Device* keeper) {
    if (resolve(cases[0], cases[0].dtypes.at(0)).definition) {
        return Auditor(cases, dtypes, options, cpu_device()).run();
    }
    // No fault can be in a dtype or a pass that the kernel is not declared for.
    std::vector<DType> declared;
    CheckOptions within = options;
    for (const DType dtype : dtypes) {
        const Call call = resolve(cases[0], dtype);
        if (keeper != nullptr && references_for(*keeper, call) != nullptr) {
            declared.push_back(dtype);
            within.order = std::min(within.order, keeper->supports(call).order);
        }
    }
    if (declared.empty()) {
        throw Error(fmt::format("faults cannot be planted in '{}' without a truth: declare it with "
                                "reference= in these dtypes",
                                cases[0].op));
    }
    return Auditor(cases, declared, within, truth_device(*keeper)).run();
}

} // namespace gradcheck::mutating
