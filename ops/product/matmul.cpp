#include "ops/common/catalogued.hpp"
#include "ops/common/lanes.hpp"
#include "ops/common/sketching.hpp"
#include "ops/product/product_op.hpp"

#include <fmt/core.h>

namespace gradcheck::matmul_op {
namespace {

/// The operands as stacks of matrices: a vector is one row of a, or one column of b.
struct Stacks {
    explicit Stacks(const Call& call) : a_batch(call.shape("a")), b_batch(call.shape("b")) {
        const auto pop = [](Shape& shape) {
            const Index size = shape.empty() ? 1 : shape.back();
            shape.resize(std::max<std::size_t>(shape.size(), 1) - 1);
            return size;
        };
        k = pop(a_batch);
        m = pop(a_batch);
        n = b_batch.size() > 1 ? pop(b_batch) : 1;
        b_rows = pop(b_batch);
    }

    [[nodiscard]] Shape batch() const { return broadcast_shape(a_batch, b_batch); }
    /// One b serves the whole batch, whose rows then make one matrix.
    [[nodiscard]] bool shares_b() const { return element_count(b_batch) == 1; }
    [[nodiscard]] Index rows() const { return element_count(a_batch) * m; }

    Shape a_batch;
    Shape b_batch;
    Index m;
    Index k;
    Index n;
    Index b_rows;
};

Shape with(Shape batch, std::initializer_list<Index> more) {
    batch.insert(batch.end(), more);
    return batch;
}

class Matmul : public ProductOp {
  public:
    Matmul()
        : ProductOp({"matmul",
                     "product",
                     "The matrix product by NumPy's rules: batches broadcast, and either may be a "
                     "vector.",
                     {{"a"}, {"b"}},
                     {},
                     true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "a", 1);
        require_rank(call, "b", 1);
        const Stacks s(call);
        if (s.b_rows != s.k) {
            refuse_shape(call, "b", fmt::format("{} rows, as 'a' has columns", s.k));
        }
        Shape shape;
        try {
            shape = s.batch();
        } catch (const Error&) {
            refuse_shape(call, "b", "leading axes that broadcast with " + to_string(s.a_batch));
        }
        shape.insert(shape.end(), call.shape("a").size() > 1 ? 1 : 0, s.m);
        shape.insert(shape.end(), call.shape("b").size() > 1 ? 1 : 0, s.n);
        add_output(call, shape);
    }

    /// A row, a column, a term, and then the batch.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        const Stacks s(call);
        return {s.m, s.n, s.k, element_count(s.batch())};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Stacks s(call);
        const Shape at = unravel(piece[3], s.batch());
        terms.add(
            0, (piece[3] * s.m + piece[0]) * s.n + piece[1],
            terms.read(0, (broadcast_source(at, s.a_batch) * s.m + piece[0]) * s.k + piece[2]) *
                terms.read(1, (broadcast_source(at, s.b_batch) * s.k + piece[2]) * s.n + piece[1]));
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Stacks s(call);
        return input.input == 0
                   ? Shape{input.position / s.k % s.m, any_piece, input.position % s.k}
                   : Shape{any_piece, input.position % s.n, input.position / s.n % s.k};
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        const Stacks s(call);
        return {position / s.n % s.m, position % s.n, any_piece, position / s.n / s.m};
    }

    /// The copies of a broadcast operand, or its gradient's product for each entry of the batch.
    [[nodiscard]] double scratch_elements(const Call& call) const override {
        const Stacks s(call);
        const Index batch = element_count(s.batch());
        const auto copies = [&](const Shape& own, Index size) {
            return element_count(own) == batch
                       ? 0
                       : static_cast<double>(batch) * static_cast<double>(size);
        };
        const bool copies_b =
            !s.shares_b() || (may_store_products(call) && call.order > 0 && call.wants("b"));
        return copies(s.a_batch, s.m * s.k) + (copies_b ? copies(s.b_batch, s.k * s.n) : 0);
    }

  private:
    /// In wider dtypes, summing in two stages is no worse than one long sum.
    static bool may_store_products(const Call& call) { return byte_size(call.dtype) == 2; }

