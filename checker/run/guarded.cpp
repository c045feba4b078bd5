#include "checker/run/guarded.hpp"

#include "base/core/layout.hpp"
#include "base/core/simd.hpp"
#include "base/core/strided_copy.hpp"
#include "base/core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

namespace gradcheck {
namespace {

/// The NaNs are signalling ones. Arithmetic sets their quiet bit and keeps the rest, so a result
/// shows both where its NaN came from and whether it was touched. The NaNs of fp8 have no room for
/// that, and a right kernel may write any of them: see `second_poison`.
struct Patterns {
    std::uint64_t poison;
    std::uint64_t around_input;
    std::uint64_t around_result;
    std::uint64_t quiet_bit;
};

const Patterns& patterns_of(DType dtype) {
    static constexpr std::array<Patterns, 9> all{{
        {0x7ff4'a5a5'a000'0000, 0x7ff3'c3c3'c000'0000, 0x0d5a'5a5a'5a5a'5a5a, 1ULL << 51U},
        {0x7fa5'a5a5, 0x7f93'c3c3, 0x0d5a'5a5a, 1U << 22U},
        {0x7d25, 0x7c93, 0x045a, 1U << 9U},
        {0x7fa5, 0x7f93, 0x0d5a, 1U << 6U},
        {0x7fa5'a5a5, 0x7f93'c3c3, 0x0d5a'5a5a, 0},
        {0x7ff4'a5a5'a5a5'a5a5, 0x7ff3'c3c3'c3c3'c3c3, 0x0d5a'5a5a'5a5a'5a5a, 0},
        {0xa5, 0xc3, 0x5a, 0},
        {0xff, 0x7f, 0x81, 0},
        {0xfd, 0x7d, 0x81, 0},
    }};
    return all.at(static_cast<std::size_t>(dtype));
}

/// The smallest number of either fp8 format. An element that was a NaN over the first poison and is
/// none over this one depends on what the buffer held.
constexpr std::uint8_t second_poison = 0x01;

constexpr unsigned magnitude(std::uint8_t fp8) { return fp8 & 0x7fU; }
constexpr unsigned least_nan(DType fp8) { return fp8 == DType::e4m3 ? 0x7f : 0x7d; }

std::uint64_t surround(DType dtype, Guarded::Use use) {
    const Patterns& patterns = patterns_of(dtype);
    return use == Guarded::Use::read ? patterns.around_input : patterns.around_result;
}

/// Calls `body` with the tensor's data as unsigned integers.
template <class Body> auto with_bits(const Tensor& tensor, const Body& body) {
    switch (byte_size(tensor.dtype())) {
    case 8: return body(reinterpret_cast<std::uint64_t*>(tensor.data()));
    case 4: return body(reinterpret_cast<std::uint32_t*>(tensor.data()));
    case 2: return body(reinterpret_cast<std::uint16_t*>(tensor.data()));
    default: return body(reinterpret_cast<std::uint8_t*>(tensor.data()));
    }
}

/// The i in [0, count) that pass `test`. Finding none is the fast case.
template <class Test> Hits find(Index count, const Test& test) {
    std::atomic<bool> any = false;
    const auto scan = [&](Index begin, Index end) {
        vectorized([&any, test, begin, end] {
            unsigned found = 0;
            for (Index i = begin; i < end; ++i) {
                found |= static_cast<unsigned>(test(i));
            }
            if (found != 0) {
                any = true;
            }
        });
    };
    if (count <= parallel_grain) {
        scan(0, count);
    } else {
        parallel_ranges(count, parallel_grain, scan);
    }
    Hits hits;
    for (Index i = any ? count : 0; i-- > 0;) {
        if (test(i)) {
            hits = {hits.count + 1, i};
        }
    }
    return hits;
}

/// How many i in [0, size) pass test(bits, i), where bits are those of the tensor's element i.
template <class T, class Test> Index count_elements(const Tensor& tensor, const Test& test) {
    constexpr Index chunk = 8192;
    std::atomic<Index> total = 0;
    parallel_ranges(tensor.size(), parallel_grain, [&](Index begin, Index end) {
        std::array<T, chunk> dense;
        for (Index first = begin; first < end; first += chunk) {
            const Index count = std::min(chunk, end - first);
            const T* bits = dense.data();
            if (tensor.is_contiguous()) {
                bits = reinterpret_cast<const T*>(tensor.data()) + first;
            } else {
                gather(tensor, first, count, reinterpret_cast<std::byte*>(dense.data()));
            }
            vectorized([&total, test, bits, first, count] {
                unsigned found = 0;
                for (Index i = 0; i < count; ++i) {
                    found += static_cast<unsigned>(test(bits[i], first + i));
                }
                total += found;
            });
        }
    });
    return total;
}

Index count_other_than(const Tensor& tensor, std::uint64_t pattern) {
    return with_bits(tensor, [&]<class T>(const T*) {
        return count_elements<T>(
            tensor, [value = static_cast<T>(pattern)](T bits, Index) { return bits != value; });
    });
}

Tensor part(const Tensor& storage, Index begin, Index end) {
    return {storage, {end - begin}, {1}, begin};
}

void fill(const Tensor& target, std::uint64_t pattern) {
    if (target.is_contiguous()) {
        with_bits(target, [&]<class T>(T* bits) {
            each(target.size(),
                 [bits, value = static_cast<T>(pattern)](Index i) { bits[i] = value; });
        });
        return;
    }
    const Tensor one(target.dtype(), {});
    fill(one, pattern);
    target.copy_from({one, target.shape(), Shape(target.shape().size(), 0), 0});
}

Hits other_than(const Tensor& contiguous, std::uint64_t pattern) {
    return with_bits(contiguous, [&]<class T>(const T* bits) {
        return find(contiguous.size(),
                    [bits, value = static_cast<T>(pattern)](Index i) { return bits[i] != value; });
    });
}

/// The part of a tensor in which no two elements share memory.
Tensor distinct(const Tensor& tensor, const Memory& memory) {
    if (memory.kind != Memory::Kind::broadcast || tensor.shape().empty() || tensor.size() == 0) {
        return tensor;
    }
    Shape shape = tensor.shape();
    shape[0] = 1;
    return {tensor, shape, tensor.strides(), 0};
}

} // namespace

Guarded::Guarded(DType dtype, const Shape& shape, const Memory& memory, Use use)
    : memory_(memory), use_(use) {
    // Whole pages, so that in a worker the fence starts where the guard ends.
    const auto page = static_cast<Index>(4096 / byte_size(dtype));
    const auto pages = [page](Index count) { return (count + page - 1) / page * page; };
    const Layout layout = lay_out(shape, memory);
    extent_ = layout.extent;
    const Index guard = std::clamp(pages(extent_ / 4), page, 16 * page);
    const Tensor storage(dtype, {pages(layout.offset + extent_) + (2 * guard)});
    const Index first = guard + layout.offset;
    tensor_ = Tensor(storage, shape, layout.strides, first);

    const bool has_gaps = extent_ > tensor_.size();
    fill(part(storage, 0, has_gaps ? first + extent_ : first), surround(dtype, use));
    fill(part(storage, first + extent_, storage.size()), surround(dtype, use));
    if (use != Use::read) {
        fill(tensor_, use == Use::written ? patterns_of(dtype).poison : second_poison);
    }
}

void Guarded::assign(const Tensor& source) const {
    distinct(tensor_, memory_).copy_from(distinct(source, memory_));
}

Hits Guarded::changes(const Tensor& source) const {
    const Tensor now = distinct(tensor_, memory_);
    if (same_bits(now, source)) {
        return {};
    }
    return with_bits(now.contiguous(), [&]<class T>(const T* bits) {
        const auto* before = reinterpret_cast<const T*>(source.data());
        return find(now.size(), [bits, before](Index i) { return bits[i] != before[i]; });
    });
}

std::string Guarded::repair() const {
    const std::uint64_t pattern = surround(tensor_.dtype(), use_);
    const Tensor storage = tensor_.storage();
    const Index first = tensor_.offset();
    const Index end = first + extent_;
    std::vector<std::string> places;
    const auto note = [&places](Hits hits, const std::string& where) {
        places.push_back(
            fmt::format("{} element{} {}", hits.count, hits.count == 1 ? "" : "s", where));
    };
    if (const Hits hits = other_than(part(storage, 0, first), pattern)) {
        note(hits, fmt::format("before its start (from offset {})", hits.first - first));
    }
    // The gaps are whole if the elements account for all that differs from the pattern.
    if (extent_ > tensor_.size() &&
        count_other_than(part(storage, first, end), pattern) > count_other_than(tensor_, pattern)) {
        const Tensor gaps = part(storage, first, end).clone();
        fill({gaps, tensor_.shape(), tensor_.strides(), 0}, pattern);
        const Hits hits = other_than(gaps, pattern);
        note(hits, fmt::format("in the gaps of its strides {} (from offset {})",
                               to_string(tensor_.strides()), hits.first));
    }
    if (const Hits hits = other_than(part(storage, end, storage.size()), pattern)) {
        note(hits, fmt::format("past its end (from offset {})", extent_ + hits.first));
    }
    if (!places.empty()) {
        const Tensor elements = tensor_.clone();
        fill(storage, pattern);
        assign(elements);
    }
    return join(places, " and ");
}

bool needs_second_look(const Tensor& result) {
    if (!result || !is_fp8(result.dtype())) {
        return false;
    }
    const auto* bits = reinterpret_cast<const std::uint8_t*>(result.data());
    return static_cast<bool>(find(result.size(), [bits, nan = least_nan(result.dtype())](Index i) {
        return magnitude(bits[i]) >= nan;
    }));
}

Leftovers find_leftovers(const Tensor& first, const Tensor& second, bool draws) {
    const auto* before = reinterpret_cast<const std::uint8_t*>(first.data());
    const auto* after = reinterpret_cast<const std::uint8_t*>(second.data());
    const auto poison = static_cast<std::uint8_t>(patterns_of(first.dtype()).poison);
    const auto untouched = [=](Index i) {
        return before[i] == poison && after[i] == second_poison;
    };
    // On the edge of overflow, a sum in another order may rightly be a NaN once and finite once.
    const double edge = format_of(first.dtype()).largest;
    const auto carried = [&](Index i) {
        return magnitude(before[i]) >= least_nan(first.dtype()) && !untouched(i) &&
               std::abs(second.at(i)) < edge;
    };
    return {find(first.size(), untouched), draws ? Hits{} : find(first.size(), carried)};
}

Leftovers find_leftovers(const Tensor& result) {
    if (is_fp8(result.dtype())) {
        return {};
    }
    const Patterns& patterns = patterns_of(result.dtype());
    return with_bits(result, [&]<class T>(const T* bits) {
        const auto poison = static_cast<T>(patterns.poison);
        const auto stray = static_cast<T>(patterns.around_input);
        // Arithmetic may flip a NaN's sign as well.
        const auto sign = static_cast<T>(T{patterns.quiet_bit != 0} << (8 * sizeof(T) - 1));
        const auto kept = static_cast<T>(~(patterns.quiet_bit | sign));
        const auto derives = [bits, kept](Index i, T origin) { return (bits[i] & kept) == origin; };
        const Index size = result.size();
        if (!find(size, [=](Index i) { return derives(i, poison) || derives(i, stray); })) {
            return Leftovers{};
        }
        return Leftovers{
            find(size, [=](Index i) { return bits[i] == poison; }),
            find(size, [=](Index i) { return bits[i] != poison && derives(i, poison); }),
            find(size, [=](Index i) { return derives(i, stray); }),
        };
    });
}

bool same_bits(const Tensor& a, const Tensor& b) {
    if (!a || !b) {
        return !a && !b;
    }
    return (a.data() == b.data() && a.is_contiguous()) ||
           with_bits(b, [&]<class T>(const T* other) {
               return count_elements<T>(a, [other](T bits, Index i) { return bits != other[i]; }) ==
                      0;
           });
}

bool repeats_first_entry(const Tensor& tensor) {
    if (tensor.shape().empty() || tensor.size() == 0) {
        return true;
    }
    const std::size_t bytes = tensor.size() * byte_size(tensor.dtype());
    const std::size_t entry = bytes / tensor.shape()[0];
    return std::memcmp(tensor.data(), tensor.data() + entry, bytes - entry) == 0;
}

} // namespace gradcheck
