#pragma once

#include <gradcheck/value.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck {

class Op;

/// How a tensor is laid out for the device.
struct Memory {
    enum class Kind : std::uint8_t {
        contiguous,
        permuted,  ///< Dense, with `axes` from outermost to innermost.
        strided,   ///< With gaps, and an offset that leaves it misaligned.
        broadcast, ///< Stride 0 on the first axis, so every entry of it holds the same data.
        shifted,   ///< Contiguous, but one element past an aligned address.
    };
    Kind kind = Kind::contiguous;
    Shape axes;

    bool operator==(const Memory&) const = default;
};

/// Where an input's data is drawn by default. An integer input must lie in [low, high).
struct Domain {
    double low = -1;
    double high = 1;
    /// One more integer that is allowed, such as a class to ignore.
    std::optional<Index> also;
};

/// The law of an output that the device draws: y = scale * draw * x where it applies.
struct Draw {
    enum class Law : std::uint8_t { uniform, bernoulli };
    Law law = Law::uniform;
    double low = 0; ///< Uniform: the range.
    double high = 1;
    double chance = 0; ///< Bernoulli: of a 1.
    double scale = 1;
    bool negative_only = false; ///< The draw is 1 where x > 0.
};

/// One tensor of a call. A list of tensors is several operands of one port.
struct Operand {
    enum class Role : std::uint8_t {
        data,
        attribute, ///< An input that carries the attribute named `port`; `attrs` has it too.
        auxiliary, ///< An output that is not differentiable, and that a device may leave out.
    };
    std::string name; ///< "x", or "x[1]" in a list.
    std::string port; ///< "x".
    bool in_list = false;
    DType dtype = DType::fp64;
    Shape shape;
    Role role = Role::data;
    /// An input whose derivatives are wanted; an output that has an upstream gradient.
    bool differentiated = false;
    Memory memory; ///< Of an input; of an output's upstream gradient.
    Domain domain;
    std::optional<Draw> draw;
};

/// How a device obtains a call's results. A case can ask for `rev`, `fwd` and `vmap`.
enum class Mode : std::uint8_t {
    rev,          ///< By its forward, backward and double backward.
    fwd,          ///< The outputs and `jvps` by forward mode, along the directions.
    vmap,         ///< Each pass as one entry of a batch: see Batching.
    fwd_over_rev, ///< `grads2` by forward mode over the backward, along the directions.
    /// The call is the op's backward: the op's inputs and then its upstream gradients, to its
    /// gradients. Its double backward is the op's third order.
    gradient,
};

std::string_view name(Mode mode);

/// A batch of two entries. One has the call's tensors, and the other any data in their domain.
struct Batching {
    /// Those that are batched. Upstream gradients and directions always are.
    std::vector<std::size_t> inputs;
    /// The batch's axis is the last, and the call's entry too. Otherwise both are the first.
    /// Its gradients are then those of the batched function, and not a batch of gradients.
    bool last = false;
};

struct Node;

/// An op applied to concrete shapes, with its rules satisfied and its attributes normalised:
/// defaults filled in, axes non-negative, sizes resolved, per-axis attributes as lists, padding as
/// pairs, words spelled as the catalogue spells them. An unset optional attribute is null.
struct Call {
    /// A catalogue op, a user's name for a graph or for a device's own op, or "graph".
    std::string op;
    /// Null for an op that only a device knows.
    std::shared_ptr<const Op> definition;
    /// The working dtype, which a tier may round to. Each operand has its own.
    DType dtype = DType::fp64;
    int order = 0; ///< The highest derivative that will be asked for.
    Attrs attrs;
    std::vector<Operand> inputs; ///< In the op's order; attribute tensors last.
    std::vector<Operand> outputs;
    /// Not empty for a graph. Its values are numbered: the call's inputs, then each node's outputs.
    std::vector<Node> nodes;
    std::vector<std::size_t> output_values; ///< The graph's value behind each output.
    /// The significand bits that the policy lets a matrix product keep of its operands. 0: all.
    int operand_bits = 0;
    Overflow fp8_overflow = Overflow::either; ///< What the policy asks for.
    Mode mode = Mode::rev;                    ///< Only one that the device declares.
    Batching batching;                        ///< In `Mode::vmap`.

    [[nodiscard]] const Value& attr(std::string_view name) const;
    /// The position of the operand or of the port's first operand, if it is there.
    [[nodiscard]] std::optional<std::size_t> find_input(std::string_view name) const;
    [[nodiscard]] bool has(std::string_view input) const { return find_input(input).has_value(); }
    [[nodiscard]] const Shape& shape(std::string_view input) const;
    [[nodiscard]] bool wants(std::string_view input) const;
};

/// Whether some floating operand has another dtype than the working one.
bool is_mixed(const Call& call);

/// `Call::op` of a graph that the user did not name.
inline constexpr std::string_view unnamed_graph = "graph";

struct Node {
    std::string name;
    Call call;
    std::vector<std::size_t> arguments; ///< The graph's value behind each of the call's inputs.
    std::size_t first_value = 0;        ///< The number of its first output.
};

/// One tensor that is judged.
struct Slot {
    enum class Kind : std::uint8_t { output, grad, grad2, jvp };
    Kind kind = Kind::output;
    std::size_t operand = 0; ///< Among the inputs for grad and grad2, else among the outputs.
    std::string name;        ///< "y", "grad.x", "grad2.x", "jvp.y".
    int order = 0;
    Shape shape;
    DType dtype = DType::fp64;
};

/// What a call yields up to `call.order`, lowest order first.
std::vector<Slot> slots(const Call& call);

} // namespace gradcheck
