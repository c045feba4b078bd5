// The faults that are planted. None knows an op: each goes by what a kernel is given, and by what
// the op declares.

#include "base/core/frame_lists.hpp"
#include "base/core/tensor_spec.hpp"
#include "checker/mutate/fault_parts.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace gradcheck::mutating {
namespace {

using enum exploring::Aim;

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr Index long_sum = 2048;
constexpr Index fp16_count = 65520;
constexpr Index tile = 16;
constexpr Index block = 1024;
const std::vector<DType> narrow{DType::fp16, DType::bf16};

class FaultList {
  public:
    explicit FaultList(const exploring::Source& source)
        : op_(find_op(source.base.op)), declared_(exploring::declared_values(source.base.op)) {
        for (const Port& port : op_ ? op_->info().inputs : std::vector<Port>{}) {
            ports_.push_back(port);
        }
        for (const Input& input : op_ ? std::vector<Input>{} : source.base.inputs) {
            ports_.push_back({input.name, is_discrete(input.tensors.at(0)) ? Port::Type::integer
                                                                           : Port::Type::floating});
        }
    }

    std::vector<Fault> all() && {
        formulas();
        rounding();
        geometry();
        layouts_and_memory();
        attributes_and_subsets();
        for (const Port& port : ports_) {
            special_values(port);
        }
        return std::move(faults_);
    }

  private:
    static bool is_differentiable(const Port& port) {
        return port.type == Port::Type::floating || port.type == Port::Type::floating_or_boolean;
    }

    void in_passes(std::initializer_list<int> passes, Fault fault) {
        const std::string text = fault.text;
        for (const int pass : passes) {
            fault.pass = pass;
            fault.text = fmt::format("{}: {}", pass_name(pass), text);
            faults_.push_back(fault);
        }
    }

    void in_tensors(std::initializer_list<int> passes, Fault fault) {
        const std::string text = fault.text;
        for (const int pass : passes) {
            std::vector<std::string> tensors;
            for (const Port& port : ports_) {
                if (pass > 0 && is_differentiable(port)) {
                    tensors.push_back((pass == 1 ? "grad." : "grad2.") + port.name);
                }
            }
            if (pass != 1) {
                tensors.emplace_back(pass == 0 ? "y" : "jvp.y");
            }
            for (const std::string& tensor : tensors) {
                fault.pass = pass;
                fault.tensor = tensor;
                fault.text = fmt::format("{}: {}", tensor, text);
                faults_.push_back(fault);
            }
        }
    }

    void formulas() {
        in_tensors({0, 1, 2}, {.kind = "constant_factor",
                               .text = "is 1% too large",
                               .corrupt = each([](double x) { return 1.01 * x; })});
        in_tensors({2}, {.kind = "missing_term",
                         .text = "is left at zero",
                         .corrupt = each([](double) { return 0.0; })});
        in_passes({1}, {.kind = "upstream_ignored",
                        .text = "takes the upstream gradient for 1",
                        .misread = taking_ones(&Frame::grad_outputs)});
        in_passes({2}, {.kind = "direction_ignored",
                        .text = "takes each direction for 1",
                        .misread = taking_ones(&Frame::directions)});
    }

    void rounding() {
        in_tensors({0, 1}, {.kind = "storage_accumulator",
                            .text = fmt::format(
                                "a sum of {} terms or more is kept in storage precision", long_sum),
                            .aim = long_sums,
                            .dtypes = narrow,
                            .when = sums_at_least(long_sum),
                            .corrupt = accumulate_in_storage});
        in_passes({0}, {.kind = "truncation",
                        .text = "truncates its result instead of rounding it",
                        .aim = bulk,
                        .dtypes = narrow,
                        .inner_dtype = DType::fp32,
                        .corrupt = truncate});
        in_passes({0}, {.kind = "fp32_inside",
                        .text = "works in fp32 when asked for fp64",
                        .dtypes = {DType::fp64},
                        .inner_dtype = DType::fp32});
        if (op_ && !op_->info().multilinear) {
            in_passes({0}, {.kind = "count_overflow",
                            .text = "a sum or a count of more than 65,504 terms overflows fp16",
                            .aim = huge_sums,
                            .dtypes = {DType::fp16},
                            .when = sums_at_least(fp16_count),
                            .corrupt = not_a_number});
        }
    }

