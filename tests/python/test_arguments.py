"""Containers, keywords, upstream gradients, writes, and tensors that are not real and dense."""

import collections
import dataclasses

import gradcheck
import jax
import jax.numpy as jnp
import paddle
import pytest
import torch
from faulty import failing, names, skewed, with_backward


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


CONVERT = {
    "torch": lambda x: x,
    "jax": lambda x: jnp.asarray(x.numpy()),
    "paddle": lambda x: paddle.to_tensor(x.numpy()),
}
ORACLES = ["op", "reference", "differences"]
every_framework = pytest.mark.parametrize("convert", CONVERT.values(), ids=CONVERT)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Batch:
    rows: list
    scale: float


def test_nested_inputs_and_keywords_are_named_by_path():
    def kernel(batch, params, *, gain, factor):
        pair = params["pair"]
        rows = batch.rows[0] * batch.scale + batch.rows[1][params["ids"]]
        return rows * pair.first * skewed(pair.second, factor) * gain

    a, b, c, d, gain = torch.randn(5, 4)
    inputs = Batch([a, b], 2.0), {"pair": Pair(c, d), "ids": torch.tensor([3, 0, 0, 1])}
    result = gradcheck.check(kernel, inputs, kwargs={"gain": gain, "factor": 1.01})
    paths = "batch.rows[0] batch.rows[1] params.pair.first params.pair.second gain".split()
    assert names(result)[1:] == [f"grad.{path}" for path in paths]
    assert failing(result) == ["grad.params.pair.second"]
    some = gradcheck.check(kernel, inputs, kwargs={"gain": gain, "factor": 1}, wrt=[1, gain])
    assert some.ok and names(some)[1:] == names(result)[3:]


def test_keywords_may_be_the_inputs_of_an_op():
    x, weight, bias = torch.randn(3, 6), torch.randn(6), torch.randn(6)
    kwargs = {"bias": bias, "normalized_shape": [6], "weight": weight}
    gradcheck.assert_correct(torch.nn.functional.layer_norm, x, kwargs=kwargs, op="layer_norm")


def test_outputs_are_matched_by_key():
    def reference(x):
        return x.cos(), {"a": x.tanh(), "b": x * 2}

    x = torch.randn(9)
    how = {"inputs": x, "reference": reference}
    result = gradcheck.assert_correct(lambda x: Pair(x.cos(), {"b": x * 2, "a": x.tanh()}), **how)
    assert '  y[1] "second.b": pass' in str(result)
    swapped = gradcheck.check(lambda x: (x.cos(), {"b": x.tanh(), "a": x * 2}), **how)
    assert failing(swapped) == ["y[1]", "y[2]", "grad.x"]
    gradcheck.assert_correct(lambda x: (x.cos(), x.tanh(), x * 2), **how)
    with pytest.raises(gradcheck.Error, match=r"returns .*\.b and the function .*\.c"):
        gradcheck.check(lambda x: (x.cos(), {"a": x.tanh(), "c": x * 2}), **how)


def test_an_output_of_another_dtype_is_noted():
    result = gradcheck.check(
        lambda x: x.exp(), torch.randn(9), reference=lambda x: x.double().exp()
    )
    assert result.ok and "it is fp32, but the reference's is fp64" in str(result)


@every_framework
@pytest.mark.parametrize("base", [60_000, 2**30])
def test_integers_and_flags_are_exact(convert, base):
    def kernel(slip):
        return lambda x, start: (x.argmax(-1) + start + slip, x * 2, x > slip)

    inputs = convert(torch.randn(4, 6)), convert(torch.tensor(base))
    result = gradcheck.assert_correct(kernel(0), inputs, reference=kernel(0))
    assert names(result) == ["y", "int_y[0]", "int_y[1]", "grad.x"]
    wrong = gradcheck.check(kernel(1), inputs, reference=kernel(0))
    assert failing(wrong) == ["int_y[0]", "int_y[1]"]


@pytest.mark.parametrize("policy", [None, "eager"])
def test_a_16_bit_kernel_may_not_round_its_indices(policy):
    x = torch.rand(3, 3000).bfloat16()
    x[:, 2901] = 2
    how = {"inputs": x, "reference": lambda x: x.argmax(-1), "policy": policy}
    result = gradcheck.assert_correct(lambda x: x.argmax(-1), **how)
    assert result.not_checked == ("derivatives (the function returns no floating-point tensor)",)
    assert failing(gradcheck.check(lambda x: x.argmax(-1) + 1, **how)) == ["int_y"]


def test_rounding_may_flip_a_choice():
    x = torch.rand(32, 3)
    x[0, 2] = x[0, 0] + x[0, 1]
    how = {"inputs": x, "reference": lambda x: x[:, 0] + x[:, 1] >= x[:, 2]}
    gradcheck.assert_correct(how["reference"], **how)
    gradcheck.assert_correct(lambda x: x[:, 0] + x[:, 1] > x[:, 2], **how)
    assert failing(gradcheck.check(lambda x: x[:, 0] > 0, **how)) == ["int_y"]


