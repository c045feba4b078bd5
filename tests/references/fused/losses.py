"""A linear head fused with cross-entropy, so that the logits never exist whole."""

import math

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, padded, stored, tiles

from .kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded, summed_in

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
IGNORED = -100
TOKENS, WIDTH, CLASSES = 70, 48, 203


def capped(logits, cap):
    """The logits under a soft cap, and its slope."""
    if cap is None:
        return logits, 1.0
    t = (logits / cap).tanh()
    return cap * t, 1 - t * t


@by_hand
def by_rows(x, w, target, *, block, z=0.0, smoothing=0.0, cap=None, mean=True, fault=None):
    """In Liger's manner: a chunk's logits are stored, then overwritten by their gradient."""
    dtype, classes, (x, w) = x.dtype, len(w), loaded(x, w)
    kept = target != IGNORED
    count = kept.sum() if mean else 1
    if fault == "mean_counts_ignored":
        count = len(x)
    spread = smoothing / (classes - 1 if fault == "smoothing_over_other_classes" else classes)
    losses, dlogits = torch.empty(len(x)), torch.empty(len(x), classes)
    for rows in tiles(len(x), block):
        logits, slope = capped(stored(x[rows] @ w.T, dtype), cap)
        if fault == "cap_has_no_slope":
            slope = 1.0
        top = logits.amax(-1, keepdim=True)
        e = (logits - top).exp()
        total = e.sum(-1, keepdim=True)
        lse = top + total.log()
        wanted = F.one_hot(target[rows].clamp(min=0), classes) * (1 - smoothing) + spread
        loss = lse - (wanted * logits).sum(-1, keepdim=True) + z * lse * lse
        losses[rows] = loss[:, 0] * kept[rows]
        pull = z * lse if fault == "z_gradient_lacks_two" else 2 * z * lse
        d = (e / total * (1 + pull) - wanted) * slope
        dlogits[rows] = stored(d * kept[rows, None] / count, dtype)

    def backward(gy):
        gy = gy.expand(len(x))[:, None]
        dx = dlogits @ w * (1.0 if fault == "dx_ignores_upstream" else gy)
        chunks = tiles(len(x), block)
        if fault == "dw_skips_last_chunk":
            chunks = chunks[:-1]
        return dx, sum((dlogits[rows] * gy[rows]).T @ x[rows] for rows in chunks)

    return (losses.sum() / count if mean else losses), backward


@by_hand
def by_classes(x, w, target, *, block, z=0.0, smoothing=0.0, cap=None, mean=True, fault=None):
    """In the manner of Cut Cross-Entropy: an online log-sum-exp, and logits computed again."""
    dtype, classes, (x, w) = x.dtype, len(w), loaded(x, w)
    kept = target != IGNORED
    count = kept.sum() if mean else 1
    if fault == "padded_classes_take_part":
        w = F.pad(w, (0, 0, 0, padded(classes, block) - classes))
    top, total, logit_sum = torch.full((len(x),), -math.inf), 0.0, 0.0
    for tile in tiles(len(w), block):
        logits, _ = capped(x @ w[tile].T, cap)
        new_top = torch.maximum(top, logits.amax(-1))
        total = total * (top - new_top).exp() + (logits - new_top[:, None]).exp().sum(-1)
        top, logit_sum = new_top, logit_sum + logits.sum(-1)
    if fault == "exponentials_summed_in_storage":
        total = summed_in(dtype, (capped(x @ w.T, cap)[0].T - top).exp())
    lse, label = top + total.log(), target.clamp(min=0)
    chosen, _ = capped((x * w[label]).sum(-1), None if fault == "target_not_capped" else cap)
    losses = (lse - (1 - smoothing) * chosen - smoothing * logit_sum / classes) * kept
    losses = losses + z * lse * lse * (1.0 if fault == "z_loss_counts_ignored" else kept)
    if fault == "losses_through_storage":
        losses = stored(losses, dtype)
    saved = stored(lse, dtype) if fault == "lse_saved_in_storage" else lse

    def backward(gy):
        live = torch.ones_like(kept) if fault == "ignored_rows_have_gradient" else kept
        scale, dx, dw = (gy * live / count)[:, None], torch.zeros_like(x), torch.empty_like(w)
        spread = 0.0 if fault == "gradient_lacks_uniform_term" else smoothing / classes
        for tile in tiles(len(w), block):
            logits, slope = capped(x @ w[tile].T, cap)
            if fault == "slope_from_capped_logits":
                _, slope = capped(logits, cap)
            p = (logits - saved[:, None]).exp() * (1 + 2 * z * saved[:, None])
            hit = label[:, None] == torch.arange(tile.start, tile.stop)
            d = stored((p - hit * (1 - smoothing) - spread) * slope * scale, dtype)
            dx += d @ w[tile]
            dw[tile] = d.T @ x
        return dx, dw[:classes]

    return (losses.sum() / count if mean else losses), backward


