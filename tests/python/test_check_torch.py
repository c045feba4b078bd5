"""`gradcheck.check` on PyTorch."""

import json
import random
import re
import runpy
import traceback

import gradcheck
import numpy as np
import pytest
import torch
import torch.nn.functional as F

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
FORMS = {"op": {"op": "tanh"}, "reference": {"reference": torch.tanh}, "fd": {}}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tanh_with(backward):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = torch.tanh(x)
            ctx.save_for_backward(y)
            return y

    Tanh.backward = staticmethod(backward)
    return Tanh.apply


def scaled_tanh(factor):
    return tanh_with(lambda ctx, g: factor * g * (1 - ctx.saved_tensors[0] ** 2))


def statuses(result):
    return {tensor.name: tensor.status for tensor in result.tensors}


@every_form
@pytest.mark.parametrize("dtype", DTYPES[:2], ids=str)
def test_one_percent_shows_on_a_large_tensor(form, dtype):
    x = torch.randn(100_000, dtype=dtype)
    right = gradcheck.assert_correct(torch.tanh, (x,), **form)
    assert right["grad.x"].sensitivity < 0.01
    assert "sensitivity" in str(right)
    wrong = gradcheck.check(scaled_tanh(1.01), (x,), **form)
    assert (wrong.ok, wrong.status, wrong["grad.x"].status) == (False, "fail", "fail")


@every_form
@every_dtype
def test_second_order(form, dtype):
    x = torch.randn(6, 8, dtype=dtype)
    options = {"order": 2, "policy": "eager", **form}
    right = statuses(gradcheck.check(torch.tanh, (x,), **options))
    second = "inconclusive" if (form, dtype) == ({}, torch.bfloat16) else "pass"
    assert [right[name] for name in ("grad.x", "grad2.x", "jvp.y")] == ["pass", second, "pass"]
    lacks_term = tanh_with(lambda ctx, g: g * (1 - ctx.saved_tensors[0].detach() ** 2))
    found = statuses(gradcheck.check(lacks_term, (x,), **options))
    assert (found["grad.x"], found["grad2.x"]) == ("pass", "fail")


@every_form
@pytest.mark.parametrize(
    "backward",
    [
        torch.autograd.function.once_differentiable(
            lambda ctx, g: g * (1 - ctx.saved_tensors[0] ** 2)
        ),
        lambda ctx, g: (g * (1 - ctx.saved_tensors[0] ** 2)).detach(),
        lambda ctx, g: torch.tensor(g.numpy() * (1 - ctx.saved_tensors[0].detach().numpy() ** 2)),
    ],
    ids=["marked", "detached", "numpy"],
)
def test_a_backward_that_cannot_be_differentiated_is_not_wrong(form, backward):
    result = gradcheck.check(tanh_with(backward), (torch.randn(5),), order=2, **form)
    assert (result["grad.x"].status, result["grad2.x"].status) == ("pass", "unsupported")
    assert not result.ok
    assert "cannot be differentiated" in str(result)


def block(x, w, ids, scale):
    hidden = F.layer_norm(F.leaky_relu(x @ w, 0.3), [w.shape[1]]) * scale
    return F.softmax(hidden, -1), hidden.argmax(-1), F.cross_entropy(hidden, ids)


@every_dtype
@pytest.mark.parametrize("reference", [block, None], ids=["reference", "fd"])
def test_several_inputs_and_outputs(dtype, reference):
    inputs = (torch.randn(5, 6).to(dtype), torch.randn(7, 6).to(dtype).T, torch.arange(5), 0.5)
    result = gradcheck.check(block, inputs, reference=reference, order=2)
    names = "y[0] y[1] grad.x grad.w grad2.x grad2.w jvp.y[0] jvp.y[1]".split()
    names[2:2] = ["int_y"] if reference else []
    assert list(statuses(result)) == names
    for tensor in result.tensors:
        swamped = dtype.itemsize == 2 and re.search("too (large|coarse)", tensor.message)
        judged = "unsupported" if tensor.order == 0 and not reference else "pass"
        assert tensor.status == ("inconclusive" if swamped else judged), result
    assert result["grad.x"].compared == 30


