"""Norms, fused with a gate, a residual, an activation or a rotary embedding."""

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, padded, stored, tiles, truncated

from .kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded, silu_slope, summed_in

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def row_mean(x):
    return x.mean(-1, keepdim=True)


def column_sums(terms, rows):
    """Each program sums its block of rows, and a second pass joins them."""
    return torch.stack([terms[tile].sum(0) for tile in tiles(len(terms), rows)]).sum(0)


def plain_gated(x, gate, weight, *, eps):
    dtype = x.dtype
    x = x.float()
    rstd = 1 / torch.sqrt(x.square().mean(dim=-1, keepdim=True) + eps)
    return (x * rstd * weight.float() * F.silu(gate.float())).to(dtype)


@by_hand
def gated(x, gate, weight, *, eps, rows, saves_normalised=False, fault=None):
    dtype, (x, gate, weight) = x.dtype, loaded(x, gate, weight)
    rstd = (row_mean(x * x) + eps).rsqrt()
    if fault == "eps_outside_root":
        rstd = 1 / (row_mean(x * x).sqrt() + eps)
    unit = stored(x * rstd, dtype) if saves_normalised else x * rstd
    opening = gate / (1 + (-gate).exp())
    y = unit * weight * opening
    if fault == "truncated_output":
        y = truncated(y, dtype)

    def backward(gy):
        slope = silu_slope(gate)
        if fault == "gate_slope_is_sigmoid":
            slope = gate.sigmoid()
        dunit, terms = gy * opening * weight, gy * opening * unit
        dx = (dunit - unit * row_mean(dunit * unit)) * rstd
        dweight = column_sums(terms, rows)
        if fault == "dweight_summed_in_storage":
            dweight = summed_in(dtype, terms)
        return dx, gy * unit * weight * slope, dweight

    return y.to(dtype), backward


def gated_op_by_op(x, gate, weight, *, eps):
    return weight * F.rms_norm(x.float(), x.shape[-1:], eps=eps).to(x.dtype) * F.silu(gate)


def loud_and_quiet_rows(generator):
    return normal(150, 200)(generator) * 10 ** (-2 * torch.rand(150, 1, generator=generator))


data = loud_and_quiet_rows, normal(150, 200), normal(200, mean=1.0, std=0.2)
op = Op("gated_rms_norm", plain_gated, data, {"eps": 1e-5})
recomputing = right(op, "recomputing", gated, rows=16)
saving = right(op, "saving", gated, rows=64, saves_normalised=True)
right(op, "op_by_op", gated_op_by_op)
faulty(recomputing, "eps_outside_root")
faulty(recomputing, "truncated_output", SIXTEEN_BITS)
faulty(recomputing, "dweight_summed_in_storage", SIXTEEN_BITS)
faulty(saving, "gate_slope_is_sigmoid")


def plain_add_norm(x, residual, weight, bias, *, eps):
    residual = x.float() + residual
    y = F.layer_norm(residual, x.shape[-1:], weight.float(), bias.float(), eps)
    return y.to(x.dtype), residual


@by_hand
def add_norm(x, residual, weight, bias, *, eps, rows, folded=False, fault=None):
    dtype, width, (x, weight, bias) = x.dtype, x.shape[-1], loaded(x, weight, bias)
    total = x + residual
    mean = total.sum(-1, keepdim=True) / width
    divisor = width - 1 if fault == "unbiased_variance" else width
    rstd = ((total - mean).square().sum(-1, keepdim=True) / divisor + eps).rsqrt()
    unit = total * rstd - mean * rstd if folded else (total - mean) * rstd

    def backward(gy, gtotal):
        dunit = gy * weight
        if folded:  # As a dunit + b total + c, with one a, b and c for the row.
            b = (row_mean(dunit) * mean - row_mean(dunit * total)) * rstd**3
            dtotal = rstd * dunit + b * total - (b * mean + row_mean(dunit) * rstd)
        else:
            dtotal = (dunit - row_mean(dunit) - unit * row_mean(dunit * unit)) * rstd
        dx = dtotal if fault == "dx_lacks_residual_gradient" else dtotal + gtotal
        seen = len(gy) // rows * rows if fault == "dbias_skips_tail_rows" else len(gy)
        return dx, dtotal + gtotal, column_sums(gy * unit, rows), column_sums(gy[:seen], rows)

    passed_on = stored(total, dtype) if fault == "residual_through_storage" else total
    return ((unit * weight + bias).to(dtype), passed_on), backward


stream = InFp32(normal(97, 136, mean=0.3, std=2.0))
data = normal(97, 136), stream, normal(136, mean=1.0, std=0.2), normal(136, std=0.1)
op = Op("add_norm", plain_add_norm, data, {"eps": 1e-5})
centred = right(op, "centred", add_norm, rows=8)
folded = right(op, "folded", add_norm, rows=32, folded=True)
faulty(centred, "unbiased_variance")
faulty(centred, "residual_through_storage", SIXTEEN_BITS)
faulty(folded, "dx_lacks_residual_gradient")
faulty(folded, "dbias_skips_tail_rows")


def plain_group_norm(x, weight, bias, *, groups, eps):
    return F.silu(F.group_norm(x.float(), groups, weight.float(), bias.float(), eps)).type_as(x)


