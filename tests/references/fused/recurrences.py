"""Linear recurrences: with a matrix as the state, and with a diagonal one."""

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, positive, stored, tiles

from .kernel import FINER_THAN_BF16, Family, InFp32, Op, by_hand, loaded, silu_slope

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
HEADS, STEPS, KEY, VALUE = 2, 29, 16, 24


def reversed_cumsum(x, axis):
    return x.flip(axis).cumsum(axis).flip(axis)


def outer(a, b):
    return a[..., :, None] * b[..., None, :]


def times(matrix, vector):
    return (matrix * vector[..., None, :]).sum(-1)


def plain_gla(q, k, v, g):
    dtype = q.dtype
    q, k, v, g = (x.float() for x in (q, k, v, g))
    heads, steps, depth = q.shape
    h = q.new_zeros(heads, depth, v.shape[-1])
    o = torch.zeros_like(v)
    for i in range(steps):
        h = h * g[:, i].exp()[..., None] + k[:, i, :, None] * v[:, i, None, :]
        o[:, i] = (q[:, i, :, None] * depth**-0.5 * h).sum(-2)
    return o.to(dtype), h


def gate_gradient(q, dq, k, dk, state, gstate, fault):
    """dg_t is the sum over s >= t of q_s dq_s - k_s dk_s, plus the final state's share."""
    terms = q * dq - k * dk
    dg = reversed_cumsum(terms, 1)
    if fault == "dg_sum_is_exclusive":
        dg = dg - terms
    return dg if fault == "dg_lacks_final_state" else dg + (state * gstate).sum(-1)[:, None]


@by_hand
def recurrent_gla(q, k, v, g, *, fault=None):
    dtype, scale, (q, k, v, g) = q.dtype, q.shape[-1] ** -0.5, loaded(q, k, v, g)
    states, h = [], 0.0
    for t in range(q.shape[1]):
        h = h * g[:, t, :, None].exp() + outer(k[:, t], v[:, t])
        if fault == "state_in_storage":
            h = stored(h, dtype)
        states.append(h)
    states = torch.stack(states, 1)

    def backward(go, gstate):
        dq, dk, dv, dh = times(states, go) * scale, torch.empty_like(k), torch.empty_like(v), gstate
        for t in reversed(range(q.shape[1])):
            dh = dh + outer(q[:, t] * scale, go[:, t])
            dk[:, t], dv[:, t] = times(dh, v[:, t]), times(dh.mT, k[:, t])
            dh = dh * g[:, t, :, None].exp()
        return dq, dk, dv, gate_gradient(q, dq, k, dk, h, gstate, fault)

    return (times(states.mT, q * scale).to(dtype), h), backward


@by_hand
def chunked_gla(q, k, v, g, *, chunk, fault=None):
    dtype, scale, (q, k, v, g) = q.dtype, q.shape[-1] ** -0.5, loaded(q, k, v, g)
    o, h, saved = torch.empty_like(v), torch.zeros(len(q), k.shape[-1], v.shape[-1]), []
    for t in tiles(q.shape[1], chunk):
        log_decay = g[:, t].cumsum(1)
        decay, rest = log_decay.exp(), (log_decay[:, -1:] - log_decay).exp()
        q_in, k_in = q[:, t] * scale * decay, k[:, t] * (-log_decay).exp()
        a, start = stored((q_in @ k_in.mT).tril(), dtype), stored(h, dtype)
        o[:, t] = stored(q_in, dtype) @ start + a @ v[:, t]
        whole = decay[:, -1, :, None]
        if fault == "short_chunk_does_not_decay" and t.stop - t.start < chunk:
            whole = 1.0
        h = h * whole + stored(k[:, t] * rest, dtype).mT @ v[:, t]
        saved.append((t, decay, rest, q_in, k_in, a, start))

    def backward(go, gstate):
        dq, dk, dv, dh = torch.empty_like(q), torch.empty_like(k), torch.empty_like(v), gstate
        for t, decay, rest, q_in, k_in, a, start in reversed(saved):
            da, end = (go[:, t] @ v[:, t].mT).tril(), stored(dh, dtype)
            dq[:, t] = (go[:, t] @ start.mT + da @ k_in) * decay * scale
            dk[:, t] = da.mT @ q_in / decay + v[:, t] @ end.mT * rest
            dv[:, t] = a.mT @ go[:, t] + stored(k[:, t] * rest, dtype) @ end
            dh = dh * decay[:, -1, :, None] + stored(q_in, dtype).mT @ go[:, t]
        return dq, dk, dv, gate_gradient(q, dq, k, dk, h, gstate, fault)

    return (o.to(dtype), h), backward


