#include "base/core/memory.hpp"
#include "base/core/rounding.hpp"
#include "base/core/simd.hpp"
#include "base/core/strided_copy.hpp"

#include <gradcheck/error.hpp>
#include <gradcheck/tensor.hpp>

#include <utility>

namespace gradcheck {
namespace {

template <class T, class Decode>
void decode_as(const std::byte* bytes, std::span<double> values, Decode decode) {
    const auto* from = reinterpret_cast<const T*>(bytes);
    each(std::ssize(values), [=, to = values.data()](Index i) { to[i] = decode(from[i]); });
}

template <class T, class Encode>
void encode_as(std::span<const double> values, std::byte* bytes, Encode encode) {
    auto* to = reinterpret_cast<T*>(bytes);
    each(std::ssize(values),
         [=, from = values.data()](Index i) { to[i] = static_cast<T>(encode(from[i])); });
}

void decode(DType dtype, const std::byte* bytes, std::span<double> values) {
    const auto widen = [](auto x) { return static_cast<double>(x); };
    switch (dtype) {
    case DType::fp64: decode_as<double>(bytes, values, widen); break;
    case DType::fp32: decode_as<float>(bytes, values, widen); break;
    case DType::fp16:
        decode_as<std::uint16_t>(bytes, values, [](auto x) { return from_fp16(x); });
        break;
    case DType::bf16:
        decode_as<std::uint16_t>(bytes, values, [](auto x) { return from_bf16(x); });
        break;
    case DType::e4m3:
        decode_as<std::uint8_t>(bytes, values, [](auto x) { return from_e4m3(x); });
        break;
    case DType::e5m2:
        decode_as<std::uint8_t>(bytes, values, [](auto x) { return from_e5m2(x); });
        break;
    case DType::int32: decode_as<std::int32_t>(bytes, values, widen); break;
    case DType::int64: decode_as<std::int64_t>(bytes, values, widen); break;
    case DType::boolean: decode_as<std::uint8_t>(bytes, values, widen); break;
    }
}

void encode(DType dtype, std::span<const double> values, std::byte* bytes) {
    const auto same = [](double x) { return x; };
    const auto narrow = [format = format_of(is_floating(dtype) ? dtype : DType::fp32)](double x) {
        return static_cast<float>(round_to_narrow(format, x));
    };
    // A conversion to an integer is undefined out of range.
    const auto within = [](double lowest, double highest) {
        return [=](double x) { return std::isnan(x) ? 0 : std::clamp(x, lowest, highest); };
    };
    switch (dtype) {
    case DType::fp64: encode_as<double>(values, bytes, same); break;
    case DType::fp32: encode_as<float>(values, bytes, same); break;
    case DType::fp16:
        encode_as<std::uint16_t>(values, bytes, [=](double x) { return to_fp16(narrow(x)); });
        break;
    case DType::bf16:
        encode_as<std::uint16_t>(values, bytes, [=](double x) { return to_bf16(narrow(x)); });
        break;
    case DType::e4m3:
        encode_as<std::uint8_t>(values, bytes, [=](double x) { return to_e4m3(narrow(x)); });
        break;
    case DType::e5m2:
        encode_as<std::uint8_t>(values, bytes, [=](double x) { return to_e5m2(narrow(x)); });
        break;
    case DType::int32: encode_as<std::int32_t>(values, bytes, within(-0x1p31, 0x1p31 - 1)); break;
    case DType::int64:
        encode_as<std::int64_t>(values, bytes, within(-0x1p63, 0x1p63 - 1024));
        break;
    case DType::boolean:
        encode_as<std::uint8_t>(values, bytes, [](double x) { return x != 0; });
        break;
    }
}

/// Elements that are converted at a time, to stay in cache.
constexpr Index chunk = 4096;

} // namespace

Index element_count(std::span<const Index> shape) {
    Index count = 1;
    for (const Index size : shape) {
        count *= size;
    }
    return count;
}

Shape contiguous_strides(const Shape& shape) {
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;) {
        strides[axis - 1] = strides[axis] * std::max<Index>(shape[axis], 1);
    }
    return strides;
}

Shape unravel(Index position, const Shape& shape) {
    Shape coordinates(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        coordinates[axis] = position % shape[axis];
        position /= shape[axis];
    }
    return coordinates;
}

Index ravel(const Shape& coordinates, const Shape& shape) {
    Index position = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        position = (position * shape[axis]) + coordinates[axis];
    }
    return position;
}

