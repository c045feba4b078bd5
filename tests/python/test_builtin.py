"""The frameworks as devices. GRADCHECK_SEEDS=20 repeats the required cases under more seeds."""

import json
import os
from pathlib import Path

import pytest
from gradcheck.testing import spec_tests

HERE = Path(__file__).parent
REQUIRED = "@shipped/required"
WIDE = ["fp64", "fp32"]

# Compiling each primitive for each shape is nearly all of JAX's time, and this quarters it.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
)

# What fails among the required cases, by op and dtype. docs/defects.md has each.
PADDLE_DEFECTS = {("rrelu", "fp64")}
STATIC_DEFECTS = {(op, "bf16") for op in ("graph", "conv2d", "depthwise_conv2d")}
JAX_DEFECTS = {(op, dtype) for op in ("expand", "graph") for dtype in ("fp16", "bf16")}


def failing(results):
    return {(one["op"], one["dtype"]) for one in results if one["status"] in ("fail", "crash")}


def count(results, status):
    return sum(result["status"] == status for result in results if result["dtype"])


@pytest.mark.parametrize("device", ["torch", "jax"])
def test_required_cases_pass_in_full(device):
    for seed in range(int(os.environ.get("GRADCHECK_SEEDS", 1))):
        # One worker serves every seed, so JAX compiles once.
        test = spec_tests(REQUIRED, device=device, dtypes=WIDE, seed=seed, strict=True)
        ids = test.pytestmark[0].kwargs["ids"]
        assert len(ids) == 78
        for case, name in enumerate(ids):
            if name != "expand/given_upstream":  # It is in bf16 only.
                test(case)


def test_required_cases_in_16_bits_on_torch(run):
    results = run(REQUIRED, "--device=torch", "--dtype=fp16", "--dtype=bf16")
    assert count(results, "pass") > 120


def test_required_cases_in_bf16_on_jax(run):
    results = run(REQUIRED, "--device=jax", "--dtype=bf16", status=1)
    assert failing(results) <= JAX_DEFECTS
    assert count(results, "pass") > 60


@pytest.mark.parametrize(
    ("device", "dtype", "verdict", "case"),
    [
        # x + 3 rounds onto the kink.
        ("jax", "bf16", "pass", {"op": "hardswish", "inputs": {"x": {"values": [2.984375]}}}),
        # The shares of the two directions are summed apart, and cancel.
        (
            "torch",
            "fp16",
            "inconclusive",
            {
                "op": "mse_loss",
                "inputs": {"x": {"shape": [1025], "uniform": [2, 3]}, "target": {"shape": [1025]}},
                "directions": {name: {"uniform": [0.24, 0.25]} for name in ("x", "target")},
            },
        ),
    ],
)
def test_a_customary_rounding_is_no_failure(run, write, device, dtype, verdict, case):
    spec = write("case.json", [{"name": "c", "dtypes": [dtype], **case}])
    if verdict == "pass":
        assert [result["status"] for result in run(spec, "--device", device)] == ["pass"]
    else:
        assert f"(1 {verdict};" in run(spec, "--device", device, status=2)


@pytest.mark.parametrize("device", ["paddle", "paddle:static"])
def test_required_cases_on_paddle(run, device):
    results = run(REQUIRED, "--device", device, status=1)
    assert failing(results) - (STATIC_DEFECTS if "static" in device else set()) == PADDLE_DEFECTS
    assert count(results, "pass") > 140


@pytest.mark.parametrize("device", ["torch:compile", "jax:jit"])
def test_compiled_modes(run, device):
    (result,) = [
        one
        for one in run(REQUIRED, "--device", device, "--dtype=fp32", "--filter=rrelu/eval")
        if one["dtype"]
    ]
    passed = [tensor["name"] for tensor in result["tensors"] if tensor["status"] == "pass"]
    assert passed[:2] == ["y", "grad.x"]


@pytest.mark.parametrize("device", ["torch", "jax", "paddle"])
def test_each_defect_reproduces(run, device):
    spec = HERE / "defects.json"
    cases = [one for one in json.loads(spec.read_text())["cases"] if device in one["tags"]]
    results = run(spec, "--device=cpu", "--device", device, "--tag", device, status=1)
    assert [one["status"] == "pass" for one in results] == [True, False] * len(cases)
    assert len(failing(results)) > 0 and count(results, "unsupported") == 0
    table = (HERE.parents[1] / "docs/defects.md").read_text()
    assert all(f"`{one['name']}`" in table for one in cases)


@pytest.mark.parametrize("device", ["torch", "jax", "paddle"])
def test_every_op_is_mapped(device, root):
    from gradcheck import _builtin

    shipped = {path.stem for path in (root / "specs/ops").glob("*.json")}
    assert set(_builtin.server(device).info()["ops"]) == shipped


def test_the_catalogue_in_fp32_fails_on_torch_only_by_its_defects(run):
    results = run("@shipped/ops", "--device=torch", "--dtype=fp32", status=1)
    assert {one["case"] for one in results if one["status"] in ("fail", "crash")} == {
        *(f"{op}/no_weight" for op in ("batch_norm", "group_norm", "layer_norm")),
        *(f"{op}/special_values" for op in ("mish", "pow")),
        "embedding/small[inputs.ids.shape=[0]]",
    }
    assert count(results, "pass") > 1000


def test_the_budget_admits_torchs_formulas_for_prod_and_rope(run, root):
    results = run(root / "specs/ops/prod.json", root / "specs/ops/rope.json", "--device=torch")
    assert count(results, "pass") > 100
