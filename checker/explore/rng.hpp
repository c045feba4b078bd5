#pragma once

#include "base/core/random.hpp"

#include <initializer_list>
#include <utility>
#include <vector>

namespace gradcheck::exploring {

/// Successive random choices from one stream, the same on every platform.
class Rng {
  public:
    explicit Rng(std::uint64_t stream) : stream_(stream) {}

    std::uint64_t bits() { return random_bits(stream_, next_++); }
    Index below(Index count) {
        return static_cast<Index>(bits() % static_cast<std::uint64_t>(count));
    }
    double unit() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
    bool chance(double odds) { return unit() < odds; }

    template <class T> T pick(std::initializer_list<T> options) {
        return options.begin()[below(std::ssize(options))];
    }
    template <class T> T pick(const std::vector<T>& options) {
        return options[below(std::ssize(options))];
    }
    template <class T> void shuffle(std::vector<T>& items) {
        for (Index i = std::ssize(items); i > 1; --i) {
            std::swap(items[i - 1], items[below(i)]);
        }
    }

  private:
    std::uint64_t stream_;
    Index next_ = 0;
};

} // namespace gradcheck::exploring
