#pragma once

#include "python/callback_device.hpp"

#include <gradcheck/check.hpp>

// The commands on one function of the caller's. gradcheck/_request.py makes their requests.

namespace gradcheck::python {

/// Throws Error unless the word names a working dtype.
DType dtype_from(const std::string& word);

/// What a `Result` of _result.py is made from.
Json json_of(Result result, const Case& spec, const CheckOptions& options);

Json check_function(const Json& request, Callback callback);
Json explore_function(const Json& request, Callback callback);
Json spec_of_function(const Json& request);

} // namespace gradcheck::python
