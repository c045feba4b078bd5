#pragma once

#include <gradcheck/call.hpp>

#include <cstdint>
#include <string>

namespace gradcheck {

/// Some elements of a tensor, or of the memory around it.
struct Hits {
    Index count = 0;
    Index first = 0; ///< The lowest row-major position.

    explicit operator bool() const { return count > 0; }
};

/// What a result holds in place of computed values.
struct Leftovers {
    Hits unwritten;   ///< The poison, untouched.
    Hits accumulated; ///< The poison, after arithmetic.
    Hits strayed;     ///< What surrounds an input.
};

/// A tensor for a kernel, with a known pattern before it, after it and in its gaps.
class Guarded {
  public:
    enum class Use : std::uint8_t {
        read,      ///< Surrounded by NaN, which spoils whatever is computed from it.
        written,   ///< Poisoned with NaN, and surrounded by a tiny number, which any sum changes.
        rewritten, ///< For a second look at an fp8 result: poisoned with a number instead.
    };

    Guarded() = default;
    Guarded(DType dtype, const Shape& shape, const Memory& memory, Use use);

    explicit operator bool() const { return static_cast<bool>(tensor_); }
    [[nodiscard]] const Tensor& tensor() const { return tensor_; }
    [[nodiscard]] const Memory& memory() const { return memory_; }

    /// Copies a contiguous tensor in.
    void assign(const Tensor& source) const;
    /// The elements whose bits are no longer those of a contiguous `source`.
    [[nodiscard]] Hits changes(const Tensor& source) const;
    /// Says where the pattern was overwritten, and restores it. Empty if it is whole.
    [[nodiscard]] std::string repair() const;

  private:
    Tensor tensor_;
    Memory memory_;
    Index extent_ = 0;
    Use use_ = Use::read;
};

/// Of a contiguous result. One look at an fp8 result finds none.
Leftovers find_leftovers(const Tensor& result);

/// Whether a contiguous result is fp8 and has a NaN, which may be the poison or the kernel's own.
bool needs_second_look(const Tensor& result);

/// Of such a result and the same pass's result as `Use::rewritten`. A call that `draws` may rightly
/// have its NaNs elsewhere the second time.
Leftovers find_leftovers(const Tensor& first, const Tensor& second, bool draws);

/// Whether `a` has the bits of the first elements of a contiguous `b`, or both are absent.
bool same_bits(const Tensor& a, const Tensor& b);

/// Whether every entry of a contiguous tensor's first axis has the same bits.
bool repeats_first_entry(const Tensor& tensor);

} // namespace gradcheck
