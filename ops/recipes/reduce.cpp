// Recipes of the ops that reduce or normalise along axes.

#include "ops/recipes/parts.hpp"

#include <algorithm>

namespace gradcheck::recipes {
namespace {

/// Each reduced axis has at least `least` entries.
void reduce(Sketch& sketch, Index least, Values values, bool scores = false) {
    const std::size_t rank = sketch.rank(least > 1 ? 1 : 0);
    Shape axes = shuffled_axes(sketch, rank);
    const bool all = rank == 0 || sketch.choice(4) == 3;
    if (!all) {
        axes.resize(sketch.flag() ? 1 + sketch.choice(static_cast<Index>(rank)) : 1);
    }
    Shape shape(rank);
    for (std::size_t axis = 0; axis < rank; ++axis) {
        shape[axis] = sketch.size(std::count(axes.begin(), axes.end(), axis) > 0 ? least : 0);
    }
    values.score_axis = scores && rank > 0 ? std::optional<std::size_t>(axes[0]) : std::nullopt;
    sketch.input("x", shape, values);
    for (Index& axis : axes) {
        axis = spelled(sketch, axis, rank);
    }
    sketch.attribute("axis", all ? Value() : Value(axes));
}

const RegisteredRecipe sum({"sum"}, [](Sketch& sketch) { reduce(sketch, 0, {.nan = true}); });
const RegisteredRecipe mean({"mean"},
                            [](Sketch& sketch) { reduce(sketch, 1, {.huge = true, .nan = true}); });
const RegisteredRecipe max({"max"}, [](Sketch& sketch) { reduce(sketch, 1, any_value); });
const RegisteredRecipe prod({"prod"},
                            [](Sketch& sketch) { reduce(sketch, 0, {.least = -2, .most = 2}); });
const RegisteredRecipe logsumexp({"logsumexp"}, [](Sketch& sketch) {
    reduce(sketch, 1, {.nan = true, .exponent = true}, true);
});
const RegisteredRecipe var({"var"}, [](Sketch& sketch) {
    const Index correction = sketch.one_of({1, 0, 0, 2});
    sketch.attribute("correction", correction);
    reduce(sketch, correction + 1, {.squared = true, .centred = true});
});

Recipe along_an_axis(bool scores) {
    return [scores](Sketch& sketch) {
        const std::size_t rank = sketch.rank(1);
        const std::size_t axis = some_axis(sketch, rank);
        sketch.input("x", sketch.sizes(rank),
                     Values{.nan = true,
                            .score_axis = scores ? std::optional(axis) : std::nullopt,
                            .exponent = scores});
        sketch.attribute("axis", spelled(sketch, axis, rank));
    };
}

const RegisteredRecipe cumsum({"cumsum"}, along_an_axis(false));
const RegisteredRecipe softmax({"softmax", "log_softmax"}, along_an_axis(true));

void normalise(Sketch& sketch, const Shape& shape, Index channels, bool centres) {
    sketch.input("x", shape, Values{.squared = true, .centred = centres});
    sketch.input("weight", {channels});
    if (centres) {
        sketch.input("bias", {channels});
    }
    sketch.attribute("eps", sketch.one_of<Value>({{}, 1e-3, 0.1, 1e-8}));
}

Recipe over_the_last_axis(bool centres) {
    return [centres](Sketch& sketch) {
        Shape shape = sketch.sizes(sketch.rank(1) - 1);
        shape.push_back(sketch.size(1));
        normalise(sketch, shape, shape.back(), centres);
    };
}

const RegisteredRecipe layer_norm({"layer_norm"}, over_the_last_axis(true));
const RegisteredRecipe rms_norm({"rms_norm"}, over_the_last_axis(false));

const RegisteredRecipe group_norm({"group_norm"}, [](Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.one_of({4, 3, 2, 5}), 1);
    const Index groups = sketch.choice(5) == 4 ? sketch.size(1) : sketch.one_of({2, 1, 3});
    shape[1] *= groups;
    sketch.attribute("groups", groups);
    normalise(sketch, shape, shape[1], true);
});

const RegisteredRecipe batch_norm({"batch_norm"}, [](Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.one_of({4, 2, 3, 5}), 1);
    shape[0] += element_count(shape) == shape[1] ? 1 : 0; // Statistics need two samples.
    normalise(sketch, shape, shape[1], true);
});

const RegisteredRecipe cross_entropy({"cross_entropy"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(2, 1);
    const double smoothing = sketch.one_of({0.0, 0.1, 0.5, 1.0});
    // With smoothing, a masked class makes the loss infinite.
    sketch.input("logits", shape,
                 Values{.score_axis = smoothing == 0 ? std::optional<std::size_t>(1) : std::nullopt,
                        .exponent = true});
    sketch.input("target", {shape[0]});
    sketch.attribute("label_smoothing", smoothing);
    sketch.attribute("ignore_index", sketch.one_of({-100, -1, shape[1] > 2 ? 0 : -100}));
});

const RegisteredRecipe mse_loss({"mse_loss"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(), 1);
    sketch.input("x", shape);
    sketch.input("target", shape);
});

const RegisteredRecipe bce_with_logits({"bce_with_logits"}, [](Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(), 1);
    sketch.input("logits", shape, Values{.exponent = true});
    sketch.input("target", shape, Values{.least = 0, .most = 1, .corners = {1}});
});

} // namespace
} // namespace gradcheck::recipes
