#include "devices/onednn/session.hpp"

#include <algorithm>

namespace gradcheck::onednn {
namespace {

/// A bilinear op whose bias lies along axis 1.
class Products : public Bilinear {
  public:
    explicit Products(const Session& session) : session(session) {}

  protected:
    virtual void product(const View& x, const View& w, const View& bias, const memory& y) = 0;

    const Session& session;

  private:
    [[nodiscard]] memory along_channels(const View& bias, const View& y) const {
        Dims shape(y.shape.size(), 1);
        shape[1] = y.shape[1];
        return session.wrap(reshaped(bias, shape));
    }

    void forward(const std::vector<Product>& products, const View& bias, const View& y) final {
        if (products.empty()) {
            session.broadcast(along_channels(bias, y), y);
        } else if (products.size() == 1) {
            product(products[0].x, products[0].w, bias, session.wrap(y));
        } else {
            // Both terms stay in fp32, so that the result is rounded once.
            const memory first = session.wide_scratch(y);
            const memory second = session.wide_scratch(y);
            product(products[0].x, products[0].w, bias, first);
            product(products[1].x, products[1].w, {}, second);
            session.run(dnnl::binary::primitive_desc(session.engine, algorithm::binary_add,
                                                     first.get_desc(), second.get_desc(),
                                                     first.get_desc()),
                        {{DNNL_ARG_SRC_0, first}, {DNNL_ARG_SRC_1, second}},
                        {{DNNL_ARG_DST, session.wrap(y)}});
        }
    }

    void backward_bias(const View& gy, const View& gbias) final {
        session.reduce(algorithm::reduction_sum, session.wrap(gy), along_channels(gbias, gy));
    }

    void clear(const View& target) final { session.clear(target); }
};

/// Activations stay in the case's layout, and oneDNN chooses that of the weights, as in frameworks.
template <class Forward, class BackwardData, class BackwardWeights>
class Convolution final : public Products {
  public:
    using Products::Products;

    static void run_pass(Session& session, int pass) {
        const gc_call& call = session.call;
        Convolution op(session);
        op.run(pass, op.window_.channels_first(call.inputs[0]), Views(call.inputs[1]),
               Views(gc_input(&call, "bias")), op.window_.channels_first(call.outputs[0]));
    }

  private:
    static constexpr bool transposed = std::is_same_v<Forward, dnnl::deconvolution_forward>;
    static constexpr algorithm direct =
        transposed ? algorithm::deconvolution_direct : algorithm::convolution_direct;

    /// As [groups, outputs of a group, inputs of a group, taps...], without an axis for one group.
    [[nodiscard]] View grouped(const View& w) const {
        Dims shape = w.shape;
        if (window_.groups > 1) {
            shape[0] /= window_.groups;
            shape.insert(shape.begin(), window_.groups);
        }
        const std::size_t first = shape.size() - w.shape.size();
        return reshaped(w, shape).with_axis_moved(first, transposed ? first + 1 : first);
    }

    [[nodiscard]] Dims padding_after() const {
        Dims after = window_.after;
        if constexpr (transposed) {
            const Dims extra = integers(session.call, "output_padding");
            std::transform(after.begin(), after.end(), extra.begin(), after.begin(), std::minus());
        }
        return after;
    }

    [[nodiscard]] auto describe_forward(const View& x, const View& w, const View& bias,
                                        const memory::desc& y) const {
        return typename Forward::primitive_desc(
            session.engine, training, direct, session.describe(x), session.any_layout(grouped(w)),
            session.describe(bias), y, window_.stride, from_zero(window_.dilation), window_.before,
            padding_after());
    }

    template <class Backward>
    [[nodiscard]] auto describe_backward(const View& x, const View& w, const View& y) const {
        return typename Backward::primitive_desc(
            session.engine, direct, session.describe(x), session.any_layout(grouped(w)),
            session.describe(y), window_.stride, from_zero(window_.dilation), window_.before,
            padding_after(), describe_forward(x, w, {}, session.describe(y)));
    }

    void product(const View& x, const View& w, const View& bias, const memory& y) override {
        session.run(describe_forward(x, w, bias, y.get_desc()),
                    {{DNNL_ARG_SRC, session.wrap(x)},
                     {DNNL_ARG_WEIGHTS, session.wrap(grouped(w))},
                     {DNNL_ARG_BIAS, session.wrap(bias)}},
                    {{DNNL_ARG_DST, y}});
    }

    void backward_data(const View& gy, const View& w, const View& gx) override {
        session.run(
            describe_backward<BackwardData>(gx, w, gy),
            {{DNNL_ARG_DIFF_DST, session.wrap(gy)}, {DNNL_ARG_WEIGHTS, session.wrap(grouped(w))}},
            {{DNNL_ARG_DIFF_SRC, session.wrap(gx)}});
    }

    void backward_weights(const View& x, const View& gy, const View& gw) override {
        session.run(describe_backward<BackwardWeights>(x, gw, gy),
                    {{DNNL_ARG_SRC, session.wrap(x)}, {DNNL_ARG_DIFF_DST, session.wrap(gy)}},
                    {{DNNL_ARG_DIFF_WEIGHTS, session.wrap(grouped(gw))}});
    }