def test_an_integer_output_that_the_reference_lacks_is_not_checked():
    result = gradcheck.assert_correct(
        lambda x: x.max(-1), torch.randn(4, 6), reference=lambda x: x.amax(-1)
    )
    assert "output 1 (the reference lacks it)" in result.not_checked


@pytest.mark.parametrize("how", [{"op": "neg"}, {"reference": torch.neg}, {}], ids=ORACLES)
def test_the_callers_upstream_gradient_comes_with_its_strides(how):
    seen = []
    upstream = (torch.randn(8, 10) * 1000)[:, ::2].T

    def clipped(g, x):
        seen.append((g.stride(), torch.equal(g, upstream)))
        return -g.clamp(-100, 100)

    kernel, x = with_backward(torch.neg, clipped), torch.randn(5, 8)
    assert failing(gradcheck.check(kernel, x, grad_outputs=upstream, **how)) == ["grad.x"]
    assert (upstream.stride(), True) in seen


def test_upstream_gradients_are_matched_by_key():
    def kernel(x):
        return {"a": with_backward(torch.neg, lambda g, x: -g.clamp(max=50))(x), "b": x.sum()}

    x, large = torch.randn(4), torch.full([4], 100.0)
    gradcheck.assert_correct(kernel, x, grad_outputs={"b": large[0]})
    assert failing(gradcheck.check(kernel, x, grad_outputs={"b": None, "a": large})) == ["grad.x"]
    found = gradcheck.explore(kernel, x, grad_outputs={"a": large}, count=1)
    assert [failing(one) for one in found.failures] == [["grad.x"]]


@pytest.mark.parametrize("how", [{"op": "exp"}, {"reference": torch.exp_}, {}], ids=ORACLES)
def test_a_write_must_be_declared(how):
    def kernel(factor):
        return lambda x: skewed(x.exp_(), factor)

    x = torch.randn(4, 5)
    values = x.clone()
    for factor, words in ((1, "were right"), (1.1, "were wrong too")):
        result = gradcheck.check(kernel(factor), x, **how)
        assert result.status == "fail"
        assert f'numbers {words}; if that write is by design, say mutates=["x"]' in str(result)
    gradcheck.assert_correct(kernel(1), x, mutates=[0], order=2, **how)
    assert failing(gradcheck.check(kernel(1.1), x, mutates="x", **how)) == ["grad.x"]
    assert torch.equal(x, values)


def test_a_backward_may_reuse_what_is_declared():
    def backward(g, x):
        return g.data.mul_(x.data.cos_())

    kernel, how = with_backward(torch.sin, backward), {"reference": torch.sin}
    assert 'mutates=["grad_outputs", "x"]' in str(gradcheck.check(kernel, torch.randn(9), **how))
    partly = gradcheck.check(kernel, torch.randn(9), mutates=[0], **how)
    assert partly.status == "fail" and 'mutates=["grad_outputs"]' in str(partly)
    result = gradcheck.assert_correct(kernel, torch.randn(9), mutates=[0, "grad_outputs"], **how)
    assert [one.split(" (")[0] for one in result.not_checked] == [
        "the final value of x",
        "a second backward over one graph",
        "a run with an upstream gradient that is expanded from one number",
    ]


@every_framework
def test_final_values_are_compared(convert):
    def step(decay, ticks):
        def update(x, state):
            state["mean"] *= decay
            state["mean"] += x
            state["count"] += ticks
            return x * 2

        return update

    state = {"mean": convert(torch.randn(6)), "count": convert(torch.tensor([3]))}
    how = {"reference": step(0.9, 1), "mutates": ["state"], "wrt": "x"}
    inputs = convert(torch.randn(6)), state
    gradcheck.assert_correct(step(0.9, 1), inputs, **how)
    assert failing(gradcheck.check(step(0.8, 1), inputs, **how)) == ["final.state.mean"]
    assert failing(gradcheck.check(step(0.9, 0), inputs, **how)) == ["final.state.count"]
    assert int(state["count"][0]) == 3


@pytest.mark.parametrize("key", [jax.random.key, jax.random.PRNGKey])
def test_random_keys_pass_through(key):
    def dropout(scale):
        return lambda x, key: x * jax.random.bernoulli(key, 0.5, x.shape) * scale

    inputs = CONVERT["jax"](torch.randn(12)), key(3)
    gradcheck.assert_correct(dropout(2), inputs, reference=dropout(2))
    assert failing(gradcheck.check(dropout(1), inputs, reference=dropout(2))) == ["y", "grad.x"]


