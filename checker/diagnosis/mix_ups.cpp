#include "base/core/layout.hpp"
#include "checker/diagnosis/failure.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace gradcheck::diagnosis {
namespace {

/// A constant makes roundings depend on each other, so each sum has to be measured.
Setup with_constant(const Experiments& tries, const Source& source, double value) {
    Setup setup = tries.setup();
    setup.data.independent = {};
    return setup.alter(source, [value](double, Index) { return value; });
}

/// Needs no oracle: the device gives the same bits for another upstream gradient.
Clue upstream_has_no_effect(const Failure& failure, Experiments& tries) {
    Setup setup = tries.setup();
    for (const Source& source : tries.sources(1)) {
        if (!source.is_input()) {
            setup.alter(source, [](double value, Index) { return -2 * value; });
        }
    }
    const auto other = failure.slot.kind == Slot::Kind::grad ? tries.run(setup) : std::nullopt;
    if (other && other->order >= 1 &&
        other->frame[failure.slot].values() == tries.scene.run[failure.slot].values()) {
        return Finding{"upstream_ignored",
                       "the upstream gradient is ignored: another one gives the same bits"};
    }
    return std::nullopt;
}

struct Span {
    Index begin;
    Index end;
    Index tile = 0;
};

/// The parts of an axis that a faulty loop may cover.
std::vector<Span> partial_loops(Index size) {
    std::vector<Span> spans;
    for (Index tile = 1024; tile >= 2; tile /= 2) {
        const Index end = size / tile * tile;
        if (end > 0 && end < size && (spans.empty() || spans.back().end != end)) {
            spans.push_back({0, end, tile});
        }
    }
    if (size % 2 == 0) {
        spans.push_back({0, size - 1});
    }
    spans.push_back({1, size});
    if (size > 2) {
        spans.push_back({size - 1, size});
        spans.push_back({0, 1});
    }
    return spans;
}

Finding dropped(const Source& source, std::size_t axis, const Span& kept) {
    const Index size = source.operand->shape[axis];
    const std::string place = fmt::format("along axis {} of {}", axis, spoken_name(source));
    if (kept.end - kept.begin == 1 && size > 2) {
        return {kept.begin > 0 ? "overwritten" : "dropped_terms",
                fmt::format("only the {} of {} entries {} contributes{}",
                            kept.begin > 0 ? "last" : "first", size, place,
                            kept.begin > 0
                                ? ", as if each overwrote the sum instead of adding to it"
                                : "")};
    }
    const Index first = kept.begin > 0 ? 0 : kept.end;
    const Index last = kept.begin > 0 ? 0 : size - 1;
    return {"dropped_terms",
            fmt::format(
                "{} of {} {} contribute{} nothing{}",
                first == last ? fmt::format("entry {}", first)
                              : fmt::format("entries {} to {}", first, last),
                size, place, first == last ? "s" : "",
                kept.tile > 2
                    ? fmt::format(", as if the tail past a multiple of {} were skipped", kept.tile)
                    : "")};
}

/// The terms that add up to one element of a gradient, gy (J e), or of a multilinear output,
/// x (J' e) for the last input x that has any. By position in gy or x.
std::map<Index, double> terms_of(const Failure& failure, Experiments& tries, Setup setup,
                                 Index position) {
    const bool is_output = failure.slot.order == 0;
    Tensors& probes = is_output ? setup.data.frame.grad_outputs : setup.data.frame.directions;
    for (std::size_t i = 0; i < probes.size(); ++i) {
        if (probes[i]) {
            probes[i] = Tensor::filled(probes[i].dtype(), probes[i].shape(), 0);
            if (i == failure.slot.operand) {
                probes[i].set(position, 1);
            }
        }
    }
    std::map<Index, double> terms;
    const Tensors& weights = is_output ? setup.data.frame.inputs : setup.data.frame.grad_outputs;
    for (const Slot& slot : slots(setup.call)) {
        if (slot.kind != (is_output ? Slot::Kind::grad : Slot::Kind::jvp)) {
            continue;
        }
        const auto slopes =
            tries.truth(slot, setup, tries.precision(failure.slot), tries.scene.run);
        std::map<Index, double> own;
        for (Index i = 0; slopes && i < std::ssize(slopes->bounds->value); ++i) {
            if (const double term = slopes->bounds->value[i] * weights[slot.operand].at(i);
                term != 0) {
                own[i] = term;
            }
        }
        terms = own.empty() ? terms : own;
    }
    return terms;
}

} // namespace

