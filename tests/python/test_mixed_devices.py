"""Files of kernels and the frameworks, on calls whose tensors have several dtypes."""

import json

import gradcheck
import pytest
from gradcheck import _calls, _frameworks

KERNELS = """
import gradcheck, torch

device = gradcheck.TorchDevice("mine")

@device.op("tanh")
def tanh(x):
    raise SystemExit("it was handed a mixed call")

@device.op("rms_norm", dtypes=["bf16"], order=1, mixed={"weight": "float32"})
def rms_norm(x, weight, *, eps):
    assert (x.dtype, weight.dtype) == (torch.bfloat16, torch.float32)
    return torch.rms_norm(x.float(), x.shape[-1:], weight, eps).to(x.dtype)

@device.op("sum", order=1, mixed=True)
def total(x, *, axis, out_dtype):
    return x.sum(axis, dtype=out_dtype)

@device.op("mean", order=0, mixed=True)
def mean_through_16_bits(x, *, axis, out_dtype):
    return x.mean(axis).to(out_dtype)

@device.op("neg", order=0, mixed={"y": ["float8_e4m3fn", "e5m2"]})
def neg(x, *, out_dtype, fp8_overflow):
    limit = torch.finfo(out_dtype).max if fp8_overflow == "saturate" else torch.inf
    return (-x).clamp(-limit, limit).to(out_dtype)

@device.op("halves", order=0, mixed={"x": "e4m3"})
def halves(x):
    assert x.dtype == torch.float8_e4m3fn
    return x.float()[:2]
"""


def case(name, op, y=None, working="bf16", order=1, attrs=None, **inputs):
    """An input is a shape and perhaps a dtype, or a spec's tensor."""
    tensors = {
        port: given
        if isinstance(given, dict)
        else dict(zip(("shape", "dtype"), given, strict=False))
        for port, given in inputs.items()
    }
    result = {"output_dtypes": {"y": y}} if y else {}
    fields = {"inputs": tensors, "attrs": attrs or {}, "dtypes": [working], "order": order}
    return {"name": name, "op": op, **fields, **result}


def verdicts(results):
    return {one["case"].rpartition("/")[2]: one["status"] for one in results}


def policy(write, overflow):
    rules = {"kind": "policy", "rules": [{"fp8_overflow": overflow}]}
    return "--policy", write("policy.json", json.dumps(rules))


def test_a_file_gets_only_the_signatures_that_it_declares(run, write):
    cases = [
        case("undeclared", "tanh", "fp32", x=[[4]]),
        case("declared", "rms_norm", x=[[4, 32]], weight=[[32], "fp32"]),
        case("narrow_weight", "rms_norm", x=[[4, 32]], weight=[[32]]),
        case("wide_result", "rms_norm", "fp32", x=[[4, 32]], weight=[[32], "fp32"]),
        case("any", "sum", "fp32", attrs={"axis": 1}, x=[[64, 32]]),
        case("wrong", "mean", "fp32", order=0, attrs={"axis": 1}, x=[[64, 32]]),
        case("saturated", "neg", "e4m3", order=0, x={"values": [1.1, 1000, -1000]}),
        case("own", "halves", working="fp32", x=[[4], "e4m3"]),
    ]
    device = write("mine.py", KERNELS)
    results = run(write("c.json", cases), "--device", device, *policy(write, "saturate"), status=1)
    own = results.pop()
    assert verdicts(results) == {
        "undeclared": "unsupported",
        "declared": "pass",
        "narrow_weight": "unsupported",
        "wide_result": "unsupported",
        "any": "pass",
        "wrong": "fail",
        "saturated": "pass",
    }
    assert "not declared for mixed dtypes, here x bf16 -> y fp32" in json.dumps(results[0])
    assert "declared for weight in fp32, not bf16" in json.dumps(results[2])
    assert "declared for y in bf16, not fp32" in json.dumps(results[3])
    assert own["tensors"][0]["shape"] == [2]


def test_a_declared_dtype_must_exist():
    with pytest.raises(gradcheck.Error, match="unknown dtype 'fp4'"):
        gradcheck.TorchDevice("mine").op("neg", mixed={"x": "fp4"})


