"""The shipped plug-ins. `scripts/test devices` builds them; one that is not built is skipped."""

import json
import os
from collections import Counter

import pytest

CONVOLUTIONS = ["@shipped/required/conv.json", "@shipped/required/depthwise_conv2d.json"]
GPU_OPS = {"conv1d", "conv2d", "conv3d", "depthwise_conv2d"}
GPU_OPS |= {"rrelu", "expand", "reverse", "reverse_list"}


def built(gradcheck, device):
    done = gradcheck("devices", device, "--json", status=None)
    if "not part of this build" in done.stderr:
        pytest.skip(f"{device} is not built")
    return done


def op_specs(gradcheck, device):
    ops = json.loads(built(gradcheck, device).stdout)["devices"][0]["ops"]
    return [f"@shipped/ops/{op}.json" for op in ops]


def on_device(report):
    return [it for it in report["results"] if it["device"] not in ("recorded", "reference")]


def tensor_statuses(results):
    return {tensor["status"] for result in results for tensor in result["tensors"]}


def failing_tensors(results):
    return {
        (result["op"], tensor["name"], tensor["rule"])
        for result in results
        for tensor in result["tensors"]
        if tensor["status"] == "fail"
    }


def test_onednn_passes_the_required_convolutions(gradcheck):
    built(gradcheck, "onednn")
    report = gradcheck.report(*CONVOLUTIONS, "--device", "onednn", "--dtype", "fp32", "--strict")
    assert [result["status"] for result in report["results"]] == ["pass"] * 34


def test_onednn_fails_only_by_its_documented_defects(gradcheck):
    specs = op_specs(gradcheck, "onednn")
    defects = gradcheck.root / "tests/devices/onednn_defects.json"
    results = gradcheck.report(defects, "--device", "cpu", "--device", "onednn", status=1)[
        "results"
    ]
    assert {(it["device"], it["status"]) for it in results} == {("cpu", "pass"), ("onednn", "fail")}
    known = failing_tensors(results)

    report = gradcheck.report(*specs, "--device", "onednn", status=None)
    results = on_device(report)
    assert report["summary"]["crash"] == 0
    assert failing_tensors(results) <= known
    assert len({result["op"] for result in results if result["status"] == "pass"}) == len(specs)


def test_onednn_takes_a_broadcast_column(gradcheck):
    built(gradcheck, "onednn")
    inputs = {"x": {"shape": [2, 1], "memory": "broadcast"}}
    spec = gradcheck.spec({"name": "column", "op": "relu", "inputs": inputs, "dtypes": ["fp32"]})
    assert gradcheck.report(spec, "--device", "onednn")["summary"]["pass"] == 1


def test_onednn_takes_the_signatures_that_its_primitives_take(gradcheck):
    built(gradcheck, "onednn")
    x = {"shape": [4, 16]}
    half = {"shape": [16], "dtype": "fp16"}
    factors = {"a": x, "b": {"shape": [16, 5]}}
    spec = gradcheck.spec(
        {"name": "norm", "op": "layer_norm", "inputs": {"x": x, "weight": half, "bias": half}},
        {
            "name": "product",
            "op": "matmul",
            "inputs": factors,
            "output_dtypes": {"y": "bf16"},
            "order": 0,
        },
        {"name": "function", "op": "exp", "inputs": {"x": half}},
        {
            "name": "wide",
            "op": "layer_norm",
            "inputs": {"x": x, "weight": {**half, "dtype": "fp64"}},
        },
        {"name": "cast", "op": "cast", "inputs": {"x": x}, "attrs": {"to": "bf16"}},
        defaults={"dtypes": ["fp32"], "order": 1},
    )
    norm, product, *refused = gradcheck.report(spec, "--device", "onednn")["results"]
    assert tensor_statuses([norm, product]) == {"pass"}
    assert [(result["status"], result["message"]) for result in refused] == [
        ("unsupported", "oneDNN runs exp in one dtype only"),
        ("unsupported", "oneDNN has no fp64 on a CPU"),
        ("unsupported", "onednn has no cast"),
    ]


def test_onednn_finds_its_dtypes_at_run_time(gradcheck):
    built(gradcheck, "onednn")
    old_cpu = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    listing = json.loads(gradcheck("devices", "onednn", "--json", env=old_cpu).stdout)
    row = listing["devices"][0]["ops"]["conv2d"]
    assert [cell["order"] for cell in row.values()] == [-1, 2, -1, -1]


@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_a_gpu_device_passes_every_case_of_its_ops_in_every_dtype(gradcheck, device):
    if "no NVIDIA GPU" in built(gradcheck, device).stderr:
        pytest.skip("there is no GPU")
    report = gradcheck.report("@shipped/required", *op_specs(gradcheck, device), "--device", device)
    results = [result for result in on_device(report) if result["op"] in GPU_OPS]
    assert tensor_statuses(results) == {"pass"}
    assert min(Counter(result["dtype"] for result in results).values()) > 100


def test_cuda_stages_its_tensors_rightly_for_a_stand_in_for_cudnn(gradcheck):
    built(gradcheck, "cuda")
    device = gradcheck.program.parent / "tests/devices/host_cuda.so"
    specs = ["@shipped/required", *op_specs(gradcheck, device)]
    report = gradcheck.report(*specs, "--device", device, "--dtype", "fp64")
    assert tensor_statuses(it for it in on_device(report) if it["op"] in GPU_OPS) == {"pass"}


def test_cuda_says_which_algorithm_runs_and_has_its_gpus_policy(gradcheck):
    built(gradcheck, "cuda")
    device = gradcheck.program.parent / "tests/devices/host_cuda.so"
    inputs = {"x": {"shape": [1, 2, 4, 4]}, "w": {"shape": [3, 2, 2, 2]}}
    spec = gradcheck.spec({"name": "a", "op": "conv2d", "inputs": inputs, "dtypes": ["fp64"]})

    def outcome(**settings):
        env = os.environ | {"HOST_CUDA_LACKS_ALGO_1": "1"} | settings
        done = gradcheck("run", spec, "--device", device, "--json=-", env=env)
        listing = gradcheck("devices", device, "--spec", spec, "--json", env=env)
        (result,) = json.loads(done.stdout)["results"]
        return result["tensors"][1], json.loads(listing.stdout)["devices"][0]

    gradient, info = outcome()
    assert gradient["status"] == "unsupported"
    assert "refuses ALGO_1" in gradient["message"]
    assert info["description"].endswith("gradients by ALGO_1")
    assert info["policy"]["rules"][0]["tensor_cores"] == "h100"
    gradient, info = outcome(GRADCHECK_CUDNN_ALGO="0")
    assert gradient["status"] == "pass"
    assert info["description"].endswith("gradients by ALGO_0 (atomics)")


@pytest.mark.parametrize(
    ("device", "setting", "cause"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, "no NVIDIA GPU"),
        ("opencl", {"OCL_ICD_VENDORS": "/nonexistent"}, "no OpenCL device"),
        ("opencl", {"GRADCHECK_OPENCL_DEVICE": "abacus"}, "matches none"),
    ],
)
def test_missing_hardware_is_exit_2_with_the_cause(gradcheck, device, setting, cause):
    built(gradcheck, device)
    done = gradcheck("run", *CONVOLUTIONS, "--device", device, status=2, env=os.environ | setting)
    assert cause in done.stderr
