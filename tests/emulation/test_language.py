"""Python's statements mean what they do to Triton's compiler, and the start is checked."""

import subprocess
import sys
from typing import NamedTuple

import gradcheck
import pytest
import torch
import triton
import triton.language as tl
from gradcheck._triton import builder, launch
from triton.tools.tensor_descriptor import TensorDescriptor

TWO = tl.constexpr(2)


def stored(kernel, *arguments, size=4, **options):
    out = torch.zeros(size, dtype=torch.float64)
    kernel[(1,)](out, *arguments, **options)
    return out.tolist()


def test_numbers_are_tensors_of_32_bits():
    @triton.jit
    def kernel(Out, tenth, wide: tl.float64, flag, big, N: tl.constexpr):
        tl.store(Out, tenth)
        tl.store(Out + 1, wide)
        a, b = 0.1, N.value
        tl.store(Out + 2, a.to(tl.float64) + b.to(tl.float64) * flag.to(tl.float64))
        for i in tl.range(big, big + 1):
            tl.store(Out + 3, i.to(tl.float64) + (big * big == 0))

    tenth = torch.tensor(0.1).item()
    assert stored(kernel, 0.1, 0.1, True, 2**16, 3) == [tenth, 0.1, tenth + 3, 2**16 + 1]


def test_logic_on_blocks_is_element_by_element():
    @triton.jit
    def kernel(Out, Absent):
        i = tl.arange(0, 4)
        if Absent is not None and tl.load(Absent):
            i = -i
        tl.store(Out + i, (i > 0 and i < 3) + 10 * (i == 0 or not i < 3) + 100 * min(i, TWO))

    assert stored(kernel, None) == [10, 101, 201, 210]


def test_a_block_is_no_condition():
    @triton.jit
    def kernel(Out):
        if tl.arange(0, 4) > 9:
            tl.store(Out, 1)

    with pytest.raises(ValueError, match="several elements is not a condition") as caught:
        stored(kernel)
    lines = [str(entry.statement).strip() for entry in caught.traceback if entry.name == "kernel"]
    assert lines == ["if tl.arange(0, 4) > 9:"]


class Pair(NamedTuple):
    source: torch.Tensor
    factor: float


def test_tuples_and_descriptors():
    @triton.jit
    def kernel(Out, pair, descriptor, unused=None):
        tail = tl.make_tensor_descriptor(pair.source, [6], [1], [4]).load([4])
        tl.store(Out + tl.arange(0, 4), tail * pair.factor + descriptor.load([4]))

    x = torch.arange(6.0)
    got = stored(kernel, Pair(x, 10.0), TensorDescriptor.from_tensor(x, [4]), num_warps=2)
    assert got == [44, 55, 0, 0]


def test_a_grid_that_cuda_would_refuse():
    @triton.jit
    def kernel():
        pass

    with pytest.raises(ValueError, match=r"the grid \[1, 65536\] of kernel exceeds"):
        kernel[(1, 65536)]()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpu": "h1000"}, "'h1000' is not one of v100, a100, ada, h100, b200"),
        ({"autotune": -1}, "autotune must be 'all' or a configuration's position"),
        ({"undefined": "nan"}, "undefined must be 'poison' or 'zero'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gradcheck.Error, match=message):
        gradcheck.emulate_triton(**options)


def test_a_triton_that_gives_other_answers_is_refused(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "9.9")
    monkeypatch.delattr(builder.Builder, "binary_op")  # As if Triton no longer called it.
    words = r"Triton 9.9 cannot be emulated \(a sum of two bf16 numbers gives .* tested with 3.6.0"
    with pytest.raises(gradcheck.Error, match=words):
        gradcheck.emulate_triton()
    monkeypatch.delattr(launch, "mangle_type")
    with pytest.raises(gradcheck.Error, match=r"cannot be emulated \(NameError"):
        gradcheck.emulate_triton()


SUITE = """
import torch, triton, triton.language as tl

@triton.jit
def double(X):
    i = tl.arange(0, 4)
    x = tl.load(X + i)
    tl.store(X + i, x + x.sum())

def test_bf16():
    x = torch.ones(4, dtype=torch.bfloat16)
    double[(1,)](x)
    assert x.tolist() == [5] * 4
"""


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--gradcheck-emulate-triton=a100"], 0, "1 passed"),
        (["--gradcheck-emulate-triton", "h100", "-n", "1"], 0, "1 passed"),
        (["--gradcheck-emulate-triton=mi300"], 4, "-triton: the GPU 'mi300' is not one of v100"),
    ],
)
def test_the_pytest_flag(tmp_path, monkeypatch, flags, status, words):
    monkeypatch.delenv("TRITON_INTERPRET")
    (tmp_path / "test_mine.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == status and words in done.stdout + done.stderr, done
