// Recipes of matrix products, attention, and the ops that slide a window.

#include "ops/recipes/parts.hpp"

#include <algorithm>

namespace gradcheck::recipes {
namespace {

/// Plainly the same on every axis.
Shape per_axis(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options) {
    Shape values(axes, sketch.one_of(options));
    if (sketch.flag()) {
        std::generate(values.begin(), values.end(), [&] { return sketch.one_of(options); });
    }
    return values;
}

Shape joined(Shape first, const Shape& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// A window's size, now and then free, so that its taps can make a long sum.
Shape window(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options) {
    return sketch.choice(6) == 5 ? sketch.sizes(axes, 1) : per_axis(sketch, axes, options);
}

/// Channels of one group.
struct Groups {
    Index count;
    Index in;
    Index out;
};

Groups some_groups(Sketch& sketch, bool depthwise) {
    if (depthwise || sketch.choice(6) == 5) {
        return {sketch.size(1), 1, sketch.one_of({1, 2, 3})};
    }
    return {sketch.one_of({1, 2, 3}), sketch.size(1), sketch.size(1)};
}

Recipe convolution(std::size_t axes, const char* first, const char* last, bool depthwise = false) {
    return [=](Sketch& sketch) {
        const Index batch = sketch.size();
        const Groups groups = some_groups(sketch, depthwise);
        const Shape kernel = window(sketch, axes, {3, 1, 1, 2, axes < 3 ? 5 : 2});
        const Shape dilation = per_axis(sketch, axes, {1, 1, 2, 3});
        const Shape before = per_axis(sketch, axes, {0, 1, 1, 2, 3});
        const Shape after = sketch.choice(3) == 2 ? per_axis(sketch, axes, {0, 1, 2}) : before;
        const bool same = sketch.choice(8) == 7;
        Shape space;
        Value::List pairs;
        for (std::size_t axis = 0; axis < axes; ++axis) {
            const Index needed =
                (kernel[axis] - 1) * dilation[axis] + 1 - before[axis] - after[axis];
            space.push_back(sketch.size(1) + std::max<Index>(needed - 1, 0));
            pairs.emplace_back(Shape{before[axis], after[axis]});
        }
        const bool channels_last = sketch.flag();
        const Index channels = groups.count * groups.in;
        sketch.input("x", channels_last ? joined(joined({batch}, space), {channels})
                                        : joined({batch, channels}, space));
        sketch.input("w", joined({groups.count * groups.out, groups.in}, kernel));
        sketch.input("bias", {groups.count * groups.out});
        sketch.attribute("layout", channels_last ? last : first);
        sketch.attribute("stride", per_axis(sketch, axes, {1, 2, 2, 3}));
        sketch.attribute("dilation", dilation);
        sketch.attribute("padding", same ? Value("SAME") : Value(pairs));
        if (!depthwise) {
            sketch.attribute("groups", groups.count);
        }
    };
}

const RegisteredRecipe conv1d({"conv1d"}, convolution(1, "NCL", "NLC"));
const RegisteredRecipe conv2d({"conv2d"}, convolution(2, "NCHW", "NHWC"));
const RegisteredRecipe conv3d({"conv3d"}, convolution(3, "NCDHW", "NDHWC"));
const RegisteredRecipe depthwise({"depthwise_conv2d"}, convolution(2, "NCHW", "NHWC", true));

const RegisteredRecipe conv_transpose2d({"conv_transpose2d"}, [](Sketch& sketch) {
    const Groups groups = some_groups(sketch, false);
    const Shape stride = per_axis(sketch, 2, {1, 2, 2, 3});
    const Shape dilation = per_axis(sketch, 2, {1, 1, 2, 3});
    sketch.input("x", {sketch.size(), groups.count * groups.in, sketch.size(1), sketch.size(1)});
    sketch.input("w",
                 joined({groups.count * groups.in, groups.out}, window(sketch, 2, {3, 1, 2, 4})));
    sketch.input("bias", {groups.count * groups.out});
    sketch.attribute("stride", stride);
    sketch.attribute("dilation", dilation);
    sketch.attribute("padding", per_axis(sketch, 2, {0, 1, 2}));
    sketch.attribute("output_padding", Shape{sketch.choice(stride[0]), sketch.choice(stride[1])});
    sketch.attribute("groups", groups.count);
});

Recipe pooling(bool dilates) {
    return [dilates](Sketch& sketch) {
        const Shape kernel = window(sketch, 2, {2, 3, 3, 1, 5});
        const Shape dilation = dilates ? per_axis(sketch, 2, {1, 1, 2, 3}) : Shape{1, 1};
        Shape padding = per_axis(sketch, 2, {0, 1, 2});
        Shape shape{sketch.size(), sketch.size(1)};
        for (std::size_t axis = 0; axis < 2; ++axis) {
            padding[axis] = std::min(padding[axis], kernel[axis] / 2);
            // No window may skip over the whole input.
            const Index needed = (kernel[axis] - 1) * dilation[axis] + 1 - 2 * padding[axis];
            shape.push_back(sketch.size(1) + std::max(needed, dilation[axis]) - 1);
        }
        sketch.input("x", shape, dilates ? any_value : Values{});
        sketch.attribute("kernel", kernel);
        sketch.attribute("padding", padding);
        if (sketch.choice(4) > 0) {
            sketch.attribute("stride", per_axis(sketch, 2, {1, 2, 2, 3, 4}));
        }
        if (dilates) {
            sketch.attribute("dilation", dilation);
        }
    };
}

const RegisteredRecipe max_pool2d({"max_pool2d"}, pooling(true));
const RegisteredRecipe avg_pool2d({"avg_pool2d"}, pooling(false));

const RegisteredRecipe interpolate2d({"interpolate2d"}, [](Sketch& sketch) {
    const Shape shape{sketch.size(), sketch.size(1), sketch.size(1), sketch.size(1)};
    sketch.input("x", shape);
    sketch.attribute("size", sketch.choice(4) == 3 ? Shape{2 * shape[2], 2 * shape[3]}
                                                   : sketch.sizes(2, 1));
    const bool bilinear = sketch.choice(3) > 0;
    sketch.attribute("mode", bilinear ? "bilinear" : "nearest");
    sketch.attribute("align_corners", bilinear && sketch.flag());
});

const RegisteredRecipe linear({"linear"}, [](Sketch& sketch) {
    const Shape x = sketch.sizes(sketch.rank(1, 5));
    const Index out = sketch.size();
    sketch.input("x", x);
    sketch.input("w", {out, x.back()});
    sketch.input("bias", {out});
});

const RegisteredRecipe matmul({"matmul"}, [](Sketch& sketch) {
    const Shape batch = sketch.sizes(sketch.one_of({0, 0, 1, 1, 2, 3}));
    const Shape sizes = sketch.sizes(3);
    const auto factor = [&](Index rows, Index columns) {
        return sketch.choice(7) == 6 ? Shape{sizes[1]}
                                     : joined(broadcastable(sketch, batch), {rows, columns});
    };
    sketch.input("a", factor(sizes[0], sizes[1]));
    sketch.input("b", factor(sizes[1], sizes[2]));
});

const RegisteredRecipe attention({"attention"}, [](Sketch& sketch) {
    const Index batch = sketch.size();
    const Index groups = sketch.size(1);
    const Index heads = groups * sketch.one_of({1, 2, 3});
    const Index keys = sketch.size(1);
    const Index queries = sketch.choice(4) == 3 ? keys : sketch.size(1);
    const Index depth = sketch.size(1);
    const bool causal = sketch.flag();
    // Scores are products, so larger factors would leave the softmax nothing but rounding.
    const Values factor{.least = -100, .most = 100};
    sketch.input("q", {batch, heads, queries, depth}, factor);
    sketch.input("k", {batch, groups, keys, depth}, factor);
    sketch.input("v", {batch, groups, keys, sketch.flag() ? sketch.size(1) : depth});
    const Shape mask = joined(broadcastable(sketch, {batch, heads, queries}), {keys});
    sketch.input("mask", mask, Values{.score_axis = mask.size() - 1, .first_score_stays = causal});
    sketch.attribute("causal", causal);
    sketch.attribute("scale", sketch.one_of<Value>({{}, 0.3, 1.0, 2.0}));
});

const RegisteredRecipe rope({"rope"}, [](Sketch& sketch) {
    const Shape batch = sketch.sizes(sketch.one_of({2, 0, 1, 3}));
    const Shape table = sketch.sizes(2, 1);
    sketch.input("x", joined(batch, {table[0], 2 * table[1]}));
    sketch.input("cos", table, Values{.least = -1, .most = 1});
    sketch.input("sin", table, Values{.least = -1, .most = 1});
});

} // namespace
} // namespace gradcheck::recipes
