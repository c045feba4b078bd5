#include "base/array/deferred.hpp"

#include "base/core/strided_copy.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

Plane converted(const Tensor& source, Index first, Index size, DType dtype) {
    const auto width = static_cast<Index>(byte_size(dtype));
    if (source.dtype() == dtype && source.is_contiguous()) {
        return {std::make_shared<Tensor>(source), source.data() + first * width};
    }
    Plane plane = allocate(size * width);
    if (source.dtype() == dtype) {
        gather(source, first, size, plane.get());
        return plane;
    }
    constexpr Index chunk = 4096;
    parallel_ranges(size, parallel_grain, [&](Index begin, Index end) {
        if (dtype == DType::fp64) {
            source.read(first + begin, {elements(plane) + begin, elements(plane) + end});
            return;
        }
        std::array<double, chunk> wide;
        for (Index start = begin; start < end; start += chunk) {
            const Index count = std::min(chunk, end - start);
            source.read(first + start, std::span(wide).first(count));
            each(count, [to = elements<float>(plane) + start, from = wide.data()](Index i) {
                to[i] = static_cast<float>(from[i]);
            });
        }
    });
    return plane;
}

void read_planes(const Tensor& source, Index first, Body& body) {
    body.lineage.origin = origin_of(source.dtype());
    body.value = converted(source, first, body.size, body.dtype());
    if (body.arithmetic->number == Arithmetic::Number::double_double) {
        body.low = or_zeros(nullptr, body.size);
    }
    if (body.model() != nullptr && body.model()->flush_inputs && is_floating(source.dtype())) {
        const double* v = elements(body.value);
        const double normal = format_of(source.dtype()).smallest_normal;
        const auto lost = [normal](double x) { return std::abs(x) < normal ? std::abs(x) : 0; };
        if (std::any_of(v, v + body.size, [&](double x) { return lost(x) > 0; })) {
            set_slack(body, {}, [=](Index i) { return lost(v[i]); });
        }
    }
}

} // namespace

Deferred::Deferred(std::shared_ptr<const Source> source, Index first, Body outline)
    : source_(std::move(source)), first_(first), arithmetic_(outline.arithmetic),
      body_(std::move(outline)) {}

Array Deferred::array(const Arithmetic& arithmetic, const Tensor& tensor) {
    if (tensor.size() <= parallel_grain) {
        Body body{&arithmetic, tensor.shape(), tensor.size()};
        read_planes(tensor, 0, body);
        return finish(std::move(body));
    }
    const auto fill = [tensor](Index first, Body& body) { read_planes(tensor, first, body); };
    return array(arithmetic, std::make_shared<const Source>(Source{fill}), 0, tensor.shape());
}

Array Deferred::array(const Arithmetic& arithmetic, std::shared_ptr<const Source> source,
                      Index first, const Shape& shape) {
    Body body{&arithmetic, shape, element_count(shape)};
    if (body.size <= parallel_grain) {
        source->fill(first, body);
    } else {
        body.deferred = std::make_shared<Deferred>(std::move(source), first, body);
    }
    return finish(std::move(body));
}

Array Deferred::window(Index first, const Shape& shape) const {
    return array(*arithmetic_, source_, first_ + first, shape);
}

const Body& Deferred::read() {
    const std::scoped_lock lock(mutex_);
    if (!read_) {
        source_->fill(first_, body_);
        read_ = true;
    }
    return body_;
}

const Deferred* Body::unread(const Array& a) {
    const Deferred* deferred = a.body_->deferred.get();
    return deferred != nullptr && !deferred->is_read() ? deferred : nullptr;
}

const Body& Array::body() const { return body_->deferred ? body_->deferred->read() : *body_; }

} // namespace gradcheck