def log_gates(generator):
    return F.logsigmoid(normal(HEADS, STEPS, KEY)(generator)) / 8


keys, values = normal(HEADS, STEPS, KEY), normal(HEADS, STEPS, VALUE)
op = Op("gla", plain_gla, (keys, keys, values, log_gates))
recurrent = right(op, "recurrent", recurrent_gla)
short = right(op, "chunks_of_8", chunked_gla, chunk=8)
long = right(op, "chunks_of_16", chunked_gla, chunk=16)
faulty(recurrent, "state_in_storage", SIXTEEN_BITS)
faulty(recurrent, "dg_sum_is_exclusive")
faulty(short, "short_chunk_does_not_decay")
faulty(long, "dg_lacks_final_state")


def plain_delta(q, k, v, beta, initial):
    state, outputs = initial, []
    for t in range(q.shape[1]):
        q_t, k_t, v_t = q[:, t].float(), k[:, t].float(), v[:, t].float()
        update = beta[:, t, None].float() * (v_t - torch.einsum("hk,hkv->hv", k_t, state))
        state = state + torch.einsum("hk,hv->hkv", k_t, update)
        outputs.append(torch.einsum("hk,hkv->hv", q_t, state))
    return torch.stack(outputs, dim=1).to(v.dtype), state


@by_hand
def recurrent_delta(q, k, v, beta, initial, *, fault=None):
    dtype, (q, k, v, beta) = q.dtype, loaded(q, k, v, beta[..., None])
    o, miss, h = torch.empty_like(v), torch.empty_like(v), initial
    for t in range(q.shape[1]):
        miss[:, t] = v[:, t] - times(h.mT, k[:, t])
        h = h + outer(k[:, t], beta[:, t] * miss[:, t])
        o[:, t] = times(h.mT, q[:, t])

    def backward(go, dh):
        dq, dk, dv, dbeta = (torch.empty_like(x) for x in (q, k, v, beta[..., 0]))
        state = h  # Each step is undone in turn, so that no state is saved.
        for t in reversed(range(q.shape[1])):
            update, dq[:, t] = beta[:, t] * miss[:, t], times(state, go[:, t])
            dh, before = dh + outer(q[:, t], go[:, t]), state - outer(k[:, t], update)
            dupdate = times(dh.mT, k[:, t])
            dv[:, t], dbeta[:, t] = beta[:, t] * dupdate, (dupdate * miss[:, t]).sum(-1)
            read = state if fault == "dk_reads_updated_state" else before
            dk[:, t] = times(dh, update) - times(read, dv[:, t])
            dh, state = dh - outer(k[:, t], dv[:, t]), before
        return dq, dk, dv, dbeta, dh

    final = stored(h, dtype) if fault == "final_state_through_storage" else h
    return (o.to(dtype), final), backward


