"""Routers of mixtures of experts. The data has no ties, so the choice of experts is defined."""

import math

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles

from .kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
TOKENS, EXPERTS = 83, 12


def largest(scores, k):
    """The indices of each row's k largest, by k rounds of argmax."""
    found = []
    for _ in range(k):
        found.append(scores.argmax(-1, keepdim=True))
        scores = scores.scatter(-1, found[-1], -math.inf)
    return torch.cat(found, -1)


def plain_softmax_router(logits, *, k):
    probs = F.softmax(logits, dim=-1, dtype=torch.float)
    weights, experts = torch.topk(probs, k, dim=-1)
    weights = weights / weights.sum(dim=-1, keepdim=True)
    load = F.one_hot(experts, logits.shape[-1]).float().sum(1).mean(0)
    return weights.to(logits.dtype), logits.shape[-1] * torch.sum(load * probs.mean(0))


@by_hand
def softmax_router(logits, *, k, block, chooses_first=False, fault=None):
    dtype, (tokens, experts), logits = logits.dtype, logits.shape, logits.float()
    chosen, probs = largest(logits, k), (logits - logits.logsumexp(-1, keepdim=True)).exp()
    if chooses_first:
        weights = stored(logits.gather(-1, chosen).softmax(-1), dtype)
    else:
        weights = probs.gather(-1, chosen)
        eps = 1e-3 if fault == "large_eps_in_divisor" else 1e-20
        weights = weights * (1 / (weights.sum(-1, keepdim=True) + eps))
    counted = chosen[:-1] if fault == "load_skips_last_token" else chosen
    price = counted.flatten().bincount(minlength=experts) * (experts / tokens**2)
    loss = sum((probs[rows] * price).sum() for rows in tiles(tokens, block))

    def backward(gweights, gloss):
        dchosen = weights * (gweights - (gweights * weights).sum(-1, keepdim=True))
        dprobs = gloss * price
        if fault == "loss_reaches_chosen_only":
            dprobs = torch.zeros_like(probs).scatter(-1, chosen, dprobs[chosen])
        dlogits = probs * (dprobs - (probs * dprobs).sum(-1, keepdim=True))
        return (dlogits.scatter_add(-1, chosen, dchosen),)

    reported = stored(loss, dtype) if fault == "loss_through_storage" else loss
    return (weights.to(dtype), reported), backward


def distinct_logits(generator):
    """Experts differ in popularity. In a row, logits are further apart than bf16's spacing."""
    drawn = normal(TOKENS, EXPERTS)(generator) + torch.linspace(-1, 1, EXPERTS)
    return drawn + (drawn.argsort(-1).argsort(-1) - EXPERTS / 2) / 16


op = Op("top_k_router", plain_softmax_router, (distinct_logits,), {"k": 3})
late = right(op, "softmax_first", softmax_router, block=16)
early = right(op, "choice_first", softmax_router, block=64, chooses_first=True)
faulty(late, "large_eps_in_divisor", FINER_THAN_BF16)
faulty(late, "loss_through_storage", SIXTEEN_BITS)
faulty(early, "load_skips_last_token")
faulty(early, "loss_reaches_chosen_only")


def plain_sigmoid_router(x, weight, bias, *, k, scale):
    scores = F.linear(x.type(torch.float32), weight.type(torch.float32)).sigmoid()
    experts = (scores + bias).topk(k, dim=-1).indices
    gates = torch.zeros_like(scores).scatter(1, experts, scores.gather(1, experts))
    return gates / (gates.sum(dim=-1, keepdim=True) + 1e-20) * scale


@by_hand
def sigmoid_router(x, weight, bias, *, k, scale, block, by_tanh=False, fault=None):
    dtype, (x, weight) = x.dtype, loaded(x, weight)
    logits = sum(x[:, tile] @ weight[:, tile].T for tile in tiles(x.shape[1], block))
    scores = 0.5 + 0.5 * (0.5 * logits).tanh() if by_tanh else 1 / (1 + (-logits).exp())
    chosen = torch.zeros_like(scores).scatter(-1, largest(scores + bias, k), 1.0)
    picked = (scores + bias if fault == "bias_leaks_into_gates" else scores) * chosen
    total = picked.sum(-1, keepdim=True)
    share = picked / total

    def backward(gy):
        shift = 0.0 if fault == "divisor_taken_as_constant" else (gy * share).sum(-1, keepdim=True)
        dlogits = (gy - shift) * (scale / total) * chosen * scores * (1 - scores)
        blocks = tiles(len(x), block)
        if fault == "dweight_counts_a_row_twice":
            blocks[0] = slice(0, block + 1)
        return dlogits @ weight, sum(dlogits[rows].T @ x[rows] for rows in blocks)

    gates = share * scale
    return (stored(gates, dtype) if fault == "gates_through_storage" else gates), backward


data = normal(TOKENS, 72), normal(EXPERTS, 72, std=0.12), InFp32(normal(EXPERTS, std=0.02))
op = Op("sigmoid_routing", plain_sigmoid_router, data, {"k": 4, "scale": 2.5}, wrt=(0, 1))
by_exp = right(op, "by_exp", sigmoid_router, block=32)
by_tanh = right(op, "by_tanh", sigmoid_router, block=16, by_tanh=True)
faulty(by_exp, "bias_leaks_into_gates")
faulty(by_exp, "gates_through_storage", SIXTEEN_BITS)
faulty(by_tanh, "divisor_taken_as_constant")
faulty(by_tanh, "dweight_counts_a_row_twice")
