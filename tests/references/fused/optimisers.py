"""One functional step of an optimiser. Gradients have the working dtype, and state is in fp32."""

import math

import torch
from authored.kernel import SIXTEEN_BITS, normal, padded, stored, truncated

from .kernel import FINER_THAN_BF16, Family, InFp32, Op, loaded

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
SHAPE = 45, 67


def gradients(generator):
    """Columns of sizes from 1e-4 to 0.1."""
    return normal(*SHAPE)(generator) * torch.logspace(-4, -1, SHAPE[1])


def mean_squares(generator):
    return (gradients(generator).square() + gradients(generator).square()) / 2


def blocked_norm(x, block):
    return sum(part.square().sum() for part in x.flatten().split(block)).sqrt()


weights = normal(*SHAPE, std=0.02)
momentum = InFp32(lambda generator: 0.3 * gradients(generator))


def plain_adamw(param, grad, exp_avg, exp_avg_sq, *, lr, betas, eps, decay, step):
    beta1, beta2 = betas
    g = grad.float()
    exp_avg = exp_avg.lerp(g, 1 - beta1)
    exp_avg_sq = (exp_avg_sq * beta2).addcmul(g, g, value=1 - beta2)
    denom = exp_avg_sq.sqrt() / math.sqrt(1 - beta2**step) + eps
    param = (param * (1 - lr * decay)).addcdiv(exp_avg, denom, value=-lr / (1 - beta1**step))
    return param, exp_avg, exp_avg_sq, param.to(grad.dtype)


def adamw(p, grad, m, v, *, lr, betas, eps, decay, step, folded=False, fault=None):
    dtype, g, (beta1, beta2) = grad.dtype, grad.float(), betas
    square = stored(g * g, dtype) if fault == "square_in_storage" else g * g
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * square
    first, second = 1 - beta1**step, 1 - beta2**step
    if folded:
        scaled_eps = eps if fault == "eps_before_correction" else eps * second**0.5
        update = second**0.5 / first * m / (v.sqrt() + scaled_eps)
    else:
        update = (m / first) / ((v / second).sqrt() + eps)
    if fault == "decay_after_update":
        p = (p - lr * update) * (1 - lr * decay)
    else:
        p = p - lr * (update + decay * p)
    return p, m, v, (truncated(p, dtype) if fault == "truncated_copy" else p).to(dtype)


attrs = {"lr": 1e-3, "betas": (0.9, 0.95), "eps": 1e-8, "decay": 0.1, "step": 3}
data = InFp32(weights), gradients, momentum, InFp32(mean_squares)
op = Op("adamw", plain_adamw, data, attrs, order=0)
corrected = right(op, "corrected_moments", adamw)
folded = right(op, "folded_corrections", adamw, folded=True)
faulty(corrected, "square_in_storage", ("fp16",))  # There it underflows.
faulty(corrected, "truncated_copy", SIXTEEN_BITS)
faulty(corrected, "decay_after_update")
faulty(folded, "eps_before_correction")


def plain_lion(param, grad, exp_avg, *, lr, betas, decay):
    p, grad = param.float().clone(), grad.float()
    p.mul_(1 - lr * decay)
    p.add_(exp_avg.clone().mul_(betas[0]).add_(grad, alpha=1 - betas[0]).sign_(), alpha=-lr)
    return p.to(param.dtype), exp_avg.clone().mul_(betas[1]).add_(grad, alpha=1 - betas[1])


def lion(p, grad, m, *, lr, betas, decay, by_difference=False, fault=None):
    dtype, (p, g) = p.dtype, loaded(p, grad)

    def blend(m, beta):
        return g + beta * (m - g) if by_difference else beta * m + (1 - beta) * g

    new_m = blend(m, betas[1])
    direction = blend(new_m if fault == "sign_of_updated_momentum" else m, betas[0]).sign()
    new_p = p - lr * (direction + (0.0 if fault == "no_decay" else decay * p))
    if fault == "momentum_through_storage":
        new_m = stored(new_m, dtype)
    if fault == "tail_of_vector_skipped":
        tail = p.numel() % 8
        new_p.view(-1)[-tail:] = p.flatten()[-tail:]
    return new_p.to(dtype), new_m


attrs = {"lr": 1e-3, "betas": (0.9, 0.99), "decay": 1.0}
op = Op("lion", plain_lion, (weights, gradients, momentum), attrs, order=0)
weighted = right(op, "weighted", lion)
differenced = right(op, "by_difference", lion, by_difference=True)
faulty(weighted, "sign_of_updated_momentum")
faulty(weighted, "momentum_through_storage", SIXTEEN_BITS)
faulty(differenced, "no_decay", FINER_THAN_BF16)
faulty(differenced, "tail_of_vector_skipped")


