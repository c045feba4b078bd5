// Recipes of the ops that move or pick elements.

#include "ops/recipes/parts.hpp"

#include <algorithm>

namespace gradcheck::recipes {
namespace {

const RegisteredRecipe expand({"expand"}, [](Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    Shape target = sketch.sizes(rank);
    const Index added = (1 + sketch.choice(static_cast<Index>(rank) + 1)) % (rank + 1);
    Shape shape(target.begin() + added, target.end());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (sketch.flag()) {
            shape[axis] = 1;
        } else if (sketch.choice(3) == 1) {
            target[added + axis] = -1;
        }
    }
    sketch.input("x", shape, any_value);
    sketch.attribute("shape", target);
});

const RegisteredRecipe reverse({"reverse"}, [](Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    sketch.input("x", sketch.sizes(rank), any_value);
    Shape axes = shuffled_axes(sketch, rank);
    axes.resize(1 + sketch.choice(static_cast<Index>(rank)));
    for (Index& axis : axes) {
        axis = spelled(sketch, axis, rank);
    }
    sketch.attribute("axis", axes);
});

const RegisteredRecipe reverse_list({"reverse_list"}, [](Sketch& sketch) {
    for (int count = sketch.one_of({2, 1, 3, 5}); count > 0; --count) {
        sketch.input("x", sketch.sizes(sketch.rank(0, 3)), any_value);
    }
});

const RegisteredRecipe concat({"concat"}, [](Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    const std::size_t axis = sketch.choice(static_cast<Index>(rank));
    Shape shape = sketch.sizes(rank);
    for (int count = sketch.one_of({2, 1, 3, 3, 5, 9}); count > 0; --count) {
        sketch.input("x", shape, any_value);
        shape[axis] = count > 1 ? sketch.size() : 0;
    }
    sketch.attribute("axis", spelled(sketch, axis, rank));
});

const RegisteredRecipe reshape({"reshape"}, [](Sketch& sketch) {
    const Shape factors = sketch.sizes(sketch.rank());
    const auto grouped = [&] {
        Shape shape;
        for (const Index factor : factors) {
            if (shape.empty() || !sketch.flag()) {
                shape.push_back(1);
            }
            shape.back() *= factor;
        }
        return shape;
    };
    sketch.input("x", grouped(), any_value);
    Shape target = grouped();
    std::reverse(target.begin(), target.end());
    if (!target.empty() && sketch.flag()) {
        target[some_axis(sketch, target.size())] = -1;
    }
    sketch.attribute("shape", target);
});

const RegisteredRecipe transpose({"transpose"}, [](Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    sketch.input("x", sketch.sizes(rank), any_value);
    sketch.attribute("perm", shuffled_axes(sketch, rank));
});

const RegisteredRecipe slice({"slice"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(1));
    const std::size_t axis = sketch.choice(std::ssize(shape));
    const Index size = shape[axis];
    sketch.input("x", shape, any_value);
    sketch.attribute("axis", spelled(sketch, axis, shape.size()));
    sketch.attribute("start", sketch.one_of<Index>({1, 0, size / 2, -2, -size - 1, size}));
    sketch.attribute("stop", sketch.one_of<Value>({{}, size - 1, -1, size / 2 + 1, size + 2}));
    sketch.attribute("step", sketch.one_of<Index>({1, 2, 3, size + 1}));
});

const RegisteredRecipe pad({"pad"}, [](Sketch& sketch) {
    const std::string mode = sketch.one_of({"constant", "reflect", "replicate"});
    const Shape shape = sketch.sizes(sketch.rank(1, 5), mode == "constant" ? 0 : 1);
    // Libraries mostly pad the last axes alone.
    const std::size_t first = sketch.flag() ? some_axis(sketch, shape.size()) : 0;
    Value::List pairs;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        Shape pair(2, 0);
        for (Index& width : pair) {
            width = axis < first            ? 0
                    : sketch.choice(8) == 7 ? sketch.size()
                                            : sketch.one_of({1, 0, 2, 3});
            width = mode == "reflect" ? std::min(width, shape[axis] - 1) : width;
        }
        pairs.emplace_back(pair);
    }
    sketch.input("x", shape, any_value);
    sketch.attribute("padding", pairs);
    sketch.attribute("mode", mode);
    if (mode == "constant") {
        sketch.attribute("value", sketch.one_of({0.0, 1.5, -0.3}));
    }
});

/// Returns the shape of `index`.
Shape indexed(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(1, 5), 1);
    const std::size_t axis = sketch.choice(std::ssize(shape));
    Shape index = shape;
    for (Index& size : index) {
        size -= size > 1 && sketch.choice(4) == 3 ? 1 : 0;
    }
    index[axis] = sketch.size();
    sketch.input("x", shape);
    sketch.input("index", index);
    sketch.attribute("axis", spelled(sketch, axis, shape.size()));
    return index;
}

const RegisteredRecipe gather({"gather"}, indexed);
const RegisteredRecipe scatter_add({"scatter_add"},
                                   [](Sketch& sketch) { sketch.input("src", indexed(sketch)); });

const RegisteredRecipe embedding({"embedding"}, [](Sketch& sketch) {
    sketch.input("table", sketch.sizes(2, 1), any_value);
    sketch.input("ids", sketch.sizes(sketch.one_of({1, 2, 2, 3, 0})));
});

} // namespace
} // namespace gradcheck::recipes
