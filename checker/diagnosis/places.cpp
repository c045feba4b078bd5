#include "checker/diagnosis/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::diagnosis {
namespace {

struct Region {
    std::string kind;
    std::string words;
    std::function<bool(Index position)> holds;
};

/// ", past the last whole tile of 32", for the largest power of two that leaves this tail.
std::string tile_words(Index size, Index tail) {
    Index tile = 0;
    for (Index width = 4; width <= size; width *= 2) {
        tile = size % width == tail ? width : tile;
    }
    return tile == 0 ? "" : fmt::format(", past the last whole tile of {}", tile);
}

/// The smallest regions of each kind that hold every failure.
std::vector<Region> regions(const Failure& failure) {
    const Shape& shape = failure.slot.shape;
    const Shape strides = contiguous_strides(shape);
    std::vector<Region> found;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Index size = shape[axis];
        const auto at = [size, stride = strides[axis]](Index i) { return i / stride % size; };
        Index low = size;
        Index high = -1;
        Index depth = 0;
        for (const Index i : failure.failing) {
            low = std::min(low, at(i));
            high = std::max(high, at(i));
            depth = std::max(depth, 1 + std::min(at(i), size - 1 - at(i)));
        }
        const auto between = [=](Index i) { return at(i) >= low && at(i) <= high; };
        const Index count = high - low + 1;
        if (high == size - 1 && low > 0) {
            found.push_back({"tail",
                             fmt::format("the last {} of {} along axis {}{}", count, size, axis,
                                         tile_words(size, count)),
                             between});
        } else if (count == 1) {
            found.push_back(
                {"slice", fmt::format("index {} of {} along axis {}", low, size, axis), between});
        } else if (low == 0 && high < size - 1) {
            found.push_back({"border",
                             fmt::format("the first {} of {} along axis {}", count, size, axis),
                             between});
        } else if (low == 0) {
            found.push_back(
                {"border",
                 fmt::format("the first and last {} of {} along axis {}", depth, size, axis),
                 [=](Index i) { return std::min(at(i), size - 1 - at(i)) < depth; }});
        }
        if (axis + 1 < shape.size()) {
            const auto inset = [=, width = shape[axis + 1], stride = strides[axis + 1]](Index i) {
                const Index column = i / stride % width;
                return std::min({at(i), size - 1 - at(i), column, width - 1 - column});
            };
            Index rim = 0;
            for (const Index i : failure.failing) {
                rim = std::max(rim, 1 + inset(i));
            }
            found.push_back({"border",
                             fmt::format("a border {} wide on axes {} and {}", rim, axis, axis + 1),
                             [=](Index i) { return inset(i) < rim; }});
        }
    }
    const Index size = std::ssize(failure.got);
    const Index first = failure.failing.front();
    if (const std::string tile = tile_words(size, size - first); !tile.empty()) {
        found.push_back({"tail",
                         fmt::format("the last {} of {} elements{}", size - first, size, tile),
                         [=](Index i) { return i >= first; }});
    }
    return found;
}

std::string what_they_hold(const Failure& failure) {
    const auto all = [&](auto is) {
        return std::all_of(failure.failing.begin(), failure.failing.end(), is);
    };
    return all([&](Index i) { return failure.got[i] == 0; })    ? "; they are zeros"
           : all([&](Index i) { return failure.want[i] == 0; }) ? "; they should be zeros"
                                                                : "";
}

/// Inputs whose elements pair up with the tensor's.
std::vector<Source> inputs_alike(const Failure& failure, const Experiments& tries) {
    std::vector<Source> alike = tries.sources(0);
    std::erase_if(
        alike, [&](const Source& source) { return source.operand->shape != failure.slot.shape; });
    return alike;
}

} // namespace

Clue confined(const Failure& failure, Experiments& tries) {
    const auto size = static_cast<double>(failure.got.size());
    const auto failed = static_cast<double>(failure.failing.size());
    const std::vector<Region> candidates = regions(failure);
    const Region* best = nullptr;
    double smallest = 0.75 * size;
    for (const Region& region : candidates) {
        double inside = 0;
        for (Index i = 0; i < std::ssize(failure.got); ++i) {
            inside += region.holds(i) ? 1 : 0;
        }
        if (inside < smallest) {
            smallest = inside;
            best = &region;
        }
    }
    if (best == nullptr || !failure.gross() || failed < smallest / 4) {
        return std::nullopt;
    }
    // Failures that the data has placed move with it.
    const auto again = tries.failing_on_redraw(failure.slot);
    double repeated = 0;
    for (Index i = 0; again && i < std::ssize(*again); ++i) {
        if ((*again)[i] && !best->holds(i)) {
            return std::nullopt;
        }
        repeated += (*again)[i] ? 1 : 0;
    }
    if ((again && repeated == 0) || std::pow(smallest / size, failed + repeated) > 2e-3) {
        return std::nullopt;
    }
    return Finding{best->kind,
                   fmt::format("only {}{}{}", best->words, again ? ", on fresh data too" : "",
                               what_they_hold(failure))};
}

Clue not_zero(const Failure& failure, Experiments& /*tries*/) {
    const auto zeros =
        static_cast<std::size_t>(std::count(failure.want.begin(), failure.want.end(), 0));
    if (!failure.gross() || failure.failing.size() < 4 || zeros == failure.want.size() ||
        !std::all_of(failure.failing.begin(), failure.failing.end(),
                     [&](Index i) { return failure.want[i] == 0; })) {
        return std::nullopt;
    }
    return Finding{
        "not_zero",
        fmt::format("only where the true value is zero: {} of those {} fail, and no other",
                    failure.failing.size(), zeros)};
}

Clue input_range(const Failure& failure, Experiments& tries) {
    for (const Source& source : inputs_alike(failure, tries)) {
        const std::vector<double> x = source.in(tries.scene.data.frame).values();
        for (const double sign : {-1.0, 1.0}) {
            const auto on_side = [sign](double value) { return sign * value > 0; };
            const auto side = static_cast<double>(std::count_if(x.begin(), x.end(), on_side));
            const auto failed = static_cast<double>(failure.failing.size());
            if (std::all_of(failure.failing.begin(), failure.failing.end(),
                            [&](Index i) { return on_side(x[i]); }) &&
                failed >= 0.75 * side &&
                std::pow(side / static_cast<double>(x.size()), failed) < 1e-3) {
                return Finding{"input_range",
                               fmt::format("only where {} {} 0: {} of those {} fail, and no other",
                                           source.operand->name, sign < 0 ? '<' : '>', failed,
                                           side)};
            }
        }
    }
    return std::nullopt;
}

Clue one_input_value(const Failure& failure, Experiments& tries) {
    for (const Source& source : inputs_alike(failure, tries)) {
        const std::vector<double> x = source.in(tries.scene.data.frame).values();
        const double value = x[failure.failing.front()];
        const auto equal = static_cast<std::size_t>(std::count(x.begin(), x.end(), value));
        const bool round_number = std::round(value * 4) == value * 4 && std::abs(value) <= 32;
        if (failure.gross() && round_number && equal == failure.failing.size() &&
            2 * equal <= x.size() &&
            std::all_of(failure.failing.begin(), failure.failing.end(),
                        [&](Index i) { return x[i] == value; })) {
            return Finding{
                "special_value",
                fmt::format("only where {} is exactly {}: all {} of those fail, and no other",
                            source.operand->name, value, equal)};
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::diagnosis
