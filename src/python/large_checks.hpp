#pragma once

#include <string_view>

// A check in the caller's own process, where running out of memory would end that process.

namespace gradcheck::python {

/// Throws Error, with the estimate, unless the process can take that many more bytes. Returns how
/// many it would have to spare, or infinity if so few were not worth asking about.
double require_memory(double bytes, std::string_view what);

} // namespace gradcheck::python
