"""Some of the kernels of libraries/. scripts/evidence checks them all."""

import gradcheck
import pytest
import torch
from libraries import CASES
from libraries.case import DTYPES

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
    ("fla.parallel_forgetting_attn", "fp32"),
    ("pallas.attention.causal", "bf16"),
    ("pallas.layer_norm", "fp32"),
]


@pytest.fixture(autouse=True)
def h100():
    """scripts/evidence tries every configuration of the autotuned kernels."""
    gradcheck.emulate_triton("h100", autotune=0)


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


def test_group_norm_fails_in_bf16_for_a_sum_in_16_bits():
    result = BY_NAME["liger.group_norm"].check("bf16")
    assert failed_tensors(result) == {"grad.bias"} and "kept in bf16" in result.message


def test_names_are_distinct_and_expectations_name_dtypes():
    assert len(BY_NAME) == len(CASES)
    assert all(set(case.expected) <= set(case.dtypes) <= set(DTYPES) for case in CASES)
