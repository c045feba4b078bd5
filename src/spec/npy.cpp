#include "spec/npy.hpp"

#include "spec/document.hpp"
#include "spec/tensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <istream>
#include <ostream>

namespace gradcheck::spec {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 10'000; // NumPy's own limit.

/// In the order of DType, as NumPy and ml_dtypes write them. Several formats share "V1".
constexpr std::array<std::string_view, 9> codes{"f8", "f4", "f2", "V2", "i4",
                                                "i8", "b1", "V1", "f1"};

std::string_view code_of(DType dtype) { return codes.at(static_cast<std::size_t>(dtype)); }

struct Header {
    std::string code; ///< Kind and width, such as "f4".
    bool big_endian = false;
    bool fortran_order = false;
    Shape shape;
};

std::string read_bytes(std::istream& stream, std::size_t count) {
    std::string bytes(count, '\0');
    if (!stream.read(bytes.data(), static_cast<std::streamsize>(count))) {
        throw Error("it is not a .npy file, or is truncated: it ends within the header");
    }
    return bytes;
}

std::string_view skip(std::string_view text, std::string_view letters) {
    return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

/// The rest of the header's Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
    const std::size_t at = dictionary.find(key);
    if (at == std::string_view::npos) {
        throw Error(fmt::format("its header has no '{}'", key));
    }
    return skip(dictionary.substr(at + key.size()), "'\": ");
}

Shape parse_shape(std::string_view text) {
    Shape shape;
    for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
        const auto [end, error] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
        if (error != std::errc() || shape.back() < 0) {
            throw Error("its header has no valid shape");
        }
        text = {end, text.end()};
    }
    if (shape.size() > max_rank) {
        throw Error(fmt::format("its rank {} is over the limit of {}", shape.size(), max_rank));
    }
    check_elements(shape);
    return shape;
}

Header read_header(std::istream& stream) {
    const std::string start = read_bytes(stream, magic.size() + 2);
    if (!start.starts_with(magic)) {
        throw Error(start.starts_with("PK") ? "it is an archive (.npz or .pt), not a .npy file"
                                            : "it is not a .npy file");
    }
    const int version = static_cast<unsigned char>(start[magic.size()]);
    if (version < 1 || version > 3) {
        throw Error(fmt::format("version {} of the .npy format is unknown", version));
    }
    std::uint32_t length = 0;
    const std::string length_bytes = read_bytes(stream, version == 1 ? 2 : 4);
    std::memcpy(&length, length_bytes.data(), length_bytes.size());
    if (length > longest_header) {
        throw Error(fmt::format("its header is over the limit of {} bytes", longest_header));
    }
    const std::string dictionary = read_bytes(stream, length);
    const std::string_view descr = value_of(dictionary, "descr");
    const std::string_view code = skip(descr, "<>|=");
    return {
        std::string(descr.starts_with('[') ? "record" : code.substr(0, code.find_first_of("'\""))),
        descr.starts_with('>'), value_of(dictionary, "fortran_order").starts_with("True"),
        parse_shape(value_of(dictionary, "shape"))};
}

/// Reads `count` elements of `width` bytes into `bytes`.
void read_elements(std::istream& stream, const Header& header, std::size_t width, char* bytes) {
    const Index count = element_count(header.shape);
    if (!stream.read(bytes, static_cast<std::streamsize>(count * width))) {
        throw Error("its data cannot be read");
    }
    for (Index i = 0; header.big_endian && i < count; ++i) {
        std::reverse(bytes + (i * width), bytes + ((i + 1) * width));
    }
}

/// Checked first, so that a header alone cannot ask for memory.
void check_length(std::istream& stream, const Header& header, std::size_t width) {
    const auto start = stream.tellg();
    const Index held = stream.seekg(0, std::ios::end).tellg() - start;
    const auto needed = static_cast<Index>(element_count(header.shape) * width);
    if (held != needed) {
        throw Error(fmt::format("it is {}: shape {} takes {} bytes of data, and it has {}",
                                held < needed ? "truncated" : "longer than one array",
                                to_string(header.shape), needed, held));
    }
    stream.seekg(start);
}