def targets(generator):
    target = torch.randint(CLASSES, (TOKENS,), generator=generator)
    target[:3] = target[40:42] = IGNORED
    return target


def head(logit_std):
    return normal(TOKENS, WIDTH), normal(CLASSES, WIDTH, std=logit_std / WIDTH**0.5), targets


def plain_mean(x, w, target):
    return F.cross_entropy(F.linear(x, w).float(), target, ignore_index=IGNORED)


def chunks_op_by_op(x, w, target):
    pairs = zip(x.split(32), target.split(32), strict=True)
    sums = [F.nll_loss((h @ w.T).float().log_softmax(-1), t, reduction="sum") for h, t in pairs]
    return sum(sums) / (target != IGNORED).sum()


op = Op("linear_cross_entropy", plain_mean, head(3.0))
rows = right(op, "by_rows", by_rows, block=16)
columns = right(op, "by_classes", by_classes, block=16)
right(op, "op_by_op", chunks_op_by_op)
faulty(rows, "mean_counts_ignored")
faulty(rows, "dx_ignores_upstream")
faulty(columns, "padded_classes_take_part", FINER_THAN_BF16)
faulty(columns, "lse_saved_in_storage", SIXTEEN_BITS)


def plain_z_loss(x, w, target, *, z):
    logits = (x @ w.t()).to(torch.float32)
    valid = target != IGNORED
    lse = torch.logsumexp(logits, dim=-1)
    picked = logits.gather(1, target.masked_fill(~valid, 0).unsqueeze(1)).squeeze(1)
    return torch.where(valid, lse - picked + z * lse**2, 0.0).sum() / valid.sum()


op = Op("cross_entropy_with_z_loss", plain_z_loss, head(1.0), {"z": 1e-2})
rows = right(op, "by_rows", by_rows, block=32)
columns = right(op, "by_classes", by_classes, block=64)
faulty(rows, "z_gradient_lacks_two")
faulty(rows, "dw_skips_last_chunk")
faulty(columns, "z_loss_counts_ignored")
faulty(columns, "exponentials_summed_in_storage", SIXTEEN_BITS)


def plain_smoothed(x, w, target, *, smoothing, mean):
    logits = torch.einsum("td,vd->tv", x.float(), w.float())
    reduction = "mean" if mean else "none"
    return F.cross_entropy(logits, target, label_smoothing=smoothing, reduction=reduction)


op = Op("smoothed_cross_entropy", plain_smoothed, head(2.0), {"smoothing": 0.1, "mean": False})
rows = right(op, "by_rows", by_rows, block=8)
columns = right(op, "by_classes", by_classes, block=128)
faulty(rows, "smoothing_over_other_classes", ("fp32",))
faulty(columns, "gradient_lacks_uniform_term")
faulty(columns, "losses_through_storage", SIXTEEN_BITS)
faulty(columns, "ignored_rows_have_gradient")


def plain_capped(x, w, target, *, cap, mean):
    logits = F.linear(x, w).float()
    log_probs = F.log_softmax(torch.tanh(logits / cap) * cap, dim=-1)
    valid = target != IGNORED
    losses = log_probs.new_zeros(len(x))
    losses[valid] = -log_probs[valid].gather(-1, target[valid, None]).squeeze(-1)
    return losses.sum() / valid.sum() if mean else losses


op = Op("cross_entropy_with_cap", plain_capped, head(3.0), {"cap": 15.0, "mean": False})
rows = right(op, "by_rows", by_rows, block=64)
columns = right(op, "by_classes", by_classes, block=32)
faulty(rows, "cap_has_no_slope")
faulty(columns, "target_not_capped")
faulty(columns, "slope_from_capped_logits")
