#include "core/strided_copy.hpp"

#include "core/simd.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

struct Axis {
    Index size = 1;
    Index from = 0;
    Index to = 0;
};

/// Innermost first, without axes of size 1, and with neighbours joined where both sides allow it.
std::vector<Axis> joined_axes(const Shape& shape, const Shape& from, const Shape& to) {
    std::vector<Axis> axes;
    for (std::size_t i = shape.size(); i-- > 0;) {
        if (shape[i] == 1) {
            continue;
        }
        if (!axes.empty() && from[i] == axes.back().from * axes.back().size &&
            to[i] == axes.back().to * axes.back().size) {
            axes.back().size *= shape[i];
        } else {
            axes.push_back({shape[i], from[i], to[i]});
        }
    }
    if (axes.empty()) {
        axes.emplace_back();
    }
    return axes;
}

template <class T> void copy_run(const T* source, T* target, Index count, const Axis& axis) {
    if (axis.to == 1 && axis.from == 1) {
        std::copy_n(source, count, target);
    } else if (axis.to == 1 && axis.from == 0) {
        std::fill_n(target, count, *source);
    } else {
        for (Index i = 0; i < count; ++i) {
            target[i * axis.to] = source[i * axis.from];
        }
    }
}

template <class T>
void copy_as(const std::vector<Axis>& axes, Index count, const std::byte* source,
             std::byte* target) {
    parallel_ranges(count, 4 * parallel_grain, [&](Index begin, Index end) {
        vectorized([&] {
            for (Index position = begin; position < end;) {
                const auto* from = reinterpret_cast<const T*>(source);
                auto* to = reinterpret_cast<T*>(target);
                Index rest = position;
                for (const Axis& axis : axes) {
                    from += rest % axis.size * axis.from;
                    to += rest % axis.size * axis.to;
                    rest /= axis.size;
                }
                const Index run =
                    std::min(axes[0].size - (position % axes[0].size), end - position);
                copy_run(from, to, run, axes[0]);
                position += run;
            }
        });
    });
}

} // namespace

void strided_copy(std::size_t width, const Shape& shape, const std::byte* source,
                  const Shape& source_strides, std::byte* target, const Shape& target_strides) {
    const auto copy = width == 8   ? copy_as<std::uint64_t>
                      : width == 4 ? copy_as<std::uint32_t>
                      : width == 2 ? copy_as<std::uint16_t>
                                   : copy_as<std::uint8_t>;
    copy(joined_axes(shape, source_strides, target_strides), element_count(shape), source, target);
}

} // namespace gradcheck
