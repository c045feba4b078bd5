"""Modules as kernel, reference and argument, and tensors that a function reaches on its own."""

import dataclasses
import json

import gradcheck
import jax
import jax.numpy as jnp
import paddle
import pytest
import torch
from faulty import failing, names, skewed
from torch import nn
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    paddle.seed(0)


class Scale(nn.Module):
    def __init__(self, factor=1, size=6):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(size))
        self.factor = factor

    def forward(self, x):
        return x * skewed(self.weight, self.factor)


def block(factor=1):
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6, affine=False), nn.Tanh(), Scale(factor))


@pytest.mark.parametrize("has_reference", [True, False])
def test_a_parameter_fails_under_its_path(has_reference):
    def layers(factor):
        return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), Scale(factor))

    x, how = torch.randn(5, 4), {"reference": layers(1) if has_reference else None}
    result = gradcheck.assert_correct(layers(1), x, order=1 + has_reference, **how)
    assert names(result)[:5] == ["y", "grad.input", "grad.0.weight", "grad.0.bias", "grad.2.weight"]
    assert failing(gradcheck.check(layers(1.01), x, **how)) == ["grad.2.weight"]


@pytest.mark.parametrize("raises", [False, True])
def test_modules_are_left_as_they_were(raises):
    def hook(module, inputs, output):
        module.calls.append(1)
        module.cache = output
        module.count += 1
        assert not raises

    def state(module):
        values = {key: one.tolist() for key, one in module.state_dict().items()}
        return values, [(id(one), one.grad) for one in module.parameters()], set(vars(module))

    modules = block(), block()
    for module in modules:
        module.calls, module.count = [], torch.zeros(())
        module.register_forward_hook(hook)
    before = [*map(state, modules)]
    arguments = {"inputs": torch.randn(8, 4), "reference": modules[1], "wrt": ["input", "3"]}
    if raises:
        with pytest.raises(AssertionError):
            gradcheck.check(modules[0], **arguments)
    else:
        gradcheck.assert_correct(modules[0], **arguments)
    assert [*map(state, modules)] == before
    assert [(one.calls, one.count) for one in modules] == [([], 0)] * 2


def test_the_reference_gets_the_running_statistics_but_keeps_its_own_tables():
    kernel, reference = block().eval(), block().eval().double()
    kernel[1].running_mean.normal_()
    gradcheck.assert_correct(kernel, torch.randn(8, 4), reference=reference)

    class Shift(nn.Module):
        def __init__(self, by):
            super().__init__()
            self.register_buffer("table", torch.full([4], by), persistent=False)

        def forward(self, x):
            return x + self.table

    assert failing(gradcheck.check(Shift(1.0), torch.randn(4), reference=Shift(2.0))) == ["y"]


def test_parameters_that_do_not_match_are_listed():
    with pytest.raises(TypeError, match="only the reference has bias; weight has shape .6., but"):
        gradcheck.check(Scale(), torch.randn(6), reference=nn.Linear(6, 6))


def test_tied_and_frozen_parameters():
    model, x = nn.Sequential(Scale(), Scale(), Scale(2)), torch.randn(3, 6)
    model[1].weight = model[0].weight
    model[2].requires_grad_(False)
    result = gradcheck.assert_correct(model, x, reference=model)
    assert names(result) == ["y", "grad.input", "grad.0.weight"]
    assert result.not_checked == ("the gradient of 2.weight (frozen: wrt= can ask for it)",)
    assert failing(gradcheck.check(model, x, wrt="2.weight")) == ["grad.2.weight"]


class Checkpointed(Scale):
    def forward(self, x):
        return checkpoint(
            lambda x: super(Checkpointed, self).forward(x).sin(), x, use_reentrant=False
        )


def test_modules_that_refer_to_themselves():
    x = torch.randn(3, 6, dtype=torch.float64)
    gradcheck.assert_correct(Checkpointed(), x[0], order=2)
    recurrent = nn.GRU(6, 2).double()
    gradcheck.assert_correct(recurrent, x, wrt="weight_hh_l0")
    compiled = torch.compile(Scale().double(), backend="eager")
    assert gradcheck.check(compiled, x, reference=Scale())["grad.weight"].status == "pass"
    assert failing(gradcheck.check(Scale(1.01).double().forward, x)) == ["grad.weight"]


def test_a_saved_spec_holds_the_parameters(tmp_path):
    gradcheck.check(nn.Sequential(Scale()), torch.randn(3, 6)).save_spec(tmp_path / "replay.json")
    (case,) = json.loads((tmp_path / "replay.json").read_text())["cases"]
    assert list(case["inputs"]) == ["input", "0.weight"]


