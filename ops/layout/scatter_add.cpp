#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/layout/indexing.hpp"

#include <algorithm>

namespace gradcheck::scatter_add_op {
namespace {

class ScatterAdd : public LinearOp {
  public:
    ScatterAdd()
        : LinearOp({"scatter_add",
                    "layout",
                    "`x`, with `src[i, j]` added at `[index[i, j], j]` for axis 0, and likewise "
                    "for others.",
                    {{.name = "x", .addend = true}, index_port, {"src"}},
                    {index_axis},
                    true}) {}

    void resolve(Call& call) const override {
        resolve_index(call);
        require_index_within(call, "src", -1);
        add_output(call, call.shape("x"));
    }

    /// The elements of x, and then those of the index.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        return {element_count(call.shape("x")) + element_count(call.shape("index"))};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Index entry = piece[0] - element_count(call.shape("x"));
        if (entry < 0) {
            terms.add(0, piece[0], terms.read(0, piece[0]));
            return;
        }
        const Shape at = unravel(entry, call.shape("index"));
        terms.add(0, indexed(call, at, terms), terms.read(2, ravel(at, call.shape("src"))));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const std::vector<Index> to = indexed_positions(call, in);
        std::vector<Index> hits(in["x"].size() + 1);
        for (const Index target : to) {
            ++hits[target];
        }
        const Array added =
            scatter_sum(take(flat(in["src"]), 0, used(call)), 0, to, in["x"].size());
        return {add_to_product(reshape(added, call.shape("x")), in["x"],
                               *std::max_element(hits.begin(), hits.end()))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Array picked = take(flat(gy[0]), 0, indexed_positions(call, in));
        return {call,
                {{"x", gy[0]},
                 {"src", reshape(scatter_sum(picked, 0, used(call), in["src"].size()),
                                 call.shape("src"))}}};
    }

  private:
    static std::vector<Index> used(const Call& call) {
        return positions_in(call.shape("src"), call.shape("index"));
    }
};

void recipe(Sketch& sketch) { sketch.input("src", sketch_indexing(sketch)); }

const Catalogued<ScatterAdd> entry(recipe);

} // namespace
} // namespace gradcheck::scatter_add_op
