#pragma once

#include "base/array/blocks.hpp"

#include <algorithm>

// Indexing for analytic kernels. The definitions do their own.

namespace gradcheck {

/// A tensor as a matrix, whose every row runs over the given axes.
class Rows {
  public:
    Rows(const Shape& shape, Shape axes) : shape_(shape) {
        axes.resize(std::min(axes.size(), shape.size()));
        std::sort(axes.begin(), axes.end());
        for (Index axis = 0; axis < std::ssize(shape); ++axis) {
            if (!std::binary_search(axes.begin(), axes.end(), axis)) {
                order_.push_back(axis);
                count_ *= shape[axis];
            } else {
                length_ *= shape[axis];
            }
        }
        order_.insert(order_.end(), axes.begin(), axes.end());
    }

    [[nodiscard]] Index count() const { return count_; }
    [[nodiscard]] Index length() const { return length_; }

    [[nodiscard]] Array matrix(const Array& a) const {
        return reshape(permute(a, order_), {count_, length_});
    }

    /// Of a tensor with one element for each row.
    [[nodiscard]] Array column(const Array& a) const { return reshape(a, {count_, 1}); }

    /// The inverse of `matrix`.
    [[nodiscard]] Array restore(const Array& a) const {
        Shape moved;
        Shape inverse(order_.size());
        for (const Index axis : order_) {
            inverse[axis] = std::ssize(moved);
            moved.push_back(shape_[axis]);
        }
        return permute(reshape(a, moved), inverse);
    }

  private:
    Shape shape_;
    Shape order_;
    Index count_ = 1;
    Index length_ = 1;
};

inline Arrays flattened(Arrays operands) {
    for (Array& operand : operands) {
        operand = operand ? reshape(operand, {operand.size()}) : operand;
    }
    return operands;
}

/// Runs `body` block by block on operands of one shape, each of its results having that shape too.
inline Arrays by_elements(const Arrays& operands,
                          const std::function<Arrays(const Arrays&)>& body) {
    Arrays results = by_rows(flattened(operands), body);
    for (Array& result : results) {
        result = reshape(result, operands[0].shape());
    }
    return results;
}

/// The same, as `by_rows_when_read`.
inline Array by_elements_when_read(const Call& call, const Arrays& operands,
                                   const BlockFormula& formula) {
    return reshape(by_rows_when_read(call, flattened(operands), formula), operands[0].shape());
}

} // namespace gradcheck
