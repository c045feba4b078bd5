// Ops that a framework can do without a copy.

#include "ops/common/linear_op.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck {
namespace {

using Type = Attribute::Type;

class Reshape : public GatheringOp {
  public:
    Reshape()
        : GatheringOp(
              {"reshape",
               "layout",
               "The same elements, in row-major order, in another shape.",
               {{"x"}},
               {{"shape", Type::integers, {}, "The result's shape; one size may be -1.", true}},
               true}) {}

    void resolve(Call& call) const override {
        Shape shape = call.attr("shape").integers();
        if (std::count(shape.begin(), shape.end(), -1) > 1 ||
            std::any_of(shape.begin(), shape.end(), [](Index size) { return size < -1; })) {
            refuse_value(call, "shape", "sizes, of which one may be -1");
        }
        const auto count = static_cast<double>(element_count(call.shape("x")));
        double known = 1;
        for (const Index size : shape) {
            known *= static_cast<double>(std::abs(size));
        }
        const auto open = std::find(shape.begin(), shape.end(), -1);
        if (open == shape.end() ? known != count : known == 0 || std::fmod(count, known) != 0) {
            refuse_shape(call, "x", "elements that fill the shape " + to_string(shape));
        }
        std::replace(shape.begin(), shape.end(), Index{-1},
                     known > 0 ? static_cast<Index>(count / known) : 0);
        call.attrs["shape"] = shape;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(0, ravel(at, call.outputs[0].shape));
    }
    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return writers(call, 0, input.position);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(in["x"], call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", reshape(gy[0], call.shape("x"))}}};
    }
};

class Transpose : public GatheringOp {
  public:
    Transpose()
        : GatheringOp({"transpose",
                       "layout",
                       "Axis i of `y` is axis `perm[i]` of `x`.",
                       {{"x"}},
                       {{"perm", Type::integers, {}, "Every axis once.", true}},
                       true}) {}

    void resolve(Call& call) const override {
        const std::size_t rank = call.attr("perm").integers().size();
        require_rank(call, "x", rank, rank);
        Shape shape;
        for (const Index axis : resolve_axes(call, "perm", rank)) {
            shape.push_back(call.shape("x")[axis]);
        }
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        Shape source(at.size());
        std::size_t next = 0;
        for (const Index axis : call.attr("perm").integers()) {
            source[axis] = at[next++];
        }
        return terms.read(0, ravel(source, call.shape("x")));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {permute(in["x"], call.attr("perm").integers())};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        const Shape perm = call.attr("perm").integers();
        Shape inverse;
        for (Index axis = 0; axis < std::ssize(perm); ++axis) {
            inverse.push_back(std::find(perm.begin(), perm.end(), axis) - perm.begin());
        }
        return {call, {{"x", permute(gy[0], inverse)}}};
    }
};

class Slice : public GatheringOp {
  public:
    Slice()
        : GatheringOp(
              {"slice",
               "layout",
               "`x[start:stop:step]` along an axis, by Python's rules.",
               {{"x"}},
               {{"axis", Type::integer, 0, "The axis to slice."},
                {"start", Type::integer, 0, "The first index; a negative one counts from the end."},
                {"stop", Type::integer, {}, "The index to stop before; the end if unset."},
                {"step", Type::integer, 1, "Positive."}},
               true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 1);
        Shape shape = call.shape("x");
        Index& size = shape[resolve_axis(call, "axis", shape.size())];
        const Index step = call.attr("step").integer();
        if (step < 1) {
            refuse_value(call, "step", "positive");
        }
        const auto bound = [&](const char* name) {
            const Index given = call.attr(name).is_null() ? size : call.attr(name).integer();
            return (call.attrs[name] = std::clamp<Index>(given < 0 ? given + size : given, 0, size))
                .integer();
        };
        const Index start = bound("start");
        const Index span = bound("stop") - start;
        size = span > 0 ? (span - 1) / step + 1 : 0;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        Index& index = at[call.attr("axis").integer()];
        index = call.attr("start").integer() + index * call.attr("step").integer();
        return terms.read(0, ravel(at, call.shape("x")));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {take(in["x"], call.attr("axis").integer(), chosen(call))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Index axis = call.attr("axis").integer();
        return {call, {{"x", scatter_sum(gy[0], axis, chosen(call), in["x"].size(axis))}}};
    }

  private:
    static std::vector<Index> chosen(const Call& call) {
        std::vector<Index> indices;
        const Index stop = call.attr("stop").integer();
        const Index step = std::min(call.attr("step").integer(), stop);
        for (Index index = call.attr("start").integer(); index < stop; index += step) {
            indices.push_back(index);
        }
        return indices;
    }
};

const Registered<Reshape> reshape_op;
const Registered<Transpose> transpose;
const Registered<Slice> slice_op;

} // namespace
} // namespace gradcheck