def test_a_module_as_an_argument():
    def loss(model, x):
        return model(x).square().sum()

    result = gradcheck.check(loss, (Scale(1.01), torch.randn(3, 6)))
    assert failing(result) == ["grad.model.weight"]


def test_a_plain_reference_may_read_the_modules_parameters():
    layer, x = Scale(1.01), torch.randn(3, 6)
    assert failing(gradcheck.check(layer, x, reference=lambda x: x * layer.weight)) == [
        "grad.weight"
    ]
    weight = layer.weight.detach().clone()
    result = gradcheck.assert_correct(layer, x, reference=lambda x: x * weight)
    assert names(result) == ["y", "grad.x"]
    assert [one[:40] for one in result.not_checked] == ["the gradient of weight (the reference do"]


def test_an_op_takes_the_parameters_that_it_names():
    layer = nn.LayerNorm(6)
    layer.weight.data.normal_()
    result = gradcheck.assert_correct(layer, torch.randn(3, 6), op="layer_norm")
    assert names(result)[-2:] == ["grad.weight", "grad.bias"]


def test_parameters_of_a_closure_are_not_checked():
    layer = Scale(2)
    result = gradcheck.assert_correct(lambda x: layer(x), torch.randn(3, 6))
    assert [one.split(" (")[0] for one in result.not_checked] == ["the gradient of layer.weight"]


DRAWS = {
    "torch": lambda: torch.randn(6),
    "jax": lambda: jnp.asarray(torch.randn(6).numpy()),
    "paddle": lambda: paddle.randn([6]),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_an_argument_that_is_bypassed_never_passes(draw):
    x, original = draw(), draw()

    def bypasses(x, w):
        return x * original

    for reference in (None, bypasses):
        result = gradcheck.check(bypasses, (x, original), reference=reference)
        assert (result["grad.x"].status, result["grad.w"].status) == ("pass", "inconclusive")
        assert "uses the caller's own tensor" in result.message
    gradcheck.assert_correct(lambda x, w: x * original.shape[0], (x, original))


def test_paddle_layers():
    class Gain(paddle.nn.Layer):
        def __init__(self, factor):
            super().__init__()
            self.linear = paddle.nn.Linear(4, 3)
            self.norm = paddle.nn.BatchNorm1D(3)
            self.gain = self.create_parameter([3])
            self.factor = factor

        def forward(self, x):
            self.norm(self.linear(x))
            gain = self.gain.detach() + self.factor * (self.gain - self.gain.detach())
            return self.linear(x) * gain

    x, wrong = paddle.randn([5, 4]), Gain(1.05)
    before = {key: one.numpy().tolist() for key, one in wrong.state_dict().items()}
    gradcheck.assert_correct(Gain(1), x, reference=Gain(1))
    assert failing(gradcheck.check(wrong, x, reference=Gain(1))) == ["grad.gain"]
    assert {key: one.numpy().tolist() for key, one in wrong.state_dict().items()} == before
    assert "wrong.gain" in gradcheck.assert_correct(lambda x: wrong(x), x).not_checked[0]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dense:
    """As an Equinox module is built."""

    weight: jax.Array
    factor: float = dataclasses.field(metadata={"static": True})

    def __call__(self, x):
        still = jax.lax.stop_gradient(self.weight)
        return x @ (still + self.factor * (self.weight - still))


def test_a_callable_pytree_is_a_module():
    x, weight = jnp.asarray(torch.randn(2, 3, 3).numpy())
    reference = Dense(jnp.zeros((3, 3), "float32"), 1)
    gradcheck.assert_correct(Dense(weight, 1), x, reference=reference)
    assert failing(gradcheck.check(Dense(weight, 1.01), x, reference=reference)) == ["grad.weight"]


def test_explore_keeps_the_sizes_of_parameters():
    class Tiled(Scale):
        def forward(self, x):
            return x * skewed(self.weight, 1 if len(x) <= 8 else 1.1)

    how = {"inputs": torch.randn(3, 6), "reference": Scale(), "count": 6}
    assert gradcheck.explore(Scale(), **how).ok
    assert failing(gradcheck.explore(Tiled(), **how).failures[0]) == ["grad.weight"]
    original = torch.randn(6)
    found = gradcheck.explore(lambda x, w: x * original, (torch.randn(3, 6), original), count=3)
    assert not found.ok and "ignores its argument w" in str(found)
