#include <gradcheck/tensor.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <cstring>

using namespace gradcheck;

namespace {

/// The value of a bit pattern, straight from the format's definition.
double value_of(DType dtype, unsigned bits) {
    const int fraction_bits = format_of(dtype).bits - 1;
    const int bias = 1 - std::ilogb(format_of(dtype).smallest_normal);
    const int exponent = static_cast<int>(bits >> static_cast<unsigned>(fraction_bits));
    const double fraction = bits % (1U << static_cast<unsigned>(fraction_bits));
    return exponent == 0 ? std::ldexp(fraction, 1 - bias - fraction_bits)
                         : std::ldexp(1 + std::ldexp(fraction, -fraction_bits), exponent - bias);
}

unsigned bits_of(DType dtype, double value) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, Tensor::filled(dtype, {}, value).data(), byte_size(dtype));
    return bits;
}

} // namespace

TEST_CASE("every 8- and 16-bit value, midpoint and midpoint's neighbour rounds to nearest even") {
    // With the pattern after the largest value, which in e4m3 is NaN.
    for (const auto& [dtype, infinite] :
         {std::pair{DType::fp16, 0x7c00U}, std::pair{DType::bf16, 0x7f80U},
          std::pair{DType::e4m3, 0x7fU}, std::pair{DType::e5m2, 0x7cU}}) {
        const unsigned minus = byte_size(dtype) == 1 ? 0x80 : 0x8000;
        int wrong = 0;
        for (unsigned bits = 0; bits < infinite; ++bits) {
            const double value = value_of(dtype, bits);
            const double middle = (value + value_of(dtype, bits + 1)) / 2;
            for (const unsigned sign : {0U, minus}) {
                const double s = sign == 0 ? 1 : -1;
                const bool right =
                    Tensor::filled(dtype, {}, s * value).at(0) == s * value &&
                    bits_of(dtype, s * value) == (sign | bits) &&
                    bits_of(dtype, s * std::nextafter(middle, 0)) == (sign | bits) &&
                    bits_of(dtype, s * middle) == (sign | (bits + (bits % 2))) &&
                    bits_of(dtype, s * std::nextafter(middle, INFINITY)) == (sign | (bits + 1));
                wrong += right ? 0 : 1;
            }
        }
        CHECK(wrong == 0);
        CHECK(bits_of(dtype, 1e300) == infinite);
        const double overflowed = Tensor::filled(dtype, {}, -INFINITY).at(0);
        CHECK((dtype == DType::e4m3 ? std::isnan(overflowed) : overflowed == -INFINITY));
        CHECK(std::isnan(Tensor::filled(dtype, {}, NAN).at(0)));
    }
}

TEST_CASE("a double rounds once") {
    CHECK(round_to(DType::bf16, 1 + 0x1p-8 + 0x1p-40) == 1.0078125);
    CHECK(round_to(DType::fp16, 1 + 0x1p-11 + 0x1p-40) == 1 + 0x1p-10);
    CHECK(round_to(DType::fp32, 0.1) == static_cast<double>(0.1F));
}

TEST_CASE("a strided view reads, copies and converts in row-major order") {
    const Tensor base =
        Tensor::from_values(DType::fp16, {6}, std::vector<double>{0, 1, 2, 3, 4, 5});
    const Tensor transposed(base, {3, 2}, {1, 3}, 0);
    const std::vector<double> expected{0, 3, 1, 4, 2, 5};
    CHECK_FALSE(transposed.is_contiguous());
    CHECK(transposed.values() == expected);
    CHECK(transposed.to(DType::int64).values() == expected);
    CHECK(transposed.at(3) == 4);
    CHECK(Tensor(base, {2}, {-2}, 5).values() == std::vector<double>{5, 3});
}