@by_hand
def chunked_delta(q, k, v, beta, initial, *, chunk, fault=None):
    """A chunk's updates solve (I + A) U = beta (V - K S), with A = beta tril(K K^T, -1)."""
    dtype, (q, k, v, beta) = q.dtype, loaded(q, k, v, beta[..., None])
    o, h, saved = torch.empty_like(v), initial, []
    for t in tiles(q.shape[1], chunk):
        gram, eye = (k[:, t] @ k[:, t].mT).tril(-1), torch.eye(t.stop - t.start)
        a = beta[:, t] * gram
        inverse = torch.linalg.solve_triangular(eye + a, eye, upper=False)
        if fault == "inverse_by_short_series":
            inverse = (eye - a) @ (eye + a @ a)
        inverse, start = stored(inverse, dtype), stored(h, dtype)
        miss = v[:, t] - k[:, t] @ start
        u = stored(inverse @ stored(beta[:, t] * miss, dtype), dtype)
        p = stored((q[:, t] @ k[:, t].mT).tril(), dtype)
        o[:, t], h = q[:, t] @ start + p @ u, h + k[:, t].mT @ u
        saved.append((t, gram, inverse, start, miss, u, p))

    def backward(go, dh):
        dq, dk, dv, dbeta = (torch.empty_like(x) for x in (q, k, v, beta[..., 0]))
        for t, gram, inverse, start, miss, u, p in reversed(saved):
            end, dp = stored(dh, dtype), stored((go[:, t] @ u.mT).tril(), dtype)
            dside = inverse.mT @ stored(p.mT @ go[:, t] + k[:, t] @ end, dtype)
            da = -(stored(dside, dtype) @ u.mT).tril(-1)
            dgram, dmiss = stored(beta[:, t] * da, dtype), stored(beta[:, t] * dside, dtype)
            dq[:, t], dv[:, t] = go[:, t] @ start.mT + dp @ k[:, t], dmiss
            dk[:, t] = dp.mT @ q[:, t] + u @ end.mT - dmiss @ start.mT
            dk[:, t] += (dgram + dgram.mT) @ k[:, t]
            dbeta[:, t] = (dside * miss).sum(-1)
            if fault != "dbeta_lacks_gram_term":
                dbeta[:, t] += (da * gram).sum(-1)
            dh = dh + q[:, t].mT @ go[:, t] - k[:, t].mT @ dmiss
        return dq, dk, dv, dbeta, dh

    return (o.to(dtype), h), backward


def unit_keys(generator):
    return F.normalize(keys(generator), dim=-1)


initial = InFp32(normal(HEADS, KEY, VALUE, std=0.5))
op = Op("delta_net", plain_delta, (unit_keys, unit_keys, values, positive(HEADS, STEPS), initial))
recurrent = right(op, "recurrent", recurrent_delta)
short = right(op, "chunks_of_8", chunked_delta, chunk=8)
long = right(op, "chunks_of_16", chunked_delta, chunk=16)
faulty(recurrent, "dk_reads_updated_state")
faulty(recurrent, "final_state_through_storage", SIXTEEN_BITS)
faulty(short, "dbeta_lacks_gram_term")
faulty(long, "inverse_by_short_series")


def scan(a, b, chunk, drops_carry=False):
    """h_t = a_t h_(t-1) + b_t along the first axis: by doubling in a chunk, and serial across."""
    h, carry = torch.empty_like(b), 0.0
    for t in tiles(len(b), chunk):
        product, total, reach = a[t].clone(), b[t].clone(), 1
        while reach < len(total):
            total[reach:] = total[reach:] + product[reach:] * total[:-reach]
            product[reach:] = product[reach:] * product[:-reach]
            reach *= 2
        h[t] = total if drops_carry else total + product * carry
        carry = h[t.stop - 1]
    return h


def delayed(x):
    return torch.cat((torch.zeros_like(x[:1]), x[:-1]))


def scan_backward(a, gh, chunk, drops_carry=False):
    """dh_t = a_(t+1) dh_(t+1) + gh_t."""
    return scan(delayed(a.flip(0)), gh.flip(0), chunk, drops_carry).flip(0)


def plain_selective_scan(u, delta, A, B, C, D, z):
    dtype = u.dtype
    u, delta, B, C = u.float(), F.softplus(delta.float()), B.float(), C.float()
    decay = torch.exp(torch.einsum("ld,dn->ldn", delta, A))
    drive = torch.einsum("ld,ln,ld->ldn", delta, B, u)
    x, ys = torch.zeros_like(A), []
    for i in range(u.shape[0]):
        x = decay[i] * x + drive[i]
        ys.append(torch.einsum("dn,n->d", x, C[i]))
    return ((torch.stack(ys) + u * D) * F.silu(z)).to(dtype)


