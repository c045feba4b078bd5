#include "ops/elementwise/recipes.hpp"

#include "ops/common/sketching.hpp"

namespace gradcheck {

Recipe unary_recipe(const Values& values, const char* attribute,
                    const std::vector<double>& settings) {
    return [=](Sketch& sketch) {
        sketch.input("x", sketch.sizes(sketch.rank()), values);
        if (attribute != nullptr) {
            sketch.attribute(attribute, settings[sketch.choice(std::ssize(settings))]);
        }
    };
}

Recipe binary_recipe(const Values& a, const Values& b) {
    return [=](Sketch& sketch) {
        const Shape shape = sketch.sizes(sketch.rank());
        sketch.input("a", broadcastable(sketch, shape), a);
        sketch.input("b", broadcastable(sketch, shape), b);
    };
}

} // namespace gradcheck
