#pragma once

#include <gradcheck/check.hpp>
#include <gradcheck/result.hpp>

#include <span>
#include <string>

namespace gradcheck {

/// For a person: the verdict, then a line for each tensor. A pass states its sensitivity, and a
/// failure its worst element and diagnosis.
std::string to_text(const Result& result);

/// The reports that `gradcheck run` writes, of results that were checked with `options`.
std::string to_json(std::span<const Result> results, const CheckOptions& options = {});
std::string to_html(std::span<const Result> results, const CheckOptions& options = {});

} // namespace gradcheck
