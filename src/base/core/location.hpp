#pragma once

#include <filesystem>

namespace gradcheck {

/// The library's own file. What is installed with it is found from here, so the tree can be moved.
const std::filesystem::path& this_library();

} // namespace gradcheck
