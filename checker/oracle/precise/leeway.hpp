#pragma once

#include "checker/oracle/precise/evaluation.hpp"

namespace gradcheck {

/// Where a right kernel may give a NaN or an infinity that the truth lacks, or the reverse.
/// `tensor` is one that `evaluation` gave.
std::vector<Leeway> leeway_of(const Evaluation& evaluation, const Acceptable& tensor,
                              std::span<const Index> positions);

} // namespace gradcheck
