#include "base/core/strided_copy.hpp"

#include "base/core/simd.hpp"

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
    const auto with_steps = [=](auto from, auto to) {
#pragma omp simd
        for (Index i = 0; i < count; ++i) {
            target[i * to] = source[i * from];
        }
    };
    constexpr std::integral_constant<Index, 1> one;
    constexpr std::integral_constant<Index, 2> two;
    if (axis.to == 1 && axis.from == 1) {
        std::copy_n(source, count, target);
    } else if (axis.to == 1 && axis.from == 0) {
        std::fill_n(target, count, *source);
    } else if (axis.to == 1 && axis.from == 2) {
        with_steps(two, one);
    } else if (axis.to == 2 && axis.from == 1) {
        with_steps(one, two);
    } else {
        for (Index i = 0; i < count; ++i) {
            target[i * axis.to] = source[i * axis.from];
        }
    }
}

/// Some positions of a tensor. A side that holds only those has `first` as its origin.
struct Part {
    Index first;
    Index count;
    Index source_origin = 0;
    Index target_origin = 0;
};

template <class T>
void copy_as(const std::vector<Axis>& axes, Part part, const std::byte* source, std::byte* target) {
    parallel_ranges(part.count, parallel_grain, [&](Index begin, Index end) {
        vectorized([&] {
            for (Index position = part.first + begin; position < part.first + end;) {
                Index from = -part.source_origin;
                Index to = -part.target_origin;
                Index rest = position;
                for (const Axis& axis : axes) {
                    from += rest % axis.size * axis.from;
                    to += rest % axis.size * axis.to;
                    rest /= axis.size;
                }
                const Index run =
                    std::min(axes[0].size - (position % axes[0].size), part.first + end - position);
                copy_run(reinterpret_cast<const T*>(source) + from,
                         reinterpret_cast<T*>(target) + to, run, axes[0]);
                position += run;
            }
        });
    });
}

auto copy_of_width(std::size_t width) {
    return width == 8   ? copy_as<std::uint64_t>
           : width == 4 ? copy_as<std::uint32_t>
           : width == 2 ? copy_as<std::uint16_t>
                        : copy_as<std::uint8_t>;
}

} // namespace

void strided_copy(std::size_t width, const Shape& shape, const std::byte* source,
                  const Shape& source_strides, std::byte* target, const Shape& target_strides) {
    copy_of_width(width)(joined_axes(shape, source_strides, target_strides),
                         {0, element_count(shape)}, source, target);
}

void gather(const Tensor& source, Index first, Index count, std::byte* dense) {
    copy_of_width(byte_size(source.dtype()))(
        joined_axes(source.shape(), source.strides(), contiguous_strides(source.shape())),
        {.first = first, .count = count, .target_origin = first}, source.data(), dense);
}

void scatter(const std::byte* dense, Index first, Index count, const Tensor& target) {
    copy_of_width(byte_size(target.dtype()))(
        joined_axes(target.shape(), contiguous_strides(target.shape()), target.strides()),
        {.first = first, .count = count, .source_origin = first}, dense, target.data());
}

} // namespace gradcheck
