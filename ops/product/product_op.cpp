#include "ops/product/product_op.hpp"

namespace gradcheck {

Array ProductOp::plus_bias(const Call& call, const Array& y, const Array& bias) const {
    if (!bias) {
        return y;
    }
    return broadcast_to(add_to_product(y, reshape(bias, bias_shape(call)), terms(call)),
                        call.outputs[0].shape);
}

Arrays ProductOp::adjoints(const Call& call, const Named& factors, const Array& gy) const {
    Arrays grads(call.inputs.size());
    if (call.inputs[0].differentiated && factors[1]) {
        grads[0] = first_adjoint(call, gy, factors[1]);
    }
    if (call.inputs[1].differentiated && factors[0]) {
        grads[1] = second_adjoint(call, gy, factors[0]);
    }
    return grads;
}

ProductOp::ProductOp(OpInfo info)
    : Op([&info] {
          info.autocast = true;
          return std::move(info);
      }()) {}

Arrays ProductOp::forward(const Call& call, const Named& in) const {
    return {plus_bias(call, product(call, in[0], in[1]), in["bias"])};
}

Named ProductOp::backward(const Call& call, const Named& in, const Arrays& gy) const {
    Arrays grads = adjoints(call, in, gy[0]);
    if (call.wants("bias")) {
        grads[2] = reshape(sum_to(gy[0], bias_shape(call)), call.shape("bias"));
    }
    return {call, std::move(grads)};
}

SecondOrder ProductOp::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                       const Named& v) const {
    const Array along_first = v[0] ? product(call, v[0], in[1]) : Array();
    const Array along_second = v[1] ? product(call, in[0], v[1]) : Array();
    // The bias may join either product, or their sum.
    const Array jvp = either(
        plus_bias(call, add_to_product(along_first, along_second, terms(call)), v["bias"]), {[&] {
            return add_to_product(along_first, plus_bias(call, along_second, v["bias"]),
                                  terms(call));
        }});
    return {{call, adjoints(call, v, gy[0])}, {jvp}};
}

} // namespace gradcheck
