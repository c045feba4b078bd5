"""Swin's attention in shifted windows, and grouped attention with ALiBi on packed documents."""

import itertools
import math

import torch
import torch.nn.functional as F
from authored.attention import qkv
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles, truncated

from ..attention import LOG2E, online_softmax
from ..kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def offset_index(side):
    """For each pair of a window's pixels, the table's column for the offset between them."""
    pixel = torch.arange(side * side)
    code = pixel // side * (2 * side - 1) + pixel % side
    return code[:, None] - code + 2 * side * (side - 1)


def apart(regions):
    return (regions[:, :, None] != regions[:, None, :])[:, None]


def plain_swin(q, k, v, table, regions, *, side):
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-2, -1) + table[:, offset_index(side)]
    return scores.masked_fill(apart(regions), -math.inf).softmax(dim=-1) @ v


@by_hand
def swin(q, k, v, table, regions, *, side, block=None, fault=None):
    """With no block, a window is one tile, and its probabilities are saved."""
    dtype, scale, (q, k, v, table) = q.dtype, q.shape[-1] ** -0.5, loaded(q, k, v, table)
    index = offset_index(side)
    bias = table[:, index.T if fault == "offsets_negated" else index]
    s = (q @ k.mT * scale + bias).masked_fill(apart(regions), -math.inf)
    if block:
        key_tiles = tiles(side * side, block)
        top, total, y = online_softmax(
            lambda tile: s[..., tile] * LOG2E, v, key_tiles, torch.exp2, lambda p: stored(p, dtype)
        )
        y, p = stored(y * (1 / total), dtype), (s * LOG2E - (top + total.log2())).exp2()
    else:
        top = s.amax(-1, keepdim=True)
        e = (s - top).exp()
        total = e.sum(-1, keepdim=True)
        if fault == "one_padded_key_takes_part":
            total = total + (-top).exp()
        p = (truncated if fault == "truncated_probabilities" else stored)(e / total, dtype)
        y = p @ v

    def backward(gy):
        dp = gy @ v.mT
        ds = p * (dp - (gy * y if block else p * dp).sum(-1, keepdim=True))
        dtable, dbias = torch.zeros_like(table), ds.sum(0)
        for row in range(side * side):  # A row's offsets are distinct.
            dtable[:, index[row]] += dbias[:, row]
            if fault == "dtable_by_atomics_in_storage":
                dtable = stored(dtable, dtype)
        if fault == "dtable_takes_score_scale":
            dtable = dtable * scale
        ds = stored(ds * scale, dtype)
        return ds @ k, ds.mT @ q, stored(p, dtype).mT @ gy, dtable

    return y.to(dtype), backward


def swin_library(q, k, v, table, regions, *, side):
    bias = table.float()[:, offset_index(side)].to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, torch.where(apart(regions), -math.inf, bias))


def shifted_regions(generator):
    """An inner window, one at an edge and one in the corner, after a cyclic shift by 3."""
    wrapped = (torch.arange(7) >= 4).long()
    across, down = wrapped.repeat(7), wrapped.repeat_interleave(7)
    return torch.stack((0 * across, across, 2 * down + across))


data = *qkv(3, 2, 2, 49, 49, 24), normal(2, 169, std=0.5), shifted_regions
op = Op("shifted_window_attention", plain_swin, data, {"side": 7})
whole = right(op, "one_tile", swin)
online = right(op, "flash_base2", swin, block=16)
right(op, "library", swin_library)
faulty(whole, "one_padded_key_takes_part")
faulty(whole, "truncated_probabilities", SIXTEEN_BITS)
faulty(online, "offsets_negated")
faulty(online, "dtable_by_atomics_in_storage", SIXTEEN_BITS)
faulty(online, "dtable_takes_score_scale")


def alibi_slopes(heads):
    return torch.tensor([2 ** (-8 * (head + 1) / heads) for head in range(heads)])[:, None, None]


