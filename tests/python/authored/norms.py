"""Layer, RMS, group and batch normalisation, and the variance."""

import torch

from .kernel import (
    SIXTEEN_BITS,
    Family,
    by_hand,
    constant,
    normal,
    padded,
    stored,
    tiles,
    truncated,
)
from .pytorch_ops import PYTORCH

BLOCK = 128


def two_pass(rows):
    mean = rows.mean(-1, keepdim=True)
    return mean, (rows - mean).square().mean(-1, keepdim=True)


def welford(rows):
    """Chan's merge of the blocks' means and sums of squares."""
    count, mean, squares = 0, 0.0, 0.0
    for block in rows.split(BLOCK, -1):
        size, (block_mean, block_var) = block.shape[-1], two_pass(block)
        step, share = block_mean - mean, size / (count + size)
        squares = squares + block_var * size + step * step * count * share
        count, mean = count + size, mean + step * share
    return mean, squares / count


def moments(x, statistics, dtype, fault):
    """The mean and the biased variance of each row."""
    n = x.shape[-1]
    mean, var = statistics(x)
    if fault == "one_pass_variance":
        var = ((x * x).mean(-1, keepdim=True) - mean * mean).clamp(min=0)
    if fault == "one_pass_of_stored_squares":
        var = stored(x * x, dtype).mean(-1, keepdim=True) - mean * mean
    if fault == "divides_by_n_minus_1":
        var = var * (n / (n - 1))
    if fault == "padded_columns_in_variance":
        var = var + mean * mean * (padded(n, BLOCK) - n) / n
    return mean, var


def normalise(x, w, b, to_rows, from_rows, *, eps=1e-5, statistics=two_pass, saves="", fault=None):
    """`to_rows` makes one row of what shares statistics. `w` and `b` broadcast to `x`."""
    dtype, rows, w = x.dtype, to_rows(x.float()), w.float()
    mean, var = moments(rows, statistics, dtype, fault)
    rstd = 1 / (var.sqrt() + eps) if fault == "eps_outside_root" else (var + eps).rsqrt()
    xhat = (rows - mean) * rstd
    y = from_rows(xhat) * w + b.float()
    if saves == "statistics":
        rstd = stored(rstd, dtype)
        xhat = (rows - stored(mean, dtype)) * rstd
    if saves == "normalised":
        xhat = stored(xhat, dtype)

    def backward(gy):
        g, n = to_rows(gy * w), rows.shape[-1]
        shift, slope = g.sum(-1, keepdim=True) / n, (g * xhat).sum(-1, keepdim=True) / n
        if fault == "backward_drops_mean":
            shift = 0
        scale = var.rsqrt() if fault == "backward_forgets_eps" else rstd
        dx = (g - shift - xhat * slope) * scale
        if fault == "dx_leans":
            dx *= 1.005
        if fault == "dx_leans_in_last_rows":
            dx[-8:] *= 1.015
        dw = (gy * from_rows(xhat)).sum_to_size(w.shape).flatten()
        if fault == "dw_leans":
            dw *= 0.99
        return from_rows(dx), dw, gy.sum_to_size(w.shape).flatten()

    return (truncated(y, dtype) if fault == "truncated_output" else y), backward


@by_hand
def layer_norm(x, w, b, **options):
    return normalise(x, w, b, lambda t: t, lambda t: t, **options)


@by_hand
def group_norm(x, w, b, *, groups, **options):
    def to_rows(t):
        return t.reshape(len(x) * groups, -1)

    w, b = w[:, None, None], b[:, None, None]
    return normalise(x, w, b, to_rows, lambda t: t.reshape(x.shape), **options)


@by_hand
def batch_norm(x, w, b, **options):
    def from_rows(t):
        return t.reshape(x.transpose(0, 1).shape).transpose(0, 1)

    w, b = w[:, None, None], b[:, None, None]
    return normalise(x, w, b, lambda t: t.transpose(0, 1).flatten(1), from_rows, **options)


def layer_norm_op_by_op(x, w, b):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * w + b


@by_hand
def rms_norm(x, w, *, eps=1e-6, like_llama=False, fault=None):
    """Llama rounds the normalised values before it applies the weight."""
    dtype, x, w, n = x.dtype, x.float(), w.float(), x.shape[-1]
    count = padded(n, BLOCK) if fault == "divides_by_padded_width" else n
    rstd = (x.square().sum(-1, keepdim=True) / count + eps).rsqrt()
    if fault == "eps_of_layer_norm":
        rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    xhat = stored(x * rstd, dtype) if like_llama else x * rstd

    def backward(gy):
        g = gy * w
        dx = rstd * (g - x * (rstd * rstd / count) * (g * x).sum(-1, keepdim=True))
        dw = torch.zeros_like(w)
        for tile in tiles(len(x), 1 if fault == "dw_summed_in_storage" else 8):
            dw += (gy[tile] * xhat[tile]).sum(0)
            if fault == "dw_summed_in_storage":
                dw = stored(dw, dtype)
        return (truncated(dx, dtype) if fault == "truncated_dx" else dx), dw

    return xhat * w, backward


