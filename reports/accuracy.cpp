#include "reports/accuracy.hpp"

namespace gradcheck::reports {

std::optional<double> material_growth(const TensorResult& before, const TensorResult& after) {
    const double growth = after.rms_sigma / before.rms_sigma;
    return growth > 4 && after.rms_sigma > 1.2 ? std::optional(growth) : std::nullopt;
}

} // namespace gradcheck::reports
