#include "python/callback_recording.hpp"

#include "base/core/frame_lists.hpp"
#include "checker/oracle/shadow/footprint.hpp"
#include "checker/oracle/shadow/rehearsal.hpp"
#include "python/bounded_heap.hpp"
#include "python/large_checks.hpp"

#include <algorithm>

namespace gradcheck::python {
namespace {

using shadowing::Hooks;
using shadowing::Trace;

/// Enough for the arrays of a small reference, while it is recorded and afterwards.
constexpr double least_reserve = 32e6;

/// In the order of their enumerations.
constexpr std::array operation_names{
    "move",      "cast",   "made",        "add",        "multiply", "arithmetic", "library",
    "logarithm", "wave",   "exponential", "saturating", "tanh",     "sum",        "accumulating",
    "product",   "opaque", "choice",      "recomputed", "restated"};
constexpr std::array source_names{"computed", "constant", "input", "upstream"};

template <class Enum> Enum named(std::span<const char* const> names, const std::string& word) {
    const auto found = std::ranges::find(names, word);
    if (found == names.end()) {
        throw std::logic_error("a trace has '" + word + "'");
    }
    return static_cast<Enum>(found - names.begin());
}

Trace trace_from(const Json& json) {
    Trace trace{.inputs = json["inputs"],
                .results = json["results"],
                .has_complex_values = json["has_complex_values"]};
    for (const Json& value : json["values"]) {
        trace.values.push_back(
            {value[0].is_null() ? std::nullopt : parse_dtype(value[0].get<std::string>()), value[1],
             named<Trace::Source>(source_names, value[2])});
    }
    for (const Json& step : json["steps"]) {
        Trace::Step& added = trace.steps.emplace_back(Trace::Step{
            named<shadowing::Operation>(operation_names, step[0]), {}, step[2], step[3]});
        for (const Json& read : step[1]) {
            added.reads.push_back({read[0], read[1]});
        }
    }
    return trace;
}

/// A recording that Python owns, and keeps until this ends.
class Lease {
  public:
    Lease(const CallbackDevice& device, Index number) : device_(device), number_(number) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ~Lease() {
        try {
            device_.send("forget", {{"recording", number_}});
        } catch (...) { // NOLINT(bugprone-empty-catch): Python holds the exception.
        }
    }

    [[nodiscard]] Index number() const { return number_; }

  private:
    const CallbackDevice& device_;
    Index number_;
};

class CallbackRecording final : public Recording {
  public:
    CallbackRecording(const CallbackDevice& device, const Call& call, const Frame& data)
        : device_(device) {
        heap_.reserve(least_reserve);
        const Json reply =
            device.send("record", {{"call", json_of(call)}, {"lists", json_of(data)}});
        lease_.emplace(device, reply["recording"]);
        outline_ = {.order = reply["order"], .reason = reply["reason"], .lost = reply["lost"]};
        if (outline_.order < 0) {
            return;
        }
        const Call recorded = up_to_order(call, outline_.order);
        slots_ = slots(recorded);
        Trace trace = trace_from(reply["trace"]);
        footprint_ = shadowing::footprint_of(trace, recorded);
        const double spare = require_memory(footprint_.check, "a check against this reference");
        heap_.reserve(std::min(footprint_.check, spare / 2));
        rehearsal_.emplace(std::move(trace), recorded,
                           [this](const Hooks& hooks) { return run(hooks); });
        rehearsal_->find_truth(outline_);
    }

    [[nodiscard]] const Outline& outline() const override { return outline_; }
    Replayed replay(const Replay& replay) override { return rehearsal_->replay(replay); }

  private:
    Tensors run(const Hooks& hooks) {
        require_memory(footprint_.further_run, "the next run of the reference in fp64");
        Tensors results;
        for (const Slot& slot : slots_) {
            results.emplace_back(DType::fp64, slot.shape);
        }
        Json reads = Json::array();
        for (const auto& read : hooks.reads) {
            reads.push_back({read.step, read.position});
        }
        const bool is_truth = static_cast<bool>(hooks.gauge);
        const Json reply =
            device_.send("replay", {{"recording", lease_->number()},
                                    {"hooks", reinterpret_cast<std::uintptr_t>(&hooks)},
                                    {"is_truth", is_truth},
                                    {"touched", hooks.values},
                                    {"reads", std::move(reads)},
                                    {"results", json_of(results)}});
        const bool broke = !reply["broke"].is_null();
        if (is_truth && broke) {
            outline_.order = -1;
            outline_.reason = reply["broke"];
            outline_.lost = true;
        } else if (is_truth) {
            outline_.caveat = reply["caveat"];
            outline_.untaken = reply["untaken"];
        }
        return broke ? Tensors() : results;
    }

    BoundedHeap heap_;
    const CallbackDevice& device_;
    std::optional<Lease> lease_;
    std::vector<Slot> slots_;
    shadowing::Footprint footprint_;
    Outline outline_;
    std::optional<shadowing::Rehearsal> rehearsal_;
};

} // namespace

std::unique_ptr<Recording> callback_recording(const CallbackDevice& device, const Call& call,
                                              const Frame& data) {
    return std::make_unique<CallbackRecording>(device, call, data);
}

} // namespace gradcheck::python

// Python calls these for each value of a replay, with arrays that it owns. False ends the replay.

extern "C" bool gradcheck_python_touch(const gradcheck::shadowing::Hooks* hooks, std::size_t number,
                                       std::byte* elements, std::size_t bytes) {
    try {
        return hooks->touch(number, {elements, bytes});
    } catch (const std::exception&) {
        return false;
    }
}

/// `spans` has an address and a count of bytes for each of the four gauges.
extern "C" bool gradcheck_python_gauge(const gradcheck::shadowing::Hooks* hooks, std::size_t value,
                                       const std::size_t* spans) {
    const auto plane = [spans](std::size_t n) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const auto* first = reinterpret_cast<const double*>(spans[2 * n]);
        const std::size_t count = spans[2 * n + 1] / sizeof(double);
        return std::vector<double>(first, first + count);
    };
    try {
        hooks->gauge(value, {plane(0), plane(1), plane(2), plane(3)});
        return true;
    } catch (const std::exception&) {
        return false;
    }
}
