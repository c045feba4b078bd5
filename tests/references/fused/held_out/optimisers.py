"""One step of centred RMSprop with momentum, on gradients that carry a loss scale."""

import torch
from authored.kernel import SIXTEEN_BITS, normal, stored, truncated

from ..kernel import Family, InFp32, Op, loaded

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
SHAPE, LOSS_SCALE = (53, 59), 4096.0
SIZES = torch.logspace(-6, -2, SHAPE[1])  # Of each column's gradients, without the scale.


def plain_rmsprop(param, grad, square_avg, grad_avg, buf, *, lr, alpha, eps, momentum, decay):
    g = (grad.float() / LOSS_SCALE).add(param.float(), alpha=decay)
    square_avg = (square_avg * alpha).addcmul(g, g, value=1 - alpha)
    grad_avg = grad_avg.lerp(g, 1 - alpha)
    avg = square_avg.addcmul(grad_avg, grad_avg, value=-1).sqrt() + eps
    buf = (buf * momentum).addcdiv(g, avg)
    return param.float().add(buf, alpha=-lr).to(param.dtype), square_avg, grad_avg, buf


def rmsprop(p, grad, v, m, buf, *, lr, alpha, eps, momentum, decay, by_steps=False, fault=None):
    dtype, (p, g) = p.dtype, loaded(p, grad)
    g = g * (1 / LOSS_SCALE)
    if fault == "unscaled_in_storage":
        g = stored(g, dtype)
    g = g + (decay / LOSS_SCALE if fault == "decay_before_unscaling" else decay) * p
    if fault == "alpha_in_fp16":
        alpha = torch.tensor(alpha).half().item()
    if by_steps:
        v, new_m = v + (1 - alpha) * (g * g - v), m + (1 - alpha) * (g - m)
    else:
        v, new_m = alpha * v + (1 - alpha) * g * g, alpha * m + (1 - alpha) * g
    spread = (v - (m if fault == "centred_by_stale_mean" else new_m).square()).sqrt()
    buf = momentum * buf + (g * (spread + eps).reciprocal() if by_steps else g / (spread + eps))
    p = p - lr * buf
    return (truncated(p, dtype) if fault == "truncated_weights" else p).to(dtype), v, new_m, buf


def scaled_gradients(generator):
    return normal(*SHAPE)(generator) * SIZES * LOSS_SCALE


def mean_squares(generator):
    return (0.5 + torch.rand(SHAPE, generator=generator)) * SIZES**2


def means(generator):
    return (torch.rand(SHAPE, generator=generator) - 0.5) * SIZES


state = InFp32(mean_squares), InFp32(means), InFp32(normal(*SHAPE, std=2.0))
data = normal(*SHAPE, std=0.05), scaled_gradients, *state
attrs = {"lr": 1e-3, "alpha": 0.99, "eps": 1e-8, "momentum": 0.9, "decay": 1e-5}
op = Op("centred_rmsprop", plain_rmsprop, data, attrs, order=0)
weighted = right(op, "weighted", rmsprop)
stepping = right(op, "by_steps", rmsprop, by_steps=True)
faulty(weighted, "unscaled_in_storage", ("fp16",))  # There it is subnormal.
faulty(weighted, "decay_before_unscaling")
faulty(weighted, "truncated_weights", SIXTEEN_BITS)
faulty(stepping, "alpha_in_fp16")
faulty(stepping, "centred_by_stale_mean")
