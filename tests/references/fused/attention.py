"""Causal attention with a window, grouped heads, a soft cap or sinks. Heads come before time."""

import math

import torch
import torch.nn.functional as F
from authored.attention import qkv
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles, truncated

from .kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
LOG2E = math.log2(math.e)


def visible(queries, keys, window=None):
    """The last query sees the last key. A window counts the query's own position."""
    age = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    return (age >= 0) & (age < (window or keys))


def online_softmax(scores, v, key_tiles, exp, store):
    """The running maximum, the sum of exponentials and the output before its division."""
    top, total, accumulator = torch.tensor(-math.inf), 0.0, 0.0
    for tile in key_tiles:
        s = scores(tile)
        new_top = torch.maximum(top, s.amax(-1, keepdim=True))
        shift = new_top.nan_to_num(neginf=0.0)  # A row may have seen no key yet.
        p, shrink, top = exp(s - shift), exp(top - shift), new_top
        total = total * shrink + p.sum(-1, keepdim=True)
        accumulator = accumulator * shrink + store(p) @ v[..., tile, :]
    return top, total, accumulator


@by_hand
def flash(
    q, k, v, sinks=None, *, block, window=None, cap=None, with_lse=False,
    base2=False, splits=1, fault=None,
):  # fmt: skip
    dtype, (_, heads, queries, depth), (_, groups, keys, _) = q.dtype, q.shape, k.shape
    scale, unit = depth**-0.5, LOG2E if base2 else 1.0
    exp, log = (torch.exp2, torch.log2) if base2 else (torch.exp, torch.log)
    group_of = torch.arange(heads) // (heads // groups)
    if fault == "heads_interleaved":
        group_of = torch.arange(heads) % groups
    q, k, v = loaded(q, k[:, group_of], v[:, group_of])
    seen = visible(queries, keys, window + 1 if fault == "window_one_too_wide" else window)

    def logits(tile):
        s = q @ k[..., tile, :].mT
        if cap is None:
            return s * scale
        if fault == "tanh_by_short_series":
            t = (s * (scale / cap)).clamp(-1, 1)
            return cap * (t - t**3 / 3 + 2 * t**5 / 15)
        return cap * (s * (scale / cap)).tanh()

    def scores(tile):
        if fault == "masked_before_cap":
            return logits(tile).masked_fill(~seen[:, tile], -cap) * unit
        return (logits(tile) * unit).masked_fill(~seen[:, tile], -math.inf)

    # Each split takes every so many tiles. A sink is one more split, whose value is 0.
    key_tiles = tiles(keys, block)
    parts = [
        online_softmax(scores, v, key_tiles[first::splits], exp, lambda p: stored(p, dtype))
        for first in range(splits)
    ]
    if sinks is not None:
        sink = sinks.float()[:, None, None] * (1.0 if fault == "sink_not_in_base2" else unit)
        parts += [(sink, 1.0, 0.0)] * (splits if fault == "sink_in_every_split" else 1)
    top = torch.stack(torch.broadcast_tensors(*(part[0] for part in parts))).amax(0)
    total = sum(exp(own_top - top) * own_total for own_top, own_total, _ in parts)
    y = sum(exp(own_top - top) * own for own_top, _, own in parts) / total
    y = truncated(y, dtype) if fault == "truncated_output" else stored(y, dtype)
    lse = top + log(total)

    def backward(gy, glse=None):
        delta = (gy * y).sum(-1, keepdim=True)
        if with_lse and fault != "lse_gradient_dropped":
            delta = delta - glse[..., None]
        dq, dk, dv = torch.zeros_like(q), torch.empty_like(k), torch.empty_like(v)
        for tile in key_tiles:
            p = exp(scores(tile) - lse)
            if fault == "backward_stops_a_block_early":
                p[..., (tile.start + window) // block * block + block :, :] = 0
            ds = p * (gy @ v[..., tile, :].mT - delta)
            if cap is not None and fault != "cap_has_no_slope":
                ds = ds * (1 - (logits(tile) / cap) ** 2)
            ds = stored(ds, dtype)
            dv[..., tile, :] = stored(p, dtype).mT @ gy
            dk[..., tile, :] = ds.mT @ q * scale
            dq += ds @ k[..., tile, :]
        dq *= stored(torch.tensor(scale), torch.bfloat16) if fault == "dq_scale_in_bf16" else scale
        if fault == "dv_of_last_key_unwritten":
            dv[..., -1, :] = 0
        dk, dv = (torch.zeros_like(x[:, :groups]).index_add(1, group_of, x) for x in (dk, dv))
        if fault == "dk_averaged_over_group":
            dk /= heads // groups
        if sinks is None:
            return dq, dk, dv
        dsinks = -exp(sink - lse) * delta
        if fault == "dsinks_skip_tail_rows":
            dsinks = dsinks[..., : queries // block * block, :]
        if fault == "dsinks_of_last_batch_only":
            dsinks = dsinks[-1:]
        return dq, dk, dv, dsinks.sum((0, 2, 3))

    natural_lse = lse[..., 0] / unit
    if fault == "lse_through_storage":
        natural_lse = stored(natural_lse, dtype)
    return ((y.to(dtype), natural_lse) if with_lse else y.to(dtype)), backward


def plain_windowed(q, k, v, *, window):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (k, v))
    scores = torch.einsum("bhtd,bhsd->bhts", q / math.sqrt(q.shape[-1]), k)
    ones = torch.ones(scores.shape[-2:], dtype=torch.bool)
    scores = scores.masked_fill(ones.triu(1) | ones.tril(-window), float("-inf"))
    return torch.einsum("bhts,bhsd->bhtd", torch.softmax(scores, dim=-1), v)


def library(q, k, v, *, window):
    mask = visible(q.shape[2], k.shape[2], window)
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


op = Op("windowed_attention", plain_windowed, qkv(1, 4, 2, 75, 75, 24), {"window": 29})
small = right(op, "flash", flash, block=16)
large = right(op, "flash_base2", flash, block=64, base2=True)
right(op, "library", library)
faulty(small, "backward_stops_a_block_early")
faulty(small, "dq_scale_in_bf16", ("fp32",))
faulty(large, "window_one_too_wide")
faulty(large, "dv_of_last_key_unwritten")


def plain_grouped(q, k, v, *, with_lse):
    batch, heads, queries, depth = q.shape
    groups, keys = k.shape[1:3]
    out = torch.empty_like(q)
    lse = torch.empty(batch, heads, queries, dtype=torch.float32)
    future = torch.ones(queries, keys, dtype=torch.bool).triu(keys - queries + 1)
    for head in range(heads):
        group = head // (heads // groups)
        scores = q[:, head].float() @ k[:, group].float().transpose(-1, -2) * depth**-0.5
        scores = scores.masked_fill(future, -math.inf)
        lse[:, head] = scores.logsumexp(-1)
        out[:, head] = scores.softmax(-1).to(v.dtype) @ v[:, group]
    return (out, lse) if with_lse else out


op = Op(
    "grouped_attention", plain_grouped, qkv(2, 6, 2, 13, 110, 32, v_mean=0.3), {"with_lse": True}
)
whole = right(op, "flash", flash, block=32)
split = right(op, "split_keys", flash, block=16, base2=True, splits=3)
faulty(whole, "heads_interleaved")
faulty(whole, "lse_through_storage", SIXTEEN_BITS)
faulty(split, "lse_gradient_dropped")
faulty(split, "dk_averaged_over_group")


def plain_capped(q, k, v, *, cap):
    weights = torch.matmul(q, k.transpose(2, 3)) * q.shape[-1] ** -0.5
    weights = torch.tanh(weights / cap) * cap
    mask = torch.full(weights.shape[-2:], -math.inf, dtype=q.dtype).triu(1)
    weights = F.softmax(weights + mask, dim=-1, dtype=torch.float32).to(q.dtype)
    return torch.matmul(weights, v)


def capped_op_by_op(q, k, v, *, cap):
    scores = cap * ((q * (q.shape[-1] ** -0.5 / cap)) @ k.mT).tanh()
    return scores.where(visible(q.shape[2], k.shape[2]), -math.inf).softmax(-1) @ v


op = Op("capped_attention", plain_capped, qkv(1, 3, 3, 70, 70, 40, std=1.5), {"cap": 10.0})
small = right(op, "flash", flash, block=32)
large = right(op, "flash_base2", flash, block=64, base2=True)
right(op, "op_by_op", capped_op_by_op)
faulty(small, "cap_has_no_slope")
faulty(small, "masked_before_cap", ("fp32",))
faulty(large, "tanh_by_short_series", FINER_THAN_BF16)
faulty(large, "truncated_output", SIXTEEN_BITS)


def plain_sinks(q, k, v, sinks):
    batch, heads, length, depth = q.shape
    logits = torch.einsum("bhqd,bkd->bhqk", q.float(), k[:, 0].float()) / math.sqrt(depth)
    position = torch.arange(length)
    logits = torch.where(position[:, None] >= position, logits, -torch.inf)
    column = sinks.view(1, heads, 1, 1).expand(batch, -1, length, -1)
    probs = torch.cat([logits, column], dim=-1).softmax(dim=-1)[..., :-1]
    return torch.einsum("bhqk,bkd->bhqd", probs, v[:, 0].float()).to(q.dtype)


op = Op("sink_attention", plain_sinks, (*qkv(2, 4, 1, 50, 50, 16), InFp32(normal(4, std=0.7))))
whole = right(op, "flash_base2", flash, block=16, base2=True)
split = right(op, "split_keys", flash, block=32, splits=2)
faulty(whole, "sink_not_in_base2")
faulty(whole, "dsinks_skip_tail_rows")
faulty(split, "sink_in_every_split")
faulty(split, "dsinks_of_last_batch_only")
