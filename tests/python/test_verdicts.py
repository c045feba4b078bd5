"""A pass of `gradcheck.check` is about the caller's own data, and says what it left out."""

import json

import gradcheck
import pytest
import torch
import torch.nn.functional as F


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


def findings(result):
    return [text for tensor in result.tensors for text in tensor.diagnosis]


def test_drawn_data_does_not_lift_an_inconclusive():
    x = torch.tensor([3e8, 1.0, -3e8])
    result = gradcheck.check(torch.sum, (x,), op="sum")
    assert (result.status, result["y"].status, result.ok) == ("inconclusive", "inconclusive", False)


@pytest.mark.parametrize("repeats", [1, 4], ids=["distinct_rows", "repeated_rows"])
def test_a_one_pass_variance_fails_on_the_callers_offset_data(repeats):
    def one_pass(x, weight):
        variance = x.square().mean(-1, keepdim=True) - x.mean(-1, keepdim=True).square()
        return (x - x.mean(-1, keepdim=True)) * (variance + 1e-5).rsqrt() * weight

    inputs = (torch.randn(4, 2048) + 500).repeat(repeats, 1), torch.ones(2048)
    assert gradcheck.check(lambda x, w: F.layer_norm(x, [2048], w), inputs, op="layer_norm").ok
    result = gradcheck.check(one_pass, inputs, op="layer_norm")
    assert result["y"].status == "fail"
    assert "drawn" not in result.message


def test_sensitivity_is_not_that_of_drawn_data():
    def sensitivity(offset):
        x = torch.randn(8, 256) + offset
        return gradcheck.check(lambda x: F.layer_norm(x, [256]), (x,), op="layer_norm")[
            "y"
        ].sensitivity

    assert sensitivity(1000) > 100 * sensitivity(0)


def test_what_was_left_out_is_named():
    x = torch.randn(4, 8)
    extra = gradcheck.check(lambda x: (x.tanh(), x.sum()), (x,), op="tanh")
    assert (extra.ok, extra.not_checked) == (True, ("output 1 (tanh has no such output)",))
    indices = gradcheck.check(lambda x: (x.argmax(), x.tanh()), (x,))
    assert "not checked" in str(indices)
    assert indices.not_checked == ("output 0 (it is not floating-point)",)
    assert gradcheck.check(torch.tanh, (x,), op="tanh").not_checked == ()


def test_a_function_may_refuse_other_data_aloud():
    def only_large(x):
        assert x.min() > 2, "too small"
        return x.log()

    result = gradcheck.check(only_large, (torch.rand(8) + 3,), op="log")
    assert result.ok
    assert result.not_checked == ("a run on drawn data (AssertionError: too small)",)


@pytest.mark.parametrize("count", [300, 1001])
def test_a_loss_may_save_its_whole_gradient(count):
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, target):
            difference = x.float() - target.float()
            ctx.save_for_backward((2 * difference / count).to(x.dtype))
            return difference.square().mean().to(x.dtype)

        @staticmethod
        def backward(ctx, upstream):
            return ctx.saved_tensors[0] * upstream, None

    for dtype in (torch.float16, torch.bfloat16):
        inputs = [(0.1 * torch.randn(count)).to(dtype) for _ in range(2)]
        assert gradcheck.check(Loss.apply, inputs, op="mse_loss", wrt=[0]).ok
        strict = gradcheck.check(Loss.apply, inputs, op="mse_loss", wrt=[0], policy="strict")
        assert strict.status == "fail"


KERNELS = """
import gradcheck, torch

def truncated(x):
    return (x.float().view(torch.int32) & -8192).view(torch.float32)

def linear(x, w):
    return truncated(x) @ truncated(w).T

def sum(x):
    total = torch.zeros_like(x[0])
    for row in x:
        total = total + row
    return total

def silu(x):
    return x * (1 / (1 + (-x).exp()))
"""


@pytest.mark.parametrize(
    ("op", "shapes", "dtype", "options", "words"),
    [
        ("linear", [(16, 64), (8, 64)], "fp32", {}, "TF32 inside fp32"),
        ("sum", [(300, 16)], "bf16", {"attrs": {"axis": 0}}, "kept in bf16"),
        ("silu", [(32, 32)], "fp16", {"policy": "strict"}, "would pass at tier"),
    ],
)
def test_the_diagnosis_is_that_of_a_file_of_kernels(
    op, shapes, dtype, options, words, write, run, tmp_path
):
    kernels = {}
    exec(KERNELS, kernels)
    kind = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[dtype]
    inputs = [torch.randn(shape).to(kind) for shape in shapes]
    result = gradcheck.check(kernels[op], inputs, op=op, order=0, **options)
    assert words in findings(result)[0]
    result.save_spec(tmp_path / "replay.json")
    wrapper = "lambda x, axis: sum(x)" if op == "sum" else op
    write(
        "mine.py",
        f"{KERNELS}\ndevice = gradcheck.TorchDevice('mine')\ndevice.op('{op}')({wrapper})",
    )
    (replayed,) = run("replay.json", "--device=mine.py", status=1)
    as_flags = [text.replace('policy="tf32"', "--policy tf32") for text in findings(result)]
    assert [it["text"] for it in replayed["tensors"][0]["diagnosis"]] == as_flags


def test_a_count_that_overflows_is_not_blamed_on_zeros():
    result = gradcheck.check(
        lambda x: x.exp() / x.exp().sum(), (torch.zeros(70_000).half(),), op="softmax", order=0
    )
    assert result.status == "fail"
    assert "leaves the range of fp16" in findings(result)[0]


def test_a_tie_has_no_wanted_value(tmp_path):
    result = gradcheck.check(
        lambda x: x.sum() - x.sum().detach() + x.max().detach(), (torch.ones(4),), op="max"
    )
    result.save_json(tmp_path / "report.json")
    assert (
        json.loads((tmp_path / "report.json").read_text())["results"][0]["tensors"][1]["rule"]
        == "tie"
    )
    assert "want" not in str(result)


def test_a_returned_float_is_named_as_not_checked():
    result = gradcheck.check(lambda x: (x.tanh(), x.sum().item()), (torch.randn(8),), op="tanh")
    assert result.status == "pass"
    assert "output 1 (it is not a tensor)" in result.not_checked
