"""The kernels of fused/: their labels hold, and gradcheck agrees with a sample of them."""

import functools

import pytest
import torch
from fused import SETS
from fused.kernel import DTYPES
from fused.labels import errors
from fused.peers import PEERS
from fused.truth import AllInFp64, Tensors, side_by_side

KERNELS = SETS["developed"] + SETS["held_out"]
CASES = [(kernel, dtype) for kernel in KERNELS for dtype in kernel.dtypes]
RIGHT = [(kernel, dtype) for kernel, dtype in CASES if not kernel.twin]
FAULTY = [(kernel, dtype) for kernel, dtype in CASES if kernel.twin]


def each(cases):
    ids = [f"{kernel.name}-{dtype}" for kernel, dtype in cases]
    return pytest.mark.parametrize(("kernel", "dtype"), cases, ids=ids)


def sample(cases):
    """Of the developed kernels only. A step of 17 goes through the ops and the dtypes alike."""
    developed = {kernel.name for kernel in SETS["developed"]}
    return [(kernel, dtype) for kernel, dtype in cases if kernel.name in developed][::17]


@each(sample(RIGHT))
def test_right_kernel_passes(kernel, dtype):
    result = kernel.check(dtype)
    assert result.status == "pass", str(result)


@each(sample(FAULTY))
def test_faulty_kernel_fails(kernel, dtype):
    result = kernel.check(dtype)
    assert result.status == "fail", str(result)


@each(RIGHT)
def test_label_right_means_close_to_fp64(kernel, dtype):
    # In fp32, data whose mean is 40 deviations costs about 30 roundings.
    roundings = 64 if dtype == "fp32" else 2
    assert errors(kernel, dtype).max() < roundings * torch.finfo(DTYPES[dtype]).eps


@each(FAULTY)
def test_label_faulty_means_further_from_fp64_than_its_twin(kernel, dtype):
    assert (errors(kernel, dtype) > 1.4 * errors(kernel.twin, dtype)).any()


@each([(kernel, dtype) for kernel, dtype in RIGHT if dtype == "bf16"])
def test_label_right_means_the_shapes_and_dtypes_of_the_reference(kernel, dtype):
    for t in side_by_side(kernel, dtype):
        assert (t.got.shape, t.got.dtype) == (t.plain.shape, t.plain.dtype), t.name


def test_names_are_distinct():
    assert len({kernel.name for kernel in KERNELS}) == len(KERNELS)


def test_truth_ignores_casts_and_refuses_a_narrow_value():
    x, narrow = torch.tensor(1 + 2**-40, dtype=torch.float64), torch.ones(2)
    with AllInFp64():
        assert x.float().to(torch.bfloat16) + torch.zeros(()) == x
        with pytest.raises(TypeError, match="float32"):
            narrow.exp()
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("accepts", PEERS.values())
def test_peer_accepts_a_rounding_and_refuses_a_tenth_or_a_nan(accepts):
    truth = torch.linspace(1, 2, 50, dtype=torch.float64)
    plain = truth.bfloat16()
    output = functools.partial(Tensors, "output 0", plain=plain, truth=truth)
    assert accepts(output(plain))
    assert not accepts(output(plain * 1.1))
    assert not accepts(output(plain * torch.nan))
