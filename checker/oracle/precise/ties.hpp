#pragma once

#include "checker/oracle/precise/evaluation.hpp"

namespace gradcheck {

/// `gradients` is of the first order. There are none if no node of the call can tie.
Ties ties_of(const Evaluation& gradients);

} // namespace gradcheck