@every_dtype
def test_a_fused_kernel_passes_against_its_plain_version(dtype):
    def plain(q, k, v):
        return torch.softmax(q @ k.mT / 4, -1) @ v

    inputs = [torch.randn(1, 2, 24, 16, dtype=dtype) for _ in range(3)]
    result = gradcheck.check(F.scaled_dot_product_attention, inputs, reference=plain)
    assert result.ok, result
    assert result["y"].oracle == "shadow"


def test_a_reference_may_cast_and_hold_parameters():
    layer = torch.nn.Linear(300, 4)
    result = gradcheck.check(layer, (torch.randn(3, 300),), reference=lambda x: layer(x.float()))
    assert result.ok, result
    assert layer.weight.grad is None


@pytest.mark.parametrize(
    "form", [{"reference": torch.relu}, {}, {"op": "relu"}], ids=["reference", "fd", "op"]
)
def test_either_side_of_a_kink_is_right(form):
    x = torch.tensor([0.0, 1e-9, -1e-9, 0.5, -0.5])
    gradcheck.assert_correct(lambda x: torch.where(x >= 0, x, 0), (x,), **form)


def test_probes_may_leave_the_domain():
    x = torch.tensor([1e-3, 0.5, 0.999], dtype=torch.float64)
    gradcheck.assert_correct(lambda x: F.binary_cross_entropy(x, torch.ones_like(x)), (x,))


def test_lists_absent_inputs_and_wrt():
    a, b = torch.randn(2, 3), torch.randn(2, 4)
    joined = {"op": "concat", "attrs": {"axis": -1}}
    gradcheck.assert_correct(lambda parts: torch.cat(parts, 1), ([a, b],), **joined)
    result = gradcheck.assert_correct(lambda a, b: torch.cat([a, b], 1), (a, b), wrt=[1], **joined)
    assert list(statuses(result)) == ["y", "grad.x[1]"]
    bias = torch.randn(3)
    result = gradcheck.assert_correct(
        lambda x, weight, bias: F.layer_norm(x, [3], weight, bias),
        (a, None, bias),
        op="layer_norm",
        wrt=bias,
    )
    assert list(statuses(result)) == ["y", "grad.bias"]


def test_wider_inputs_keep_their_dtype():
    def scale(x, weight):
        assert (x.dtype, weight.dtype) == (torch.bfloat16, torch.float32)
        return x * weight

    gradcheck.assert_correct(scale, (torch.randn(9).bfloat16(), torch.randn(9)), op="mul")


@every_form
def test_the_function_gets_the_callers_strides(form):
    def ignores_strides(x):
        return torch.tanh(x.as_strided(x.shape, (x.shape[1], 1)))

    x = torch.randn(4, 6)
    assert gradcheck.check(ignores_strides, (x,), **form).ok
    assert gradcheck.check(torch.tanh, (x[:1].expand(3, 6),), **form).ok
    seen = set()
    assert gradcheck.check(lambda x: seen.add(x.stride()) or x.tanh(), (x[1:, :4],), **form).ok
    assert seen == {(6, 1)}
    if form:
        assert gradcheck.check(ignores_strides, (x.T,), **form).status == "fail"


def test_drawn_data_shows_what_the_callers_hides(tmp_path, run):
    result = gradcheck.check(lambda x: x.clone(), (torch.zeros(8),), op="tanh")
    assert result.status == "fail"
    result.save_spec(tmp_path / "replay.json")
    assert [one["status"] for one in run("replay.json")] == ["pass"]


@every_form
def test_the_callers_state_is_left_alone(form):
    def untidy(x):
        random.random(), np.random.rand(), torch.rand(1)
        return torch.tanh(x)

    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    x = torch.randn(4, requires_grad=True)
    x.grad = torch.ones(4)
    values, before = x.detach().clone(), state()
    with torch.no_grad():
        gradcheck.assert_correct(untidy, (x,), order=2, **form)
    assert state() == before
    assert torch.equal(x, values) and torch.equal(x.grad, torch.ones(4))
    assert torch.get_default_dtype() == torch.float32


