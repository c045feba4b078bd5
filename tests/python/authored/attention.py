"""Attention, mostly in the manner of FlashAttention."""

import math

import torch
import torch.nn.functional as F

from .kernel import SIXTEEN_BITS, Family, by_hand, normal, padded, stored, tiles, truncated
from .pytorch_ops import PYTORCH


def additive_mask(queries, keys, mask, causal, diagonal=0):
    bias = torch.zeros(queries, keys)
    if causal:
        bias = torch.full_like(bias, -math.inf).triu(diagonal + 1)
    if mask is None:
        return bias
    return torch.where(mask, bias, -math.inf) if mask.dtype == torch.bool else bias + mask.float()


@by_hand
def flash(q, k, v, mask=None, *, causal=False, block=64, prescale=False, base2=False, fault=None):
    dtype, (_, heads, queries, depth), (_, groups, keys, _) = q.dtype, q.shape, k.shape
    scale = depth**-0.5
    unit = math.log2(math.e) if base2 else 1.0
    exp, log = (torch.exp2, torch.log2) if base2 else (torch.exp, torch.log)
    store = truncated if fault == "truncated_probabilities" else stored
    q = q.float()
    k, v = (x.float().repeat_interleave(heads // groups, 1) for x in (k, v))
    bias = additive_mask(queries, keys, mask, causal)
    if fault == "padded_keys_take_part":
        extra = padded(keys, block) - keys
        k, v, bias = F.pad(k, (0, 0, 0, extra)), F.pad(v, (0, 0, 0, extra)), F.pad(bias, (0, extra))

    def scores(tile, bias, unit):
        if prescale:
            return stored(q * (scale * unit), dtype) @ k[..., tile, :].mT + bias[..., tile] * unit
        return (q @ k[..., tile, :].mT * scale + bias[..., tile]) * unit

    top = torch.full((*q.shape[:-1], 1), -math.inf)
    total, accumulator = torch.zeros_like(top), torch.zeros_like(q)
    for tile in tiles(k.shape[2], block):
        s = scores(tile, bias, unit)
        new_top = torch.maximum(top, s.amax(-1, keepdim=True))
        p, shrink, top = exp(s - new_top), exp(top - new_top), new_top
        total = total * shrink + p.sum(-1, keepdim=True)
        accumulator = accumulator * shrink + store(p, dtype) @ v[..., tile, :]
    y, lse = stored(accumulator / total, dtype), top + log(total)
    if fault == "lse_in_storage":
        lse = stored(lse, dtype)

    def backward(gy):
        delta = (gy * y).sum(-1, keepdim=True)
        seen = bias
        if fault == "backward_skips_diagonal":
            seen = additive_mask(queries, keys, mask, causal, diagonal=-1)
        dq, dk, dv = torch.zeros_like(q), torch.empty_like(k), torch.empty_like(v)
        for tile in tiles(k.shape[2], block):
            p = exp(scores(tile, seen, 1.44 if fault == "short_log2e" else unit) - lse)
            ds = store(p * (gy @ v[..., tile, :].mT - delta), dtype)
            dv[..., tile, :] = store(p, dtype).mT @ gy
            dk[..., tile, :] = ds.mT @ q
            dq += ds @ k[..., tile, :]
        late_scale = padded(depth, 16) ** -0.5 if fault == "scale_of_padded_depth" else scale
        dq, dk = dq * late_scale, dk * late_scale
        if fault == "dq_scaled_twice":
            dq *= scale
        if fault == "dk_never_scaled":
            dk /= scale
        if fault == "dq_leans":
            dq *= 1.015
        if fault == "dk_leans":
            dk *= 0.993
        if fault == "dv_leans_in_last_head":
            dv[:, -1] *= 1.015
        dk, dv = (x[..., :keys, :].unflatten(1, (groups, -1)) for x in (dk, dv))
        if fault == "last_head_of_group_overwrites":
            return dq, dk[:, :, -1], dv[:, :, -1]
        return dq, dk.sum(2), dv.sum(2)

    return y, backward


@by_hand
def saved_probabilities(q, k, v):
    dtype, scale = q.dtype, q.shape[-1] ** -0.5
    q, k, v = q.float(), k.float(), v.float()
    p = stored((q @ k.mT * scale).softmax(-1), dtype)

    def backward(gy):
        dp = gy @ v.mT
        ds = stored(p * (dp - (p * dp).sum(-1, keepdim=True)) * scale, dtype)
        return ds @ k, ds.mT @ q, p.mT @ gy

    return p @ v, backward


def op_by_op(q, k, v, *, causal):
    bias = additive_mask(q.shape[2], k.shape[2], None, causal).to(q.dtype)
    return (q @ k.mT / math.sqrt(q.shape[-1]) + bias).softmax(-1) @ v


def qkv(batch=1, heads=4, groups=None, queries=128, keys=128, depth=64, std=1.0, v_mean=0.0):
    shape = (batch, groups or heads, keys, depth)
    q = normal(batch, heads, queries, depth, std=std)
    return q, normal(*shape, std=std), normal(*shape, mean=v_mean)


def key_padding(generator):
    return (torch.arange(96) < torch.tensor([[96], [57]]))[:, None, None]


def alibi(generator):
    distance = (torch.arange(128) - torch.arange(128)[:, None]).abs()
    return -distance * torch.tensor([1 / 16, 1 / 256])[None, :, None, None]


KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
CAUSAL = {"causal": True}

twin = right("attention", "flash", flash, qkv(batch=2))
faulty(twin, "dq_leans")
faulty(twin, "dv_leans_in_last_head")
faulty(twin, "lse_in_storage", SIXTEEN_BITS)
twin = right("attention", "flash_causal", flash, qkv(heads=2), CAUSAL, block=32)
faulty(twin, "backward_skips_diagonal")
faulty(twin, "dk_leans")
twin = right("attention", "flash_prescaled", flash, qkv(heads=2, depth=48), prescale=True)
faulty(twin, "dq_scaled_twice")
twin = right("attention", "flash_base2", flash, qkv(heads=2), CAUSAL, base2=True)
faulty(twin, "short_log2e")
twin = right("attention", "flash_gqa", flash, qkv(groups=2, depth=32), CAUSAL)
faulty(twin, "last_head_of_group_overwrites")
twin = right("attention", "flash_ragged", flash, qkv(heads=2, queries=100, keys=126))
faulty(twin, "padded_keys_take_part")
twin = right("attention", "flash_odd_depth", flash, qkv(heads=2, depth=62), block=128)
faulty(twin, "scale_of_padded_depth")
twin = right("attention", "flash_peaked", flash, qkv(heads=2, std=2), prescale=True, base2=True)
faulty(twin, "lse_in_storage", SIXTEEN_BITS)
twin = right("attention", "flash_offset_values", flash, qkv(heads=2, v_mean=2), block=16)
faulty(twin, "truncated_probabilities", SIXTEEN_BITS)
twin = right("attention", "flash_key_padding", flash, (*qkv(2, 2, 2, 96, 96, 32), key_padding))
faulty(twin, "dk_never_scaled")
right("attention", "flash_alibi", flash, (*qkv(heads=2), alibi), wrt=(0, 1, 2))
right("attention", "saved_probabilities", saved_probabilities, qkv(heads=2))
right("attention", "op_by_op", op_by_op, qkv(heads=2), CAUSAL, policy="eager")
right("attention", "pytorch", PYTORCH["attention"], qkv(heads=2), CAUSAL)
