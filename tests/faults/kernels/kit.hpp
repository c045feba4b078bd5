#pragma once

#include "plugin.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

// What the kernels are written with. Each is compiled twice: with Acc = double for fp64, and with
// Acc = float for the other dtypes. `is("name")` marks where a variant departs from the plain one.

namespace zoo {
inline namespace ZOO_NAMESPACE {

using Acc = ZOO_ACCUMULATOR;
using Int = std::int64_t;
using Ints = std::vector<Int>;
using Buffer = std::vector<Acc>;

inline constexpr Acc infinity = std::numeric_limits<Acc>::infinity();

/// A tensor, indexed by row-major position. An absent one reads as zeros and ignores writes.
struct View {
    void* data = nullptr;
    DLDataType type{};
    Ints shape;
    Ints strides;
    Int size = 0;
    bool contiguous = true;

    View() = default;
    explicit View(const DLTensor& tensor);

    explicit operator bool() const { return data != nullptr; }
    Acc operator[](Int position) const;
    void set(Int position, Acc value) const;
    void assign(const Buffer& values) const;
    [[nodiscard]] Int offset(Int position) const;
    [[nodiscard]] Buffer values() const;
    /// The same memory, taken to be dense with these axes from outermost to innermost.
    [[nodiscard]] View as_dense(const Ints& axes = {}) const;
    /// Whether it is laid out so. The stride of an axis of size 1 does not count.
    [[nodiscard]] bool is_dense(const Ints& axes = {}) const;
    /// The position that broadcasts to `position` of a tensor of shape `full`.
    [[nodiscard]] Int source(Int position, const Ints& full) const;
};

struct Operand {
    View value;
    View grad;
    View tangent;
    View grad2;
};

struct Args {
    gc_call* call;
    int pass;

    [[nodiscard]] Operand in(const char* name) const;
    [[nodiscard]] Operand out(int position = 0) const;
    [[nodiscard]] Acc number(const char* name) const;
    [[nodiscard]] Int integer(const char* name) const;
    [[nodiscard]] Ints integers(const char* name) const;
    [[nodiscard]] std::string_view word(const char* name) const;
    /// `value` after a trip through a tensor of the output's dtype.
    [[nodiscard]] Acc stored(Acc value) const;
    /// The same, in the variants that write every intermediate result to memory.
    [[nodiscard]] Acc step(Acc value) const;

    /// The sum of term(0), ..., term(count - 1), in the variant's order and precision.
    template <class Term> Acc sum(Int count, Term term) const {
        Buffer terms(count);
        for (Int i = 0; i < count; ++i) {
            terms[i] = term(i);
        }
        return add_up(terms);
    }
    [[nodiscard]] Acc add_up(const Buffer& terms) const;
};

/// The runs of elements that a reduction over `axes` combines.
struct Lanes {
    Lanes(const Ints& shape, const Ints& axes);
    Int operator()(Int lane, Int i) const { return starts[lane] + steps[i]; }
    Ints starts{0};
    Ints steps{0};
    Int count;
    Int length;
};

template <void (*kernel)(const Args&)> bool offer(const char* op, int order) {
    enrol({op, order, sizeof(Acc) == 8, [](gc_call* call, int pass) { kernel({call, pass}); }});
    return true;
}

} // namespace ZOO_NAMESPACE
} // namespace zoo
