"""The `cuda` device and the frameworks' CUDA paths, on the shipped cases."""

import json

import gradcheck
import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.usefixtures("cuda")
CUDA_OPS = "conv1d conv2d conv3d depthwise_conv2d rrelu expand reverse reverse_list".split()


def failures(results):
    bad = (one for one in results if one["status"] in ("fail", "crash"))
    return {(one["case"], one["dtype"]): one["message"] for one in bad}


def passes(results):
    return sum(one["status"] == "pass" for one in results if one["dtype"])


def test_the_cuda_device(run):
    specs = ["@shipped/required", *(f"@shipped/ops/{op}.json" for op in CUDA_OPS)]
    results = run(*specs, "--device=cuda")
    assert failures(results) == {} and passes(results) > 400


@pytest.mark.parametrize(
    ("device", "specs", "options"),
    [
        ("torch", "@shipped/ops", []),
        ("torch", "@shipped/required", []),
        ("torch:compile", "@shipped/required", ["--dtype=bf16"]),
        # TF32 is the default of JAX's fp32 products.
        ("jax", "@shipped/required", ["--policy=tf32"]),
    ],
)
def test_a_framework_fails_nothing_that_it_passes_on_a_cpu(run, device, specs, options):
    on_gpu = run(specs, "--device", device, *options)
    new = failures(on_gpu)
    for known in failures(run(specs, "--device", f"{device}:cpu", *options)):
        new.pop(known, None)
    assert new == {} and passes(on_gpu) > 50


KERNELS = """
import gradcheck, torch

device = gradcheck.TorchDevice("mine")
device.op("abs", order=0)(lambda x: x[torch.full(x.shape, 1 << 20, device=x.device)])
device.op("neg", order=0)(lambda x: -x)
"""


def test_a_device_side_assertion_costs_one_result(run, tmp_path):
    (tmp_path / "mine.py").write_text(KERNELS)
    inputs = {"x": {"shape": [8]}}
    cases = [
        {"name": f"case{n}", "op": op, "dtypes": ["fp32"], "order": 0, "inputs": inputs}
        for n, op in enumerate(["abs", *["neg"] * 8])
    ]
    (tmp_path / "spec.json").write_text(json.dumps({"cases": cases}))
    results = run(tmp_path / "spec.json", "--device", tmp_path / "mine.py")
    assert [one["status"] for one in results] == ["crash", *["pass"] * 8]


def test_the_caching_allocator_does_not_supply_an_earlier_answer():
    def negate_once(x):
        y = torch.empty_like(x)
        if not calls:
            torch.neg(x, out=y)
        calls.append(1)
        return y

    calls, x = [], torch.randn(64, 64, device="cuda")
    negate_once(x)
    assert gradcheck.check(negate_once, (x,), op="neg", order=0).status == "fail"


def test_dropout_whose_mask_depends_on_the_dtype():
    x = torch.randn(64, 256, device="cuda", dtype=torch.bfloat16)
    gradcheck.assert_correct(F.dropout, (x,), reference=F.dropout)


def test_cudnns_batch_norm_as_a_reference():
    module = torch.nn.BatchNorm2d(8, device="cuda")
    gradcheck.assert_correct(module, (torch.randn(4, 8, 6, 6, device="cuda"),), reference=module)
