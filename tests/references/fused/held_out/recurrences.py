"""Mamba-2's state-space dual, with one decay for each head, and RWKV-4's weighted average."""

import torch
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles

from ..kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded
from ..recurrences import outer, reversed_cumsum, times

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
HEADS, STEPS, STATE, DEPTH = 3, 37, 12, 16


def plain_ssd(x, dt, A, B, C, initial):
    state, ys = initial, []
    for t in range(x.shape[1]):
        step = dt[:, t].float()
        drive = torch.einsum("h,n,hp->hnp", step, B[t].float(), x[:, t].float())
        state = torch.exp(step * A)[:, None, None] * state + drive
        ys.append(torch.einsum("n,hnp->hp", C[t].float(), state))
    return torch.stack(ys, dim=1).to(x.dtype), state


@by_hand
def recurrent_ssd(x, dt, A, B, C, initial, *, fault=None):
    dtype, (x, dt, B, C) = x.dtype, loaded(x, dt, B, C)
    decay, u = (dt * A[:, None]).exp()[..., None, None], x * dt[..., None]
    if fault == "decay_in_bf16":
        decay = stored(decay, torch.bfloat16)
    states = [initial]
    for t in range(len(B)):
        states.append(states[-1] * decay[:, t] + outer(B[t], u[:, t]))
    h = torch.stack(states, 1)

    def backward(gy, carry):
        dh = torch.empty_like(h[:, 1:])
        for t in reversed(range(len(B))):
            dh[:, t] = carry + outer(C[t], gy[:, t])
            carry = dh[:, t] * decay[:, t]
        du, dlog = times(dh.mT, B), (dh * h[:, :-1] * decay).sum((2, 3))
        ddt, dA = dlog * A[:, None] + (du * x).sum(-1), (dlog * dt).sum(1)
        dinitial = dh[:, 0] if fault == "dinitial_lacks_first_decay" else carry
        dB, dC = times(dh, u).sum(0), times(h[:, 1:], gy).sum(0)
        return du * dt[..., None], ddt, dA, dB, dC, dinitial

    return (times(h[:, 1:].mT, C).to(dtype), h[:, -1]), backward


@by_hand
def chunked_ssd(x, dt, A, B, C, initial, *, chunk, fault=None):
    """In a chunk, y = (C B^T * L * dt) x, where L holds the decay between each two steps."""
    dtype, (x, dt, B, C) = x.dtype, loaded(x, dt[..., None], B, C)
    y, h, saved = torch.empty_like(x), initial, []
    for t in tiles(len(B), chunk):
        log_decay = (dt[:, t] * A[:, None, None]).cumsum(1)
        if fault == "cumulative_decay_in_storage":
            log_decay = stored(log_decay, dtype)
        between = (log_decay - log_decay.mT).clamp(max=0).exp().tril()
        decay, rest, gram = log_decay.exp(), (log_decay[:, -1:] - log_decay).exp(), C[t] @ B[t].T
        carried = decay * (C[t] @ stored(h, dtype))
        y[:, t] = stored(gram * between * dt[:, t].mT, dtype) @ x[:, t] + carried
        saved.append((t, between, decay, rest, gram, carried, h))
        h = h * decay[:, -1:] + stored(B[t] * rest * dt[:, t], dtype).mT @ x[:, t]

    def backward(gy, dh):
        du, dlog, dB, dC = (torch.empty_like(z) for z in (x, dt, B, C))
        for t, between, decay, rest, gram, carried, start in reversed(saved):
            g, u, end = gy[:, t], x[:, t] * dt[:, t], stored(dh, dtype)
            onward, dgram = rest * (B[t] @ end), g @ u.mT * between
            du[:, t] = stored(gram * between, dtype).mT @ g + onward
            shared = stored(dgram.sum(0), dtype)
            dB[t] = shared.T @ C[t] + (rest * (u @ end.mT)).sum(0)
            dC[t] = shared @ B[t] + (decay * (g @ stored(start, dtype).mT)).sum(0)
            pairs, sent = dgram * gram, (u * onward).sum(-1)
            dsum = pairs.sum(2) - pairs.sum(1) + (g * carried).sum(-1) - sent
            dsum[:, -1] += sent.sum(1)
            if fault != "decay_gradient_lacks_passed_state":
                dsum[:, -1] += (decay[:, -1:] * start * dh).sum((1, 2))
            dlog[:, t, 0] = reversed_cumsum(dsum, 1)
            dh = dh * decay[:, -1:] + C[t].T @ stored(decay * g, dtype)
        ddt = dlog[..., 0] * A[:, None] + (du * x).sum(-1)
        return du * dt, ddt, (dlog * dt).sum((1, 2)), dB, dC, dh

    return (y.to(dtype), h), backward


