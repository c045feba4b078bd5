"""Answers that the emulation must give, whatever has changed inside Triton."""

import math

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from .statements import BUILDER

_ANSWERS = {
    "a cast to bf16": 1 + 2**-7,
    "a sum of two bf16 numbers": 3.0,
    "a cast to fp8": 57344.0,
    "a loop's counter": 3.0,
    "a reduction": 120.0,
    "libdevice's tanh": float(np.float32(math.tanh(1))),
    # To nearest, 1 + 1.5 2^-24 would be 1 + 2^-23.
    "a product on tensor cores": 1.0,
    "a masked load": math.nan,
}


@triton.jit
def _answer(out, one):  # type: ignore[no-untyped-def]
    tl.store(out, (one + 3 * 2**-9).to(tl.bfloat16))
    tl.store(out + 1, one.to(tl.bfloat16) + (2 * one).to(tl.bfloat16))
    tl.store(out + 2, (1e6 * one).to(tl.float8e5).to(tl.float32))
    for n in range(4):
        tl.store(out + 3, n.to(tl.float32))  # type: ignore[attr-defined]
    i = tl.arange(0, 16)
    tl.store(out + 4, tl.sum(i.to(tl.bfloat16)))
    tl.store(out + 5, libdevice.tanh(one))
    a = tl.where(i == 0, 1.5 * 2**-12, 0)[None, :].broadcast_to(16, 16).to(tl.float16)
    total = tl.full((16, 16), 1, tl.float32)
    total += tl.dot(a, tl.full((16, 16), 2**-12, tl.float16))
    tl.store(out + 6, tl.max(total))
    tl.store(out + 7, tl.load(out, mask=one < 0))


def first_wrong() -> str | None:
    import torch

    out = torch.zeros(len(_ANSWERS), dtype=torch.float32, device="cpu")
    BUILDER.memory.poisons = True
    _answer[(1,)](out, 1.0)
    for (what, want), got in zip(_ANSWERS.items(), out.tolist(), strict=True):
        if repr(got) != repr(want):
            return f"{what} gives {got} instead of {want}"
    return None