def plain_lamb(param, grad, m, v, *, lr, betas, eps, decay, max_norm):
    grad = grad.to(torch.float32)
    grad = grad * torch.clamp(max_norm / (torch.linalg.vector_norm(grad) + 1e-6), max=1.0)
    m = betas[0] * m + (1 - betas[0]) * grad
    v = betas[1] * v + (1 - betas[1]) * grad**2
    update = m / (v.sqrt() + eps) + decay * param
    return param - lr * (param.norm() / update.norm()) * update, m, v


def lamb(p, grad, m, v, *, lr, betas, eps, decay, max_norm, block, by_lerp=False, fault=None):
    dtype, raw = grad.dtype, grad.float()
    norm = blocked_norm(raw, block)
    if fault == "norm_skips_last_block":
        norm = blocked_norm(raw.flatten()[: raw.numel() // block * block], block)
    g = raw / ((norm + 1e-6) / max_norm).clamp(min=1.0)
    square = (raw if fault == "second_moment_unclipped" else g).square()
    if by_lerp:
        m, v = m + (1 - betas[0]) * (g - m), v + (1 - betas[1]) * (square - v)
    else:
        m, v = m * betas[0] + g * (1 - betas[0]), v * betas[1] + square * (1 - betas[1])
    adam = m * (1 / (v.sqrt() + eps))
    update = adam + decay * p
    measured = adam if fault == "trust_ratio_without_decay" else update
    new_p = p - (lr * blocked_norm(p, block) / blocked_norm(measured, block)) * update
    return (stored(new_p, dtype) if fault == "master_through_storage" else new_p), m, v


attrs = {"lr": 1e-2, "betas": (0.9, 0.999), "eps": 1e-6, "decay": 0.5, "max_norm": 1.0}
data = InFp32(weights), gradients, momentum, InFp32(mean_squares)
op = Op("lamb_step", plain_lamb, data, attrs, order=0)
small = right(op, "small_blocks", lamb, block=128)
large = right(op, "large_blocks", lamb, block=1024, by_lerp=True)
faulty(small, "norm_skips_last_block")
faulty(small, "master_through_storage", SIXTEEN_BITS)
faulty(large, "second_moment_unclipped")
faulty(large, "trust_ratio_without_decay")


def plain_adafactor(param, grad, row, column, *, lr, beta, clip):
    grad = grad.float()
    square = grad**2 + 1e-30
    row = beta * row + (1 - beta) * square.mean(dim=-1)
    column = beta * column + (1 - beta) * square.mean(dim=-2)
    update = (row / row.mean()).rsqrt().unsqueeze(-1) * column.rsqrt().unsqueeze(-2) * grad
    update = update / (update.norm(2) / update.numel() ** 0.5 / clip).clamp(min=1.0)
    return (param.float() - lr * update).to(param.dtype), row, column


def adafactor(p, grad, row, column, *, lr, beta, clip, block, outer=False, fault=None):
    dtype, (height, width), (p, g) = p.dtype, p.shape, loaded(p, grad)
    square = g * g + (1e-8 if fault == "eps_of_adam" else 1e-30)
    if fault == "square_in_storage":
        square = stored(square, dtype)
    divisor = padded(width, block) if fault == "mean_over_padded_width" else width
    row_means = sum(part.sum(1) for part in square.split(block, 1)) / divisor
    column_means = sum(part.sum(0) for part in square.split(block, 0)) / height
    old_row, row, column = row, row_means.lerp(row, beta), column_means.lerp(column, beta)
    level = (old_row if fault == "stale_mean_of_rows" else row).mean()
    if outer:
        update = g / (torch.outer(row, column) / level).sqrt()
    else:
        update = g * row.rsqrt()[:, None] * (level / column).sqrt()
    rms = blocked_norm(update, block * block) / math.sqrt(update.numel())
    return (p - lr * (clip / rms).clamp(max=1.0) * update).to(dtype), row, column


def mean_squares_along(axis):
    return InFp32(lambda generator: 1.3 * mean_squares(generator).mean(axis))


data = weights, gradients, mean_squares_along(1), mean_squares_along(0)
op = Op("adafactor", plain_adafactor, data, {"lr": 1e-2, "beta": 0.8, "clip": 1.0}, order=0)
factored = right(op, "factored", adafactor, block=16)
outer = right(op, "outer_product", adafactor, block=32, outer=True)
faulty(factored, "eps_of_adam")
faulty(factored, "square_in_storage", ("fp16",))
faulty(outer, "mean_over_padded_width")
faulty(outer, "stale_mean_of_rows")
