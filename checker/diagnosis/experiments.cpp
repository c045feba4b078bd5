#include "checker/diagnosis/experiments.hpp"

#include "checker/oracle/precise/evaluation.hpp"
#include "checker/run/memory_estimate.hpp"
#include "checker/verdict/rules.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::diagnosis {
namespace {

/// Allowances shrink as cases grow, from the most to the fewest.
int allowance(const Call& call, std::span<const TensorResult> verdicts, double bytes, int fewest,
              int most) {
    Index longest_sum = 1;
    for (const TensorResult& verdict : verdicts) {
        longest_sum = std::max(longest_sum, verdict.longest_sum);
    }
    const double cost =
        (1 + memory_estimate(call)) * std::clamp(static_cast<double>(longest_sum) / 64, 1.0, 4.0);
    return static_cast<int>(std::clamp<double>(bytes / cost, fewest, most));
}

int evaluations_for(const Scene& scene, std::span<const TensorResult> verdicts) {
    const int by_size =
        scene.oracle.knows_truth() ? allowance(scene.call, verdicts, 2e9, 6, 400) : 0;
    return static_cast<int>(
        std::min<double>(by_size, std::max(1e8 / (1 + scene.oracle.work_of_variation()), 12.0)));
}

/// An op with no definition has the outputs that the device gave it.
void copy_outputs(const Call& from, Call& call) {
    call.outputs = from.outputs;
    for (Operand& output : call.outputs) {
        output.dtype = output.dtype == from.dtype ? call.dtype : output.dtype;
        output.differentiated = call.order > 0;
    }
}

double rms_relative(const Tensor& got, const Tensor& want) {
    double errors = 0;
    double values = 0;
    const std::vector<double> x = got.values();
    const std::vector<double> v = want.values();
    for (std::size_t i = 0; i < v.size(); ++i) {
        if (std::isfinite(x[i] - v[i])) {
            errors += std::pow(x[i] - v[i], 2);
            values += v[i] * v[i];
        }
    }
    return values > 0 ? std::sqrt(errors / values) : infinity;
}

} // namespace

Setup& Setup::alter(const Source& source, const std::function<double(double, Index)>& change) {
    Tensor& tensor = (data.frame.*source.list)[source.position];
    std::vector<double> values = tensor.values();
    for (Index i = 0; i < std::ssize(values); ++i) {
        values[i] = change(values[i], i);
    }
    tensor = Tensor::from_values(tensor.dtype(), tensor.shape(), values);
    return *this;
}

Experiments::Experiments(const Scene& scene, std::span<const TensorResult> verdicts)
    : scene(scene), verdicts(verdicts),
      runs_left_(scene.device != nullptr ? allowance(scene.call, verdicts, 1e9, 3, 24) : 0),
      evaluations_left_(evaluations_for(scene, verdicts)) {}

