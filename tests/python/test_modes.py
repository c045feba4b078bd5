"""Forward mode, batching and a third order."""

import gradcheck
import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
from faulty import failing, names, with_backward

ALL = ("rev", "fwd", "vmap")
FORMS = {"op": {"op": "sin"}, "reference": {"reference": torch.sin}, "fd": {}}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sine(tangent=1.0, batch=lambda y, axis: y):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x.sin()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, upstream):
            return upstream * ctx.saved_tensors[0].cos()

        @staticmethod
        def jvp(ctx, direction):
            return tangent * direction * ctx.saved_tensors[0].cos()

        @staticmethod
        def vmap(info, axes, x):
            return batch(x.sin(), axes[0]), axes[0]

    return lambda x: Sine.apply(x)


@every_form
def test_right_rules_pass_in_every_mode(form):
    result = gradcheck.check(sine(), torch.randn(3, 5), modes=ALL, order=2, **form)
    assert result.ok, result
    assert names(result) == [
        *("y", "grad.x", "grad2.x", "jvp.y", "fwd.y", "fwd.grad.x"),
        *("vmap.y", "vmap.grad.x", "vmap.grad2.x", "vmap.jvp.y"),
    ]
    assert [result[name].order for name in ("fwd.y", "fwd.grad.x", "vmap.y")] == [1, 2, 0]


@every_form
def test_a_wrong_forward_mode_rule_fails_only_where_it_runs(form):
    x = torch.randn(3, 5)
    result = gradcheck.check(sine(tangent=1.01), x, modes=ALL, **form)
    assert failing(result) == ["fwd.y"]
    assert "1.01 times" in str(result)
    unasked = gradcheck.check(sine(tangent=1.01), x, order=2, **form)
    assert unasked.ok
    assert "by differentiating the backward" in str(unasked)


@every_form
def test_a_batching_rule_that_mixes_entries_fails(form):
    kernel = sine(batch=lambda y, axis: y.flip(axis))
    result = gradcheck.check(kernel, torch.randn(3, 5), modes=ALL, **form)
    assert failing(result) == ["vmap.y"]


def test_a_batching_rule_that_is_wrong_off_the_first_axis_fails():
    kernel = sine(batch=lambda y, axis: y if axis == 0 else y.flip(0))
    result = gradcheck.check(kernel, torch.randn(3, 5), reference=torch.sin, modes=["vmap"])
    assert "vmap.y" in failing(result)
    assert "only with a batch along the last axis" in result.message


def test_a_batching_rule_that_loses_its_gradient_fails():
    kernel = sine(batch=lambda y, axis: y.detach())
    result = gradcheck.check(kernel, torch.randn(3, 5), reference=torch.sin, modes=ALL)
    assert failing(result) == ["vmap.grad.x"]


def test_a_mode_that_the_function_lacks_is_unsupported():
    kernel = with_backward(torch.sin, lambda g, x: g * x.cos())
    result = gradcheck.check(kernel, torch.randn(5), reference=torch.sin, modes=ALL)
    assert not result.ok
    statuses = [(one.name, one.status) for one in result.tensors]
    lacking = [(name, "unsupported") for name in ("fwd.y", "vmap.y", "vmap.grad.x")]
    assert statuses == [("y", "pass"), ("grad.x", "pass"), *lacking]


def test_a_backward_that_mixes_a_batch_of_upstream_gradients_fails():
    class Negate(torch.autograd.Function):
        forward = staticmethod(lambda x: -x)
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, g: Negate.apply(g))
        vmap = staticmethod(lambda info, axes, x: (-x.flip(axes[0]), axes[0]))

    kernel = with_backward(torch.neg, lambda g, _: Negate.apply(g))
    result = gradcheck.check(kernel, torch.randn(5), reference=torch.neg, modes=ALL)
    assert failing(result) == ["vmap.grad.x"]
    assert "a batch of upstream gradients alone" in result.message


def test_a_module_with_dropout_in_16_bits():
    layer = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Dropout(0.5), torch.nn.Tanh())
    layer.bfloat16()
    result = gradcheck.check(layer, torch.randn(6, 8).bfloat16(), reference=layer, modes=ALL)
    assert result.ok, result
    assert "vmap.grad.0.weight" in names(result)


