#pragma once

#include <cstddef>
#include <memory>

namespace gradcheck {

/// Uninitialised, never null, and aligned to 64 bytes.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// The same, filled with zeros.
std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes);

/// Zeros that cannot be written, and so take no memory.
std::shared_ptr<std::byte> map_zeros(std::size_t bytes);

} // namespace gradcheck