def plain_packed(q, k, v, *, lengths):
    """Tokens come first, then heads."""
    tokens, heads, depth = q.shape
    k, v = (x.float().repeat_interleave(heads // x.shape[1], dim=1) for x in (k, v))
    document = torch.tensor([at for at, length in enumerate(lengths) for _ in range(length)])
    age = torch.arange(tokens)[:, None] - torch.arange(tokens)
    scores = torch.einsum("thd,shd->hts", q.float(), k) / math.sqrt(depth)
    scores = scores - alibi_slopes(heads) * age
    scores = scores.masked_fill((age < 0) | (document[:, None] != document), -math.inf)
    return torch.einsum("hts,shd->thd", scores.softmax(-1), v).to(q.dtype)


@by_hand
def packed(q, k, v, *, lengths, block, by_key=False, slack=0.0, fault=None):
    """Tiles run from the last key. The maximum follows only a rise of more than `slack`.

    With `by_key`, the bias is the slope times the key's position, which shifts a row as a whole.
    """
    dtype, (_, heads, depth), share = q.dtype, q.shape, q.shape[1] // k.shape[1]
    q, k, v = (x.transpose(0, 1) for x in loaded(q, k, v))
    k, v, slopes = k.repeat_interleave(share, 0), v.repeat_interleave(share, 0), alibi_slopes(heads)
    if fault == "slopes_in_bf16":
        slopes = stored(slopes, torch.bfloat16)
    y, saved = torch.empty_like(q), []
    for end, length in zip(itertools.accumulate(lengths), lengths, strict=True):
        rows = keys = slice(end - length, end)
        if fault == "sees_end_of_previous_document":
            keys = slice(max(rows.start - 1, 0), end)
        position = torch.arange(keys.start, end) - rows.start
        age = torch.arange(length)[:, None] - position
        bias = slopes * (position if by_key else -age)
        if fault == "position_bias_in_storage":
            bias = stored(bias, dtype)
        s = (q[:, rows] @ k[:, keys].mT * depth**-0.5 + bias).masked_fill(age < 0, -math.inf)
        top, total, out = torch.tensor(-1e30), 0.0, 0.0
        for tile in reversed(tiles(len(position), block)):
            highest = s[..., tile].amax(-1, keepdim=True)
            new_top = torch.where(highest > top + slack, highest, top)
            e, shrink, top = (s[..., tile] - new_top).exp(), (top - new_top).exp(), new_top
            total = total * shrink + e.sum(-1, keepdim=True)
            out = out * shrink + stored(e, dtype) @ v[:, keys][:, tile]
        y[:, rows] = stored(out / total, dtype)
        saved.append((rows, keys, s, top + total.log()))

    def backward(gy):
        gy, (dq, dk, dv) = gy.transpose(0, 1), (torch.zeros_like(x) for x in (q, k, v))
        for rows, keys, s, lse in saved:
            p, delta = (s - lse).exp(), (gy[:, rows] * y[:, rows]).sum(-1, keepdim=True)
            ds = stored(p * (gy[:, rows] @ v[:, keys].mT - delta), dtype)
            dq[:, rows] = ds @ k[:, keys] * depth**-0.5
            dk[:, keys] += ds.mT @ q[:, rows] * depth**-0.5
            dv[:, keys] += stored(p, dtype).mT @ gy[:, rows]
        if by_key:  # Each query head writes its own dk and dv, and a second pass sums them.
            dk, dv = stored(dk, dtype), stored(dv, dtype)
        dk, dv = dk.unflatten(0, (-1, share)), dv.unflatten(0, (-1, share))
        dv = dv[:, -1] if fault == "dv_overwritten_in_group" else dv.sum(1)
        return [x.transpose(0, 1) for x in (dq, dk.sum(1), dv)]

    return y.transpose(0, 1).contiguous().to(dtype), backward


data = normal(101, 6, 20), normal(101, 2, 20), normal(101, 2, 20, mean=0.2)
op = Op("packed_alibi_attention", plain_packed, data, {"lengths": (33, 1, 58, 9)})
by_key = right(op, "bias_by_key", packed, block=32, by_key=True)
lazy = right(op, "lazy_rescaling", packed, block=16, slack=8 * math.log(2))
faulty(by_key, "position_bias_in_storage", SIXTEEN_BITS)
faulty(by_key, "dv_overwritten_in_group")
faulty(lazy, "slopes_in_bf16", FINER_THAN_BF16)
faulty(lazy, "sees_end_of_previous_document")
