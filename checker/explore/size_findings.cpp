#include "checker/explore/size_findings.hpp"

#include "checker/explore/dimensions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradcheck::exploring {
namespace {

constexpr Index largest_tile = 256;
constexpr double most_probe_work = 3e5;

Shape sizes_of(const Case& spec) {
    Shape sizes;
    for (const Extent& extent : extents_of(spec)) {
        sizes.push_back(extent.value);
    }
    return sizes;
}

class Prober {
  public:
    Prober(const Case& spec, const std::function<Outcome(const Case&)>& try_case)
        : spec_(spec), try_case_(try_case) {}

    std::vector<Finding> findings() {
        std::vector<Finding> findings;
        const std::vector<Extent> extents = extents_of(spec_);
        std::set<Shape> seen;
        bool has_tile = false;
        for (std::size_t i = 0; i < extents.size(); ++i) {
            const Index size = extents[i].value;
            const auto grown =
                extents[i].is_attribute ? std::nullopt : with_dimension(spec_, i, size + 1);
            // Axes that change together are one dimension, which the first of them names.
            if (!grown || !seen.insert(sizes_of(*grown)).second) {
                continue;
            }
            const std::string axis =
                fmt::format("axis {} of {}", extents[i].position, extents[i].owner);
            const auto passes = [&](Index other) { return probe(i, other) == Outcome::passes; };
            if (size <= 1 && passes(size + 1) && passes(size + 2) && passes(7) && passes(33)) {
                findings.push_back(
                    {"only_with_size",
                     fmt::format("fails when {} has size {}, and passes with {}, {}, 7 or 33", axis,
                                 size, size + 1, size + 2)});
            } else if (const auto evidence = has_tile ? std::nullopt : tile_evidence(i, size)) {
                findings.push_back(
                    {"only_off_tile", fmt::format("fails only when {} {}", axis, *evidence)});
                has_tile = true;
            } else if (const auto shorter = size < 8           ? 0
                                            : passes(size - 1) ? size - 1
                                            : passes(size / 2) ? size / 2
                                                               : 0) {
                findings.push_back(
                    {"only_with_size", fmt::format("fails with {} along {}, and passes with {}",
                                                   size, axis, shorter)});
            }
        }
        return findings;
    }

  private:
    Outcome probe(std::size_t extent, Index size) {
        const std::optional<Case> candidate = with_dimension(spec_, extent, size);
        return candidate && work_of(resolve(*candidate, spec_.dtypes[0])) <= most_probe_work
                   ? try_case_(*candidate)
                   : Outcome::other;
    }

    /// The least tile of which three multiples pass, while sizes between them fail.
    std::optional<std::string> tile_evidence(std::size_t extent, Index size) {
        const auto above = [size](Index tile) { return (size / tile + 1) * tile; };
        if (probe(extent, above(largest_tile)) != Outcome::passes) {
            return std::nullopt;
        }
        for (Index tile = 2; tile <= largest_tile; tile *= 2) {
            const Index first = above(tile);
            const auto all = [&](std::initializer_list<Index> sizes, Outcome outcome) {
                return std::all_of(sizes.begin(), sizes.end(),
                                   [&](Index it) { return probe(extent, it) == outcome; });
            };
            const Index between = first + tile + (tile / 2);
            if (size % tile != 0 && all({first, first + tile, first + 2 * tile}, Outcome::passes) &&
                all({first + 1, between}, Outcome::fails_alike)) {
                return fmt::format(
                    "is no multiple of {}: passes with {}, {} or {}, and fails with {}, {} or {}",
                    tile, first, first + tile, first + 2 * tile, size, first + 1, between);
            }
        }
        return std::nullopt;
    }

    const Case& spec_;
    const std::function<Outcome(const Case&)>& try_case_;
};

} // namespace

std::vector<Finding> size_findings(const Case& spec,
                                   const std::function<Outcome(const Case&)>& try_case) {
    return Prober(spec, try_case).findings();
}

} // namespace gradcheck::exploring
