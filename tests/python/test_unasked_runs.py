"""The runs that every check makes unasked."""

import gradcheck
import pytest
import torch
from faulty import failing, with_backward

FORMS = {"op": {"op": "neg"}, "reference": {"reference": torch.neg}, "fd": {}}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def as_if_dense(g):
    return g.as_strided(g.shape, (g.shape[1], 1))


BACKWARDS = {
    "a slice of a wider one": lambda g, _: -(as_if_dense(g) if g.stride(0) > g.shape[1] else g),
    "expanded from one number": lambda g, _: -(as_if_dense(g) if g.stride(0) == 0 else g),
    "of all ones": lambda g, _: g.clone() if (g == 1).all() else -g,
}


@every_form
@pytest.mark.parametrize("words", BACKWARDS)
def test_a_fault_that_one_upstream_gradient_shows(words, form):
    result = gradcheck.check(with_backward(torch.neg, BACKWARDS[words]), torch.randn(5, 8), **form)
    assert failing(result) == ["grad.x"]
    assert f"{words}: " in result.message


@every_form
def test_other_bits_alone_are_no_fault(form):
    def backward(g, x):
        return g * x.cos() if g.is_contiguous() else (g.double() * x.double().cos()).float()

    form = {key: "sin" if key == "op" else torch.sin for key in form}
    gradcheck.assert_correct(with_backward(torch.sin, backward), torch.randn(5, 8), **form)


@every_form
def test_a_refusal_is_noted(form):
    kernel = with_backward(torch.neg, lambda g, x: -g.view(-1).view(x.shape))
    result = gradcheck.assert_correct(kernel, torch.randn(5, 8), **form)
    (note,) = result.not_checked
    assert "a slice of a wider one" in note and "RuntimeError" in note


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = 2 * x
        return x.square()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.slope.mul_(upstream).clone()


def test_a_backward_that_spoils_what_was_saved():
    how = {"inputs": torch.randn(9), "reference": torch.square}
    result = gradcheck.check(Square.apply, **how)
    assert failing(result) == ["grad.x"]
    assert "second backward over one graph" in result.message and '["saved"]' in result.message
    declared = gradcheck.assert_correct(Square.apply, mutates=["saved"], **how)
    assert declared.not_checked == ("a second backward over one graph (mutates= allows a write)",)


def test_a_result_that_is_cached():
    forwards, slopes = {}, {}
    stale = with_backward(
        lambda x: forwards.setdefault(x.shape, x.sin()).clone(), lambda g, x: g * x.cos()
    )
    result = gradcheck.check(stale, torch.randn(9), reference=torch.sin)
    assert failing(result) == ["y"] and "earlier call on other data" in result.message
    stale = with_backward(torch.sin, lambda g, x: g * slopes.setdefault(x.shape, x.cos()))
    assert failing(gradcheck.check(stale, torch.randn(9), reference=torch.sin)) == ["grad.x"]


def test_a_function_that_refuses_other_data():
    x = torch.randn(9)

    def fussy(given):
        assert torch.equal(given, x)
        return given.sin()

    (note,) = gradcheck.assert_correct(fussy, x, reference=torch.sin).not_checked
    assert note.startswith("a first call on other data")


@pytest.mark.parametrize("has_run", [False, True])
def test_a_compiled_function(has_run):
    def plain(x):
        return (x * 2).sin().exp() * x

    torch.compiler.reset()
    compiled, x = torch.compile(plain, backend="aot_eager"), torch.randn(9)
    if has_run:
        compiled(x.clone().requires_grad_()).sum().backward()
    result = gradcheck.assert_correct(compiled, x, reference=plain)
    assert (
        result.not_checked == ("a second backward over one graph (the first frees it)",) * has_run
    )