/// Integers of a width that no dtype has.
template <class T> Tensor read_widened(std::istream& stream, const Header& header) {
    check_length(stream, header, sizeof(T));
    std::vector<T> integers(element_count(header.shape));
    read_elements(stream, header, sizeof(T), reinterpret_cast<char*>(integers.data()));
    const std::vector<double> values(integers.begin(), integers.end());
    return Tensor::from_values(DType::int64, header.shape, values);
}

/// What the file's code stands for in a tensor of the `wanted` dtype.
std::string settled(const std::string& code, std::optional<DType> wanted) {
    if (wanted && is_fp8(*wanted)) {
        if (code == "i1") {
            throw Error("it holds int8, which may be the bits of fp8. If so, save them as "
                        ".view('uint8'); if they are values, save them as .astype('float32')");
        }
        if (code == "V1" || code == "u1") {
            return std::string(code_of(*wanted));
        }
    }
    if (code == "V1") {
        throw Error("it holds single bytes, and does not say of which fp8 format; the tensor's "
                    "dtype must be e4m3 or e5m2");
    }
    return code == "u2" && (!wanted || is_floating(*wanted)) ? "V2" : code;
}

/// The elements in the file's order.
Tensor read_data(std::istream& stream, const Header& header, std::optional<DType> wanted) {
    const std::string code = settled(header.code, wanted);
    if (const auto* found = std::find(codes.begin(), codes.end(), code); found != codes.end()) {
        const auto dtype = static_cast<DType>(found - codes.begin());
        check_length(stream, header, byte_size(dtype));
        const Tensor tensor(dtype, header.shape);
        read_elements(stream, header, byte_size(dtype), reinterpret_cast<char*>(tensor.data()));
        return tensor;
    }
    static const std::map<std::string, Tensor (*)(std::istream&, const Header&)> widened{
        {"i1", read_widened<std::int8_t>},   {"i2", read_widened<std::int16_t>},
        {"u1", read_widened<std::uint8_t>},  {"u2", read_widened<std::uint16_t>},
        {"u4", read_widened<std::uint32_t>}, {"u8", read_widened<std::uint64_t>}};
    const auto found = widened.find(code);
    if (found == widened.end()) {
        throw Error(fmt::format("its dtype {} is not float64, float32, float16, bfloat16, fp8, an "
                                "integer or bool",
                                quote(code)));
    }
    return found->second(stream, header);
}

} // namespace

Tensor read_npy(std::istream& stream, std::optional<DType> wanted) {
    const Header header = read_header(stream);
    const Tensor data = read_data(stream, header, wanted);
    if (!header.fortran_order) {
        return data;
    }
    Shape strides = contiguous_strides({header.shape.rbegin(), header.shape.rend()});
    std::reverse(strides.begin(), strides.end());
    return Tensor(data, header.shape, strides, 0).clone();
}

std::optional<NpyIntegers> npy_integers(std::istream& stream) {
    const std::string code = read_header(stream).code;
    if (!code.starts_with('i') && !code.starts_with('u')) {
        return std::nullopt;
    }
    const int bits = 8 * (code.back() - '0');
    return NpyIntegers{fmt::format("{}int{}", code.starts_with('u') ? "u" : "", bits), bits};
}

void write_npy(std::ostream& stream, const Tensor& tensor) {
    const Tensor data =
        tensor.dtype() == DType::bf16 ? tensor.to(DType::fp32) : tensor.contiguous();
    std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': (",
                                     data.dtype() == DType::boolean ? '|' : '<',
                                     is_fp8(data.dtype()) ? "V1" : code_of(data.dtype()));
    for (const Index size : data.shape()) {
        header += fmt::format("{}, ", size);
    }
    header += ")}";
    // After the magic, the version and the length, it is padded so that the data is aligned.
    constexpr std::size_t alignment = 64;
    header.append(alignment - 1 - ((magic.size() + 4 + header.size()) % alignment), ' ') += '\n';
    stream << magic << '\1' << '\0' << static_cast<char>(header.size() % 256)
           << static_cast<char>(header.size() / 256) << header;
    stream.write(reinterpret_cast<const char*>(data.data()),
                 static_cast<std::streamsize>(data.size() * byte_size(data.dtype())));
}

} // namespace gradcheck::spec
