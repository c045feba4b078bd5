"""Uses every name and keyword of the first release. It must always pass, so never edit it."""

import json

import gradcheck
import pytest
import torch
from gradcheck.testing import spec_tests

X = torch.linspace(-2, 2, 24).reshape(4, 6)
OPTIONS = {"order": 2, "wrt": [0], "policy": {"orders": [2], "tier": "eager"}, "seed": 3}


def softmax(x):
    return torch.softmax(x, -1)


def plain(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def steep(x):
    return softmax(x + 0.1 * (x - x.detach()))


forms = pytest.mark.parametrize(
    "form", [{"op": "softmax", "attrs": {"axis": -1}}, {"reference": plain}, {}]
)


@forms
def test_a_right_function(form):
    result = gradcheck.assert_correct(function=softmax, inputs=(X,), **form, **OPTIONS)
    assert isinstance(result, gradcheck.Result)
    assert (bool(result), result.ok, result.status) == (True, True, "pass")
    assert {"grad.x", "grad2.x"} <= {tensor.name for tensor in result.tensors}
    grad = result["grad.x"]
    assert (grad.order, grad.status, grad.elements, grad.failed) == (1, "pass", 24, 0)
    assert 0 < grad.sensitivity < 0.1


@forms
def test_a_wrong_function(form, tmp_path):
    with pytest.raises(AssertionError, match="grad.x"):
        gradcheck.assert_correct(steep, (X,), **form)
    result = gradcheck.check(function=steep, inputs=(X,), **form, **OPTIONS)
    assert (bool(result), result.status) == (False, "fail")
    grad = result["grad.x"]
    assert isinstance(grad, gradcheck.TensorResult)
    assert 0 < grad.failed <= grad.compared
    assert all(isinstance(it, str) for it in [result.message, grad.message, grad.oracle])
    assert all(isinstance(it, str) for it in grad.diagnosis)
    worst = grad.worst
    assert isinstance(worst, gradcheck.Element)
    assert len(worst.index) == 2
    assert abs(worst.got - worst.want) > worst.budget
    assert worst.budget_used > 1
    result.save_json(tmp_path / "report.json")
    result.save_html(tmp_path / "report.html")
    result.save_spec(tmp_path / "spec.json")
    assert json.loads((tmp_path / "report.json").read_text())["summary"]["fail"] == 1
    assert len(json.loads((tmp_path / "spec.json").read_text())["cases"]) == 1


def test_explore():
    found = gradcheck.explore(softmax, (X,), reference=plain, count=3, seconds=None, **OPTIONS)
    assert isinstance(found, gradcheck.Exploration)
    assert (bool(found), found.ok, found.cases, found.failures) == (True, True, 3, ())
    found = gradcheck.explore(steep, (X,), op="softmax", attrs={"axis": -1}, count=3)
    assert found.failures[0].status == "fail"


def test_an_error():
    with pytest.raises(gradcheck.Error):
        gradcheck.check(softmax, (X,), op="no_such_op")


@pytest.mark.parametrize("kind", [gradcheck.JaxDevice, gradcheck.PaddleDevice])
def test_other_devices(kind):
    assert kind("other", policy="eager", place="cpu").name == "other"


device = gradcheck.TorchDevice(name="mine", policy="eager", place="cpu")


@device.op("leaky_relu", dtypes=["fp32"], order=1, strides=False, tensor_attrs=False)
def kernel(x, *, slope):
    return torch.nn.functional.leaky_relu(x, slope)


test_specs = spec_tests(
    "@shipped/ops/leaky_relu.json",
    device=device,
    dtypes=["fp32"],
    order=1,
    oracle="precise",
    policy="eager",
    seed=1,
    strict=False,
)