    Window window_{session.call};
};

class Linear final : public Products {
  public:
    using Products::Products;

    static void run_pass(Session& session, int pass) {
        const gc_call& call = session.call;
        Linear(session).run(pass, as_matrix(Views(call.inputs[0])), Views(call.inputs[1]),
                            Views(gc_input(&call, "bias")), as_matrix(Views(call.outputs[0])));
    }

  private:
    [[nodiscard]] auto describe_forward(const View& x, const View& w, const View& bias,
                                        const memory::desc& y) const {
        return dnnl::inner_product_forward::primitive_desc(
            session.engine, training, session.describe(x), session.any_layout(w),
            session.describe(bias), y);
    }

    template <class Backward>
    [[nodiscard]] auto describe_backward(const View& x, const View& w, const View& y) const {
        return typename Backward::primitive_desc(session.engine, session.describe(x),
                                                 session.any_layout(w), session.describe(y),
                                                 describe_forward(x, w, {}, session.describe(y)));
    }

    void product(const View& x, const View& w, const View& bias, const memory& y) override {
        session.run(describe_forward(x, w, bias, y.get_desc()),
                    {{DNNL_ARG_SRC, session.wrap(x)},
                     {DNNL_ARG_WEIGHTS, session.wrap(w)},
                     {DNNL_ARG_BIAS, session.wrap(bias)}},
                    {{DNNL_ARG_DST, y}});
    }

    void backward_data(const View& gy, const View& w, const View& gx) override {
        session.run(describe_backward<dnnl::inner_product_backward_data>(gx, w, gy),
                    {{DNNL_ARG_DIFF_DST, session.wrap(gy)}, {DNNL_ARG_WEIGHTS, session.wrap(w)}},
                    {{DNNL_ARG_DIFF_SRC, session.wrap(gx)}});
    }

    void backward_weights(const View& x, const View& gy, const View& gw) override {
        session.run(describe_backward<dnnl::inner_product_backward_weights>(x, gw, gy),
                    {{DNNL_ARG_SRC, session.wrap(x)}, {DNNL_ARG_DIFF_DST, session.wrap(gy)}},
                    {{DNNL_ARG_DIFF_WEIGHTS, session.wrap(gw)}});
    }
};

/// There is no backward primitive, but each derivative is a product with one operand transposed.
class Matmul final : public Products {
  public:
    using Products::Products;

    static void run_pass(Session& session, int pass) {
        Views a(session.call.inputs[0]);
        Views b(session.call.inputs[1]);
        if (b.value.shape.size() == 1) {
            b = reshaped(b, {b.value.size(), 1});
        }
        const std::size_t rank = std::max(a.value.shape.size(), b.value.shape.size());
        a = with_rank(a, rank);
        b = with_rank(b, rank);
        Matmul(session).run(
            pass, a, b, Views(nullptr),
            reshaped(Views(session.call.outputs[0]), result_shape(a.value, b.value)));
    }

  private:
    static Dims result_shape(const View& a, const View& b) {
        Dims shape = a.shape;
        for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) {
            shape[axis] = std::max(shape[axis], b.shape[axis]);
        }
        shape.back() = b.shape.back();
        return shape;
    }

    static View transpose(const View& matrix) {
        return matrix.with_axis_moved(matrix.shape.size() - 1, matrix.shape.size() - 2);
    }

    void product(const View& a, const View& b, const View& /*bias*/, const memory& y) override {
        session.run(dnnl::matmul::primitive_desc(session.engine, session.describe(a),
                                                 session.describe(b), y.get_desc()),
                    {{DNNL_ARG_SRC, session.wrap(a)}, {DNNL_ARG_WEIGHTS, session.wrap(b)}},
                    {{DNNL_ARG_DST, y}});
    }

    /// Sums over the batch axes along which the target was broadcast.
    void summed_product(const View& a, const View& b, const View& target) {
        const memory batches = session.wide_scratch(View(nullptr, result_shape(a, b)));
        product(a, b, {}, batches);
        session.reduce(algorithm::reduction_sum, batches, session.wrap(target));
    }

    void backward_data(const View& gy, const View& b, const View& ga) override {
        summed_product(gy, transpose(b), ga);
    }

    void backward_weights(const View& a, const View& gy, const View& gb) override {
        summed_product(transpose(a), gy, gb);
    }
};

} // namespace

Operations product_operations() {
    using namespace dnnl;
    const Operation convolution{2,
                                Convolution<convolution_forward, convolution_backward_data,
                                            convolution_backward_weights>::run_pass,
                                true};
    const Operation transposed{2,
                               Convolution<deconvolution_forward, deconvolution_backward_data,
                                           deconvolution_backward_weights>::run_pass,
                               true};
    return {{"conv1d", convolution},
            {"conv2d", convolution},
            {"conv3d", convolution},
            {"depthwise_conv2d", convolution},
            {"conv_transpose2d", transposed},
            {"linear", {2, Linear::run_pass, true}},
            {"matmul", {2, Matmul::run_pass, true}}};
}

} // namespace gradcheck::onednn
