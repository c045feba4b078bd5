#pragma once

#include <gradcheck/array.hpp>

#include <cstdint>
#include <vector>

namespace gradcheck {

/// Makes the analytic kernels compute as one right device might, by really rounding to storage
/// where the error model only allows for it.
struct Shadow {
    enum class Sites : std::uint8_t {
        all,
        stages,  ///< Between the nodes of a graph.
        outputs, ///< None, but a saved value that is in `overflowed` becomes infinite.
    };
    Sites sites = Sites::all;
    /// Values round as round(v stretch) / stretch, so that equal ones still round alike.
    double stretch = 1;
    /// A scalar's error reaches every element, so it is rounded as it is or not at all. A quotient
    /// of scalars may be formed from a rounded reciprocal.
    bool rounds_scalars = false;
    bool rounds_reciprocals = false;
    /// Which of the customary formulas it uses, counted round from the primary one.
    std::size_t formula = 0;
    /// The sorted magnitudes of the outputs that are too large for their dtype.
    std::vector<double> overflowed;
};

/// For a customary formula that changes no element's budget, but only which elements share an
/// error.
bool is_shadow(const Array& a);

/// Whether errors are being worked out in which `saved` values dwarf the accumulator's.
bool budgets_saved_values(const Array& a);

} // namespace gradcheck
