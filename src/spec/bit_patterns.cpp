#include "spec/bit_patterns.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::spec {

AsBits as_bits(const NpyIntegers& stored, const Tensor& integers) {
    if (stored.bits < 16) {
        return AsBits::absurd;
    }
    const double sign_bit = std::ldexp(1, stored.bits - 1);
    double largest = 0;
    double nonzero = 0;
    double ordinary = 0;
    for (const double value : integers.values()) {
        largest = std::max(largest, std::abs(value));
        const double magnitude_bits = std::fmod(value + (value < 0 ? 2 * sign_bit : 0), sign_bit);
        nonzero += magnitude_bits != 0 ? 1 : 0;
        // The middle half of the exponents: 2^-63 to 2^65 in bf16 and fp32, 2^-7 to 2^9 in fp16.
        ordinary += magnitude_bits >= sign_bit / 4 && magnitude_bits < 3 * sign_bit / 4 ? 1 : 0;
    }
    // As 16 bits, smaller integers are NaN or subnormal in fp16, and beyond 10^+-35 in bf16.
    constexpr double smallest_normal_fp16_bits = 1024;
    if (largest < smallest_normal_fp16_bits) {
        return AsBits::absurd;
    }
    // Integers spread over their whole range put only half there.
    return ordinary > 0.9 * nonzero ? AsBits::likely : AsBits::possible;
}

} // namespace gradcheck::spec
