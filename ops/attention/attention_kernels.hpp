#pragma once

#include <gradcheck/op.hpp>

// The analytic kernels of `attention`.

namespace gradcheck {

Array attention_forward(const Call& call, const Named& in);
Named attention_backward(const Call& call, const Named& in, const Array& gy);
FirstOrder attention_both_passes(const Call& call, const Named& in, const Array& gy);
SecondOrder attention_double_backward(const Call& call, const Named& in, const Array& gy,
                                      const Named& v);

/// [B, H, T, S].
Shape attention_scores_shape(const Call& call);

} // namespace gradcheck
