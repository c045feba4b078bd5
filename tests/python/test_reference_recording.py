"""What a plain function may do, in each framework, and still be followed."""

import gradcheck
import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assigns_slices(x):
    y = torch.empty_like(x, dtype=torch.float32)
    state = torch.zeros(x.shape[1])
    for t in range(len(x)):
        state = state * 0.9 + x[t]
        y[t] = state
    y[:, ::2] *= 2
    return y.to(x.dtype)


def writes_through_views(x):
    y = x.clone()
    column = y.T[1]
    y.add_(x.sin())
    column.mul_(3)
    y.diagonal().zero_()
    return y + column[:, None]


def masks(x):
    scores = torch.einsum("ik,jk->ij", x, x) / 4
    return scores.masked_fill(torch.ones(8, 8).triu(1).bool(), -torch.inf).softmax(-1)


def rotates(x):
    pairs = torch.view_as_complex(x.float().reshape(8, 4, 2))
    turned = pairs.conj() * torch.polar(torch.ones(4), torch.arange(4) / 3)
    return torch.view_as_real(turned).flatten(1).to(x.dtype)


TORCH_FUNCTIONS = {
    "slices": assigns_slices,
    "views": writes_through_views,
    "masks": masks,
    "complex": rotates,
    "factorisation": lambda x: torch.linalg.solve(x.float() + 5 * torch.eye(8), x.float()),
    "fft": lambda x: torch.fft.rfft(x.float()).abs(),
    "dropout": lambda x: F.dropout(x, 0.3) + torch.randn_like(x),
    "rrelu": lambda x: F.rrelu(x, training=True) + F.rrelu(x, 0.1, 0.2),
    "indices": lambda x: x[x[:, 0] > 0].sum(0) + x.topk(2).values.sum(),
    "statistics": lambda x: F.batch_norm(x, torch.zeros(8), torch.ones(8), training=True),
    "python branch": lambda x: x.sin() if x.abs().max().item() > 0 else x,
}


@pytest.mark.parametrize("name", TORCH_FUNCTIONS)
def test_torch_is_followed_to_second_order(name):
    function, x = TORCH_FUNCTIONS[name], torch.randn(8, 8)
    assert gradcheck.check(function, x, reference=function, order=2).ok
    assert gradcheck.check(function, x.bfloat16(), reference=function).ok
    result = gradcheck.check(lambda x: function(x) * 1.0001, x, reference=function, order=2)
    assert [result[one].status for one in ("y", "grad.x", "jvp.y")] == ["fail"] * 3


@pytest.mark.parametrize(("sign", "status"), [(1, "pass"), (-1, "fail")])
def test_an_operator_may_return_a_lazy_conjugate(sign, status):
    def kernel(x, y):
        total = (x * y).sum()
        return torch.complex(total.real, -sign * total.imag)

    inputs = tuple(torch.randn(2, 5, dtype=torch.complex64))
    result = gradcheck.check(kernel, inputs, reference=lambda x, y: torch.vdot(x, y.conj()))
    assert result["y"].status == status


def test_fp64_is_held_to_fp64():
    def plain(x):
        return (x * torch.tensor(0.1) + torch.arange(8) / 3).softmax(-1)

    def kernel(factor):
        return lambda x: (x * 0.1 + torch.arange(8).double() / 3).softmax(-1) * factor

    x = torch.randn(8, 8).double()
    assert gradcheck.check(kernel(1), x, reference=plain, order=2).ok
    assert gradcheck.check(kernel(1 + 1e-12), x, reference=plain).status == "fail"


def test_a_reference_that_lacks_the_dtype_is_recorded_in_a_wider_one():
    x = (torch.randn(6, 6) + 4 * torch.eye(6)).bfloat16()
    assert gradcheck.check(lambda x: x.float().inverse().bfloat16(), x, reference=torch.inverse).ok


def test_a_custom_operator_is_opaque():
    @torch.library.custom_op("references::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy() ** 3)

    x = torch.randn(8, 8)
    assert gradcheck.check(lambda x: x * x * x, x, reference=cube, order=0).ok
    assert gradcheck.check(lambda x: x**3 * 1.0001, x, reference=cube, order=0).status == "fail"


class BackwardInNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, gy):
        return gy * torch.from_numpy(np.cos(ctx.saved_tensors[0].detach().numpy()))


