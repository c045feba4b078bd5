"""Softmax, its logarithm, the log-sum-exp and cross-entropy."""

import math

import torch
import torch.nn.functional as F

from .kernel import SIXTEEN_BITS, Family, by_hand, integers, normal, padded, stored, truncated
from .pytorch_ops import PYTORCH


def top_and_total(x, block=None, fault=None):
    """Each row's maximum and its sum of exp(x - maximum), updated online block by block."""
    if fault == "padded_columns_take_part":
        x = F.pad(x, (0, padded(x.shape[-1], block) - x.shape[-1]))
    top, total = torch.full_like(x[..., :1], -math.inf), 0.0
    for part in x.split(block or x.shape[-1], -1):
        new_top = torch.maximum(top, part.amax(-1, keepdim=True))
        total = total * (top - new_top).exp() + (part - new_top).exp().sum(-1, keepdim=True)
        top = new_top
    return top, total


def row_lse(x, block, fault):
    top, total = top_and_total(x.float(), block, fault)
    lse = top + total.log()
    return stored(lse, x.dtype) if fault == "lse_in_storage" else lse


@by_hand
def softmax(x, *, block=None, recomputes=False, fault=None):
    top, total = top_and_total(x.float(), block, fault)
    y = (x.float() - top).exp() * (1 / total)
    if fault == "truncated_output":
        y = truncated(y, x.dtype)
    p = y if recomputes else stored(y, x.dtype)

    def backward(gy):
        covered = slice(-1) if fault == "dot_skips_last_column" else slice(None)
        dx = p * (gy - (p * gy)[..., covered].sum(-1, keepdim=True))
        return [dx * 1.01 if fault == "dx_leans" else dx]

    return y, backward


def softmax_op_by_op(x):
    e = (x - x.amax(-1, keepdim=True).detach()).exp()
    return e / e.sum(-1, keepdim=True)


@by_hand
def log_softmax(x, *, block=None, saves_output=False, fault=None):
    y = x.float() - row_lse(x, block, fault)
    saved = stored(y, x.dtype) if saves_output else y
    return y, lambda gy: [gy - saved.exp() * gy.sum(-1, keepdim=True)]


@by_hand
def logsumexp(x, *, axis, block=None, fault=None):
    rows = x.movedim(axis, -1)
    lse = row_lse(rows, block, fault)
    return lse[..., 0], lambda gy: [((rows.float() - lse).exp() * gy[..., None]).movedim(-1, axis)]


@by_hand
def cross_entropy(
    logits, target, *, reduction="mean", label_smoothing=0.0, block=None, liger=False, fault=None
):
    """Liger's kernel computes the gradient in the forward pass, and keeps it in storage."""
    x, kept, classes = logits.float(), target != -100, logits.shape[1]
    lse = row_lse(logits, block, fault)
    hot = F.one_hot(target * kept, classes)
    wanted = hot * (1 - label_smoothing) + label_smoothing / classes
    losses = (lse[:, 0] - (wanted * x).sum(-1)) * kept
    count = kept.sum() if reduction == "mean" else 1
    if fault == "ignored_rows_counted":
        count = len(x)
    if fault == "backward_forgets_smoothing":
        wanted = hot
    slope = ((x - lse).exp() - wanted) * kept[:, None]
    slope /= len(x) if fault == "backward_counts_ignored_rows" else count
    if liger:
        slope = stored(slope, logits.dtype)

    def backward(gy):
        return [slope if fault == "upstream_gradient_dropped" else slope * gy.reshape(-1, 1)]

    return (losses if reduction == "none" else losses.sum() / count), backward


def causal_scores(generator):
    return normal(2, 128, 128)(generator) + torch.full((128, 128), -math.inf).triu(1)


def classified(rows, classes, ignored=0, std=2.0):
    def target(generator):
        drawn = integers(rows, below=classes)(generator)
        return drawn.index_fill(0, torch.randperm(rows, generator=generator)[:ignored], -100)

    return normal(rows, classes, std=std), target


KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty

twin = right("softmax", "saved_output", softmax, (normal(64, 1024),))
faulty(twin, "dx_leans")
twin = right("softmax", "online", softmax, (normal(32, 1012),), block=128)
faulty(twin, "padded_columns_take_part")
twin = right("softmax", "recomputed", softmax, (normal(128, 257, mean=20, std=2),), recomputes=True)
faulty(twin, "dot_skips_last_column")
twin = right("softmax", "masked", softmax, (causal_scores,), block=32)
faulty(twin, "truncated_output", SIXTEEN_BITS)
right("softmax", "op_by_op", softmax_op_by_op, (normal(64, 512),), policy="eager")
right("softmax", "pytorch", PYTORCH["softmax"], (normal(64, 512, std=3),), policy="eager")

twin = right("log_softmax", "saved_lse", log_softmax, (normal(64, 512, mean=10, std=2),))
faulty(twin, "lse_in_storage", SIXTEEN_BITS)
data = (normal(32, 1000),)
twin = right("log_softmax", "saved_output", log_softmax, data, block=256, saves_output=True)
faulty(twin, "padded_columns_take_part")

twin = right("logsumexp", "online", logsumexp, (normal(64, 512, std=3),), {"axis": -1}, block=64)
faulty(twin, "lse_in_storage", SIXTEEN_BITS)
right("logsumexp", "pytorch", PYTORCH["logsumexp"], (normal(256, 96),), {"axis": 0}, policy="eager")

twin = right("cross_entropy", "saved_lse", cross_entropy, classified(32, 2000), block=512)
faulty(twin, "lse_in_storage", SIXTEEN_BITS)
twin = right("cross_entropy", "online", cross_entropy, classified(32, 2000, std=1), block=128)
faulty(twin, "padded_columns_take_part")
twin = right("cross_entropy", "ignoring", cross_entropy, classified(128, 300, ignored=1))
faulty(twin, "ignored_rows_counted")
twin = right("cross_entropy", "liger", cross_entropy, classified(96, 500, ignored=1), liger=True)
faulty(twin, "backward_counts_ignored_rows")
data, attrs = classified(32, 2000, ignored=8), {"label_smoothing": 0.01}
twin = right("cross_entropy", "liger_smoothed", cross_entropy, data, attrs, block=256, liger=True)
faulty(twin, "backward_forgets_smoothing")
data, attrs = classified(64, 500, ignored=5, std=5), {"reduction": "none"}
twin = right("cross_entropy", "liger_by_row", cross_entropy, data, attrs, liger=True)
faulty(twin, "upstream_gradient_dropped")
data = classified(32, 1000, ignored=3)
right("cross_entropy", "pytorch", PYTORCH["cross_entropy"], data, policy="eager")
