#pragma once

#include "base/array/pattern.hpp"

#include <algorithm>
#include <map>

// A summation says which elements are added into which. Its run<T>(term, put) calls put(o, total)
// for each result o, with the total of term(i, o) over that result's elements i. Its
// measure(terms, unit, to) finds the Pattern of each result's terms.

namespace gradcheck {

struct AxisSum {
    Around around;

    [[nodiscard]] Index longest() const { return around.count; }
    [[nodiscard]] double count(Index /*result*/) const { return static_cast<double>(around.count); }

    void measure(const double* terms, double unit, Pattern* to) const {
        for_each_lane(around, terms, [=](Index lane, std::span<const double> own) {
            to[lane] = pattern_of(own, unit);
        });
    }

    template <class T, class Term, class Put> void run(Term term, Put put) const {
        constexpr Index strip = 256;
        const Index n = around.count;
        const Index inner = around.inner;
        const Index strips = (inner + strip - 1) / strip;
        const Index grain = parallel_grain / (n * std::min(inner, strip) + 1);
        parallel_ranges(around.outer * strips, grain, [=](Index begin, Index end) {
            vectorized([=] {
                std::array<T, strip> totals;
                for (Index task = begin; task < end; ++task) {
                    if (inner == 1) {
                        put(task,
                            row_total<T>(n, [=](Index j) { return term(task * n + j, task); }));
                        continue;
                    }
                    const Index column = task % strips * strip;
                    const Index width = std::min(strip, inner - column);
                    const Index result = task / strips * inner + column;
                    std::fill_n(totals.begin(), width, T{});
                    for (Index j = 0, first = task / strips * n * inner + column; j < n;
                         ++j, first += inner) {
#pragma omp simd
                        for (Index c = 0; c < width; ++c) {
                            totals[c] += term(first + c, result + c);
                        }
                    }
                    for (Index c = 0; c < width; ++c) {
                        put(result + c, totals[c]);
                    }
                }
            });
        });
    }

    /// In eight lanes on every processor, so that the order of summation is fixed.
    template <class T, class Term> static T row_total(Index n, Term term) {
        constexpr Index lanes = 8;
        std::array<T, lanes> partial{};
        Index j = 0;
        for (; j + lanes <= n; j += lanes) {
#pragma omp simd
            for (Index lane = 0; lane < lanes; ++lane) {
                partial[lane] += term(j + lane);
            }
        }
        T total{};
        for (; j < n; ++j) {
            total += term(j);
        }
        for (const T& lane : partial) {
            total += lane;
        }
        return total;
    }
};

struct ScatterSum {
    Around around;
    std::span<const Index> targets;
    std::vector<double> hits; ///< For each entry of the result's axis.

    [[nodiscard]] Index longest() const {
        return hits.empty() ? 0 : static_cast<Index>(*std::max_element(hits.begin(), hits.end()));
    }
    [[nodiscard]] double count(Index result) const {
        return hits[result / around.inner % std::ssize(hits)];
    }

    void measure(const double* terms, double unit, Pattern* to) const {
        for_each_lane(around, terms, [&](Index lane, std::span<const double> all) {
            std::map<Index, std::vector<double>> by_target;
            for (Index j = 0; j < around.count; ++j) {
                if (targets[j] >= 0 && hits[targets[j]] > longest_plain_sum) {
                    by_target[targets[j]].push_back(all[j]);
                }
            }
            for (const auto& [target, own] : by_target) {
                to[(lane / around.inner * std::ssize(hits) + target) * around.inner +
                   lane % around.inner] = pattern_of(own, unit);
            }
        });
    }

    template <class T, class Term, class Put> void run(Term term, Put put) const {
        const Index block = std::ssize(hits) * around.inner;
        parallel_ranges(around.outer, parallel_grain / (block + 1), [&](Index begin, Index end) {
            for (Index outer = begin; outer < end; ++outer) {
                std::vector<T> totals(block);
                for (Index j = 0; j < around.count; ++j) {
                    for (Index c = 0; targets[j] >= 0 && c < around.inner; ++c) {
                        const Index to = targets[j] * around.inner + c;
                        totals[to] +=
                            term((outer * around.count + j) * around.inner + c, outer * block + to);
                    }
                }
                for (Index to = 0; to < block; ++to) {
                    put(outer * block + to, totals[to]);
                }
            }
        });
    }
};

struct RunningSum {
    Around around;

    [[nodiscard]] Index longest() const { return around.count; }
    [[nodiscard]] double count(Index result) const {
        return static_cast<double>(result / around.inner % around.count + 1);
    }

    /// A line's copies may all lie at its start: c for each of n terms is a run of sqrt(c n).
    void measure(const double* terms, double unit, Pattern* to) const {
        for_each_lane(around, terms, [&](Index lane, std::span<const double> own) {
            Pattern pattern = pattern_of(own, unit);
            pattern.copies = std::sqrt(pattern.copies * static_cast<double>(around.count));
            const Index first =
                lane / around.inner * around.count * around.inner + lane % around.inner;
            for (Index j = 0; j < around.count; ++j) {
                to[first + j * around.inner] = pattern;
            }
        });
    }

    /// Each term is told of the last result, which holds them all.
    template <class T, class Term, class Put> void run(Term term, Put put) const {
        parallel_ranges(around.outer * around.inner, parallel_grain / (around.count + 1),
                        [&](Index begin, Index end) {
                            for (Index line = begin; line < end; ++line) {
                                const Index first =
                                    line / around.inner * around.count * around.inner +
                                    line % around.inner;
                                const Index last = first + (around.count - 1) * around.inner;
                                T total{};
                                for (Index i = first; i <= last; i += around.inner) {
                                    total += term(i, last);
                                    put(i, total);
                                }
                            }
                        });
    }
};

} // namespace gradcheck