Clue operand_ignored(const Failure& failure, Experiments& tries) {
    if (!tries.scene.oracle.knows_truth()) {
        return upstream_has_no_effect(failure, tries);
    }
    const bool several_inputs = tries.sources(0).size() > 1;
    for (const Source& source : tries.sources(failure.slot.order)) {
        const std::string name = spoken_name(source);
        const bool upstream = source.list == &Frame::grad_outputs;
        if (!upstream && several_inputs &&
            tries.right_for(failure.slot, with_constant(tries, source, 0))) {
            return Finding{
                "missing_term",
                fmt::format("the {}term in {} is missing: the result is right if that is zero",
                            source.is_input() ? "" : "second-order ", name)};
        }
        if ((upstream || (source.is_input() && several_inputs)) &&
            tries.right_for(failure.slot, with_constant(tries, source, 1))) {
            return Finding{
                upstream ? "upstream_ignored" : "input_ignored",
                fmt::format("{} is ignored: the result is right if that is all ones", name)};
        }
    }
    return std::nullopt;
}

Clue attribute_misread(const Failure& failure, Experiments& tries) {
    const Call& call = tries.scene.call;
    if (!call.definition) {
        return std::nullopt;
    }
    const auto right_with = [&](const std::string& name, const Value& value) {
        Case spec = tries.scene.spec;
        spec.attrs.erase(name);
        if (!value.is_null()) {
            spec.attrs[name] = value;
        }
        const std::optional<Setup> setup = tries.setup_for(spec, call.dtype);
        return setup && setup->call.attrs != call.attrs && tries.right_for(failure.slot, *setup);
    };
    for (const Attribute& attribute : call.definition->info().attributes) {
        const std::string& name = attribute.name;
        const Value& value = call.attrs.contains(name) ? call.attr(name) : attribute.fallback;
        std::vector<Value> others{Value()};
        if (value.is<bool>()) {
            others = {Value(!value.flag())};
        } else if (value.is<Value::List>()) {
            others.emplace_back(Value::List(value.list().rbegin(), value.list().rend()));
        } else if (attribute.type == Attribute::Type::word) {
            others.assign(attribute.words.begin(), attribute.words.end());
        } else if (!value.is_null()) {
            others.insert(others.end(), {Value(0), Value(1)});
            // Frameworks differ in a small constant such as eps, by powers of ten.
            if (value.is<double>() && value.number() > 0 && value.number() <= 1e-3) {
                others.insert(others.end(), {1e-5, 1e-6, 1e-3, 1e-4, 1e-7, 1e-8, 1e-12});
            }
        }
        for (const Value& other : others) {
            if (right_with(name, other)) {
                return Finding{"attribute_ignored",
                               fmt::format("right for {}, but the case has {}",
                                           other.is_null() ? "the default " + name
                                                           : name + " = " + to_string(other),
                                           to_string(value))};
            }
        }
    }
    return std::nullopt;
}