    void geometry() {
        const auto last_size = [](const Slot& slot) {
            return slot.shape.empty() ? 1 : slot.shape.back();
        };
        in_passes({0, 1},
                  {.kind = "tail_skipped",
                   .text = fmt::format("skips what is left of a row after whole tiles of {}", tile),
                   .aim = tiles,
                   .when =
                       [=](const Situation&, const Slot& slot) {
                           return last_size(slot) > tile && last_size(slot) % tile != 0;
                       },
                   .corrupt =
                       [=](const Situation&, const Slot& slot, const Tensor& values) {
                           const Index size = last_size(slot);
                           change_each(values, [size](Index i, double x) {
                               return i % size < size / tile * tile ? x : 0;
                           });
                       }});
        in_passes({0, 1},
                  {.kind = "one_block",
                   .text = fmt::format("computes only the first {} elements", block),
                   .aim = bulk,
                   .when = [](const Situation&,
                              const Slot& slot) { return element_count(slot.shape) > block; },
                   .corrupt =
                       [](const Situation&, const Slot&, const Tensor& values) {
                           change_each(values, [](Index i, double x) { return i < block ? x : 0; });
                       }});
        in_passes({1}, {.kind = "size_one",
                        .text = "is wrong when an input has an axis of size 1 among others",
                        .aim = ones,
                        .when = on_call([](const Call& call) {
                            return std::any_of(
                                call.inputs.begin(), call.inputs.end(), [](const Operand& it) {
                                    return element_count(it.shape) > 1 &&
                                           std::count(it.shape.begin(), it.shape.end(), 1) > 0;
                                });
                        }),
                        .corrupt = garbage});
        in_passes({0},
                  {.kind = "empty",
                   .text = "crashes on an input with no elements",
                   .aim = empty,
                   .when = on_call([](const Call& call) {
                       return std::any_of(
                           call.inputs.begin(), call.inputs.end(),
                           [](const Operand& it) { return element_count(it.shape) == 0; });
                   }),
                   .misread = [](const Call&, Frame&) { throw Crash("a launch of no blocks"); }});
    }

    void layouts_and_memory() {
        using enum Memory::Kind;
        const auto inputs = ignoring_strides(&Frame::inputs);
        const auto upstream = ignoring_strides(&Frame::grad_outputs);
        in_passes({0}, {.kind = "input_strides",
                        .text = "ignores the strides of its inputs",
                        .misread = inputs});
        in_passes({1}, {.kind = "input_strides",
                        .text = "ignores the strides of the upstream gradient",
                        .misread = upstream});
        in_passes({0}, {.kind = "output_strides",
                        .text = "ignores the strides of its results",
                        .store = [](const Tensor& result, const Tensor& target) {
                            as_if_contiguous(target).copy_from(result);
                        }});
        in_passes({0}, {.kind = "dense_layout",
                        .text = "takes a permuted input for contiguous",
                        .aim = layouts,
                        .when = laid_out(&Call::inputs, permuted),
                        .misread = inputs});
        in_passes({1}, {.kind = "dense_layout",
                        .text = "takes a permuted upstream gradient for contiguous",
                        .aim = layouts,
                        .when = laid_out(&Call::outputs, permuted),
                        .misread = upstream});
        in_passes({1}, {.kind = "zero_stride",
                        .text = "takes a broadcast upstream gradient for contiguous",
                        .aim = layouts,
                        .when = laid_out(&Call::outputs, broadcast),
                        .misread = upstream});
        in_passes({0}, {.kind = "alignment",
                        .text = "is wrong on a contiguous input that is not aligned",
                        .aim = alignment,
                        .when = laid_out(&Call::inputs, shifted),
                        .corrupt = garbage});
        in_passes({1}, {.kind = "unwritten",
                        .text = "does not write the last element",
                        .store = [](const Tensor& result, const Tensor& target) {
                            target.write(0, std::span<const double>(result.values())
                                                .first(std::max<Index>(result.size() - 1, 0)));
                        }});
        in_passes({0}, {.kind = "out_of_bounds",
                        .text = "writes one element past the end",
                        .store = [](const Tensor& result, const Tensor& target) {
                            target.copy_from(result);
                            if (const Index end = target.offset() + target.size();
                                target.is_contiguous() && end < target.storage().size()) {
                                target.storage().set(end, 0);
                            }
                        }});
        in_passes({1}, {.kind = "input_modified",
                        .text = "overwrites the upstream gradient",
                        .afterwards = [](Frame& frame) {
                            change_each(frame.grad_outputs.at(0),
                                        [](Index, double) { return 0.0; });
                        }});
        in_passes({1}, {.kind = "race",
                        .text = "is wrong in every other run",
                        .corrupt = garbage,
                        .intermittent = true});
    }