def merged_moments(x, block):
    """The mean and variance of each row, joined from those of its blocks by Chan's formula."""
    count, mean, squares = 0, 0.0, 0.0
    for part in x.split(block, -1):
        size, step = part.shape[-1], row_mean(part) - mean
        share = size / (count + size)
        own = (part - row_mean(part)).square().sum(-1, keepdim=True)
        squares = squares + own + step * step * (count * share)
        count, mean = count + size, mean + step * share
    return mean, squares / count


@by_hand
def group_norm(x, weight, bias, *, groups, eps, block, fault=None):
    dtype, shape, (x, weight, bias) = x.dtype, x.shape, loaded(x, weight[:, None], bias[:, None])
    x = x.reshape(len(x), groups, -1)
    mean, variance = merged_moments(x, block)
    if fault == "one_pass_variance":
        variance = row_mean(x * x) - mean * mean
    rstd = (variance + eps).rsqrt()
    before = ((x - mean) * rstd).view(shape) * weight + bias

    def backward(gy):
        unit = (x - (stored(mean, dtype) if fault == "mean_saved_in_storage" else mean)) * rstd
        dbefore = gy * silu_slope(unit.view(shape) * weight + bias)
        dunit = (dbefore * weight).reshape(x.shape)
        shift = 0.0 if fault == "dx_lacks_mean_term" else row_mean(dunit)
        dx = (dunit - shift - unit * row_mean(dunit * unit)) * rstd
        dweight, dbias = (dbefore * unit.view(shape)).sum(2).sum(0), dbefore.sum(2).sum(0)
        if fault == "dweight_through_bf16":
            dweight = stored(dweight, torch.bfloat16)
        return dx.view(shape), dweight, dbias

    return (before * before.sigmoid()).to(dtype), backward


data = normal(3, 24, 75, mean=40.0), normal(24, mean=1.0, std=0.2), normal(24, std=0.3)
op = Op("group_norm_silu", plain_group_norm, data, {"groups": 6, "eps": 1e-6})
two_pass = right(op, "two_pass", group_norm, block=512)
merged = right(op, "merged", group_norm, block=64)
faulty(two_pass, "one_pass_variance", ("fp32",))
faulty(two_pass, "dweight_through_bf16", FINER_THAN_BF16)
faulty(merged, "mean_saved_in_storage", SIXTEEN_BITS)
faulty(merged, "dx_lacks_mean_term")


def rotate_half(x):
    first, second = x.chunk(2, dim=-1)
    return torch.cat((-second, first), dim=-1)


def plain_norm_rope(q, k, q_weight, k_weight, *, theta, eps, start):
    length, depth = q.shape[-2:]
    inv_freq = 1.0 / theta ** (torch.arange(0, depth, 2).float() / depth)
    freqs = torch.outer(torch.arange(start, start + length).float(), inv_freq)
    angles = torch.cat((freqs, freqs), dim=-1)
    cos, sin = angles.cos().to(q.dtype), angles.sin().to(q.dtype)

    def embed(x, weight):
        h = x.to(torch.float32)
        h = weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)
        return h * cos + rotate_half(h) * sin

    return embed(q, q_weight), embed(k, k_weight)


@by_hand
def norm_rope(q, k, q_weight, k_weight, *, theta, eps, start, cached=False, fault=None):
    dtype, (length, depth) = q.dtype, q.shape[-2:]
    angles = (start + torch.arange(length))[:, None] * theta ** (-torch.arange(0, depth, 2) / depth)
    if fault == "angles_in_storage":
        angles = stored(angles, dtype)
    cos, sin = angles.cos(), angles.sin()
    if cached:
        cos, sin = stored(cos, dtype), stored(sin, dtype)

    def rotated(x, sin):
        a, b = x.chunk(2, -1)
        return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)

    q, k, q_weight, k_weight = loaded(q, k, q_weight, k_weight)
    q_rstd, k_rstd = ((row_mean(x * x) + eps).rsqrt() for x in (q, k))

    def gradients(gy, unit, rstd, weight):
        dunit = gy * weight
        divisor = padded(depth, 64) if fault == "projection_over_padded_depth" else depth
        dx = (dunit - unit * (dunit * unit).sum(-1, keepdim=True) / divisor) * rstd
        return dx, column_sums((gy * unit).flatten(0, -2), 32)

    def backward(gq, gk):
        k_sin = sin if fault == "dk_rotated_forward" else -sin
        dq, dq_weight = gradients(rotated(gq, -sin), q * q_rstd, q_rstd, q_weight)
        seen_weight = q_weight if fault == "dk_reads_q_weight" else k_weight
        dk, dk_weight = gradients(rotated(gk, k_sin), k * k_rstd, k_rstd, seen_weight)
        return dq, dk, dq_weight, dk_weight

    outputs = rotated(q * q_rstd * q_weight, sin), rotated(k * k_rstd * k_weight, sin)
    return tuple(y.to(dtype) for y in outputs), backward


data = normal(1, 4, 37, 48), normal(1, 2, 37, 48), *[normal(48, mean=1.0, std=0.05)] * 2
op = Op("qk_norm_rope", plain_norm_rope, data, {"theta": 10000.0, "eps": 1e-6, "start": 20})
computed = right(op, "computed_angles", norm_rope)
cached = right(op, "cached_angles", norm_rope, cached=True)
faulty(computed, "angles_in_storage", SIXTEEN_BITS)
faulty(computed, "projection_over_padded_depth")
faulty(cached, "dk_rotated_forward")
faulty(cached, "dk_reads_q_weight")