@by_hand
def selective_scan(u, delta, A, B, C, D, z, *, chunk, saves_output=False, fault=None):
    dtype, (u, delta, B, C, z) = u.dtype, loaded(u, delta, B, C, z)
    step = delta.exp().log1p()
    if fault == "softplus_cut_off_early":
        step = torch.where(delta < -4, delta.exp(), step)
    decay = (step[..., None] * (A * 1.4426950408889634)).exp2()
    h = scan(decay, outer(step * u, B), chunk)
    y = times(h, C) + u * D

    def backward(gout):
        gy = gout * F.silu(z)
        dh = scan_backward(decay, outer(gy, C), chunk, fault == "backward_drops_carry")
        dlog_decay, ddrive = dh * delayed(h) * decay, times(dh, B)
        ddelta = ((dlog_decay * A).sum(-1) + ddrive * u) * delta.sigmoid()
        dA, dB = (dlog_decay * step[..., None]).sum(0), times(dh.mT, step * u)
        if fault == "dA_through_storage":
            dA = stored(dA, dtype)
        dD = ((gout if fault == "dD_lacks_gate" else gy) * u).sum(0)
        dz = gout * (stored(y, dtype) if saves_output else y) * silu_slope(z)
        return ddrive * step + gy * D, ddelta, dA, dB, times(h.mT, gy), dD, dz

    return (y * F.silu(z)).to(dtype), backward


def decay_rates(generator):
    return -0.5 - 4 * torch.rand(20, 8, generator=generator)


signal, mixing, skip = normal(STEPS, 20), normal(STEPS, 8), InFp32(normal(20, std=0.3))
data = signal, normal(STEPS, 20, mean=-2.5), InFp32(decay_rates), mixing, mixing, skip, signal
op = Op("selective_scan", plain_selective_scan, data)
serial = right(op, "serial", selective_scan, chunk=1)
chunked = right(op, "chunks_of_8", selective_scan, chunk=8, saves_output=True)
right(op, "doubling", selective_scan, chunk=32)
faulty(serial, "softplus_cut_off_early", ("fp32",))
faulty(serial, "dA_through_storage", SIXTEEN_BITS)
faulty(chunked, "backward_drops_carry")
faulty(chunked, "dD_lacks_gate")


def plain_rg_lru(x, input_gate, recurrence_gate, rate, *, c):
    log_a = -c * torch.sigmoid(recurrence_gate.float()) * F.softplus(rate.float())
    gated = x * torch.sigmoid(input_gate)
    drive = gated.float() * torch.sqrt(1 - torch.exp(2 * log_a))
    y, h = torch.zeros_like(x), torch.zeros(x.shape[1:], dtype=torch.float32)
    for t in range(len(x)):
        h = log_a[t].exp() * h + drive[t]
        y[t] = h.type_as(x)
    return y


@by_hand
def rg_lru(x, input_gate, recurrence_gate, rate, *, c, chunk, reads_output=False, fault=None):
    dtype, (x, rate) = x.dtype, loaded(x, rate)
    i, r = input_gate.float().sigmoid(), recurrence_gate.float().sigmoid()
    log_a = -c * r * F.softplus(rate)
    a = stored(log_a.exp(), dtype) if fault == "decay_in_storage" else log_a.exp()
    gain = (1 - a * a).sqrt() if reads_output else (-torch.expm1(2 * log_a)).sqrt()
    if fault == "eps_under_root":
        gain = (gain * gain + 1e-4).sqrt()
    h = scan(a, gain * i * x, chunk)

    def backward(gy):
        dh = scan_backward(a, gy, chunk)
        if fault == "backward_decay_not_shifted":
            dh = scan(a.flip(0), gy.flip(0), chunk).flip(0)
        previous = delayed(stored(h, dtype) if reads_output else h)
        if fault == "first_step_reads_last_state":
            previous[0, 1:] = h[-1, :-1]
        dlog_a = dh * (previous * a - i * x * a * a / gain)
        dx = dh * gain * i
        drate = (dlog_a * r).sum((0, 1)) * -c * rate.sigmoid()
        return dx, dx * x * (1 - i), dlog_a * log_a * (1 - r), drate

    return h.to(dtype), backward


data = *[normal(31, 2, 40)] * 3, normal(40, mean=-4.0, std=0.5)
op = Op("real_gated_lru", plain_rg_lru, data, {"c": 8.0})
serial = right(op, "serial", rg_lru, chunk=1, reads_output=True)
chunked = right(op, "chunks_of_16", rg_lru, chunk=16)
faulty(serial, "decay_in_storage", SIXTEEN_BITS)
faulty(serial, "first_step_reads_last_state")
faulty(chunked, "eps_under_root", FINER_THAN_BF16)
faulty(chunked, "backward_decay_not_shifted")