    void attributes_and_subsets() {
        std::vector<std::string> names;
        for (const Attribute& attribute : op_ ? op_->info().attributes : std::vector<Attribute>{}) {
            const std::string name = attribute.name;
            if (attribute.type == Attribute::Type::word && attribute.words.size() > 2) {
                for (const std::string& word : attribute.words) {
                    in_passes({1}, {.kind = "attribute",
                                    .text = fmt::format("is wrong when {} is {}", name, word),
                                    .when = on_call([=](const Call& call) {
                                        return call.attr(name) == Value(word);
                                    }),
                                    .corrupt = garbage});
                }
            } else if (!attribute.required) {
                in_passes({1}, {.kind = "attribute",
                                .text = fmt::format("is wrong unless {} has its default", name),
                                .when = on_call(
                                    [=](const Call& call) { return !is_default(call, name); }),
                                .corrupt = garbage});
            }
            for (const std::string& other :
                 attribute.required ? std::vector<std::string>{} : names) {
                in_passes({1}, {.kind = "attribute_pair",
                                .text = fmt::format(
                                    "is wrong when neither {} nor {} has its default", other, name),
                                .when = on_call([=](const Call& call) {
                                    return !is_default(call, name) && !is_default(call, other);
                                }),
                                .corrupt = garbage});
            }
            if (!attribute.required) {
                names.push_back(name);
            }
        }
        for (const Port& port : ports_) {
            const std::string name = port.name;
            if (port.optional) {
                in_passes({1}, {.kind = "subset",
                                .text = "is wrong without " + name,
                                .aim = subsets,
                                .when = on_call([=](const Call& call) { return !call.has(name); }),
                                .corrupt = garbage});
            }
        }
        in_passes({1}, {.kind = "subset",
                        .text = "is wrong when not every gradient is wanted",
                        .aim = subsets,
                        .when = on_call([](const Call& call) {
                            return std::any_of(
                                call.inputs.begin(), call.inputs.end(), [](const Operand& it) {
                                    return is_floating(it.dtype) && !it.differentiated;
                                });
                        }),
                        .corrupt = garbage});
    }

    void special_values(const Port& port) {
        const std::string& name = port.name;
        if (port.type == Port::Type::integer) {
            in_passes({0, 1},
                      {.kind = "overwrite",
                       .text = fmt::format("overwrites instead of adding where {} repeats", name),
                       .aim = ties,
                       .when = both(on_values(name,
                                              [](const std::vector<double>& all) {
                                                  return std::set(all.begin(), all.end()).size() <
                                                         all.size();
                                              }),
                                    sums_at_least(2)),
                       .corrupt = garbage});
        }
        const auto found = declared_.find(name);
        if (found == declared_.end() || !is_differentiable(port)) {
            return;
        }
        const Values& values = found->second;
        if (values.exponent) {
            in_passes({0, 2},
                      {.kind = "exp_overflow",
                       .text = fmt::format("forms inf / inf where {} is above 89", name),
                       .aim = saturation,
                       .when = on_any_value(name, [](double x) { return x > 89 && x < infinite; }),
                       .corrupt = not_a_number});
            in_passes(
                {1}, {.kind = "exp_overflow",
                      .text = fmt::format("forms 0 * inf where {} is below -89", name),
                      .aim = saturation,
                      .when = on_any_value(name, [](double x) { return x < -89 && x > -infinite; }),
                      .corrupt = not_a_number});
        }
        if (values.squared) {
            in_passes({0}, {.kind = "square_overflow",
                            .text = fmt::format("squares {} in fp16", name),
                            .aim = magnitudes,
                            .dtypes = {DType::fp16},
                            .when = on_any_value(name, [](double x) { return std::abs(x) >= 256; }),
                            .corrupt = not_a_number});
        }
        if (values.centred || values.score_axis) {
            in_passes({1}, {.kind = values.centred ? "one_pass_variance" : "rounded_saved_value",
                            .text = fmt::format(
                                "loses its digits when {} has a large common offset", name),
                            .aim = offsets,
                            .when = on_values(name, has_large_offset),
                            .corrupt = each([](double x) { return 1.1 * x; })});
        }
        if (values.score_axis) {
            in_passes({0}, {.kind = "masked_tile",
                            .text = fmt::format(
                                "gives NaN when {} starts with a whole tile of -inf", name),
                            .aim = masks,
                            .when = on_values(name,
                                              [](const std::vector<double>& all) {
                                                  return std::ssize(all) > tile &&
                                                         std::count(all.begin(), all.begin() + tile,
                                                                    -infinite) == tile;
                                              }),
                            .corrupt = not_a_number});
        }
        if (values.zero && !op_->info().multilinear && &port == ports_.data()) {
            in_passes({1}, {.kind = "at_zero",
                            .text = fmt::format("gives NaN where {} is exactly 0", name),
                            .aim = zeros,
                            .when = on_any_value(name, [](double x) { return x == 0; }),
                            .corrupt = not_a_number});
        }
        if (&port == ports_.data()) {
            in_passes({1},
                      {.kind = "ties",
                       .text = "gives each of several tied inputs the whole gradient",
                       .aim = ties,
                       .when =
                           [](const Situation& it, const Slot&) {
                               return it.call.definition &&
                                      !it.call.definition->ties(it.call, it.frame.inputs).empty();
                           },
                       .corrupt = garbage});
        }
        if (values.nan && op_->info().family == "elementwise" && &port == ports_.data()) {
            in_passes({0}, {.kind = "nan_lost",
                            .text = fmt::format("turns a NaN in {} into a number", name),
                            .aim = non_finite,
                            .when = on_any_value(name, [](double x) { return std::isnan(x); }),
                            .corrupt = each([](double x) { return std::isnan(x) ? 0 : x; })});
        }
    }

    std::shared_ptr<const Op> op_;
    std::map<std::string, Values> declared_;
    std::vector<Port> ports_;
    std::vector<Fault> faults_;
};

} // namespace

std::vector<Fault> faults_for(const exploring::Source& source) { return FaultList(source).all(); }

} // namespace gradcheck::mutating
