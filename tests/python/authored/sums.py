"""Reductions, scans, matrix products and other kernels whose work is adding."""

import torch

from .kernel import (
    SIXTEEN_BITS,
    Family,
    by_hand,
    integers,
    normal,
    padded,
    positive,
    stored,
    tiles,
    truncated,
)
from .pytorch_ops import PYTORCH


def by_lanes(rows):
    """Each of 32 lanes adds every 32nd element, and then the lanes are added as a tree."""
    lanes = torch.zeros(*rows.shape[:-1], 32)
    for part in rows.split(32, -1):
        lanes[..., : part.shape[-1]] += part
    while lanes.shape[-1] > 1:
        lanes = sum(lanes.chunk(2, -1))
    return lanes[..., 0]


def serially(rows):
    return sum(rows.unbind(-1))


@by_hand
def reduce(x, *, axis, add, averages=False, fault=None):
    rows, n = x.float().movedim(axis, -1), x.shape[axis]
    total = add(rows[..., : n // 32 * 32] if fault == "tail_skipped" else rows)
    count = padded(n, 128) if fault == "divides_by_padded_length" else n if averages else 1
    late_count = n - 1 if fault == "backward_divides_by_n_minus_1" else count

    def backward(gy):
        return [(gy / late_count).unsqueeze(axis).expand(x.shape)]

    return total / count, backward


@by_hand
def cumsum(x, *, block, fault=None):
    def scan(rows):
        carry, parts = 0.0, []
        for part in rows.split(block, -1):
            parts.append(part.cumsum(-1) + carry)
            carry = parts[-1][..., -1:]
            if fault == "carry_in_storage":
                carry = stored(carry, x.dtype)
        return torch.cat(parts, -1)

    return scan(x.float()), lambda gy: [scan(gy.flip(-1)).flip(-1)]


def product(a, b, dtype, block, fault):
    total = 0.0
    for tile in tiles(a.shape[-1], block):
        total = total + a[..., tile].float() @ b[..., tile, :].float()
        if fault == "accumulator_in_storage":
            total = stored(total, dtype)
    return truncated(total, dtype) if fault == "truncated_results" else total


@by_hand
def matmul(a, b, *, block, fault=None):
    how = (a.dtype, block, fault)
    return product(a, b, *how), lambda gy: (product(gy, b.mT, *how), product(a.mT, gy, *how))


@by_hand
def linear(x, w, bias, *, block, separate_bias=False, fault=None):
    how = (x.dtype, block, fault)
    y = product(x, w.T, *how)

    def backward(gy):
        dw = product(gy.T, x, *how)
        if fault == "dw_leans":
            dw *= 1.006
        rows = len(x) // block * block if fault == "dbias_skips_tail" else len(x)
        return product(gy, w, *how), dw, gy[:rows].sum(0)

    return (stored(y, x.dtype) if separate_bias else y) + bias.float(), backward


@by_hand
def mse_loss(x, target, *, fault=None):
    difference = x.float() - target.float()

    def backward(gy):
        count = x[1:].numel() if fault == "backward_counts_a_row_less" else x.numel()
        dx = difference * (2 * gy / count)
        return dx, -dx

    return by_lanes(difference.square()).sum() / x.numel(), backward


@by_hand
def embedding(table, ids, *, fault=None):
    def backward(gy):
        dtable, rows = torch.zeros(table.shape), gy.flatten(0, -2)
        if fault == "repeats_overwrite":
            return [dtable.index_copy(0, ids.flatten(), rows)]
        return [dtable.index_add(0, ids.flatten(), rows)]

    return table[ids], backward


def layer(rows, inputs, outputs):
    return normal(rows, inputs), normal(outputs, inputs, std=inputs**-0.5), normal(outputs, std=0.1)


KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
FIRST_AXIS, LAST_AXIS = {"axis": 0}, {"axis": -1}

twin = right("sum", "lanes", reduce, (positive(32, 1027),), LAST_AXIS, add=by_lanes)
faulty(twin, "tail_skipped")
right("sum", "serial", reduce, (normal(512, 64, mean=1),), FIRST_AXIS, add=serially)

data = (normal(64, 1016, mean=0.5),)
twin = right("mean", "lanes", reduce, data, LAST_AXIS, add=by_lanes, averages=True)
faulty(twin, "divides_by_padded_length")
twin = right("mean", "serial", reduce, (normal(200, 96),), FIRST_AXIS, add=serially, averages=True)
faulty(twin, "backward_divides_by_n_minus_1")

twin = right("cumsum", "blocks", cumsum, (positive(32, 1024),), block=16)
faulty(twin, "carry_in_storage", SIXTEEN_BITS)
right("cumsum", "pytorch", PYTORCH["cumsum"], (normal(32, 512),))

twin = right("matmul", "tiled", matmul, (normal(64, 512), normal(512, 64)), block=32)
faulty(twin, "accumulator_in_storage", SIXTEEN_BITS)
data = (positive(4, 48, 96), positive(4, 96, 40))
twin = right("matmul", "batched", matmul, data, policy="strict", block=64)
faulty(twin, "truncated_results", SIXTEEN_BITS)

twin = right("linear", "fused_bias", linear, layer(129, 128, 96), block=64)
faulty(twin, "dbias_skips_tail")
twin = right("linear", "separate_bias", linear, layer(64, 256, 128), block=16, separate_bias=True)
faulty(twin, "dw_leans")
right("linear", "pytorch", PYTORCH["linear"], layer(64, 256, 128))

twin = right("mse_loss", "fused", mse_loss, (normal(128, 96), normal(128, 96, mean=1)))
faulty(twin, "backward_counts_a_row_less")

twin = right("embedding", "fp32_atomics", embedding, (normal(500, 64), integers(4, 96, below=500)))
faulty(twin, "repeats_overwrite")
