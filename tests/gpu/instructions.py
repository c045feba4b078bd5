"""Small Triton kernels whose every bit the emulation should get right.

As a script, `instructions.py GPU FILE` saves what they give on that GPU's emulation.
"""

import sys

import gradcheck
import torch
import triton
import triton.language as tl

SIZE = 64
FP8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


@triton.jit
def elementwise(X, Y, Out, WHAT: tl.constexpr):
    i = tl.arange(0, 4096)
    x, y = tl.load(X + i), tl.load(Y + i)
    if WHAT == "add":
        x = x + y
    elif WHAT == "multiply":
        x = x * y
    elif WHAT == "maximum":
        x = tl.maximum(x, y)
    elif WHAT == "fma":
        x = tl.fma(x, y, x)
    tl.store(Out + i, x.to(Out.dtype.element_ty))


@triton.jit
def product(A, B, C, Out, WHAT: tl.constexpr):
    places = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.load(C + places)
    total += tl.dot(tl.load(A + places), tl.load(B + places), input_precision=WHAT)
    tl.store(Out + places, total)


def launches(gpu):
    """By name: the kernel, its operands, the result's dtype and its last argument."""
    x, y, c = torch.randn(3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))
    wild = x * (8 * y).exp2()
    wild[0, :3] = torch.tensor([torch.inf, -torch.inf, torch.nan])
    fp8 = FP8 if gpu in ("ada", "h100", "b200") else {}
    for name, dtype in {**HALVES, **fp8, "int32": torch.int32}.items():
        yield f"cast to {name}", (elementwise, (wild, wild), dtype, "cast")
    for name, dtype in {**HALVES, "fp32": torch.float32}.items():
        for what in ("add", "multiply", "maximum", "fma"):
            yield f"{what} in {name}", (elementwise, (wild.to(dtype), y.to(dtype)), dtype, what)
    if gpu == "v100":  # Triton 3.6 leaves its tensor cores unused.
        return
    for precision in ("tf32", "tf32x3", "bf16x3", "bf16x6", "ieee"):
        yield f"dot in {precision}", (product, (x, y, c), torch.float32, precision)
    for name, dtype in {**HALVES, **({} if gpu == "b200" else fp8)}.items():
        yield f"dot in {name}", (product, (x.to(dtype), y.to(dtype), c), torch.float32, "tf32")


def results(gpu, place):
    found = {}
    for name, (kernel, operands, dtype, what) in launches(gpu):
        out = torch.empty(SIZE, SIZE, dtype=dtype, device=place)
        kernel[(1,)](*(one.to(place) for one in operands), out, what)
        found[name] = out.cpu().double()
    return found


if __name__ == "__main__":
    gradcheck.emulate_triton(sys.argv[1])
    torch.save(results(sys.argv[1], "cpu"), sys.argv[2])