def test_what_cannot_be_followed_is_named():
    x = torch.randn(8, 8)
    result = gradcheck.check(torch.sin, x, reference=BackwardInNumpy.apply)
    assert [one.status for one in result.tensors] == ["pass", "inconclusive"]
    assert "numpy()" in result.message

    def by_number(x):
        return x / x.std().item()

    result = gradcheck.check(lambda x: x / x.std() * 1.01, x, reference=by_number, order=0)
    assert result.status == "inconclusive" and "item() at" in result.message


def test_an_error_in_the_reference_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        gradcheck.check(torch.sin, torch.randn(4), reference=lambda x: 1 / 0)
    with pytest.raises(gradcheck.Error, match=r"shapes \[\[\]\]"):
        gradcheck.check(torch.sin, torch.randn(4), reference=torch.sum)


def scans(x):
    def step(state, row):
        state = state * jax.nn.sigmoid(row) * 0.9 + row
        return state, state

    return jax.lax.scan(step, jnp.zeros_like(x[0]), x, reverse=True)[1]


@jax.custom_vjp
def halves_its_gradient(x):
    return jnp.sin(x)


halves_its_gradient.defvjp(lambda x: (jnp.sin(x), x), lambda x, gy: (gy * jnp.cos(x) / 2,))

JAX_FUNCTIONS = {
    "scan": (scans, 2),
    "while": (
        lambda x: jax.lax.while_loop(lambda y: (y * y).sum() < 999, lambda y: 2 * y + x, x),
        0,
    ),
    "cond": (lambda x: jax.lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x), 1),
    "custom rule": (halves_its_gradient, 1),
    "draws": (lambda x: x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape), 1),
    "factorisation": (lambda x: jnp.linalg.solve(x + 5 * jnp.eye(8), x), 1),
}


@pytest.mark.parametrize("name", JAX_FUNCTIONS)
def test_jax_is_followed(name):
    (function, order), x = JAX_FUNCTIONS[name], jnp.asarray(torch.randn(8, 8).numpy())
    assert gradcheck.check(function, x, reference=function, order=order).ok
    result = gradcheck.check(lambda x: function(x) * 1.0001, x, reference=function, order=order)
    assert {one.status for one in result.tensors} == {"fail"}


def test_a_number_that_jax_rounds_to_16_bits_may_be_kept_whole():
    def plain(x):
        return jnp.exp(x * 0.9)

    x = jnp.asarray(torch.rand(8, 64).numpy() * 20, jnp.bfloat16)
    result = gradcheck.check(
        lambda x: plain(x.astype("float32")).astype(x.dtype), x, reference=plain
    )
    assert result.ok and result["y"].tier_needed == "strict"


def test_a_jax_callback_is_named():
    x = jnp.ones(4)
    result = gradcheck.check(
        jnp.sin, x, reference=lambda x: jax.pure_callback(np.sin, x, x), order=0
    )
    assert result.status == "inconclusive" and "pure_callback" in result.message


def test_paddle_is_one_opaque_step():
    def plain(x):
        return paddle.nn.functional.relu(x).cumsum(-1).sin()

    def at_zero_too(x):
        return paddle.where(x >= 0, x, paddle.zeros_like(x)).cumsum(-1).sin()

    x = paddle.to_tensor((torch.randn(8, 16) * 4).round().numpy() / 4)
    assert gradcheck.check(at_zero_too, x, reference=plain).status == "pass"
    assert gradcheck.check(lambda x: plain(x) * 1.001, x, reference=plain).status == "fail"


@pytest.mark.parametrize("zeros", [False, True])
def test_cumprod_is_right_to_the_second_order_with_and_without_zeros(zeros):
    def plain(x):
        return x.cumprod(dim=-1)

    x = torch.randn(8, 12, generator=torch.Generator().manual_seed(0))
    x = x.relu() if zeros else x
    assert gradcheck.check(plain, x, reference=plain, order=2).status == "pass"
    steep = gradcheck.check(lambda x: plain(x + 0.001 * (x - x.detach())), x, reference=plain)
    assert (steep["y"].status, steep["grad.x"].status) == ("pass", "fail")


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.001, "fail")])
def test_a_convolution_may_train_its_bias_and_not_its_weight(factor, status):
    def kernel(x, weight, bias):
        return F.conv2d(x, weight, bias.detach() + factor * (bias - bias.detach()))

    # At this size oneDNN serves fp32, and gives the weight's gradient unasked.
    inputs = torch.randn(4, 8, 30, 30), torch.randn(8, 8, 3, 3), torch.randn(8)
    result = gradcheck.check(kernel, inputs, reference=F.conv2d, wrt=[0, 2])
    assert [one.status for one in result.tensors] == ["pass", "pass", status]