def rms_norm_op_by_op(x, w):
    return w * (x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt())


@by_hand
def variance(x, *, axis, correction=1, statistics=two_pass, fault=None):
    rows, n = x.float().movedim(axis, -1), x.shape[axis]
    mean, var = moments(rows, statistics, x.dtype, fault)
    count = n if fault == "backward_forgets_correction" else n - correction

    def backward(gy):
        return [((rows - mean) * (gy[..., None] * (2 / count))).movedim(-1, axis)]

    return var[..., 0] * (n / (n - correction)), backward


def affine(*shape, channels=None, **distribution):
    channels = channels or shape[-1]
    weight, bias = normal(channels, mean=1, std=0.2), normal(channels, std=0.2)
    return normal(*shape, **distribution), weight, bias


def as_initialised(*shape, **distribution):
    weight, bias = constant(shape[-1], value=1), constant(shape[-1], value=0)
    return normal(*shape, **distribution), weight, bias


KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty

twin = right("layer_norm", "two_pass", layer_norm, affine(64, 1024))
faulty(twin, "dx_leans")
faulty(twin, "backward_drops_mean")
twin = right("layer_norm", "narrow", layer_norm, as_initialised(256, 128))
faulty(twin, "divides_by_n_minus_1")
faulty(twin, "truncated_output", SIXTEEN_BITS)
twin = right("layer_norm", "welford", layer_norm, affine(32, 768, mean=200), statistics=welford)
faulty(twin, "one_pass_variance")
twin = right("layer_norm", "ragged", layer_norm, affine(32, 1000, mean=0.7))
faulty(twin, "padded_columns_in_variance")
twin = right("layer_norm", "small_values", layer_norm, as_initialised(64, 512, std=0.03))
faulty(twin, "eps_outside_root")
twin = right("layer_norm", "saved_statistics", layer_norm, affine(64, 512), saves="statistics")
faulty(twin, "dx_leans_in_last_rows")
right("layer_norm", "saved_normalised", layer_norm, affine(64, 512, std=3), saves="normalised")
right("layer_norm", "op_by_op", layer_norm_op_by_op, affine(64, 512), policy="eager")

twin = right("rms_norm", "fused", rms_norm, affine(64, 1024)[:2])
faulty(twin, "truncated_dx", SIXTEEN_BITS)
twin = right("rms_norm", "ragged", rms_norm, as_initialised(32, 1008, std=4)[:2])
faulty(twin, "divides_by_padded_width")
twin = right("rms_norm", "llama", rms_norm, affine(64, 512, std=0.02)[:2], like_llama=True)
faulty(twin, "eps_of_layer_norm")
twin = right("rms_norm", "many_rows", rms_norm, affine(512, 64)[:2])
faulty(twin, "dw_summed_in_storage", SIXTEEN_BITS)
right("rms_norm", "op_by_op", rms_norm_op_by_op, affine(64, 512)[:2], policy="eager")
right("rms_norm", "pytorch", PYTORCH["rms_norm"], affine(64, 512)[:2], policy="eager")

GROUPS = {"groups": 16}
twin = right("group_norm", "two_pass", group_norm, affine(4, 64, 8, 8, channels=64), GROUPS)
faulty(twin, "dw_leans")
data = affine(4, 64, 8, 8, channels=64, mean=10)
twin = right("group_norm", "welford", group_norm, data, GROUPS, statistics=welford)
faulty(twin, "one_pass_of_stored_squares", SIXTEEN_BITS)

twin = right("batch_norm", "two_pass", batch_norm, affine(8, 64, 4, 4, channels=64, mean=1))
faulty(twin, "divides_by_n_minus_1")
data = affine(8, 32, 8, 8, channels=32, std=0.025)
twin = right("batch_norm", "welford", batch_norm, data, statistics=welford, saves="normalised")
faulty(twin, "backward_forgets_eps")
right("batch_norm", "pytorch", PYTORCH["batch_norm"], data, policy="eager")

LAST_AXIS = {"axis": -1}
twin = right("var", "two_pass", variance, (normal(128, 256),), LAST_AXIS)
faulty(twin, "backward_forgets_correction")
data = (normal(384, 96, mean=150),)
twin = right("var", "welford", variance, data, {"axis": 0, "correction": 0}, statistics=welford)
faulty(twin, "one_pass_variance")
right("var", "pytorch", PYTORCH["var"], (normal(64, 512, std=2),), LAST_AXIS, policy="eager")
