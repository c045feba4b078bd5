#pragma once

#include "base/array/lineage.hpp"
#include "checker/oracle/shadow/trace.hpp"

namespace gradcheck::shadowing {

/// Where a value of a trace comes from, and what it serves.
struct Ancestry {
    const Trace::Step* step = nullptr; ///< Null for a value that is given.
    int pass = 0;                      ///< The first that needs it.
    int born = 0;                      ///< The last pass in which a part of it was computed.
    bool varies = false;               ///< It descends from a floating input.
    bool trained = false;              ///< From a differentiated one.
    bool linear = false;               ///< From an upstream gradient or a direction.
    bool given = true;                 ///< It only rearranges inputs and constants.
    bool stored = true;                ///< And those are in the working dtype, or narrower.
    bool narrow = false;     ///< It descends from 16 bits, or from a product that may use them.
    bool is_choice = false;  ///< Rounding could make it jump.
    bool is_product = false; ///< Of a matrix product that may take 16 bits, with or without a bias.
    bool is_summed = false;  ///< A sum reads it.
    /// It is a matrix product, or the factors or the sum of one that is written by broadcasting.
    bool may_use_cores = false;
    Origin origin = Origin::wide;
    Origin factors = Origin::wide; ///< Of such a product: the wider of its factors' origins.
};

inline bool is_16_bit(std::optional<DType> dtype) {
    return dtype == DType::fp16 || dtype == DType::bf16;
}

/// By value.
std::vector<Ancestry> ancestry_of(const Trace& trace, const Call& call);

/// Which values those in `marked` only rearrange, themselves included.
std::vector<bool> rearranged_by(const Trace& trace, std::vector<bool> marked);

} // namespace gradcheck::shadowing
