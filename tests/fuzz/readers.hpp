#pragma once

#include <map>
#include <string>
#include <string_view>

/// By name, each reader of untrusted bytes. It throws gradcheck::Error to refuse them, and anything
/// else if what it accepted does not survive being written and read again.
const std::map<std::string, void (*)(std::string_view)>& readers();
