#include "ops/attention/bands.hpp"

#include "base/array/move.hpp"

#include <algorithm>
#include <set>

namespace gradcheck {
namespace {

Array joined(const Arrays& parts, Index axis) {
    return parts.size() == 1 || !parts[0] ? parts[0] : concat(parts, axis);
}

} // namespace

Bands::Bands(Index stacked, Index queries, Index keys, bool causal, Index lead)
    : queries_(queries), keys_(keys), causal_(causal), lead_(lead) {
    // n bands compute (n + 1) / 2n of a square of scores: 5/8, or 9/16 once each band has 128 rows.
    const Index count = queries >= 1024 ? 8 : 4;
    if (!causal || queries < count || stacked * keys == 0) {
        bands_.push_back({0, stacked * queries, keys});
        return;
    }
    for (Index band = 0; band < stacked * count; ++band) {
        const Index first = band * queries / count;
        const Index end = (band + 1) * queries / count;
        bands_.push_back(
            {first, end - first, std::clamp<Index>((end - 1) % queries + 1 + lead, 1, keys)});
    }
}

Banded Bands::cut(const Array& a) const {
    Banded parts;
    for (const Band& band : bands_) {
        const bool all = !a || a.size(2) <= band.keys || a.size(2) == 1;
        const Array rows = slice(a, 1, band.first, band.rows);
        parts.bands.push_back(all ? rows : slice(rows, 2, 0, band.keys));
    }
    return parts;
}

Banded Bands::visible(const Array& like) const {
    if (!causal_) {
        return cut({});
    }
    // Each query's row is the same line of ones and zeros, read from one place further left.
    std::vector<double> line(queries_ + keys_);
    std::fill_n(line.begin(), queries_ + lead_, 1);
    const Array source = exact(like, {queries_ + keys_}, line);
    Banded masks;
    for (const Band& band : bands_) {
        // A band is part of one head, or else all the heads.
        const Index rows = std::min(band.rows, queries_);
        const Array mask = rows == 0 ? zeros(like, {0})
                                     : view(source, {band.rows / rows, rows, band.keys}, {0, -1, 1},
                                            queries_ - 1 - band.first % queries_);
        masks.bands.push_back(reshape(mask, {1, band.rows, band.keys}));
    }
    return masks;
}

Array Bands::whole(const Banded& scores) const {
    Arrays parts;
    for (const Array& band : scores.bands) {
        parts.push_back(
            band
                ? concat({band, zeros(band, {band.size(0), band.size(1), keys_ - band.size(2)})}, 2)
                : band);
    }
    return joined(parts, 1);
}

Banded Bands::outer(const Array& a, const Array& b) const {
    Banded scores;
    for (const Band& band : bands_) {
        scores.bands.push_back(matmul(slice(a, 1, band.first, band.rows), slice(b, 1, 0, band.keys),
                                      {.transpose_b = true}));
    }
    return scores;
}

Array Bands::times(const Banded& scores, const Array& b) const {
    Arrays parts;
    for (std::size_t i = 0; i < bands_.size(); ++i) {
        parts.push_back(matmul(scores.bands[i], slice(b, 1, 0, bands_[i].keys)));
    }
    return joined(parts, 1);
}

Array Bands::transposed_times(const Banded& scores, const Array& a) const {
    if (!scores.bands[0] || !a) {
        return {};
    }
    std::set<Index> ends{keys_};
    for (const Band& band : bands_) {
        ends.insert(band.keys);
    }
    // Each range of keys takes one sum over all the queries that see it.
    Arrays parts;
    Index first = 0;
    for (const Index end : ends) {
        std::vector<Box> weights;
        Arrays rows;
        for (std::size_t i = 0; i < bands_.size(); ++i) {
            if (bands_[i].keys >= end) {
                weights.push_back(
                    {scores.bands[i], {a.size(0), bands_[i].rows, end - first}, first});
                rows.push_back(slice(a, 1, bands_[i].first, bands_[i].rows));
            }
        }
        parts.push_back(rows.empty() ? zeros(a, {a.size(0), end - first, a.size(2)})
                                     : matmul(concat_boxes(weights, 1), joined(rows, 1),
                                              {.transpose_a = true, .separate_rows = true}));
        first = end;
    }
    return joined(parts, 1);
}

std::vector<Banded> Bands::by_queries(const std::vector<Banded>& operands,
                                      const std::function<Arrays(const Arrays&)>& body) const {
    std::vector<Banded> results;
    for (std::size_t i = 0; i < bands_.size(); ++i) {
        const Shape shape = operands[0].bands[i].shape();
        Arrays matrices;
        for (const Banded& operand : operands) {
            const Array& band = operand.bands[i];
            matrices.push_back(band
                                   ? reshape(broadcast_to(band, {shape[0], shape[1], band.size(2)}),
                                             {shape[0] * shape[1], band.size(2)})
                                   : band);
        }
        const Arrays found = by_rows(matrices, body);
        results.resize(found.size());
        for (std::size_t result = 0; result < found.size(); ++result) {
            results[result].bands.push_back(reshape(found[result], shape));
        }
    }
    return results;
}

} // namespace gradcheck
