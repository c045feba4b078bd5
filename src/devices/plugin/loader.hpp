#pragma once

#include <gradcheck/plugin.h>

#include <string>

namespace gradcheck {

/// Loads and opens a plug-in in this process, for good. The fields that its version lacks are zero.
/// Throws Error with the cause.
gc_plugin load_plugin(const std::string& path);

} // namespace gradcheck
