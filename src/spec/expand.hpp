#pragma once

#include "spec/document.hpp"

namespace gradcheck::spec {

/// The keys that a case may have.
const Words& case_keys();

/// Calls `take(name, keys)` for each case of a spec, with defaults, `extends` and sweeps applied.
void expand_cases(const Field& root,
                  const std::function<void(const std::string&, const Field&)>& take);

} // namespace gradcheck::spec
