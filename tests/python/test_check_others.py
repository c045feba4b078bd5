"""`gradcheck.check` on JAX and PaddlePaddle."""

import gradcheck
import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest

jax.config.update("jax_enable_x64", True)
VALUES = np.random.default_rng(0).standard_normal((4, 6))


def forms(plain):
    return [{"op": "tanh", "policy": "eager"}, {"reference": plain}, {}]


def scaled_gradient(tanh, detach, factor):
    return lambda x: detach(tanh(x)) + factor * (tanh(x) - detach(tanh(x)))


@pytest.mark.parametrize("form", forms(jnp.tanh), ids=["op", "reference", "fd"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_jax(form, dtype):
    x = jnp.asarray(VALUES, dtype)
    right = gradcheck.check(jnp.tanh, (x,), order=2, **form)
    assert right.ok or (dtype, right.status) == ("bfloat16", "inconclusive"), right
    wrong = scaled_gradient(jnp.tanh, jax.lax.stop_gradient, 1.5 if x.itemsize == 2 else 1.01)
    assert gradcheck.check(wrong, (x,), **form)["grad.x"].status == "fail"


def test_a_jax_reference_with_inner_functions_and_integers():
    def loss(x, w, ids):
        logs = jax.nn.log_softmax(jax.nn.relu(x.astype(jnp.float32) @ w))
        return jnp.take_along_axis(logs, ids[:, None], 1).mean()

    x = jnp.asarray(VALUES, "float32")
    gradcheck.assert_correct(jax.jit(loss), (x, x.T, jnp.arange(4)), reference=loss)


def test_a_jax_backward_outside_jax_is_not_wrong():
    @jax.custom_vjp
    def double(x):
        return 2 * x

    def backward(_, upstream):
        return (jax.pure_callback(lambda g: 2 * g, upstream, upstream),)

    double.defvjp(lambda x: (2 * x, None), backward)
    result = gradcheck.check(double, (jnp.ones(3, "float32"),), order=2)
    assert (result["grad.x"].status, result["grad2.x"].status) == ("pass", "unsupported")


@pytest.mark.parametrize("form", forms(paddle.tanh), ids=["op", "reference", "fd"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_paddle(form, dtype):
    def tanh(x):  # Paddle has no 16-bit tanh on a CPU.
        return paddle.tanh(x.astype("float32") if "16" in dtype else x)

    x = paddle.to_tensor(VALUES).astype(dtype).transpose([1, 0])
    state = paddle.get_rng_state()[0].current_seed()
    right = gradcheck.check(tanh, (x,), order=2, **form)
    assert right.ok or (dtype, right.status) == ("bfloat16", "inconclusive"), right
    wrong = scaled_gradient(tanh, paddle.Tensor.detach, 1.5 if "16" in dtype else 1.01)
    assert gradcheck.check(wrong, (x,), **form)["grad.x"].status == "fail"
    assert x.stop_gradient and x.grad is None
    assert paddle.get_rng_state()[0].current_seed() == state


def test_a_paddle_op_with_no_second_derivative_is_not_wrong():
    result = gradcheck.check(paddle.erfinv, (paddle.to_tensor(VALUES / 4),), order=2)
    assert (result["grad.x"].status, result["grad2.x"].status) == ("pass", "unsupported")
