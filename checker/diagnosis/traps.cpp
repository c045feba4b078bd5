// Functions that are right, but that finite differences misunderstand.

#include "checker/diagnosis/failure.hpp"
#include "checker/oracle/differences/probe.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace gradcheck::diagnosis {
namespace {

/// A stack of square matrices. A complex one has a last axis of its two parts.
struct Squares {
    Index side = 0;
    Index parts = 1;

    [[nodiscard]] Index mirror(Index position) const {
        const Index column = position / parts % side;
        const Index row = position / parts / side % side;
        return position + ((column - row) * (side - 1) * parts);
    }

    /// Of an element's mirror image over the element.
    [[nodiscard]] double sign(Index position) const { return position % parts == 1 ? -1 : 1; }
};

std::optional<Squares> symmetric_squares(const Tensor& tensor) {
    const Shape& shape = tensor.shape();
    const std::vector<double> values = tensor.values();
    const double largest =
        std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    const double rounding = 16 * format_of(tensor.dtype()).unit_roundoff * largest;
    for (const Index parts : {1, 2}) {
        const Index last = std::ssize(shape) - parts;
        if (last < 1 || (parts == 2 && shape.back() != 2) || shape[last] < 2 ||
            shape[last] != shape[last - 1]) {
            continue;
        }
        const Squares squares{shape[last], parts};
        bool symmetric = true;
        for (Index i = 0; i < std::ssize(values) && symmetric; ++i) {
            symmetric =
                std::abs(values[i] - (squares.sign(i) * values[squares.mirror(i)])) <= rounding;
        }
        if (symmetric) {
            return squares;
        }
    }
    return std::nullopt;
}

/// Its signs follow those of the symmetric part of the gradient, or else `random`.
fd::Direction symmetric_direction(const fd::Probe& probe, const Squares& squares,
                                  std::mt19937_64* random) {
    const std::vector<double>& gradient = probe.gradient();
    fd::Direction direction{std::vector<double>(gradient.size()), false, random == nullptr};
    for (Index i = 0; i < std::ssize(gradient); ++i) {
        const Index mirror = squares.mirror(i);
        const double sign = squares.sign(i);
        if (mirror > i || (mirror == i && sign > 0)) {
            const bool up = random != nullptr ? (*random)() % 2 == 0
                                              : gradient[i] + (sign * gradient[mirror]) > 0;
            direction.moves[i] =
                (up ? 1 : -1) * std::min(probe.scale(i, false), probe.scale(mirror, false));
            direction.moves[mirror] = sign * direction.moves[i];
        }
    }
    return direction;
}

} // namespace

Clue symmetric_input(const Failure& failure, Experiments& tries) {
    const Scene& scene = tries.scene;
    const Slot& slot = failure.slot;
    const bool of_input = slot.kind == Slot::Kind::grad || slot.kind == Slot::Kind::grad2;
    const auto squares =
        of_input ? symmetric_squares(scene.data.frame.inputs[slot.operand]) : std::nullopt;
    if (!squares) {
        return std::nullopt;
    }
    fd::Probe probe(*scene.device, scene.call, scene.data.frame, scene.run, slot,
                    scene.standard.precisions);
    std::mt19937_64 random(scene.seed);
    for (int turn = 0; turn < 4; ++turn) {
        const fd::Measurement measured =
            probe.along(symmetric_direction(probe, *squares, turn == 0 ? nullptr : &random));
        if (!measured.resolved() || measured.disagrees() ||
            (turn == 0 && measured.sensitivity() > weakest_check)) {
            return std::nullopt;
        }
    }
    return Finding{
        "symmetric_input",
        fmt::format("{} is {}, and along directions that keep it so the derivative agrees; finite "
                    "differences also move one element alone, so symmetrise it inside the "
                    "function, or give a reference=",
                    scene.call.inputs[slot.operand].name,
                    squares->parts == 1 ? "symmetric" : "Hermitian (conjugate symmetric)")};
}

Clue straight_through(const Failure& failure, Experiments& /*tries*/) {
    const auto is_flat = [&](Index i) {
        return std::abs(failure.want[i]) <= failure.budget[i] &&
               failure.budget[i] < 0.01 * std::abs(failure.got[i]);
    };
    if (failure.slot.order != 1 || failure.failing.empty() ||
        !std::ranges::all_of(failure.failing, is_flat)) {
        return std::nullopt;
    }
    return Finding{
        "flat_function",
        "the function is flat at the worst elements, as rounding and sign are, yet has a "
        "gradient there; if that is a straight-through estimator, only a reference= "
        "that has the same one can judge it"};
}

Clue fp32_inside_fp64(const Failure& failure, Experiments& tries) {
    const Scene& scene = tries.scene;
    if (fd::coarsest_dtype(scene.call) != DType::fp64) {
        return std::nullopt;
    }
    Standard standard = scene.standard;
    for (Precision& precision : standard.precisions) {
        precision.accumulator = DType::fp32;
    }
    const Question question{scene.spec,   scene.call, scene.data, standard,
                            scene.device, scene.run,  scene.seed};
    for (const Acceptable& tensor : scene.oracle.expect(question, failure.slot.order).tensors) {
        if (tensor.slot.name == failure.slot.name &&
            judge_alone(tensor, scene.run[failure.slot]).status == Status::pass) {
            return Finding{"working_dtype",
                           R"(it agrees to the precision of fp32, as an fp64 function with fp32 )"
                           R"(inside does; if that is meant, say dtype="fp32")"};
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::diagnosis