def test_a_generator_draws_the_same_in_every_call():
    def noisy(x, generator):
        return x * torch.rand(x.shape, generator=generator)

    generator = torch.Generator().manual_seed(1)
    state = generator.get_state()
    gradcheck.assert_correct(noisy, (torch.randn(6), generator), reference=noisy)
    assert torch.equal(generator.get_state(), state)


@pytest.mark.parametrize("reference", [torch.sparse.mm, None])
def test_a_sparse_operand_passes_through(reference):
    def kernel(factor):
        return lambda a, b: torch.sparse.mm(a, skewed(b, factor))

    inputs = torch.randn(4, 5).relu().to_sparse(), torch.randn(5, 3)
    result = gradcheck.assert_correct(kernel(1), inputs, reference=reference)
    assert result.not_checked == ("the gradient of a (sparse)",)
    assert failing(gradcheck.check(kernel(1.01), inputs, reference=reference)) == ["grad.b"]


@pytest.mark.parametrize("has_reference", [True, False])
@pytest.mark.parametrize("name", CONVERT)
def test_complex_gradients_follow_each_frameworks_convention(name, has_reference):
    def square(z):
        return z * z

    def kernel(conjugates):
        def slope(z):
            return 2 * z.conj() if conjugates else 2 * z

        if name == "torch":
            return with_backward(square, lambda g, z: g * slope(z))
        if name == "jax":
            function = jax.custom_vjp(square)
            function.defvjp(lambda z: (z * z, z), lambda z, g: (g * slope(z),))
            return function

        class Square(paddle.autograd.PyLayer):
            forward = staticmethod(lambda ctx, z: ctx.save_for_backward(z) or z * z)
            backward = staticmethod(lambda ctx, g: g * slope(ctx.saved_tensor()[0]))

        return Square.apply

    z, upstream = map(CONVERT[name], torch.randn(2, 5, dtype=torch.complex64))
    how = {"reference": square if has_reference else None, "grad_outputs": upstream}
    gradcheck.assert_correct(kernel(name != "jax"), z, **how)
    assert len(failing(gradcheck.check(kernel(name == "jax"), z, **how))) == 1


def test_a_complex_upstream_gradient_arrives_as_it_was_given():
    seen = []
    upstream = jnp.asarray([1 + 2j, 3 - 1j], "complex64")
    function = jax.custom_vjp(lambda z: z)
    function.defvjp(lambda z: (z, None), lambda _, g: (seen.append(g.tolist()) or g,))
    gradcheck.assert_correct(function, upstream * 1j, grad_outputs=upstream)
    assert upstream.tolist() in seen and upstream.conj().tolist() not in seen


def test_a_conjugate_view_stays_one():
    def ignores_flag(z):
        return (z.conj() if z.is_conj() else z) * 2

    z = torch.randn(3, 4, dtype=torch.complex128).T
    gradcheck.assert_correct(ignores_flag, z, reference=lambda z: z * 2, order=2)
    assert "y" in failing(gradcheck.check(ignores_flag, z.conj(), reference=lambda z: z * 2))
    assert gradcheck.explore(torch.exp, z, reference=torch.exp, count=4).ok


X = torch.ones(2)


@pytest.mark.parametrize(
    ("inputs", "options", "error", "text"),
    [
        ((X, X * 1j), {"op": "add"}, TypeError, "y is complex|b is complex"),
        ((X, {"b": X}), {"op": "add"}, TypeError, "give reference="),
        ((X, X.to_sparse()), {"wrt": [1]}, TypeError, "wrt: b is sparse.*make its values an input"),
        ((X, X.to("meta")), {}, TypeError, "b: it has no values"),
        ((X, [X.to(torch.float8_e5m2fnuz)]), {}, TypeError, r"b\[0\]: float8_e5m2fnuz"),
        ((X, X), {"mutates": ["c"]}, ValueError, r"'c' is not among the inputs \(a, b\)"),
        ((X, X), {"mutates": [2]}, ValueError, "mutates: 2 is not a tensor"),
        ((X, X), {"grad_outputs": X[:1]}, ValueError, r"shape \[1\] for y, which has shape \[2\]"),
        ((X, X), {"grad_outputs": X[None], "op": "add"}, gradcheck.Error, "for y, which has shape"),
        ((X, X), {"grad_outputs": (X, X)}, TypeError, "nest it as the function's result is"),
        ((X, X), {"grad_outputs": [1.0]}, TypeError, r"grad_outputs\[0\] must be a floating"),
        ((X, X), {"kwargs": [X]}, TypeError, "kwargs must be a dict"),
        ((X, X), {"name": ""}, TypeError, "name must be"),
    ],
)
def test_an_argument_that_cannot_be_handled_is_named(inputs, options, error, text):
    with pytest.raises(error, match=text):
        gradcheck.check(lambda a, b: a + b, inputs, **options)
