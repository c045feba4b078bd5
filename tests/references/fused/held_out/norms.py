"""Gated norms: Mamba-2's, over groups of channels, and the modulated one of a diffusion block."""

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, padded, stored, truncated

from ..kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded, silu_slope, summed_in
from ..norms import merged_moments, row_mean

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def plain_gate_first(x, gate, weight, *, group, eps):
    h = (x.float() * F.silu(gate.float())).unflatten(-1, (-1, group))
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    return (h.flatten(-2) * (1.0 + weight.float())).type_as(x)


@by_hand
def gate_first(x, gate, weight, *, group, eps, lanes, programs, reads_output=False, fault=None):
    """With `reads_output`, as in Apex's memory-efficient mode, the backward undoes the gain."""
    dtype, shape = x.dtype, x.shape
    x, gate, weight = (t.unflatten(-1, (-1, group)) for t in loaded(x, gate, weight))
    opening = gate * gate.sigmoid()
    h = x * opening
    squares = F.pad(h * h, (0, padded(group, lanes) - group)).unflatten(-1, (-1, lanes))
    total = squares.sum(-2).sum(-1, keepdim=True)
    if fault == "squares_summed_in_storage":
        total = summed_in(dtype, (h * h).split(1, -1))
    rstd = 1 / (total * (1 / group) + eps).sqrt()
    y = stored(torch.addcmul(h * rstd, h * rstd, weight), dtype)

    def backward(gy):
        gy = gy.reshape(x.shape)
        saved = stored(rstd, torch.bfloat16) if fault == "rstd_saved_in_bf16" else rstd
        unit = y / (1 + weight) if reads_output else h * saved
        dunit = gy * (1 + weight)
        projection = row_mean(dunit * unit)
        if fault == "projection_over_all_groups":
            projection = projection.mean(-2, keepdim=True)
        dh = (dunit - unit * projection) * saved
        terms = gy * unit
        if fault == "dweight_skips_last_round":
            terms = terms[: len(terms) // programs * programs]
        dweight = sum(terms[first::programs].sum(0) for first in range(programs))
        return (dh * opening).view(shape), (dh * x * silu_slope(gate)).view(shape), dweight.view(-1)

    return y.view(shape).to(dtype), backward


def gate_first_op_by_op(x, gate, weight, *, group, eps):
    h = (x * F.silu(gate)).float().unflatten(-1, (-1, group))
    return (F.rms_norm(h, (group,), eps=eps).flatten(-2) * (weight.float() + 1)).to(x.dtype)


data = normal(67, 288, std=1.5), normal(67, 288), normal(288, std=0.15)
op = Op("gate_then_group_rms_norm", plain_gate_first, data, {"group": 96, "eps": 1e-5})
recomputing = right(op, "recomputing", gate_first, lanes=32, programs=12)
from_output = right(op, "from_output", gate_first, lanes=64, programs=6, reads_output=True)
right(op, "op_by_op", gate_first_op_by_op)
faulty(recomputing, "squares_summed_in_storage", SIXTEEN_BITS)
faulty(recomputing, "rstd_saved_in_bf16", FINER_THAN_BF16)
faulty(from_output, "projection_over_all_groups")
faulty(from_output, "dweight_skips_last_round")


def plain_modulated(stream, branch, gate, scale, shift, *, eps):
    stream = stream + gate.unsqueeze(1) * branch
    normed = F.layer_norm(stream, stream.shape[-1:], eps=eps)
    return normed * (1 + scale.unsqueeze(1)) + shift.unsqueeze(1), stream


@by_hand
def modulated(stream, branch, gate, scale, shift, *, eps, rows, welford=False, fault=None):
    dtype, (stream, branch) = stream.dtype, loaded(stream, branch)
    gate, scale, shift = (x[:, None] for x in loaded(gate, scale, shift))
    store = truncated if fault == "truncated_stream" else stored
    exact = stream + gate * branch
    total = store(exact, dtype)
    if welford:
        mean, variance = merged_moments(total, 32)
    else:
        mean = row_mean(exact)
        variance = row_mean((exact - mean).square())
    rstd = (variance + (1e-5 if fault == "default_eps" else eps)).rsqrt()
    y = ((total if welford else exact) - mean) * rstd * (1 + scale) + shift

    def over_tokens(terms):
        return sum(part.sum(1) for part in terms.split(rows, 1))

    def backward(gy, gtotal):
        unit = (total - mean) * rstd
        dunit = gy + gy * (scale[:1] if fault == "backward_reads_first_scale" else scale)
        dnorm = (dunit - (unit * row_mean(dunit * unit) + row_mean(dunit))) * rstd
        dtotal, dshift = dnorm + gtotal, over_tokens(gy)
        if fault == "dshift_by_atomics_in_storage":
            dshift = summed_in(dtype, gy.unbind(1))
        dgate = over_tokens((dnorm if fault == "dgate_lacks_stream_gradient" else dtotal) * branch)
        return dtotal, dtotal * gate, dgate, over_tokens(gy * unit), dshift

    return (y.to(dtype), total.to(dtype)), backward


tokens = normal(3, 77, 120, mean=0.2, std=0.5), normal(3, 77, 120, std=0.7)
data = *tokens, *[normal(3, 120, std=0.3)] * 3
op = Op("gated_adaptive_layer_norm", plain_modulated, data, {"eps": 1e-6})
two_pass = right(op, "two_pass", modulated, rows=16)
welford = right(op, "welford", modulated, rows=32, welford=True)
faulty(two_pass, "default_eps", ("fp32",))
faulty(two_pass, "dshift_by_atomics_in_storage", SIXTEEN_BITS)
faulty(two_pass, "backward_reads_first_scale")
faulty(welford, "truncated_stream", SIXTEEN_BITS)
faulty(welford, "dgate_lacks_stream_gradient")
