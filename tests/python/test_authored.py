"""The kernels of authored/: each right one passes, and each faulty one fails."""

import pytest
import torch
from authored import KERNELS
from authored.kernel import DTYPES
from authored.labels import errors

# Where the checker falls short, as (kernel, dtype): the status that it gives instead.
# docs/faults.md has the reasons.
EXCEPTIONS = {
    ("var.two_pass.backward_forgets_correction", "bf16"): "pass",
    ("attention.flash_base2.short_log2e", "bf16"): "pass",
    ("layer_norm.saved_statistics.dx_leans_in_last_rows", "bf16"): "pass",
    ("attention.flash_peaked", "bf16"): "inconclusive",
    ("group_norm.welford", "bf16"): "inconclusive",
    ("layer_norm.welford", "fp16"): "inconclusive",
    ("layer_norm.welford", "bf16"): "inconclusive",
    ("layer_norm.welford.one_pass_variance", "fp16"): "inconclusive",
    ("layer_norm.welford.one_pass_variance", "bf16"): "inconclusive",
    ("var.welford", "bf16"): "inconclusive",
    ("var.welford.one_pass_variance", "bf16"): "inconclusive",
}


def each(kernels):
    cases = [(kernel, dtype) for kernel in kernels for dtype in kernel.dtypes]
    ids = [f"half{kernel.half}-{kernel.name}-{dtype}" for kernel, dtype in cases]
    return pytest.mark.parametrize(("kernel", "dtype"), cases, ids=ids)


each_right = each(kernel for kernel in KERNELS if not kernel.twin)
each_faulty = each(kernel for kernel in KERNELS if kernel.twin)


@each_right
def test_right_kernel_is_close_to_fp64(kernel, dtype):
    # In fp32, data whose mean is 200 deviations costs about 80 roundings.
    roundings = 128 if dtype == "fp32" else 3
    assert errors(kernel, dtype).max() < roundings * torch.finfo(DTYPES[dtype]).eps


@each_faulty
def test_faulty_kernel_is_further_from_fp64_than_its_twin(kernel, dtype):
    assert (errors(kernel, dtype) > 1.1 * errors(kernel.twin, dtype)).any()


@each_right
def test_right_kernel_passes(kernel, dtype):
    result = kernel.check(dtype)
    assert result.status == EXCEPTIONS.get((kernel.name, dtype), "pass"), str(result)


@each_faulty
def test_faulty_kernel_fails(kernel, dtype):
    result = kernel.check(dtype)
    assert result.status == EXCEPTIONS.get((kernel.name, dtype), "fail"), str(result)


def test_names_are_distinct_and_exceptions_name_kernels():
    cases = [(kernel.name, dtype) for kernel in KERNELS for dtype in kernel.dtypes]
    assert len(set(cases)) == len(cases)
    assert set(EXCEPTIONS) <= set(cases)
