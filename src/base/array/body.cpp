#include "base/array/body.hpp"

#include <gradcheck/error.hpp>

#include <mutex>

namespace gradcheck {

Plane or_zeros(const Plane& plane, Index count) {
    if (plane) {
        return plane;
    }
    static std::array<double, std::size_t{1} << 17U> zeros;
    if (count <= std::ssize(zeros)) {
        return {Plane(), reinterpret_cast<std::byte*>(zeros.data())};
    }
    // Larger ones share one block too.
    static std::mutex mutex;
    static Plane pages;
    static Index capacity = 0;
    const std::scoped_lock lock(mutex);
    if (count > capacity) {
        pages = map_zeros(count * sizeof(double));
        capacity = count;
    }
    return pages;
}

Body Body::blank(const Arithmetic& arithmetic, Shape shape) {
    Body body{&arithmetic, std::move(shape)};
    body.size = element_count(body.shape);
    body.value = allocate(body.size * body.width());
    if (arithmetic.number == Arithmetic::Number::double_double) {
        body.low = allocate(body.size * body.width());
    }
    return body;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
    Shape shape = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    for (std::size_t i = 0; i < shorter.size(); ++i) {
        Index& size = shape[shape.size() - shorter.size() + i];
        if (size != 1 && shorter[i] != 1 && size != shorter[i]) {
            throw Error("shapes " + to_string(a) + " and " + to_string(b) + " do not broadcast");
        }
        size = size == 1 ? shorter[i] : size;
    }
    return shape;
}

Around::Around(const Shape& shape, Index first_axis, Index axes)
    : axis(first_axis < 0 ? first_axis + shape.size() : first_axis) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
        (i < axis ? outer : i < axis + axes ? count : inner) *= shape[i];
    }
}

const Shape& Array::shape() const { return body_->shape; }

Index Array::size(Index axis) const { return Around(shape(), axis).count; }

std::vector<double> Array::values() const {
    if (body().width() == sizeof(float)) {
        return {elements<float>(body().value), elements<float>(body().value) + body().size};
    }
    return {elements(body().value), elements(body().value) + body().size};
}

std::vector<Index> Array::indices() const {
    const std::vector<double> all = values();
    return {all.begin(), all.end()};
}

std::vector<double> Array::radii() const {
    if (!body().worst && !body().slack) {
        return {};
    }
    const TrackedView view(body());
    std::vector<double> all(body().size);
    each(body().size, [a = *view, to = all.data()](Index i) { to[i] = a.radius(i); });
    return all;
}

} // namespace gradcheck
