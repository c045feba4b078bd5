"""GShard's routing: experts have a capacity, and their outputs are joined by the gates."""

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, padded, stored

from ..kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded, summed_in
from ..routers import EXPERTS, distinct_logits, largest

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def plain_combine(logits, expert_outputs, *, k):
    """Every first choice is seated before any second one. The other output is the z-loss."""
    experts, capacity, _ = expert_outputs.shape
    gates, chosen = logits.float().softmax(-1).topk(k, dim=-1)
    wanted = F.one_hot(chosen.T, experts)
    place = wanted.flatten(0, 1).cumsum(0).view(wanted.shape) * wanted
    seats = (place[..., None] == torch.arange(1, capacity + 1)).float()
    combine = torch.einsum("tk,ktec->tec", gates, seats)
    y = torch.einsum("tec,ecd->td", combine, expert_outputs.float())
    return y.to(logits.dtype), logits.float().logsumexp(-1).square().mean()


def places_by_sorting(queue, experts):
    order, counts = queue.argsort(stable=True), queue.bincount(minlength=experts)
    return order.argsort() - (counts.cumsum(0) - counts)[queue]


def places_by_blocks(queue, experts, block):
    taken, places = torch.zeros(experts, dtype=torch.long), []
    for part in queue.split(block):
        places.append(taken[part] + (part[:, None] == part).tril(-1).sum(1))
        taken = taken + part.bincount(minlength=experts)
    return torch.cat(places)


@by_hand
def combine(logits, rows, *, k, block, sorts=False, fault=None):
    dtype, (experts, capacity, _), (logits, rows) = rows.dtype, rows.shape, loaded(logits, rows)
    chosen, top = largest(logits, k), logits.amax(-1, keepdim=True)
    total = (logits - top).exp().sum(-1, keepdim=True)
    lse, queue = top + total.log(), chosen.T.flatten()
    probs = (logits - lse).exp() if sorts else (logits - top).exp() * (1 / total)
    place = places_by_sorting(queue, experts) if sorts else places_by_blocks(queue, experts, block)
    place = place.view(k, -1).T
    seated = place < (capacity - 1 if fault == "last_seat_unused" else capacity)
    seat = chosen, place.clamp(max=capacity - 1)
    gates = probs.gather(-1, chosen) * seated
    if sorts:  # The permuted gates are written out for a second kernel.
        gates = stored(gates, dtype)
    if fault == "gates_through_bf16":
        gates = stored(gates, torch.bfloat16)
    count = padded(len(lse), block) if fault == "z_loss_over_padded_tokens" else len(lse)
    z_loss = sum(part.square().sum() for part in lse.split(block)) / count

    def backward(gy, gz):
        products = gy[:, None] * rows[seat]
        dgates = products.sum(-1)
        if fault == "dgates_summed_in_storage":
            dgates = summed_in(dtype, products.unbind(-1))
        if fault != "dropped_tokens_have_gradient":
            dgates = dgates * seated
        pulled = torch.zeros_like(probs).scatter(-1, chosen, dgates) * probs
        dlogits = pulled + probs * (gz * 2 / count * lse - pulled.sum(-1, keepdim=True))
        drows = torch.zeros_like(rows).index_put(seat, gates[..., None] * gy[:, None], True)
        return dlogits, drows

    return ((gates[..., None] * rows[seat]).sum(1).to(dtype), z_loss), backward


op = Op("capacity_routing", plain_combine, (distinct_logits, normal(EXPERTS, 18, 88)), {"k": 2})
counting = right(op, "counting", combine, block=32)
sorting = right(op, "sorting", combine, block=4, sorts=True)
faulty(counting, "gates_through_bf16", FINER_THAN_BF16)
faulty(counting, "dgates_summed_in_storage", SIXTEEN_BITS)
faulty(counting, "last_seat_unused")
faulty(sorting, "z_loss_over_padded_tokens")
faulty(sorting, "dropped_tokens_have_gradient")
