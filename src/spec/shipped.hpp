#pragma once

#include <string>

namespace gradcheck::spec {

/// The path itself, unless it starts with "@shipped": the folder of specs, policies and schemas
/// that came with the library, wherever that lies now.
std::string locate(const std::string& path);

} // namespace gradcheck::spec
