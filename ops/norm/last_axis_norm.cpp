#include "ops/norm/last_axis_norm.hpp"

namespace gradcheck {
namespace {

/// [all the other axes, the last, 1].
class LastAxisLayout : public NormLayout {
  public:
    explicit LastAxisLayout(const Shape& shape)
        : NormLayout(row_count(shape), shape.back()), shape_(shape) {}

    [[nodiscard]] Array rows(const Array& a) const override {
        return reshape(a, {row_count(shape_), shape_.back(), 1});
    }
    [[nodiscard]] Array restore(const Array& a) const override { return reshape(a, shape_); }
    [[nodiscard]] Array parameter(const Array& a) const override {
        return reshape(a, {1, shape_.back(), 1});
    }

  private:
    static Index row_count(const Shape& shape) {
        return element_count(std::span(shape).first(shape.size() - 1));
    }

    Shape shape_;
};

} // namespace

void LastAxisNorm::resolve(Call& call) const {
    require_rank(call, "x", 1);
    Normalisation::resolve(call);
}

std::size_t LastAxisNorm::channel_axis(const Call& call) const {
    return call.shape("x").size() - 1;
}

Lanes LastAxisNorm::lanes_of(const Call& call) const {
    return {call.shape("x"), {std::ssize(call.shape("x")) - 1}};
}

std::unique_ptr<const NormLayout> LastAxisNorm::layout_of(const Call& call) const {
    return std::make_unique<const LastAxisLayout>(call.shape("x"));
}

Recipe last_axis_recipe(bool centres) {
    return [centres](Sketch& sketch) {
        Shape shape = sketch.sizes(sketch.rank(1) - 1);
        shape.push_back(sketch.size(1));
        sketch_norm(sketch, shape, shape.back(), centres);
    };
}

} // namespace gradcheck