@pytest.mark.parametrize("name", ["torch", "jax", "paddle"])
@pytest.mark.parametrize("dtype", _calls.FP8)
@pytest.mark.parametrize("strides", [[16, 1], [1, 17]])
def test_every_bit_pattern_of_fp8_goes_to_a_framework_and_back(name, dtype, strides):
    framework = _frameworks.load(name)
    (given, _owner), (taken, _other) = (_calls.allocate(dtype, [16, 16]) for _ in range(2))
    given.memory()[:] = range(256)
    tensor = framework.load(given, framework.place("cpu"), _calls.Layout(strides))
    framework.store(tensor, taken)
    assert framework.dtype_of(tensor) == dtype
    assert list(taken.memory()) == list(range(256))


def test_torch_says_which_autocast_is_active():
    import torch

    framework = _frameworks.load("torch")
    with torch.autocast("cpu", torch.float16):
        assert framework.autocast_dtype() == "fp16"
    assert framework.autocast_dtype() is None


SIGNATURES = [
    case("norm", "rms_norm", x=[[4, 32]], weight=[[32], "fp32"]),
    case("autocast", "matmul", a=[[6, 8], "fp32"], b=[[8, 5], "fp32"]),
    case("wide_result", "matmul", "fp32", order=2, a=[[6, 8]], b=[[8, 5]]),
    case("promoted", "mul", "fp32", order=2, a=[[6, 8]], b=[[8], "fp32"]),
    case("scalar", "mul", "fp32", order=2, a=[[6, 8]], b=[[], "fp32"]),
    case("narrow_tensors", "softmax", "bf16", "fp32", 2, x=[[4, 8], "bf16"]),
    case("both_halves", "add", "fp32", "fp16", a=[[8]], b=[[8], "bf16"]),
    case("fp64", "exp", "fp64", "fp32", x=[[8]]),
    case("fp8", "matmul", order=2, a=[[6, 8], "e4m3"], b=[[8, 5], "e5m2"]),
    case("cast", "cast", order=2, attrs={"to": "e4m3"}, x=[[64]]),
]


@pytest.mark.parametrize("device", ["torch", "jax", "jax:jit"])
def test_a_framework_runs_each_kind_of_signature(run, write, device):
    results = run(write("c.json", SIGNATURES), "--device", device, "--strict")
    assert verdicts(results) == {one["name"]: "pass" for one in SIGNATURES}


@pytest.mark.parametrize("device", ["torch", "jax", "paddle"])
@pytest.mark.parametrize("overflow", ["nan", "saturate"])
def test_a_framework_overflows_as_the_policy_asks(run, write, device, overflow):
    large = {"values": [1.1, 1e5, -1e5]}
    cases = [
        case("value", "cast", working="fp32", attrs={"to": "e4m3"}, x=large),
        case("gradient", "cast", working="fp32", attrs={"to": "fp32"}, x=[[3], "e4m3"]),
    ]
    cases[1]["grad_outputs"] = {"y": large}
    spec = write("c.json", cases)
    results = run(spec, "--device=cpu", "--device", device, *policy(write, overflow))
    verdict = "unsupported" if (device, overflow) == ("paddle", "nan") else "pass"
    assert [one["status"] for one in results] == ["pass", verdict] * 2


def test_a_floating_draw_in_another_dtype_is_unsupported(run, write):
    spec = write("c.json", [case("c", "rrelu", "fp32", attrs={"training": True}, x=[[8]])])
    _, result = run(spec, "--device=cpu", "--device=torch")
    assert result["status"] == "unsupported"
    assert "draws in the dtype that it computes in" in json.dumps(result)


@pytest.mark.parametrize(
    ("device", "defects"),
    [
        ("torch", {("layer_norm", "grad.weight"), ("layer_norm", "grad.bias")}),
        ("jax", {("linear", "grad.bias")}),
    ],
)
def test_the_shipped_mixed_cases_fail_only_by_listed_defects(run, device, defects):
    results = run("@shipped/mixed", "--device", device, status=1)
    tensors = [(one["op"], tensor) for one in results for tensor in one["tensors"]]
    assert {(op, one["name"]) for op, one in tensors if one["status"] == "fail"} == defects
    others = {(one["op"], one["status"]) for one in results if one["status"] != "pass"}
    assert others == {(op, "fail") for op, _ in defects}
