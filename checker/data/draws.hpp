#pragma once

#include <gradcheck/device.hpp>

#include <optional>

namespace gradcheck {

/// What a device drew for one output, as far as its results show.
struct Drawn {
    Tensor values;             ///< In fp64.
    std::vector<double> slack; ///< Empty, or how far each may be from what the device used.
    bool rounded = false;      ///< The device may have used it before rounding it to storage.
    std::string tensor;        ///< The output in which the draw was seen.
    Operand output;            ///< The one that has the law.
    /// The elements at which the draw is random and known.
    struct Sample {
        std::vector<double> values;
        std::vector<Index> positions;
    } sample;
    bool from_ratio = false; ///< It was read from y / x.
};

bool has_draws(const Call& call);

/// For each output that has a law: the output itself, or else what y / x shows. Nothing if the
/// results do not show a draw.
std::optional<std::vector<Drawn>> read_draws(const Call& call, const Frame& got);

/// What a correct device might have drawn.
std::vector<Drawn> sample_draws(const Call& call, std::uint64_t stream);

} // namespace gradcheck