    static Array stacked(const Array& a, const Shape& own, const Shape& batch, Index rows,
                         Index columns) {
        return broadcast_to(reshape(a, with(own, {rows, columns})), with(batch, {rows, columns}));
    }

    /// The product for an operand whose batch is `own`: one long sum over the last axes of p and q
    /// and the batch axes that it was broadcast along, or a product for each and then their sum.
    static Array adjoint(const Call& call, const Array& p, const Array& q, const Shape& own) {
        const Index rank = std::ssize(p.shape()) - 2;
        Shape kept;
        Shape summed;
        for (Index axis = 0; axis < rank; ++axis) {
            const Index mine = axis - rank + std::ssize(own);
            (mine >= 0 && own[mine] == p.size(axis) ? kept : summed).push_back(axis);
        }
        Shape order = with(kept, {rank});
        Index terms = p.size(-1);
        for (const Index axis : summed) {
            order.push_back(axis);
            terms *= p.size(axis);
        }
        order.push_back(rank + 1);
        const auto folded = [&](const Array& a) {
            return reshape(permute(a, order), with(own, {a.size(-2), terms}));
        };
        const Array whole = matmul(folded(p), folded(q), {.transpose_b = true});
        return terms == p.size(-1) || !may_store_products(call)
                   ? whole
                   : either(whole, {[&] {
                                return sum_to(saved(matmul(p, q, {.transpose_b = true})),
                                              whole.shape());
                            }});
    }

    static Array swapped(const Array& a) {
        Shape axes;
        for (Index axis = 0; axis < std::ssize(a.shape()); ++axis) {
            axes.push_back(axis);
        }
        std::iter_swap(axes.end() - 1, axes.end() - 2);
        return permute(a, axes);
    }

    [[nodiscard]] Array product(const Call& call, const Array& a, const Array& b) const override {
        const Stacks s(call);
        if (s.shares_b()) {
            return reshape(matmul(reshape(a, {s.rows(), s.k}), reshape(b, {s.k, s.n})),
                           call.outputs[0].shape);
        }
        return reshape(matmul(stacked(a, s.a_batch, s.batch(), s.m, s.k),
                              stacked(b, s.b_batch, s.batch(), s.k, s.n)),
                       call.outputs[0].shape);
    }

    [[nodiscard]] Array first_adjoint(const Call& call, const Array& gy,
                                      const Array& b) const override {
        const Stacks s(call);
        if (s.shares_b()) {
            return reshape(
                matmul(reshape(gy, {s.rows(), s.n}), reshape(b, {s.k, s.n}), {.transpose_b = true}),
                call.shape("a"));
        }
        return reshape(adjoint(call, reshape(gy, with(s.batch(), {s.m, s.n})),
                               stacked(b, s.b_batch, s.batch(), s.k, s.n), s.a_batch),
                       call.shape("a"));
    }

    [[nodiscard]] Array second_adjoint(const Call& call, const Array& gy,
                                       const Array& a) const override {
        const Stacks s(call);
        return reshape(adjoint(call, swapped(stacked(a, s.a_batch, s.batch(), s.m, s.k)),
                               swapped(reshape(gy, with(s.batch(), {s.m, s.n}))), s.b_batch),
                       call.shape("b"));
    }

    [[nodiscard]] Index terms(const Call& call) const override { return call.shape("a").back(); }
};

void recipe(Sketch& sketch) {
    const Shape batch = sketch.sizes(sketch.one_of({0, 0, 1, 1, 2, 3}));
    const Shape sizes = sketch.sizes(3);
    const auto factor = [&](Index rows, Index columns) {
        return sketch.choice(7) == 6 ? Shape{sizes[1]}
                                     : joined(broadcastable(sketch, batch), {rows, columns});
    };
    sketch.input("a", factor(sizes[0], sizes[1]));
    sketch.input("b", factor(sizes[1], sizes[2]));
}

const Catalogued<Matmul> entry(recipe);

} // namespace
} // namespace gradcheck::matmul_op
