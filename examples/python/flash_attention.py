"""Flash attention in Triton, with its backward, checked on a CPU as an H100 would run it."""

import math
from typing import Any

import gradcheck
import torch
import triton
import triton.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))
BLOCKS = [triton.Config({"BLOCK": size}) for size in (32, 64)]


@triton.jit
def load_rows(matrix, rows, length, D: tl.constexpr):
    places = rows[:, None] * D + tl.arange(0, D)[None, :]
    return tl.load(matrix + places, mask=rows[:, None] < length, other=0.0)


@triton.jit
def store_rows(matrix, rows, length, values, D: tl.constexpr):
    places = rows[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(matrix + places, values.to(matrix.dtype.element_ty), mask=rows[:, None] < length)


@triton.jit
def scores(q, k, queries, keys, scale):
    """In base 2. A query sees the keys up to its own position."""
    products = tl.dot(q, tl.trans(k)) * (scale * LOG2_E)
    return tl.where(keys[None, :] <= queries[:, None], products, -float("inf"))


@triton.autotune(BLOCKS, key=["length"])
@triton.jit
def forward(Q, K, V, Y, Lse, length, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    block, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    start = head * length * D
    queries = block * BLOCK + tl.arange(0, BLOCK)
    q = load_rows(Q + start, queries, length, D)
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    y = tl.zeros([BLOCK, D], tl.float32)
    for first in range(0, (block + 1) * BLOCK, BLOCK):
        keys = first + tl.arange(0, BLOCK)
        k, v = load_rows(K + start, keys, length, D), load_rows(V + start, keys, length, D)
        s = scores(q, k, queries, keys, scale)
        new_top = tl.maximum(top, tl.max(s, 1))
        p, shrink = tl.exp2(s - new_top[:, None]), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(p, 1)
        y = tl.dot(p.to(v.dtype), v, y * shrink[:, None])
        top = new_top
    store_rows(Y + start, queries, length, y / total[:, None], D)
    tl.store(Lse + head * length + queries, top + tl.log2(total), mask=queries < length)


@triton.jit
def score_gradients(q, k, v, dy, Lse, Delta, queries, keys, length, scale):
    """The weights p, and ds = p (dp - rowsum(dy y)). Past the last query, dy is 0."""
    lse = tl.load(Lse + queries, mask=queries < length, other=0.0)
    delta = tl.load(Delta + queries, mask=queries < length, other=0.0)
    p = tl.exp2(scores(q, k, queries, keys, scale) - lse[:, None])
    ds = p * (tl.dot(dy, tl.trans(v)) - delta[:, None])
    return p.to(q.dtype), ds.to(q.dtype)


@triton.autotune(BLOCKS, key=["length"])
@triton.jit
def backward(
    Q, K, V, DY, Lse, Delta, DQ, DK, DV, length, scale, D: tl.constexpr, BLOCK: tl.constexpr
):
    """Each program has one block of keys and then one of queries, so nothing is atomic."""
    block, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    start = head * length * D
    Lse, Delta = Lse + head * length, Delta + head * length
    own = block * BLOCK + tl.arange(0, BLOCK)

    k, v = load_rows(K + start, own, length, D), load_rows(V + start, own, length, D)
    dk, dv = tl.zeros([BLOCK, D], tl.float32), tl.zeros([BLOCK, D], tl.float32)
    for first in range(block * BLOCK, length, BLOCK):
        queries = first + tl.arange(0, BLOCK)
        q, dy = load_rows(Q + start, queries, length, D), load_rows(DY + start, queries, length, D)
        p, ds = score_gradients(q, k, v, dy, Lse, Delta, queries, own, length, scale)
        dv += tl.dot(tl.trans(p), dy)
        dk += tl.dot(tl.trans(ds), q)
    store_rows(DK + start, own, length, dk * scale, D)
    store_rows(DV + start, own, length, dv, D)

    q, dy = load_rows(Q + start, own, length, D), load_rows(DY + start, own, length, D)
    dq = tl.zeros([BLOCK, D], tl.float32)
    for first in range(0, (block + 1) * BLOCK, BLOCK):
        keys = first + tl.arange(0, BLOCK)
        k, v = load_rows(K + start, keys, length, D), load_rows(V + start, keys, length, D)
        p, ds = score_gradients(q, k, v, dy, Lse, Delta, own, keys, length, scale)
        dq += tl.dot(ds, k)
    store_rows(DQ + start, own, length, dq * scale, D)


def launch(kernel: Any, q: torch.Tensor, *tensors: torch.Tensor) -> None:
    batch, heads, length, features = q.shape
    grid = lambda meta: (triton.cdiv(length, meta["BLOCK"]), batch * heads)  # noqa: E731
    kernel[grid](q, *tensors, length, features**-0.5, D=features)


class FlashAttention(torch.autograd.Function):
    """Causal, on [batch, heads, length, features]."""

    @staticmethod
    def forward(ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        y, lse = torch.empty_like(q), q.new_empty(q.shape[:-1], dtype=torch.float32)
        launch(forward, q, k, v, y, lse)
        ctx.save_for_backward(q, k, v, y, lse)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
        q, k, v, y, lse = ctx.saved_tensors
        dy = dy.contiguous()
        gradients = tuple(torch.empty_like(one) for one in (q, k, v))
        launch(backward, q, k, v, dy, lse, (dy.float() * y.float()).sum(-1), *gradients)
        return gradients


def plain(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


if __name__ == "__main__":
    gradcheck.emulate_triton("h100")
    torch.manual_seed(0)
    inputs = [torch.randn(1, 2, 80, 32, dtype=torch.bfloat16) for _ in "qkv"]
    print(gradcheck.assert_correct(FlashAttention.apply, inputs, reference=plain, policy="h100"))