std::string to_string(const Shape& shape) {
    std::string text = "[";
    for (const Index size : shape) {
        text.append(text.size() > 1 ? ", " : "").append(std::to_string(size));
    }
    return text + "]";
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), strides_(contiguous_strides(shape_)),
      capacity_(size()), memory_(allocate(capacity_ * byte_size(dtype))) {}

Tensor::Tensor(const Tensor& storage, Shape shape, Shape strides, Index offset)
    : dtype_(storage.dtype_), shape_(std::move(shape)), strides_(std::move(strides)),
      offset_(storage.offset_ + offset), capacity_(storage.capacity_), memory_(storage.memory_) {}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> memory)
    : dtype_(dtype), shape_(std::move(shape)), strides_(contiguous_strides(shape_)),
      capacity_(size()), memory_(std::move(memory)) {}

Tensor Tensor::filled(DType dtype, Shape shape, double value) {
    const Tensor one = from_values(dtype, {}, {&value, 1});
    Shape strides(shape.size(), 0);
    return Tensor(one, std::move(shape), std::move(strides), 0).clone();
}

Tensor Tensor::from_values(DType dtype, Shape shape, std::span<const double> values) {
    if (element_count(shape) != std::ssize(values)) {
        throw Error(std::to_string(values.size()) + " values do not fill shape " +
                    to_string(shape));
    }
    const Tensor tensor(dtype, std::move(shape));
    tensor.write(0, values);
    return tensor;
}

bool Tensor::is_contiguous() const {
    Index expected = 1;
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
        if (shape_[axis] != 1 && strides_[axis] != expected) {
            return size() == 0;
        }
        expected *= shape_[axis];
    }
    return true;
}

std::byte* Tensor::data() const { return memory_.get() + (offset_ * byte_size(dtype_)); }

Tensor Tensor::storage() const { return {*this, {capacity_}, {1}, -offset_}; }

std::byte* Tensor::address(Index position) const {
    Index offset = 0;
    for (std::size_t axis = shape_.size(); axis-- > 0 && position > 0;) {
        offset += position % shape_[axis] * strides_[axis];
        position /= shape_[axis];
    }
    return data() + (offset * static_cast<Index>(byte_size(dtype_)));
}

double Tensor::at(Index position) const {
    double value = 0;
    decode(dtype_, address(position), {&value, 1});
    return value;
}

void Tensor::set(Index position, double value) const {
    encode(dtype_, {&value, 1}, address(position));
}

void Tensor::read(Index first, std::span<double> values) const {
    if (is_contiguous()) {
        decode(dtype_, data() + (first * byte_size(dtype_)), values);
        return;
    }
    alignas(double) std::array<std::byte, chunk * sizeof(double)> dense;
    for (Index done = 0; done < std::ssize(values); done += chunk) {
        const Index count = std::min(chunk, std::ssize(values) - done);
        gather(*this, first + done, count, dense.data());
        decode(dtype_, dense.data(), values.subspan(done, count));
    }
}

void Tensor::write(Index first, std::span<const double> values) const {
    if (is_contiguous()) {
        encode(dtype_, values, data() + (first * byte_size(dtype_)));
        return;
    }
    alignas(double) std::array<std::byte, chunk * sizeof(double)> dense;
    for (Index done = 0; done < std::ssize(values); done += chunk) {
        const Index count = std::min(chunk, std::ssize(values) - done);
        encode(dtype_, values.subspan(done, count), dense.data());
        scatter(dense.data(), first + done, count, *this);
    }
}

std::vector<double> Tensor::values() const {
    std::vector<double> all(size());
    read(0, all);
    return all;
}

void Tensor::copy_from(const Tensor& source) const {
    if (source.dtype_ != dtype_ || source.shape_ != shape_) {
        throw Error("cannot copy " + std::string(name(source.dtype_)) + to_string(source.shape_) +
                    " into " + std::string(name(dtype_)) + to_string(shape_));
    }
    strided_copy(byte_size(dtype_), shape_, source.data(), source.strides_, data(), strides_);
}

Tensor Tensor::clone() const {
    const Tensor copy(dtype_, shape_);
    copy.copy_from(*this);
    return copy;
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::to(DType dtype) const {
    if (dtype == dtype_) {
        return clone();
    }
    const Tensor target(dtype, shape_);
    parallel_ranges(size(), chunk, [&](Index begin, Index end) {
        std::array<double, chunk> buffer;
        const std::span values = std::span(buffer).first(end - begin);
        read(begin, values);
        target.write(begin, values);
    });
    return target;
}

} // namespace gradcheck
