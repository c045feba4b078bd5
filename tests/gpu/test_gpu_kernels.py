"""Triton's kernels get the verdicts on a GPU that they get on its emulation."""

import runpy
from pathlib import Path

import gradcheck
import pytest
import torch
import triton
import triton.language as tl
from libraries import fla_layers, fla_sequences, liger

CASES = [
    pytest.param(case, dtype, id=f"{case.name}-{dtype}")
    for case in (*liger.CASES, *fla_layers.CASES, *fla_sequences.CASES)
    for dtype in case.dtypes
]


@pytest.mark.parametrize(("case", "dtype"), CASES)
def test_a_librarys_kernel(place, gpu, case, dtype):
    inputs = [one.to(place) for one in case.inputs(dtype)]
    with torch.device(place):  # For the tensors that a reference makes.
        result = gradcheck.check(case.kernel, inputs, **case.options(dtype, gpu))
    assert result.status == case.status(dtype), str(result)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_flash_attention(place, dtype):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/python/flash_attention.py")
    inputs = [torch.randn(1, 2, 200, 64, device=place).to(dtype) for _ in "qkv"]
    gradcheck.assert_correct(example["FlashAttention"].apply, inputs, reference=example["plain"])


@triton.jit
def clear(X, offset):
    tl.store(X + offset, 0.0)


def test_a_write_past_an_input_fails(place):
    def negate(x):
        clear[(1,)](x, x.numel())
        return -x

    result = gradcheck.check(negate, (torch.randn(5, 7, device=place),), op="neg")
    assert result.status == "fail" and "out of bounds" in str(result)
