// Rearranging elements. Their errors travel with them.

#include "base/array/move.hpp"

#include "base/array/deferred.hpp"
#include "base/core/strided_copy.hpp"

#include <gradcheck/error.hpp>

#include <algorithm>

namespace gradcheck {
namespace {

/// A body of `shape`, each plane that `from` has being written by move(source, target).
template <class Move> Body rearranged(const Body& from, const Shape& shape, const Move& move) {
    Body result{from.arithmetic, shape, element_count(shape)};
    result.lineage = from.lineage;
    for (const auto plane : Body::planes) {
        if (from.*plane) {
            result.*plane = allocate(result.size * result.width());
            move((from.*plane).get(), (result.*plane).get());
        }
    }
    return result;
}

/// The elements from `first` on, without a copy.
Array window(const Array& a, Shape shape, Index first) {
    if (const Deferred* unread = Body::unread(a)) {
        return unread->window(first, shape);
    }
    const Body& from = a.body();
    Body result = from;
    result.shape = std::move(shape);
    result.size = element_count(result.shape);
    for (const auto plane : Body::planes) {
        if (from.*plane) {
            result.*plane = Plane(from.*plane, (from.*plane).get() + first * from.width());
        }
    }
    return finish(std::move(result));
}

} // namespace

Array reshape(const Array& a, const Shape& shape) {
    if (a && element_count(shape) != a.size()) {
        throw Error("cannot reshape " + to_string(a.shape()) + " to " + to_string(shape));
    }
    return !a || a.shape() == shape ? a : window(a, shape, 0);
}

Array view(const Array& a, const Shape& shape, const Shape& strides, Index offset) {
    if (!a) {
        return a;
    }
    const std::size_t width = a.body().width();
    const Shape dense = contiguous_strides(shape);
    Body result = rearranged(a.body(), shape, [&](const std::byte* source, std::byte* target) {
        if (element_count(shape) > 0) {
            strided_copy(width, shape, source + offset * width, strides, target, dense);
        }
    });
    result.lineage.repeats = result.lineage.repeats || result.size > a.size();
    return finish(std::move(result));
}

Array broadcast_to(const Array& a, const Shape& shape) {
    if (!a || a.shape() == shape) {
        return a;
    }
    if (broadcast_shape(a.shape(), shape) != shape) {
        throw Error("cannot broadcast " + to_string(a.shape()) + " to " + to_string(shape));
    }
    if (a.size() == element_count(shape)) {
        return reshape(a, shape);
    }
    Shape strides = contiguous_strides(a.shape());
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        strides[axis] *= a.shape()[axis] == 1 ? 0 : 1;
    }
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return view(a, shape, strides);
}

Array permute(const Array& a, const Shape& axes) {
    if (!a || std::is_sorted(axes.begin(), axes.end())) {
        return a;
    }
    const Shape own = contiguous_strides(a.shape());
    Shape shape;
    Shape strides;
    for (const Index axis : axes) {
        shape.push_back(a.shape()[axis]);
        strides.push_back(own[axis]);
    }
    return view(a, shape, strides);
}

Array slice(const Array& a, Index axis, Index start, Index count) {
    if (!a) {
        return a;
    }
    const Around around(a.shape(), axis);
    Shape shape = a.shape();
    shape[around.axis] = count;
    return around.outer == 1 ? window(a, shape, start * around.inner)
                             : view(a, shape, contiguous_strides(a.shape()), start * around.inner);
}

Array concat(const Arrays& parts, Index axis) {
    std::vector<Box> boxes;
    for (const Array& part : parts) {
        boxes.push_back({part, part.shape()});
    }
    return concat_boxes(boxes, axis);
}

Array concat_boxes(const std::vector<Box>& boxes, Index axis) {
    Body result{boxes[0].array.body().arithmetic, boxes[0].shape};
    const std::size_t along = Around(result.shape, axis).axis;
    result.shape[along] = 0;
    for (const Box& box : boxes) {
        result.shape[along] += box.shape[along];
        result.lineage = result.lineage.beside(box.array.body().lineage);
    }
    result.size = element_count(result.shape);
    const Shape strides = contiguous_strides(result.shape);
    const std::size_t width = result.width();
    for (const auto plane : Body::planes) {
        const auto has_plane = [plane](const Box& box) {
            return box.array.body().*plane != nullptr;
        };
        if (std::ranges::none_of(boxes, has_plane)) {
            continue;
        }
        result.*plane = std::ranges::all_of(boxes, has_plane) ? allocate(result.size * width)
                                                              : allocate_zeros(result.size * width);
        Index start = 0;
        for (const Box& box : boxes) {
            if (has_plane(box) && element_count(box.shape) > 0) {
                strided_copy(width, box.shape, (box.array.body().*plane).get() + box.first * width,
                             contiguous_strides(box.array.shape()),
                             (result.*plane).get() + start * strides[along] * width, strides);
            }
            start += box.shape[along];
        }
    }
    return finish(std::move(result));
}

Array take(const Array& a, Index axis, std::span<const Index> sources) {
    if (!a) {
        return a;
    }
    const Around around(a.shape(), axis);
    const Index count = std::ssize(sources);
    Shape shape = a.shape();
    shape[around.axis] = count;
    const auto copy = [&]<class T>(const T* source, T* target) {
        parallel_ranges(
            around.outer * count, parallel_grain / (around.inner + 1), [&](Index begin, Index end) {
                for (Index entry = begin; entry < end; ++entry) {
                    const Index from = sources[entry % count];
                    const Index first = (entry / count * around.count + from) * around.inner;
                    for (Index i = 0; i < around.inner; ++i) {
                        target[entry * around.inner + i] = from < 0 ? 0 : source[first + i];
                    }
                }
            });
    };
    Body result = rearranged(a.body(), shape, [&](const std::byte* source, std::byte* target) {
        if (a.body().width() == sizeof(float)) {
            copy(reinterpret_cast<const float*>(source), reinterpret_cast<float*>(target));
        } else {
            copy(reinterpret_cast<const double*>(source), reinterpret_cast<double*>(target));
        }
    });
    // A few copies of each element, as in a padding or a window, still average out.
    constexpr Index many_copies = 32;
    result.lineage.repeats = result.lineage.repeats || count > many_copies * around.count;
    return finish(std::move(result));
}

} // namespace gradcheck
