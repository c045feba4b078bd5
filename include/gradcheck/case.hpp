#pragma once

#include <gradcheck/call.hpp>
#include <gradcheck/error.hpp>
#include <gradcheck/policy.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gradcheck {

/// A tensor as a spec describes it.
struct TensorSpec {
    enum class Source : std::uint8_t {
        domain,   ///< Uniform over the operand's domain.
        uniform,  ///< From `first` to `second`.
        normal,   ///< Mean `first`, deviation `second`.
        randint,  ///< In [first, second).
        constant, ///< `first`.
        given,    ///< `values`, of any dtype; they are rounded to the tensor's.
    };
    Shape shape;
    Source source = Source::domain;
    double first = 0;
    double second = 0;
    Tensor values;
    std::optional<DType> dtype; ///< Otherwise the dtype that the case runs in.
    Memory memory;
    /// The given values were drawn independently, so their sums need not be measured for patterns.
    bool independent = false;
};

struct Input {
    std::string name;
    std::vector<TensorSpec> tensors; ///< One, unless it is a list.
    bool is_list = false;
};

struct GraphNode {
    struct Argument {
        std::string port;
        std::vector<std::string> names; ///< Of case inputs or earlier nodes; several make a list.
        bool is_list = false;
        /// In place of names: an exact scalar, which is never rounded to a 16-bit working dtype.
        std::optional<double> number;
    };
    std::string op;
    std::vector<Argument> inputs;
    Attrs attrs;
    std::string name; ///< The spec's `as`.
    /// Of its results. Otherwise the widest of its inputs', and for the last node the case's.
    std::optional<DType> dtype;
};

struct KnownFailure {
    std::optional<std::string> device;
    std::optional<DType> dtype;
    std::string reason;
};

/// One case of a spec, with defaults, `extends` and sweeps applied.
struct Case {
    std::string id;
    std::string file; ///< The spec's path as the user gave it; empty for a case built in code.
    std::string description;
    std::vector<std::string> tags;

    std::string op; ///< Empty for an unnamed graph.
    std::vector<Input> inputs;
    Attrs attrs;
    std::vector<GraphNode> graph;

    std::vector<DType> dtypes{floating_dtypes.begin(), floating_dtypes.end()};
    int order = 2; ///< 3 is only for an op that the catalogue lacks. Its call still has 2.
    std::optional<std::vector<std::string>> wrt; ///< Ports or operands. Otherwise all floating.
    std::uint64_t seed = 0;

    /// By operand name, and `recorded` by slot name. Shapes are those of the tensors they stand
    /// for.
    std::map<std::string, TensorSpec> grad_outputs;
    std::map<std::string, TensorSpec> directions;
    std::map<std::string, TensorSpec> recorded;

    std::optional<Refusal> expect_error;
    Policy tolerance;
    std::vector<KnownFailure> known_failures;
    /// By port or operand: outputs that keep this dtype, whichever the case runs in.
    std::map<std::string, DType> output_dtypes;
    /// Of a graph: the nodes whose results are its outputs, under their names. Otherwise the last.
    std::vector<std::string> outputs;
    std::vector<Mode> modes{Mode::rev};
};

/// Applies the op's rules, without touching the data of floating tensors. Throws RuleError for a
/// refusal that `expect_error` can name, and Error for a misspelt or missing name. An op that is
/// neither in the catalogue nor a graph gives a call with no definition and no outputs.
Call resolve(const Case& spec, DType dtype);

/// Whether leaving the attribute out would give the same call.
bool is_default(const Call& call, std::string_view attribute);

} // namespace gradcheck