def test_dropout_draws_the_same_for_every_probe():
    gradcheck.assert_correct(F.dropout, (torch.randn(20),))


def test_an_overwritten_upstream_gradient_fails():
    overwrites = tanh_with(lambda ctx, g: g.mul_(1 - ctx.saved_tensors[0] ** 2))
    assert "modified" in str(gradcheck.check(overwrites, (torch.randn(4),), op="tanh"))


@every_form
def test_an_exception_keeps_its_traceback(form):
    def broken_backward(ctx, upstream):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine") as caught:
        gradcheck.check(tanh_with(broken_backward), (torch.randn(4),), **form)
    assert traceback.extract_tb(caught.tb)[-1].name == "broken_backward"


def test_a_failure_is_saved_and_replayed(tmp_path, run, write):
    x = torch.randn(3, 5).T
    with pytest.raises(AssertionError, match=r"(?s)grad\.x: 15 of 15.*got .*want "):
        gradcheck.assert_correct(lambda x: 2 * x.tanh() - x.tanh().detach(), (x,), op="tanh")
    result = gradcheck.check(lambda x: 2 * x.tanh() - x.tanh().detach(), (x,), op="tanh", seed=7)
    result.save_json(tmp_path / "report.json")
    result.save_html(tmp_path / "report.html")
    result.save_spec(tmp_path / "replay.json")
    assert "check/lambda" in (tmp_path / "report.html").read_text()
    saved = json.loads((tmp_path / "report.json").read_text())["results"][0]
    write(
        "mine.py",
        "import gradcheck\n"
        "device = gradcheck.TorchDevice('mine')\n"
        "device.op('tanh')(lambda x: 2 * x.tanh() - x.tanh().detach())\n",
    )
    (replayed,) = run("replay.json", "--device=mine.py", status=1)
    assert replayed["tensors"][1]["worst"] == saved["tensors"][1]["worst"]


def test_a_wrong_shape_is_named():
    result = gradcheck.check(lambda x: x.tanh()[1:], (torch.randn(4),), op="tanh")
    assert not result.ok
    assert "shape [3] instead of [4]" in result.message


@pytest.mark.parametrize(
    ("inputs", "options", "error", "text"),
    [
        ((torch.ones(2),), {"op": "tnah"}, gradcheck.Error, "did you mean 'tanh'"),
        ((torch.ones(2),), {"op": "softmax", "attrs": {"axsi": 0}}, gradcheck.Error, "'axis'"),
        ((torch.ones(2),), {"policy": "sloppy"}, gradcheck.Error, "sloppy"),
        ((torch.ones(2),), {"wrt": ["z"]}, gradcheck.Error, "z"),
        ((torch.ones(2),), {"reference": torch.sum}, gradcheck.Error, "shapes"),
        ((torch.ones(2),), {"order": 4}, ValueError, "order"),
        ((torch.ones(2), 0), {"op": "tanh"}, TypeError, "attrs="),
        ((torch.arange(2),), {}, TypeError, "floating"),
        ((torch.ones(2) * 1j,), {"op": "tanh"}, TypeError, "complex"),
        ((np.ones(2),), {}, TypeError, "ndarray"),
    ],
)
def test_bad_arguments_name_their_cause(inputs, options, error, text):
    with pytest.raises(error, match=text):
        gradcheck.check(torch.tanh, inputs, **options)


@every_form
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_tensors_are_checked_where_they_are(form):
    def on_gpu(x):
        assert x.is_cuda
        return torch.tanh(x)

    gradcheck.assert_correct(on_gpu, (torch.randn(40, device="cuda"),), **form)


def test_the_example_finds_its_bug(root, capsys):
    runpy.run_path(root / "examples/python/find_the_bug.py")
    printed = capsys.readouterr().out
    assert printed.count("FAIL") == 3
    assert printed.count("grad.weight: pass") == 3