std::optional<Setup> Experiments::setup_for(const Case& spec, DType dtype) const {
    if (scene.call.mode == Mode::gradient) {
        return std::nullopt; // No spec resolves to such a call.
    }
    try {
        Call call = resolve(spec, dtype);
        call.mode = scene.call.mode;
        call.batching = scene.call.batching;
        if (!call.definition) {
            copy_outputs(scene.call, call);
        }
        call.operand_bits = scene.call.operand_bits;
        for (std::size_t n = 0; n < std::min(call.nodes.size(), scene.call.nodes.size()); ++n) {
            call.nodes[n].call.operand_bits = scene.call.nodes[n].call.operand_bits;
        }
        call.fp8_overflow = scene.call.fp8_overflow;
        const auto same_shapes = [](const auto& a, const auto& b) {
            return std::equal(
                a.begin(), a.end(), b.begin(), b.end(),
                [](const Operand& x, const Operand& y) { return x.shape == y.shape; });
        };
        if (!same_shapes(call.inputs, scene.call.inputs) ||
            !same_shapes(call.outputs, scene.call.outputs)) {
            return std::nullopt;
        }
        Setup varied{call, draw_data(spec, call, scene.data_seed)};
        for (const Source& source : sources(2)) {
            Tensors& list = varied.data.frame.*source.list;
            if (source.position < list.size() && list[source.position]) {
                list[source.position] =
                    source.in(scene.data.frame).to(list[source.position].dtype());
            }
        }
        for (std::size_t order = 0; order < varied.data.independent.size(); ++order) {
            // Values that crowd in a narrow dtype still repeat in a wider one.
            varied.data.independent.at(order) &= scene.data.independent.at(order);
        }
        return varied;
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::vector<Source> Experiments::sources(int order) const {
    std::vector<Source> found;
    for (const Pass& pass : std::span(gradcheck::passes).first(order + 1)) {
        const Tensors& tensors = scene.data.frame.*pass.reads->tensors;
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            if (tensors[i] && tensors[i].size() > 0 && is_floating(tensors[i].dtype())) {
                found.push_back({pass.reads->tensors, i, &(scene.call.*pass.reads->operands)[i]});
            }
        }
    }
    return found;
}

std::optional<Execution> Experiments::run(const Setup& setup, bool strided_results) {
    if (runs_left_-- <= 0) {
        return std::nullopt;
    }
    try {
        return execute(*scene.device, setup.call, setup.data.frame, strided_results);
    } catch (const Crash&) {
        runs_left_ = 0; // It may have been a timeout.
        return std::nullopt;
    }
}

const std::optional<Execution>& Experiments::run_once(const std::string& key, const Setup& setup) {
    const auto [entry, is_new] = runs_.try_emplace(key);
    if (is_new && evaluations_left_ > 0) {
        entry->second = run(setup);
    }
    return entry->second;
}

std::optional<TensorResult> Experiments::retry(const std::string& key, const Slot& slot,
                                               const Setup& setup) {
    const std::optional<Execution>& execution = run_once(key, setup);
    if (!execution || execution->order < slot.order || !execution->frame[slot]) {
        return std::nullopt;
    }
    Precision held_to = precision(slot);
    if (setup.call.dtype != scene.call.dtype) {
        held_to = precision_for({}, setup.call.op, setup.call.dtype, slot.order);
        if (setup.call.dtype == DType::fp32) {
            held_to.tensor_cores = precision(slot).tensor_cores;
            held_to.fast_math = precision(slot).fast_math;
            allow_unasked_tf32(held_to);
        }
    }
    const std::optional<Acceptable> expected = truth(slot, setup, held_to, execution->frame);
    if (!expected) {
        return std::nullopt;
    }
    return judge_alone(*expected, execution->frame[slot]);
}

bool Experiments::passes(const std::string& key, const Slot& slot, const Setup& setup) {
    const std::optional<TensorResult> verdict = retry(key, slot, setup);
    return verdict && verdict->status == Status::pass && verdict->sensitivity;
}

std::optional<Status> Experiments::retry_layout(const std::string& key, const Slot& slot,
                                                const Call& call, bool strided_results) {
    const auto [entry, is_new] = layouts_.try_emplace(key);
    if (is_new) {
        if (const auto execution = run({call, scene.data}, strided_results);
            execution && execution->order >= 0) {
            entry->second = scene.judge(*execution, call);
        }
    }
    for (const TensorResult& verdict : entry->second) {
        if (verdict.name == slot.name) {
            return verdict.status;
        }
    }
    return std::nullopt;
}

std::optional<std::vector<bool>> Experiments::failing_on_redraw(const Slot& slot) {
    if (scene.device == nullptr || !scene.data.redrawable.at(slot.order)) {
        return std::nullopt;
    }
    const Setup fresh{scene.call, draw_data(scene.spec, scene.call, scene.data_seed, 1)};
    const std::optional<Execution>& execution = run_once("redraw", fresh);
    if (!execution || execution->order < slot.order || !execution->frame[slot]) {
        return std::nullopt;
    }
    const std::optional<Acceptable> expected =
        truth(slot, fresh, precision(slot), execution->frame);
    if (!expected) {
        return std::nullopt;
    }
    return failing_elements(*expected, execution->frame[slot]);
}

std::optional<TensorResult> Experiments::judge_as(const Slot& slot, const Setup& setup,
                                                  const Precision& precision,
                                                  const Promising& promising) {
    const std::optional<Acceptable> expected = truth(slot, setup, precision, scene.run, promising);
    if (!expected) {
        return std::nullopt;
    }
    return judge_alone(*expected, scene.run[slot]);
}

bool Experiments::right_for(const Slot& slot, const Setup& setup) {
    // It has to come closer to the result, and not just widen the budget, as kinks and constants
    // do.
    const auto original = std::ranges::find(verdicts, slot.name, &TensorResult::name);
    const auto is_closer = [&](double error) {
        return !(original->rms_relative > 0 && error > original->rms_relative / 2);
    };
    const std::optional<TensorResult> verdict =
        judge_as(slot, setup, precision(slot), [&](const Tensor& truth) {
            return is_closer(rms_relative(scene.run[slot], truth));
        });
    if (!verdict || verdict->status != Status::pass || !verdict->sensitivity ||
        verdict->on_kink > original->on_kink || !is_closer(verdict->rms_relative)) {
        return false;
    }
    // Many setups are tried, so the chance of a match by luck has to be small.
    const auto elements = static_cast<double>(verdict->elements);
    return elements * std::log(*verdict->sensitivity) < std::log(1e-4);
}

std::optional<Acceptable> Experiments::truth(const Slot& slot, const Setup& setup,
                                             const Precision& precision, const Frame& got,
                                             const Promising& promising) {
    const auto draws = has_draws(setup.call) ? read_draws(setup.call, got) : std::vector<Drawn>();
    if (evaluations_left_-- <= 0 || !draws) {
        return std::nullopt;
    }
    if (!scene.oracle.is_precise()) {
        Standard standard = scene.standard;
        standard.precisions.assign(setup.call.order + 1, precision);
        try {
            return scene.oracle.vary(
                {scene.spec, setup.call, setup.data, standard, scene.device, got, scene.seed}, slot,
                promising);
        } catch (const Error&) {
            evaluations_left_ = 0; // A second recording may not fit in memory.
            return std::nullopt;
        }
    }
    const auto problem =
        std::make_shared<const Evaluation::Problem>(setup.call, setup.data, *draws);
    // Under the scene's own precision, each node of a graph has its own. An experiment may ask for
    // a higher order than the scene has.
    const bool by_node = slot.order < std::ssize(scene.standard.precisions) &&
                         precision == scene.standard.precisions[slot.order] &&
                         setup.call.nodes.size() == scene.standard.nodes.size();
    const Evaluation evaluation =
        by_node ? Evaluation(problem, slot.order, scene.standard, 1)
                : Evaluation(problem, slot.order, precision, scene.standard.fused);
    for (const Acceptable& found : evaluation.run()) {
        if (found.slot.name == slot.name) {
            return found;
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::diagnosis
