#pragma once

#include "checker/verdict/conclude.hpp"
#include "python/callback_device.hpp"

namespace gradcheck::python {

/// What a check of the caller's own function adds to the dossier on `spec`: the runs that it makes
/// unasked, what Python saw on the way, and how to declare a write.
Record callers_evidence(CallbackDevice& device, const Case& spec, const Dossier& dossier);

/// For Method::variants: the faults in the further configurations of its autotuned kernels.
Record other_configurations(CallbackDevice& device, const Result& first,
                            const std::function<Result()>& again);

} // namespace gradcheck::python
