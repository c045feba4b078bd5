#pragma once

#include "spec/document.hpp"

#include <gradcheck/policy.hpp>

namespace gradcheck::spec {

/// A tier, a GPU or an arithmetic of GPUs, or a framework's default tolerances, in any letter case.
std::optional<Policy> preset(std::string_view name);

/// A preset's name, a rule, a list of those, or a whole policy. `name` is for one that has none.
Policy read_policy(const Field& field, const std::string& name);

} // namespace gradcheck::spec
