#pragma once

#include "base/array/error_model.hpp"
#include "base/core/recording.hpp"
#include "checker/oracle/shadow/ancestry.hpp"

#include <span>

namespace gradcheck::shadowing {

/// What the truth's run measured of a value; Operation says what each is. One number stands for
/// all.
struct Gauges {
    std::vector<double> first;
    std::vector<double> second;
    std::vector<double> third;
    std::vector<double> fourth;
};

/// Whether the eager tier lets the step that makes the value round to storage inside itself.
bool rounds_inside(const Ancestry& value);

/// The errors of one replay, which it adds to fp64 values in place. `salt` names the value.
class Noise {
  public:
    Noise(const Replay& replay, DType working);

    /// The error of the operation itself. Unless the value varies, one that fp32 holds is exact.
    void of_operation(const Ancestry& value, const Gauges& gauges, std::uint64_t salt,
                      std::span<double> values) const;

    /// Rounds to the dtype or, with none, drops the bits that a matrix product does. Nothing
    /// overflows.
    void of_storage(std::optional<DType> dtype, bool varies, std::uint64_t salt,
                    std::span<double> values) const;

  private:
    /// Adds deviation(value, position) times a random number of variance 1.
    template <class Deviation>
    void add(std::uint64_t salt, std::span<double> values, Deviation deviation) const;
    /// What tensor cores lose of these sums.
    void truncate(const Truncation& cores, const Gauges& gauges, std::uint64_t salt,
                  std::span<double> values) const;
    /// A value that `exact`, if there is one, holds already is left alone.
    void round(const Format& grid, const Format* exact, std::uint64_t salt,
               std::span<double> values) const;

    ErrorModel model_;
    bool eager_;
    int operand_bits_;
    double gain_;
    std::uint64_t stream_;
    std::span<const double> draws_;
    double stretch_ = 1;
    /// A side finds its choices with this many times the noise, and no real rounding. 0 in a
    /// shadow.
    double boldness_ = 0;
};

/// Moves an input off any kink or tie, by much less than any rounding. The first pair of sides move
/// all elements one way, the later ones by more; each pair moves in opposite ways.
void nudge(const Replay& side, std::size_t input, std::span<double> values);

} // namespace gradcheck::shadowing
