"""A linear head fused with a distillation loss, and with a preference loss."""

import math

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles

from ..kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded, summed_in
from ..losses import IGNORED

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
WIDTH, CLASSES = 40, 181


def plain_distillation(x, w, teacher_logits, *, temperature):
    student = F.log_softmax(F.linear(x, w).float() / temperature, dim=-1)
    teacher = F.log_softmax(teacher_logits.float() / temperature, dim=-1)
    return F.kl_div(student, teacher, reduction="batchmean", log_target=True) * temperature**2


@by_hand
def distillation_by_rows(x, w, teacher, *, temperature, block, fault=None):
    """The forward pass also makes the gradients, which the backward only scales."""
    dtype, (x, w, teacher) = x.dtype, loaded(x, w, teacher)
    loss, dx, dw = 0.0, torch.empty_like(x), torch.zeros_like(w)
    for rows in tiles(len(x), block):
        logits = stored(x[rows] @ w.T, torch.bfloat16 if fault == "logits_in_bf16" else dtype)
        p, q = ((z * (1 / temperature)).softmax(-1) for z in (teacher[rows], logits))
        eps = 1e-6 if fault == "eps_in_logarithm" else 0.0
        count = len(p) * len(tiles(len(x), block)) if fault == "mean_of_chunk_means" else len(x)
        loss = loss + (p * (p.log() - (q + eps).log())).sum() * (temperature**2 / count)
        d = stored((q - p) * (temperature / count), dtype)
        dx[rows] = stored(d @ w, dtype)
        dw += d.T @ x[rows]
    return loss, lambda gy: (dx * gy, dw * gy)


@by_hand
def distillation_by_classes(x, w, teacher, *, temperature, block, fault=None):
    """KL = E_p[t - s] - lse(t) + lse(s), with all three kept online, in base 2."""
    dtype, (x, w, teacher) = x.dtype, loaded(x, w, teacher)
    unit = math.log2(math.e) / temperature

    def both_logits(tile):
        return torch.stack((teacher[:, tile], x @ w[tile].T)) * unit

    top, total, gap = torch.tensor(-math.inf), 0.0, 0.0
    for tile in tiles(len(w), block):
        z = both_logits(tile)
        new_top = torch.maximum(top, z.amax(-1, keepdim=True))
        e, shrink, top = (z - new_top).exp2(), (top - new_top).exp2(), new_top
        total = total * shrink + e.sum(-1, keepdim=True)
        gap = gap * shrink[1 if fault == "gap_rescaled_by_student" else 0]
        gap = gap + (e[0] * (z[0] - z[1])).sum(-1, keepdim=True)
    lse = top + total.log2()
    loss = (gap / total[0] - lse[0] + lse[1]).mean() * (math.log(2) * temperature**2)

    def backward(gy):
        factor = temperature**2 if fault == "gradient_lacks_inner_temperature" else temperature
        dx, dw = torch.zeros_like(x), torch.empty_like(w)
        for tile in tiles(len(w), block):
            p, q = (both_logits(tile) - lse).exp2()
            d = stored(q - p, dtype)
            dx += d @ w[tile]
            dw[tile] = d.T @ x
        return dx * (gy * factor / len(x)), dw * (gy * factor / len(x))

    return loss, backward


data = normal(58, WIDTH), normal(CLASSES, WIDTH, std=0.35), normal(58, CLASSES, std=3.0)
op = Op("linear_distillation", plain_distillation, data, {"temperature": 2.0}, wrt=(0, 1))
rows = right(op, "by_rows", distillation_by_rows, block=16)
columns = right(op, "by_classes", distillation_by_classes, block=64)
faulty(rows, "logits_in_bf16", FINER_THAN_BF16)
faulty(rows, "eps_in_logarithm", ("fp32",))
faulty(rows, "mean_of_chunk_means")
faulty(columns, "gap_rescaled_by_student")
faulty(columns, "gradient_lacks_inner_temperature")


def plain_preference(x, w, bias, target, frozen_logps, *, beta):
    """DPO. Along the first axis are the chosen answers, and then the rejected ones."""
    log_probs = F.linear(x, w, bias).float().log_softmax(-1)
    mask = target != IGNORED
    picked = log_probs.gather(-1, torch.where(mask, target, 0).unsqueeze(-1)).squeeze(-1)
    logps = (picked * mask).sum(-1)
    chosen, rejected = beta * (logps - frozen_logps)
    return -F.logsigmoid(chosen - rejected).mean(), logps


@by_hand
def preference(x, w, bias, target, frozen_logps, *, beta, block, stores_logits=False, fault=None):
    dtype, shape, (x, w, bias) = x.dtype, x.shape, loaded(x.flatten(0, 2), w, bias)
    kept, label = target != IGNORED, target.clamp(min=0).view(-1, 1)
    if fault == "token_zero_taken_as_padding":
        kept = target > 0
    logits = torch.cat([x @ w[tile].T + bias[tile] for tile in tiles(len(w), block)], 1)
    if stores_logits:
        logits = stored(logits, dtype)
    lse = torch.stack([part.logsumexp(1) for part in logits.split(block, 1)]).logsumexp(0)[:, None]
    token_logps = (logits.gather(1, label) - lse).view(target.shape) * kept
    logps = token_logps.sum(-1)
    if fault == "logps_summed_in_storage":
        logps = summed_in(dtype, token_logps.unbind(-1))
    margin = beta * ((logps[0] - logps[1]) - (frozen_logps[0] - frozen_logps[1]))
    loss = ((-margin).clamp(min=0) + (-margin.abs()).exp().log1p()).mean()

    def backward(gloss, glogps):
        pull = gloss * beta / len(margin) / (1 + margin.exp())
        pulls = torch.stack((-pull, 0 * pull if fault == "rejected_detached" else pull))
        scale = ((glogps + pulls)[..., None] * kept).view(-1, 1)
        p = (logits - lse).exp()
        if fault == "small_probabilities_flushed":
            p = p * (p > 2**-12)
        d = stored((F.one_hot(label[:, 0], len(w)) - p) * scale, dtype)
        dx = sum(d[:, tile] @ w[tile] for tile in tiles(len(w), block))
        return dx.view(shape), d.T @ x, d.sum(0)

    return (loss, logps), backward


def answers(generator):
    """Each follows a prompt of three tokens, and is padded to the longest. One has token 0."""
    target = torch.randint(CLASSES, (2, 3, 17), generator=generator)
    target[1, 1, 5] = 0
    position, ends = torch.arange(17), torch.tensor([[17, 14, 12], [15, 16, 11]])
    return target.masked_fill((position < 3) | (position >= ends[..., None]), IGNORED)


head = normal(2, 3, 17, WIDTH), normal(CLASSES, WIDTH, std=0.25), normal(CLASSES, std=0.3)
data = *head, answers, InFp32(normal(2, 3, mean=-70.0, std=4.0))
op = Op("linear_preference_loss", plain_preference, data, {"beta": 0.1}, wrt=(0, 1, 2))
split = right(op, "split_classes", preference, block=32)
whole = right(op, "stored_logits", preference, block=256, stores_logits=True)
faulty(split, "logps_summed_in_storage", SIXTEEN_BITS)
faulty(split, "small_probabilities_flushed", FINER_THAN_BF16)
faulty(whole, "token_zero_taken_as_padding")
faulty(whole, "rejected_detached")
