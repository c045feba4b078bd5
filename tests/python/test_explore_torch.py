"""`gradcheck.explore` on PyTorch."""

import gradcheck
import pytest
import torch
from faulty import failing, with_backward

FORMS = {"op": {"op": "tanh"}, "reference": {"reference": torch.tanh}, "fd": {}}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


class TanhWithoutTail(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.tanh())
        return y

    @staticmethod
    def backward(ctx, gy):
        (y,) = ctx.saved_tensors
        grad = gy * (1 - y * y)
        grad[..., grad.shape[-1] // 8 * 8 :] = 0
        return grad


@every_form
def test_a_right_function_passes(form):
    found = gradcheck.explore(torch.tanh, (torch.randn(3, 8),), count=20, **form)
    assert found.ok, found
    assert found.cases == 20


@every_form
def test_a_fault_that_the_example_hides_is_found(form, tmp_path, run):
    example = (torch.randn(3, 8),)
    assert gradcheck.check(TanhWithoutTail.apply, example, **form)
    found = gradcheck.explore(TanhWithoutTail.apply, example, count=8, **form)
    assert not found
    [failure] = found.failures
    assert failure["grad.x"].status == "fail"
    assert "no multiple of 8" in str(found)
    if "op" in form:
        failure.save_spec(tmp_path / "small.json")
        assert run("small.json")[0]["status"] == "pass"


def test_sizes_that_the_function_refuses_are_passed_over():
    weight = torch.randn(5, 4, dtype=torch.float64)
    example = (torch.randn(3, 5, dtype=torch.float64),)
    assert gradcheck.explore(lambda x: x @ weight, example, count=10).ok


def test_it_finds_a_backward_that_misreads_a_transposed_upstream_gradient():
    def backward(g, _):
        is_transposed = g.stride() == (1, g.shape[0])
        return -(g.as_strided(g.shape, (g.shape[1], 1)) if is_transposed else g)

    kernel = with_backward(torch.neg, backward)
    assert gradcheck.check(kernel, torch.randn(3, 5), reference=torch.neg).ok
    found = gradcheck.explore(kernel, torch.randn(3, 5), reference=torch.neg, count=60)
    assert len(found.failures) == 1
    assert "upstream gradient" in str(found)


def test_it_tries_other_signs_than_the_examples():
    def largest(x):
        return x.amax(-1)

    def half_log(x):
        return x.abs().sqrt().log()

    x = torch.rand(3, 5)
    found = gradcheck.explore(lambda x: largest(x).clamp(min=0), x, reference=largest, count=80)
    assert found.failures
    # A kernel that has no value for them is taken to have a domain.
    assert gradcheck.explore(lambda x: x.sqrt().log(), x, reference=half_log, count=40).ok


def test_it_takes_modes():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, g: 2 * g)
        jvp = staticmethod(lambda ctx, v: v * (2 if len(v) < 16 else 1))

    found = gradcheck.explore(
        Twice.apply, torch.randn(5), reference=lambda x: x + x, modes=["fwd"], count=20
    )
    assert [failing(one) for one in found.failures] == [["fwd.y"]]
