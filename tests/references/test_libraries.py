"""Some of the kernels of libraries/. scripts/evidence checks them all."""

import pytest
import torch
from libraries import CASES
from libraries.case import DTYPES
from libraries.interpreter import rounded_to_bf16, widened

BY_NAME = {case.name: case for case in CASES}
RIGHT = [
    ("liger.group_norm", "fp32"),
    ("liger.rms_norm", "bf16"),
    ("liger.rope", "fp16"),
    ("liger.swiglu", "bf16"),
    ("liger.fused_linear_cross_entropy", "bf16"),
    ("fla.rms_norm_gated", "fp16"),
    ("fla.chunk_simple_gla", "bf16"),
    ("fla.fused_recurrent_gla", "fp32"),
    ("pallas.attention.causal", "bf16"),
    ("pallas.layer_norm", "fp32"),
]


def failed_tensors(result):
    assert result.status == "fail", str(result)
    return {tensor.name for tensor in result.tensors if tensor.status == "fail"}


@pytest.mark.parametrize(("name", "dtype"), RIGHT)
def test_right_kernel_passes(name, dtype):
    result = BY_NAME[name].check(dtype)
    assert result.status == "pass", str(result)


def test_group_norm_fails_in_fp16_for_gradients_that_pass_through_bf16():
    case = BY_NAME["liger.group_norm"]
    *_, weight, bias = case.derivatives(case.kernel, case.inputs("fp16"))
    assert all(torch.equal(g, g.bfloat16().half()) for g in (weight, bias))
    assert {"grad.bias"} <= failed_tensors(case.check("fp16")) <= {"grad.weight", "grad.bias"}


def test_group_norm_fails_far_from_zero_for_its_one_pass_variance():
    case = BY_NAME["liger.group_norm.mean_100"]
    inputs = case.inputs("fp32")
    truth = case.reference(*(x.double() for x in inputs))
    ligers, pytorchs = ((f(*inputs) - truth).abs().max() for f in (case.kernel, case.reference))
    assert ligers > 30 * pytorchs
    assert "y" in failed_tensors(case.check("fp32"))


def test_the_interpreter_rounds_to_bf16_as_pytorch_does():
    ties_and_limits = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 2 - 2**-9, 3.4e38, 1e-40, -torch.inf])
    x = torch.cat([ties_and_limits, torch.randn(999, generator=torch.Generator().manual_seed(0))])
    assert widened(rounded_to_bf16(x.numpy())).data.tolist() == x.bfloat16().tolist()


def test_names_are_distinct_and_expectations_name_dtypes():
    assert len(BY_NAME) == len(CASES)
    assert all(set(case.expected) <= set(case.dtypes) <= set(DTYPES) for case in CASES)