Clue operand_rearranged(const Failure& failure, Experiments& tries) {
    for (const Source& source : tries.sources(std::min(failure.slot.order, 1))) {
        const Shape& shape = source.operand->shape;
        const std::vector<double> values = source.in(tries.scene.data.frame).values();
        const auto right_if_read = [&](const Shape& strides, Index offset) {
            return tries.right_for(failure.slot, tries.setup().alter(source, [&](double, Index i) {
                const Shape index = unravel(i, shape);
                return values[std::inner_product(index.begin(), index.end(), strides.begin(),
                                                 offset)];
            }));
        };
        const std::size_t rank = shape.size();
        Shape flipped = contiguous_strides(shape);
        for (std::size_t axis = 2; axis < rank; ++axis) {
            flipped[axis] = -flipped[axis];
        }
        if (rank > 2 && right_if_read(flipped, flipped[1] - 1)) {
            return Finding{"permuted", fmt::format("a flip is missing or extra: the result is "
                                                   "right for {} reversed along its axes from 2 on",
                                                   spoken_name(source))};
        }
        // Transposed, and channels-last.
        for (const std::size_t moved : std::set<std::size_t>{rank - 2, 1}) {
            if (moved + 1 >= rank || rank < 2) {
                continue;
            }
            Shape axes(rank);
            std::iota(axes.begin(), axes.end(), 0);
            std::rotate(axes.begin() + static_cast<Index>(moved),
                        axes.begin() + static_cast<Index>(moved) + 1, axes.end());
            if (right_if_read(lay_out(shape, {Memory::Kind::permuted, axes}).strides, 0)) {
                return Finding{"permuted",
                               fmt::format("{} is read as if its axes were stored in the order {}",
                                           spoken_name(source), to_string(axes))};
            }
        }
    }
    return std::nullopt;
}

Clue terms_dropped(const Failure& failure, Experiments& tries) {
    // Where most elements are right, the place of the others says more.
    if (2 * failure.failing.size() < failure.got.size() || failure.verdict.longest_sum < 2) {
        return std::nullopt;
    }
    std::vector<Source> sources = tries.sources(failure.slot.order);
    // The upstream gradient first: its rows are the usual way to name a gradient's terms.
    std::rotate(sources.begin(), sources.begin() + std::ssize(tries.sources(0)), sources.end());
    for (const Source& source : sources) {
        const Shape& shape = source.operand->shape;
        const Shape strides = contiguous_strides(shape);
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            for (const Span& kept :
                 shape[axis] > 1 ? partial_loops(shape[axis]) : std::vector<Span>()) {
                if (tries.right_for(failure.slot,
                                    tries.setup().alter(source, [&](double value, Index i) {
                                        const Index at = i / strides[axis] % shape[axis];
                                        return at >= kept.begin && at < kept.end ? value : 0;
                                    }))) {
                    return dropped(source, axis, kept);
                }
            }
        }
    }
    return std::nullopt;
}

Clue overwritten(const Failure& failure, Experiments& tries) {
    const Call& call = tries.scene.call;
    if (!failure.gross() || failure.slot.order > 1 || has_draws(call) ||
        (failure.slot.order == 0 && !(call.definition && call.definition->info().multilinear))) {
        return std::nullopt;
    }
    Case spec = tries.scene.spec;
    spec.order = 2;
    spec.wrt.reset();
    const std::optional<Setup> setup = tries.setup_for(spec, call.dtype);
    const std::size_t samples = std::min<std::size_t>(failure.failing.size(), 6);
    double luck = 1;
    bool diagonal = failure.slot.order == 1 && failure.slot.shape == call.outputs[0].shape;
    for (std::size_t n = 0; setup && n < samples; ++n) {
        const Index i = failure.failing[n * failure.failing.size() / samples];
        const std::map<Index, double> terms = terms_of(failure, tries, *setup, i);
        const double margin = failure.budget[i] + ulp(failure.slot.dtype, failure.got[i]);
        const auto held = [&](const auto& term) {
            return std::abs(failure.got[i] - term.second) <= margin;
        };
        if (std::none_of(terms.begin(), terms.end(), held)) {
            return std::nullopt;
        }
        diagonal = diagonal && terms.contains(i) && held(*terms.find(i));
        luck *=
            std::min(1.0, static_cast<double>(terms.size()) * margin / std::abs(failure.got[i]));
    }
    if (luck > 1e-3) {
        return std::nullopt;
    }
    if (diagonal) {
        return Finding{"dropped_terms",
                       fmt::format("only the Jacobian's diagonal is used: each failing element "
                                   "looked at ({} in all) holds just its own term",
                                   samples)};
    }
    return Finding{"overwritten",
                   fmt::format("overwritten instead of added: each failing element looked at ({} "
                               "in all) holds just one term of its sum",
                               samples)};
}

} // namespace gradcheck::diagnosis
