#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/policy.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Reading and writing specs and policies. A reader throws one Error for everything that is wrong:
// a line for each fault, with its file, place and cause.

namespace gradcheck {

/// The validated cases of spec files, and of folders searched for *.json, in the order given and
/// by name within a folder. `device_ops` are the ops that devices declare beyond the catalogue.
std::vector<Case> load_specs(std::span<const std::string> paths,
                             std::span<const std::string> device_ops = {});

/// The same for text that stands for `file`, which gives the suite its default name and `.npy`
/// files their folder.
std::vector<Case> parse_spec(std::string_view json, const std::string& file,
                             std::span<const std::string> device_ops = {});

/// A name, such as "eager", "h100" or "pytorch", or the path of a policy file.
Policy load_policy(const std::string& name_or_file);

/// Takes a policy file's text, or whatever a case's `tolerance` may be: a quoted name, a rule such
/// as {"dtypes": ["bf16"], "orders": [2], "tier": "eager"}, or a list of both. `origin` stands for
/// the file in messages, and names a policy that has no name.
Policy parse_policy(std::string_view json, const std::string& origin);

/// A whole spec file that loads as this one case, given tensors included. An id of the form
/// "suite/name" is kept, so the same seed draws the same data.
std::string spec_text(const Case& spec);

/// A policy file's text.
std::string policy_text(const Policy& policy);

} // namespace gradcheck
