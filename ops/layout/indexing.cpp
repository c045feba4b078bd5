// Ops that follow a tensor of indices.

#include "ops/common/linear_op.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

const Port index_port{"index", Port::Type::integer};
const Attribute axis_attribute{"axis", Attribute::Type::integer, 0,
                               "The axis that `index` counts along."};

/// `index` has the rank of `other`, and fits inside it on every axis but `spared`.
void require_index_within(const Call& call, const std::string& other, Index spared) {
    const Shape& bounds = call.shape(other);
    require_rank(call, "index", bounds.size(), bounds.size());
    for (Index axis = 0; axis < std::ssize(bounds); ++axis) {
        if (axis != spared && call.shape("index")[axis] > bounds[axis]) {
            refuse_shape(call, "index",
                         "sizes within those of '" + other + "', " + to_string(bounds));
        }
    }
}

void resolve_index(Call& call) {
    const Shape& x = call.shape("x");
    const Index axis = resolve_axis(call, "axis", x.size());
    require_index_within(call, "x", axis);
    call.inputs[1].domain = {0, x.empty() ? 1 : static_cast<double>(x[axis])};
}

/// For definitions: the element of x that the index at `at` names.
Index indexed(const Call& call, Shape at, Terms& terms) {
    if (!at.empty()) {
        at[call.attr("axis").integer()] = terms.read_index(1, ravel(at, call.shape("index")));
    }
    return ravel(at, call.shape("x"));
}

/// For kernels: the row-major position, in a tensor of `shape`, of each element of a box at its
/// origin. If there are `indices`, they stand for the coordinates on `axis`.
std::vector<Index> positions_in(const Shape& shape, const Shape& box, Index axis = -1,
                                const std::vector<Index>& indices = {}) {
    const Shape strides = contiguous_strides(shape);
    std::vector<Index> positions(element_count(box));
    for (Index i = 0; i < std::ssize(positions); ++i) {
        Index rest = i;
        for (Index a = std::ssize(box); a-- > 0; rest /= box[a]) {
            positions[i] += (a == axis ? indices[i] : rest % box[a]) * strides[a];
        }
    }
    return positions;
}

std::vector<Index> targets(const Call& call, const Named& in) {
    return positions_in(call.shape("x"), call.shape("index"), call.attr("axis").integer(),
                        in["index"].indices());
}

Array flat(const Array& a) { return reshape(a, {a.size()}); }

class Gather : public GatheringOp {
  public:
    Gather()
        : GatheringOp({"gather",
                       "layout",
                       "`y[i, j] = x[index[i, j], j]` for axis 0, and likewise for others.",
                       {{"x"}, index_port},
                       {axis_attribute},
                       true}) {}

    void resolve(Call& call) const override {
        resolve_index(call);
        add_output(call, call.shape("index"));
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(0, indexed(call, at, terms));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(take(flat(in["x"]), 0, targets(call, in)), call.shape("index"))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return {call,
                {{"x", reshape(scatter_sum(flat(gy[0]), 0, targets(call, in), in["x"].size()),
                               call.shape("x"))}}};
    }
};

class ScatterAdd : public LinearOp {
  public:
    ScatterAdd()
        : LinearOp({"scatter_add",
                    "layout",
                    "`x`, with `src[i, j]` added at `[index[i, j], j]` for axis 0, and likewise "
                    "for others.",
                    {{.name = "x", .addend = true}, index_port, {"src"}},
                    {axis_attribute},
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
        const std::vector<Index> to = targets(call, in);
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
        const Array picked = take(flat(gy[0]), 0, targets(call, in));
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

class Embedding : public GatheringOp {
  public:
    Embedding()
        : GatheringOp({"embedding",
                       "layout",
                       "The rows of `table` `[V, D]` that `ids` names.",
                       {{"table"}, {"ids", Port::Type::integer}},
                       {},
                       true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "table", 2, 2);
        call.inputs[1].domain = {0, static_cast<double>(call.shape("table")[0])};
        Shape shape = call.shape("ids");
        shape.push_back(call.shape("table")[1]);
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(
            0,
            terms.read_index(1, ravel(at, call.shape("ids"))) * call.shape("table")[1] + at.back());
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        Shape piece(call.shape("ids").size(), any_piece);
        piece.push_back(input.position % call.shape("table")[1]);
        return piece;
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(take(in["table"], 0, in["ids"].indices()), call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Shape& table = call.shape("table");
        return {call,
                {{"table", scatter_sum(reshape(gy[0], {in["ids"].size(), table[1]}), 0,
                                       in["ids"].indices(), table[0])}}};
    }
};

const Registered<Gather> gather;
const Registered<ScatterAdd> scatter_add;
const Registered<Embedding> embedding;

} // namespace
} // namespace gradcheck