def test_jax_rules():
    def kernel(wrong):
        @jax.custom_jvp
        def sin(x):
            return jnp.sin(x)

        @sin.defjvp
        def rule(primals, tangents):
            (x,), (v,) = primals, tangents
            return jnp.sin(x) * (1.01 if wrong == "value" else 1), v * jnp.cos(x)

        return sin

    x = jnp.linspace(-2, 2, 12)
    assert gradcheck.check(kernel(None), x, reference=jnp.sin, modes=ALL, order=2).ok
    forward = gradcheck.check(kernel("value"), x, reference=jnp.sin, modes=["fwd"])
    assert failing(forward) == ["y"]
    assert "only in forward mode" in forward.message
    reverse = gradcheck.check(kernel("value"), x, reference=jnp.sin)
    assert failing(reverse) == ["y"]
    assert "only while it is differentiated" in reverse.message


def sine_to_third_order(factor):
    bend = with_backward(lambda x: -x.sin(), lambda g, x: -g * x.cos() * factor)
    slope = with_backward(torch.cos, lambda g, x: g * bend(x))
    return with_backward(torch.sin, lambda g, x: g * slope(x))


@pytest.mark.parametrize("form", [{"reference": torch.sin}, {}], ids=["reference", "fd"])
def test_the_third_order(form):
    x = torch.randn(10, dtype=torch.float64)
    right = gradcheck.check(sine_to_third_order(1), x, order=3, **form)
    assert right.ok, right
    assert [one.name for one in right.tensors if one.order == 3] == ["grad3.x", "jvp2.y", "hvp.x"]
    wrong = gradcheck.check(sine_to_third_order(1.001), x, order=3, **form)
    assert failing(wrong) == ["grad3.x"]
    assert gradcheck.check(sine_to_third_order(1.001), x, order=2, **form).ok


def test_the_third_order_in_the_other_frameworks():
    values = np.linspace(-1, 2, 7, dtype=np.float32)
    assert gradcheck.check(jnp.tanh, jnp.asarray(values), reference=jnp.tanh, order=3).ok
    assert gradcheck.check(paddle.tanh, paddle.to_tensor(values), order=3).ok
    lacking = gradcheck.check(paddle.tanh, paddle.to_tensor(values), modes=ALL)
    assert lacking["fwd.y"].message == "paddle has no forward mode"


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"modes": ["forward"]}, "'rev', 'fwd' and 'vmap'"),
        ({"modes": []}, "modes must list"),
        ({"order": 3, "op": "sin"}, "reference="),
        ({"order": 0, "op": "sin", "modes": ["fwd"]}, "order=1"),
    ],
)
def test_what_cannot_be_asked_for(how, words):
    with pytest.raises(ValueError, match=words):
        gradcheck.check(torch.sin, torch.randn(3), **how)


KERNELS = """
import torch, gradcheck
device = gradcheck.TorchDevice("mine")

class Twice(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, g: 2 * g)
    jvp = staticmethod(lambda ctx, v: v)

device.op("twice", reference=lambda x: 2 * x)(lambda x: Twice.apply(x))
device.op("cube", reference=lambda x: x * x * x)(lambda x: x**3)
"""


def test_specs_ask_for_modes(run, write):
    case = {"inputs": {"x": {"shape": [4, 5]}}, "dtypes": ["fp32"], "modes": list(ALL)}
    own = [
        {"name": "a", "op": "twice", "order": 1, **case},
        {"name": "b", "op": "cube", "order": 3, **case},
    ]
    twice, cube = run(write("own.json", own), "--device", write("k.py", KERNELS), status=1)
    assert [one["name"] for one in twice["tensors"] if one["status"] == "fail"] == ["fwd.y"]
    assert [one["status"] for one in cube["tensors"]] == ["pass"] * 13

    spec = write("known.json", [{"name": "a", "op": "softmax", **case}])
    on_torch, on_cpu = run(spec, "--device", "torch", "--device", "cpu")
    assert [one["status"] for one in on_torch["tensors"]] == ["pass"] * 10
    assert [one["status"] for one in on_cpu["tensors"]] == ["pass"] * 4 + ["unsupported"] * 6
