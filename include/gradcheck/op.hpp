#pragma once

#include <gradcheck/array.hpp>
#include <gradcheck/call.hpp>
#include <gradcheck/error.hpp>
#include <gradcheck/real.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gradcheck {

/// An input of an op.
struct Port {
    enum class Type : std::uint8_t { floating, integer, boolean, floating_or_boolean };
    std::string name;
    Type type = Type::floating;
    bool optional = false;
    bool list = false;
    /// It is added in a stage of its own, as a bias is.
    bool addend = false;
    Domain domain;
};

struct Attribute {
    enum class Type : std::uint8_t {
        flag,
        integer,
        number,
        word,     ///< One of `words`, in any letter case.
        integers, ///< One integer or a list.
        padding,  ///< The same, a list of pairs, or one of `words`.
    };
    std::string name;
    Type type = Type::integer;
    Value fallback; ///< Null: unset, or left for the op's rules to fill in.
    std::string summary;
    bool required = false;
    std::vector<std::string> words;
};

/// What `gradcheck ops` and the manual say of an op, and what the checker may assume.
struct OpInfo {
    std::string name;
    std::string family;
    std::string summary;
    std::vector<Port> inputs;
    std::vector<Attribute> attributes;
    /// Linear in each floating input, with integer coefficients, so exact probes apply.
    bool multilinear = false;
    /// A matrix product or the like, whose wider operands and results may pass through the working
    /// dtype from the `saved` tier on.
    bool autocast = false;
};

/// The tensors that a definition reads and writes, by row-major position.
class Terms {
  public:
    virtual ~Terms() = default;
    /// `input` counts the call's inputs, and then its drawn outputs.
    virtual Real read(std::size_t input, Index position) = 0;
    /// An output's element is the sum of what the pieces add to it: zero if none does.
    virtual void add(std::size_t output, Index position, Real term) = 0;

    Index read_index(std::size_t input, Index position) {
        return static_cast<Index>(read(input, position).rounded());
    }
};

/// Arrays that run parallel to a call's inputs, by name. A missing input's array is absent.
class Named {
  public:
    /// All absent.
    explicit Named(const Call& call) : Named(call, Arrays(call.inputs.size())) {}
    Named(const Call& call, Arrays arrays) : call_(&call), arrays_(std::move(arrays)) {}
    Named(const Call& call, std::initializer_list<std::pair<const char*, Array>> arrays);

    const Array& operator[](std::string_view input) const;
    const Array& operator[](std::size_t position) const { return arrays_[position]; }
    /// The members of a list.
    [[nodiscard]] Arrays list(std::string_view port) const;
    /// What the device drew. Among the inputs of a kernel it follows the call's own.
    [[nodiscard]] const Array& draw() const { return arrays_.back(); }
    [[nodiscard]] const Arrays& arrays() const { return arrays_; }

  private:
    const Call* call_;
    Arrays arrays_;
};

struct FirstOrder {
    Arrays outputs;
    Named grads;
};

/// With S = sum <v[i], grad[i]>.
struct SecondOrder {
    Named grads2; ///< dS/dx.
    Arrays jvps;  ///< dS/dgy, by output.
};

/// An element of an input.
struct Place {
    std::size_t input = 0;
    Index position = 0;
    /// In a tie: the element of the first output whose upstream gradient is shared. Without it,
    /// ties that overlap are held only to their total.
    Index output = -1;
};

/// An op has three parts, of which the last two share no arithmetic and no indexing: its rules; its
/// definition, which the oracle differentiates mechanically; and its analytic kernels.
class Op {
  public:
    explicit Op(OpInfo info) : info_(std::move(info)) {}
    virtual ~Op() = default;
    [[nodiscard]] const OpInfo& info() const { return info_; }

    /// Given inputs and attributes of the declared types, with defaults filled in: checks ranges
    /// and shapes, normalises the attributes and adds the outputs. Throws RuleError.
    virtual void resolve(Call& call) const = 0;

    /// The definition comes in a grid of pieces, such as terms, elements or rows, so that a part of
    /// a large case can be evaluated alone.
    [[nodiscard]] virtual Shape pieces(const Call& call) const = 0;
    virtual void define(const Call& call, const Shape& piece, Terms& terms) const = 0;

    /// The leading coordinates of every piece that may read or write an element, `any_piece`
    /// standing for all on that axis. They spare the oracle a search; the default is no hint.
    [[nodiscard]] virtual Shape readers(const Call& call, Place input) const;
    [[nodiscard]] virtual Shape writers(const Call& call, std::size_t output, Index position) const;
    static constexpr Index any_piece = -1;

    /// The analytic kernels. `gy` runs parallel to the outputs, and `v` is absent for an input that
    /// is not differentiated. An absent result is zero; an unwanted one is ignored.
    [[nodiscard]] virtual Arrays forward(const Call& call, const Named& in) const = 0;
    [[nodiscard]] virtual Named backward(const Call& call, const Named& in,
                                         const Arrays& gy) const = 0;
    [[nodiscard]] virtual SecondOrder double_backward(const Call& call, const Named& in,
                                                      const Arrays& gy, const Named& v) const = 0;

    /// What `forward` and `backward` return, where finding both at once saves the oracle much work.
    /// The default is no such shortcut.
    [[nodiscard]] virtual std::optional<FirstOrder> both_passes(const Call& call, const Named& in,
                                                                const Arrays& gy) const;

    /// The elements that the kernels hold at once, beyond a few copies of their operands.
    [[nodiscard]] virtual double scratch_elements(const Call& call) const;

    /// Sets of equal inputs that may share a gradient in any way that keeps its sum.
    [[nodiscard]] virtual std::vector<std::vector<Place>> ties(const Call& call,
                                                               const Tensors& inputs) const;

  private:
    OpInfo info_;
};

/// Adds an op to the catalogue, before any check runs. Throws Error if its name is taken.
void register_op(std::shared_ptr<const Op> op);

/// At namespace scope, `const Registered<MyOp> my_op;` adds an op when the program starts.
template <class T> struct Registered {
    template <class... Arguments> explicit Registered(Arguments&&... arguments) {
        register_op(std::make_shared<const T>(std::forward<Arguments>(arguments)...));
    }
};

/// Null if there is none.
std::shared_ptr<const Op> find_op(std::string_view name);

/// Sorted by name.
std::vector<std::shared_ptr<const Op>> catalogue();

} // namespace gradcheck
