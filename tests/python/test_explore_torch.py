"""`gradcheck.explore` on PyTorch."""

import gradcheck
import pytest
import torch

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
