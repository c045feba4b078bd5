#pragma once

#include "base/core/recording.hpp"
#include "checker/oracle/shadow/ancestry.hpp"

namespace gradcheck::shadowing {

/// Where a right kernel may round to storage.
struct Sites {
    /// One reader sees a rounded copy.
    struct Read {
        std::size_t step = 0;
        std::size_t position = 0;
        std::optional<DType> dtype; ///< None: to the bits that a matrix product keeps.
    };
    std::vector<std::optional<DType>> values; ///< By value: every reader sees it in this dtype.
    std::vector<Read> reads;
    std::vector<bool> narrowed; ///< By slot: it is wider than a dtype that it passes through.
};

Sites sites_of(const Trace& trace, std::span<const Ancestry> ancestry, const Call& call,
               const Latitude& latitude);

} // namespace gradcheck::shadowing
