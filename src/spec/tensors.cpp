#include "spec/tensors.hpp"

#include "base/core/tensor_spec.hpp"
#include "base/core/text.hpp"
#include "spec/limits.hpp"
#include "spec/npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace gradcheck::spec {
namespace {

using Source = TensorSpec::Source;
using Type = Field::Type;

const Words source_keys{"uniform", "normal", "randint", "constant", "values", "file"};

const Words& tensor_keys() {
    static const Words keys = [] {
        Words all{"shape", "dtype", "memory", "independent"};
        all.insert(all.end(), source_keys.begin(), source_keys.end());
        return all;
    }();
    return keys;
}

Shape read_shape(const Field& field) {
    Shape shape;
    for (const Field& size : field.items()) {
        if (size.is(Type::number) && size.number() > limits::elements) {
            size.fail(fmt::format("a size of {} is over the limit of {} elements", size.number(),
                                  limits::elements));
        }
        if (shape.emplace_back(size.integer()) < 0) {
            size.expected("a size that is not negative");
        }
    }
    try {
        check_elements(shape);
    } catch (const Error& error) {
        field.fail(error.what());
    }
    return shape;
}

std::optional<Field> find_source(const Field& tensor) {
    std::optional<Field> source;
    for (const std::string& key : source_keys) {
        if (const auto found = tensor.find(key)) {
            if (source) {
                tensor.fail(
                    fmt::format("a tensor has at most one source, but this has '{}' and '{}'",
                                source->key(), key));
            }
            source = found;
        }
    }
    return source;
}

void check_fits(const Field& source, DType dtype, double value) {
    if (is_floating(dtype)) {
        if (overflows(dtype, value)) {
            source.fail(fmt::format("{} cannot hold {}; its largest value is {}", name(dtype),
                                    value, format_of(dtype).largest));
        }
        return;
    }
    // Integers beyond 2^53 would not survive the trip through fp64.
    const bool in_range = dtype == DType::boolean ? value == 0 || value == 1
                          : dtype == DType::int32 ? value >= -0x1p31 && value < 0x1p31
                                                  : std::abs(value) < 0x1p53;
    if (!in_range || value != std::trunc(value)) {
        source.fail(fmt::format("{} is not a value that {} takes here", value, name(dtype)));
    }
}

void read_law(const Field& source, std::optional<DType> dtype, TensorSpec& tensor) {
    const bool normal = source.key() == "normal";
    const bool integers = source.key() == "randint";
    if (!source.is(Type::list) || source.items().size() != 2) {
        source.expected(normal ? "[mean, deviation]" : "[low, high]");
    }
    const std::vector<Field> pair = source.items();
    const auto read = [&](const Field& end) {
        return integers ? static_cast<double>(end.integer()) : end.number();
    };
    tensor.source = normal ? Source::normal : integers ? Source::randint : Source::uniform;
    tensor.first = read(pair[0]);
    tensor.second = read(pair[1]);
    if (normal && tensor.second < 0) {
        pair[1].expected("a deviation that is not negative");
    }
    if (!normal && tensor.first + (integers ? 1 : 0) > tensor.second) {
        source.fail(fmt::format("the range from {} to {} is empty{}", tensor.first, tensor.second,
                                integers ? "; its upper end is left out" : ""));
    }
    if (dtype) {
        if (!integers && !is_floating(*dtype)) {
            source.fail(fmt::format("{} data is drawn with 'randint'", name(*dtype)));
        }
        check_fits(source, *dtype, tensor.first);
        check_fits(source, *dtype, tensor.second - (integers ? 1 : 0));
    }
}

/// A flat list may fill any shape of its size, in row-major order.
Tensor fit(const Field& source, const Tensor& values, const Shape& shape) {
    const bool flat = values.shape().size() <= 1 || values.size() == 0;
    if (values.shape() != shape && (!flat || values.size() != element_count(shape))) {
        source.fail(fmt::format("the data has shape {}, but the tensor's shape is {}{}",
                                to_string(values.shape()), to_string(shape),
                                values.shape().empty() ? "; 'constant' repeats one value" : ""));
    }
    return {values, shape, contiguous_strides(shape), 0};
}

Memory read_memory(const Field& field, const TensorSpec& tensor) {
    const Index rank = std::ssize(tensor.shape);
    if (field.is(Type::list)) {
        Shape axes;
        for (const Field& axis : field.items()) {
            const Index written = axis.integer();
            axes.push_back(written < 0 ? written + rank : written);
        }
        Shape sorted = axes;
        std::sort(sorted.begin(), sorted.end());
        if (std::ssize(axes) != rank ||
            std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end() ||
            (rank > 0 && (sorted.front() < 0 || sorted.back() >= rank))) {
            field.fail(fmt::format("expected each of the tensor's {} axes once, got {}", rank,
                                   field.compact()));
        }
        return {Memory::Kind::permuted, axes};
    }
    Words names = memory_names();
    std::erase(names, "");
    const std::string& chosen = names[field.choice("layout", names)];
    const auto kind = static_cast<Memory::Kind>(
        std::find(memory_names().begin(), memory_names().end(), chosen) - memory_names().begin());
    if (kind == Memory::Kind::broadcast && tensor.values && tensor.values.size() > 0 && rank > 0) {
        const std::size_t bytes = tensor.values.size() * byte_size(tensor.values.dtype());
        const std::size_t entry = bytes / tensor.shape[0];
        if (std::memcmp(tensor.values.data(), tensor.values.data() + entry, bytes - entry) != 0) {
            field.fail("'broadcast' needs the same values in every entry of the first axis");
        }
    }
    return {kind};
}

/// Refuses integers that may be the bits of floats, since nothing in the file says which.
void refuse_bits(const Field& source, const NpyIntegers& stored, AsBits as_bits,
                 const TensorRole& role) {
    const bool sixteen = stored.bits == 16;
    const bool in_doubt = as_bits == AsBits::likely
                              ? role.floating || sixteen
                              : as_bits == AsBits::possible && role.floating && sixteen &&
                                    (role.may_be(DType::bf16) || role.may_be(DType::fp16));
    if (in_doubt) {
        source.fail(fmt::format("the file holds {}, which may be the bits of floats. If so, save "
                                "{}; if they are values, {}",
                                stored.name,
                                sixteen ? "bf16 as .view('uint16') and fp16 as .view('float16')"
                                        : fmt::format("them as .view('float{}')", stored.bits),
                                role.floating ? "save them as .astype('float64')"
                                              : "give the tensor a 'dtype'"));
    }
}

} // namespace

