"""Chains of matrix products: a LoRA layer and a SwiGLU MLP."""

import torch
import torch.nn.functional as F
from authored.kernel import SIXTEEN_BITS, normal, stored, tiles, truncated

from .kernel import FINER_THAN_BF16, Family, Op, by_hand, loaded, silu_slope, summed_in

KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty


def product(a, b, block, accumulator=torch.float32):
    return summed_in(accumulator, (a[:, tile] @ b[tile] for tile in tiles(len(b), block)))


def plain_lora(x, weight, down, up, *, scaling):
    return F.linear(x, weight) + F.linear(F.linear(x, down), up) * scaling


@by_hand
def lora(x, weight, down, up, *, scaling, block, fault=None):
    dtype, (x, weight, down, up) = x.dtype, loaded(x, weight, down, up)
    accumulator = dtype if fault == "accumulator_in_storage" else torch.float32
    low = stored(product(x, down.T, block), dtype)
    y = product(x, weight.T, block, accumulator) + scaling * (low @ up.T)

    def backward(gy):
        dlow = stored(scaling * (gy @ up), dtype)
        dx = product(gy, weight, block)
        if fault != "dx_lacks_adapter":
            dx = dx + dlow @ down
        dup = product(gy.T, low, block) * scaling
        if fault == "dup_leans":
            dup *= 1.01
        return dx, None, product(dlow.T, x, block), dup

    return y.to(dtype), backward


@by_hand
def merged_lora(x, weight, down, up, *, scaling, fault=None):
    dtype, (x, weight, down, up) = x.dtype, loaded(x, weight, down, up)
    store = truncated if fault == "truncated_merge" else stored
    merged = store(weight + scaling * (up @ down), dtype)

    def backward(gy):
        dmerged = stored(gy.T @ x, dtype)
        return gy @ merged, None, scaling * (up.T @ dmerged), scaling * (dmerged @ down.T)

    return (x @ merged.T).to(dtype), backward


weights = normal(56, 500, std=0.045), normal(8, 500, std=0.045), normal(56, 8, std=0.05)
op = Op("lora_projection", plain_lora, (normal(45, 500), *weights), {"scaling": 2.0}, wrt=(0, 2, 3))
small = right(op, "small_blocks", lora, block=16)
large = right(op, "large_blocks", lora, block=128)
merged = right(op, "merged", merged_lora)
faulty(small, "accumulator_in_storage", SIXTEEN_BITS)
faulty(small, "dup_leans")
faulty(large, "dx_lacks_adapter")
faulty(merged, "truncated_merge", SIXTEEN_BITS)


def plain_swiglu(x, gate_weight, up_weight, down_weight):
    return (F.silu(x @ gate_weight) * (x @ up_weight)) @ down_weight


@by_hand
def swiglu(x, gate_weight, up_weight, down_weight, *, block, recomputes=False, fault=None):
    dtype = x.dtype
    x, gate_weight, up_weight, down_weight = loaded(x, gate_weight, up_weight, down_weight)
    store = truncated if fault == "truncated_stores" else stored
    gate, up = product(x, gate_weight, block), product(x, up_weight, block)
    if not recomputes:
        gate, up = store(gate, dtype), store(up, dtype)
    hidden = store(gate * gate.sigmoid() * up, dtype)
    if fault == "gate_clamped":
        hidden = store(F.silu(gate.clamp(max=4.0)) * up, dtype)

    def backward(gy):
        dhidden = product(gy, down_weight.T, block)
        if not recomputes:
            dhidden = store(dhidden, dtype)
        dgate = store(dhidden * up * silu_slope(gate), dtype)
        dup = store(dhidden * F.silu(gate), dtype)
        if fault == "dgate_through_bf16":
            dgate = stored(dgate, torch.bfloat16)
        seen = slice(gate.shape[1] // block * block if fault == "dx_skips_tail" else None)
        dx = product(dgate[:, seen], gate_weight.T[seen], block) + product(dup, up_weight.T, block)
        return dx, product(x.T, dgate, block), product(x.T, dup, block), hidden.T @ gy

    return product(hidden, down_weight, block).to(dtype), backward


def swiglu_op_by_op(x, gate_weight, up_weight, down_weight):
    gate, up = (x @ torch.cat((gate_weight, up_weight), 1)).chunk(2, -1)
    return (up * gate * gate.sigmoid()) @ down_weight


data = normal(53, 64), *[normal(64, 130, std=0.18)] * 2, normal(130, 64, std=0.09)
op = Op("swiglu_mlp", plain_swiglu, data)
saving = right(op, "saving", swiglu, block=32)
recomputing = right(op, "recomputing", swiglu, block=64, recomputes=True)
right(op, "op_by_op", swiglu_op_by_op)
faulty(saving, "truncated_stores", SIXTEEN_BITS)
faulty(saving, "dx_skips_tail")
faulty(recomputing, "dgate_through_bf16", FINER_THAN_BF16)
faulty(recomputing, "gate_clamped")
