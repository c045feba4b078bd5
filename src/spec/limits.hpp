#pragma once

#include <cstddef>
#include <cstdint>

/// What a spec may hold. docs/specs.md states these.
namespace gradcheck::spec::limits {

inline constexpr std::size_t file_mebibytes = 64;
inline constexpr std::size_t nesting = 32;
inline constexpr std::size_t keys_of_an_object = 4096;
inline constexpr std::size_t cases_of_a_file = 100'000;
/// Values read for a file's cases, an inherited or swept one each time; tensors' numbers aside.
inline constexpr std::size_t expanded_values = std::size_t{1} << 24U;
inline constexpr std::int64_t elements = std::int64_t{1} << 33;
inline constexpr std::size_t graph_nodes = 1024;
inline constexpr std::size_t errors_of_a_file = 100;

} // namespace gradcheck::spec::limits