const Words& memory_names() {
    static const Words names{"contiguous", "", "strided", "broadcast", "shifted"};
    return names;
}

void check_elements(const Shape& shape) {
    // A size of 0 counts as 1, since the other sizes are still multiplied for strides.
    double count = 1;
    for (const Index size : shape) {
        count *= static_cast<double>(std::max<Index>(size, 1));
    }
    if (count > limits::elements) {
        throw Error(fmt::format("shape {} is over the limit of {} elements", to_string(shape),
                                limits::elements));
    }
}

TensorReader::File TensorReader::read_file(const Field& source, const std::string& path,
                                           std::optional<DType> dtype) {
    try {
        std::error_code error;
        if (!std::filesystem::is_regular_file(path, error)) {
            throw Error(error ? error.message() : "it is not a file");
        }
        std::ifstream stream(path, std::ios::binary);
        if (!stream) {
            throw Error(std::strerror(errno));
        }
        const Tensor values = read_npy(stream, dtype);
        const auto integers = npy_integers(stream.seekg(0));
        if (!integers || (dtype && !is_floating(*dtype)) || is_floating(values.dtype())) {
            return {values};
        }
        return {values, *integers, as_bits(*integers, values)};
    } catch (const Error& error) {
        source.fail(fmt::format("cannot read {}: {}", quote(path), error.what()));
    }
}

Tensor TensorReader::read_given(const Field& source, const TensorRole& role) {
    if (source.key() == "values") {
        Tensor& values = lists_[source.identity()];
        return values ? values : values = source.tensor();
    }
    const std::string path = source.document().beside(source.text());
    File& file = files_[{path, role.own_dtype}];
    if (!file.values) {
        file = read_file(source, path, role.own_dtype);
    }
    if (file.values.dtype() == DType::bf16 && !role.may_be(DType::bf16)) {
        source.fail(
            fmt::format("uint16 and 2-byte void are read as bf16, which is not {}; save the "
                        "bits of fp16 as .view('float16')",
                        role.own_dtype ? "the tensor's dtype" : "among the case's dtypes"));
    }
    refuse_bits(source, file.integers, file.as_bits, role);
    return file.values;
}

TensorSpec TensorReader::read(const Field& field, TensorRole role) {
    if (!field.is(Type::object)) {
        field.expected(R"(a tensor, such as {"shape": [2, 3]} or {"values": [1, 2]})");
    }
    const bool keys_known = field.allow_keys(tensor_keys());
    TensorSpec tensor;
    if (const auto dtype = field.find("dtype")) {
        role.own_dtype = tensor.dtype = dtype->dtype();
        role.floating = role.floating || is_floating(*tensor.dtype);
    }
    std::optional<Shape> shape = role.shape;
    if (const auto written = field.find("shape")) {
        if (shape = read_shape(*written); role.shape && shape != role.shape) {
            written->fail(fmt::format("expected shape {}, got {}", to_string(*role.shape),
                                      to_string(*shape)));
        }
    }
    const auto source = find_source(field);
    if (source && (source->key() == "values" || source->key() == "file")) {
        const Tensor given = read_given(*source, role);
        shape = shape.value_or(given.shape());
        tensor.source = Source::given;
        tensor.values = fit(*source, given, *shape);
        if (!tensor.dtype && !is_floating(given.dtype()) && !role.floating) {
            role.own_dtype = tensor.dtype = given.dtype();
        }
        if (role.own_dtype && !fitting_.contains({given.data(), *role.own_dtype})) {
            for (const double value : given.values()) {
                check_fits(*source, *role.own_dtype, value);
            }
            fitting_.emplace(given.data(), *role.own_dtype);
        }
    } else if (source && source->key() == "constant") {
        tensor.source = Source::constant;
        tensor.first = source->element();
        if (role.own_dtype) {
            check_fits(*source, *role.own_dtype, tensor.first);
        }
    } else if (source) {
        read_law(*source, role.own_dtype, tensor);
    }
    if (!shape) {
        if (!keys_known) {
            return tensor; // One of those is the likely cause.
        }
        field.fail("a tensor needs a 'shape', 'values' or a 'file'");
    }
    tensor.shape = *shape;
    if (const auto memory = field.find("memory")) {
        tensor.memory = read_memory(*memory, tensor);
    }
    if (const auto independent = field.find("independent")) {
        if (tensor.independent = independent->flag(); tensor.source != Source::given) {
            independent->fail("this is for 'values' and 'file'");
        }
    }
    return tensor;
}

} // namespace gradcheck::spec