def step_sizes(generator):
    return 0.02 + 0.2 * torch.rand(HEADS, STEPS, generator=generator)


def decay_rates(generator):
    return -torch.tensor([0.5, 1.5, 4.0]) * (1 + 0.2 * torch.rand(HEADS, generator=generator))


mixing, initial = normal(STEPS, STATE), InFp32(normal(HEADS, STATE, DEPTH, std=0.3))
data = normal(HEADS, STEPS, DEPTH), step_sizes, InFp32(decay_rates), mixing, mixing, initial
op = Op("state_space_dual", plain_ssd, data)
recurrent = right(op, "recurrent", recurrent_ssd)
short = right(op, "chunks_of_8", chunked_ssd, chunk=8)
long = right(op, "chunks_of_32", chunked_ssd, chunk=32)
faulty(recurrent, "decay_in_bf16", FINER_THAN_BF16)
faulty(recurrent, "dinitial_lacks_first_decay")
faulty(short, "decay_gradient_lacks_passed_state")
faulty(long, "cumulative_decay_in_storage", SIXTEEN_BITS)


def plain_wkv(k, v, time_decay, bonus):
    decay, numerator, denominator, ys = torch.exp(-torch.exp(time_decay)), 0.0, 0.0, []
    for key, value in zip(k.float(), v.float(), strict=True):
        now = torch.exp(bonus + key)
        ys.append((numerator + now * value) / (denominator + now))
        numerator = decay * numerator + key.exp() * value
        denominator = decay * denominator + key.exp()
    return torch.stack(ys).to(v.dtype)


def rescaled(a, b):
    """exp(a) and exp(b) as multiples of the larger, and its logarithm."""
    top = torch.maximum(a, b)
    return (a - top).exp(), (b - top).exp(), top


@by_hand
def wkv(k, v, time_decay, bonus, *, fault=None):
    """Numerator and denominator share a running exponent, as do their derivatives in the decay."""
    dtype, w, (k, v) = k.dtype, -time_decay.exp(), loaded(k, v)
    y, lse, slope = (torch.empty_like(v) for _ in range(3))
    a, b, da, db, top = 0.0, 0.0, 0.0, 0.0, torch.tensor(-1e38)
    for t in range(len(k)):
        past, now, level = rescaled(top, bonus + k[t])
        total = past * b + now + (1e-4 if fault == "eps_in_denominator" else 0.0)
        y[t], lse[t] = (past * a + now * v[t]) / total, level + total.log()
        slope[t] = (da - db * y[t]) * past / total
        past, now, top = rescaled(top + w, k[t])
        da, db, a, b = past * (a + da), past * (b + db), past * a + now * v[t], past * b + now
        if fault == "exponent_in_storage":
            top = stored(top, dtype)

    def backward(gy):
        own = gy * (bonus + k - lse).exp()
        direct = own * (v - y)
        dk, dv, a, b, top = direct.clone(), own.clone(), 0.0, 0.0, torch.tensor(-1e38)
        for t in reversed(range(len(k))):
            reach = (k[t] + top).exp()
            dk[t] += reach * (a * v[t] - b)
            dv[t] += reach * a
            later, now, top = rescaled(top + w, -lse[t])
            a, b = later * a + now * gy[t], later * b + now * gy[t] * y[t]
        dbonus = direct[1:-1] if fault == "dbonus_skips_last_step" else direct
        return dk, dv, (gy * slope).sum((0, 1)) * w, dbonus.sum((0, 1))

    return y.to(dtype), backward


def wkv_as_running_mean(k, v, time_decay, bonus, *, fault=None):
    """The state is the past's mean and the logarithm of its weight."""
    dtype, w, (k, v) = k.dtype, -time_decay.exp(), loaded(k, v)
    mean, weight, ys = v[0], k[0], [v[0]]
    for key, value in zip(k[1:], v[1:], strict=True):
        seen = weight + w if fault == "past_decays_a_step_early" else weight
        ys.append(mean.lerp(value, (bonus + key - seen).sigmoid()))
        mean = mean.lerp(value, (key - (weight + w)).sigmoid())
        weight = torch.logaddexp(weight + w, key)
    return torch.stack(ys).to(dtype)


rates = InFp32(normal(36, mean=-2.0)), InFp32(normal(36, mean=0.3, std=0.5))
op = Op("rwkv_wkv", plain_wkv, (normal(33, 2, 36, std=1.5), normal(33, 2, 36), *rates))
shared = right(op, "shared_exponent", wkv)
running = right(op, "running_mean", wkv_as_running_mean)
faulty(shared, "eps_in_denominator", ("fp32",))
faulty(shared, "exponent_in_storage", SIXTEEN_BITS)
faulty(shared, "dbonus_skips_last_step")
faulty(running, "past_decays_a_step_early")
