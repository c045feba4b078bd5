"""A DoRA layer, and a GELU MLP with biases, dropout and a residual."""

import math

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles, truncated

from ..kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded, summed_in
from ..mlps import product

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def plain_dora(x, weight, down, up, magnitude, *, scaling):
    """As in the method's paper, the norm is a constant to the gradient."""
    norm = torch.linalg.norm((weight + scaling * up @ down).float(), dim=1).detach()
    direction = F.linear(x, weight) + scaling * F.linear(F.linear(x, down), up)
    return (magnitude / norm * direction).to(x.dtype)


@by_hand
def dora(x, weight, down, up, magnitude, *, scaling, block, factored=False, fault=None):
    """Factored, |W + s B A|^2 = |W|^2 + 2 s <W A^T, B> + s^2 <B A A^T, B>, row by row."""
    dtype, (x, weight, down, up, magnitude) = x.dtype, loaded(x, weight, down, up, magnitude)
    if factored:
        cross = 2 * scaling * (product(weight, down.T, block) * up).sum(1)
        own = scaling**2 * (up @ (down @ down.T) * up).sum(1)
        squares = weight.square().sum(1) + own + (0.0 if fault == "norm_lacks_cross" else cross)
    else:
        terms = stored(weight + scaling * (up @ down), dtype).square()
        squares = summed_in(dtype, terms.T) if fault == "norm_summed_in_storage" else terms.sum(1)
    gain, low = magnitude * squares.rsqrt(), stored(product(x, down.T, block), dtype)
    base = product(x, weight.T, block)
    direction = base + low @ up.T * scaling

    def backward(gy):
        saved = stored(base if fault == "dmagnitude_lacks_adapter" else direction, dtype)
        ddirection = stored(gy * gain, dtype)
        dlow = ddirection @ up
        dlow = stored(dlow, torch.bfloat16 if fault == "dlow_in_bf16" else dtype)
        dx = product(ddirection, weight, block) + dlow @ down * scaling
        ddown, dup = product(dlow.T, x, block) * scaling, ddirection.T @ low * scaling
        return dx, None, ddown, dup, (gy * saved).sum(0) * squares.rsqrt()

    return (direction * gain).to(dtype), backward


def dora_op_by_op(x, weight, down, up, magnitude, *, scaling):
    """As a correction to the frozen layer's output."""
    gain = magnitude / (weight + (up @ down) * scaling).detach().norm(dim=1)
    base = x @ weight.T
    return base + ((gain - 1) * base + gain * (x @ down.T @ up.T) * scaling)


weights = normal(72, 210, std=0.07), normal(16, 210, std=0.07), normal(72, 16, std=0.04)
data = normal(39, 210), *weights, normal(72, mean=1.0, std=0.1)
op = Op("dora_projection", plain_dora, data, {"scaling": 1.5}, wrt=(0, 2, 3, 4))
dense = right(op, "dense_norm", dora, block=32)
factored = right(op, "factored_norm", dora, block=64, factored=True)
right(op, "op_by_op", dora_op_by_op)
faulty(dense, "norm_summed_in_storage", SIXTEEN_BITS)
faulty(dense, "dmagnitude_lacks_adapter")
faulty(factored, "norm_lacks_cross")
faulty(factored, "dlow_in_bf16", FINER_THAN_BF16)


def plain_gelu_mlp(x, w1, b1, w2, b2, keep, *, dropout):
    return x + F.linear(F.gelu(F.linear(x, w1, b1)), w2, b2) * keep / (1 - dropout)


def polynomial_erf(x):
    """Abramowitz and Stegun's 7.1.26, which is within 1.5e-7."""
    t, series = 1 / (1 + 0.3275911 * x.abs()), 0.0
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return (1 - series * (-x * x).exp()).copysign(x)


def tanh_gelu_slope(x):
    c = math.sqrt(2 / math.pi)
    t = (c * (x + 0.044715 * x**3)).tanh()
    return 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * c * (1 + 3 * 0.044715 * x * x)


@by_hand
def gelu_mlp(x, w1, b1, w2, b2, keep, *, dropout, block, erf, saves_slope=False, fault=None):
    dtype, (x, w1, b1, w2, b2) = x.dtype, loaded(x, w1, b1, w2, b2)
    before, mask = product(x, w1.T, block) + b1, keep * (1 / (1 - dropout))

    def activation(z):
        below = 0.5 + 0.5 * erf(z * math.sqrt(0.5))
        return z * below, below + z * (-0.5 * z * z).exp() / math.sqrt(2 * math.pi)

    hidden, slope = activation(before)
    hidden = (truncated if fault == "truncated_hidden" else stored)(hidden, dtype)
    slope = stored(slope, dtype) if saves_slope else activation(stored(before, dtype))[1]
    if fault == "slope_of_tanh_gelu":
        slope = tanh_gelu_slope(before)
    splits = len(tiles(len(w1), block)) if fault == "bias_in_every_split" else 1
    y = x + (product(hidden, w2.T, block) + splits * b2) * mask

    def backward(gy):
        dout = stored(gy * mask, dtype)
        dbefore = product(dout, w2, block) * slope
        db1 = summed_in(dtype, dbefore) if fault == "db1_summed_in_storage" else dbefore.sum(0)
        dbefore = stored(dbefore, dtype)
        db2 = (gy * keep if fault == "db2_lacks_dropout_scale" else dout).sum(0)
        dw1, dw2 = product(dbefore.T, x, block), product(dout.T, hidden, block)
        return gy + product(dbefore, w1, block), dw1, db1, dw2, db2

    return y.to(dtype), backward


def keep_mask(generator):
    return torch.rand(75, 44, generator=generator) >= 0.1


first = normal(150, 44, std=0.17), normal(150, std=0.2)
second = normal(44, 150, std=0.12), normal(44, std=0.05)
data = normal(75, 44), *first, *second, keep_mask
op = Op("gelu_dropout_mlp", plain_gelu_mlp, data, {"dropout": 0.1})
exact = right(op, "saved_input", gelu_mlp, block=32, erf=torch.erf)
polynomial = right(op, "saved_slope", gelu_mlp, block=128, erf=polynomial_erf, saves_slope=True)
faulty(exact, "slope_of_tanh_gelu", ("fp32",))
faulty(exact, "db1_summed_in_storage", SIXTEEN_BITS)
faulty(exact, "db2_lacks_dropout_scale")
faulty(polynomial, "truncated_hidden", SIXTEEN_BITS)
faulty(polynomial, "bias_in_every_split")
