"""Activations, and rotary embeddings."""

import math

import torch

from .kernel import SIXTEEN_BITS, Family, by_hand, normal, stored, truncated
from .pytorch_ops import PYTORCH


def gelu_by_erf(x):
    """The value and the slope."""
    cdf = 0.5 * (1 + torch.erf(x * math.sqrt(0.5)))
    return x * cdf, cdf + x * torch.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def gelu_by_tanh(x, cubic_factor=3):
    root = math.sqrt(2 / math.pi)
    t = torch.tanh(root * (x + 0.044715 * x**3))
    inner_slope = root * (1 + cubic_factor * 0.044715 * x * x)
    return 0.5 * x * (1 + t), 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * inner_slope


@by_hand
def gelu(x, *, approximate="none", fault=None):
    x = x.float()
    y, slope = gelu_by_tanh(x) if approximate == "tanh" else gelu_by_erf(x)
    if fault == "backward_of_sigmoid_form":
        s = torch.sigmoid(1.702 * x)
        slope = s + 1.702 * x * s * (1 - s)
    if fault == "cubic_slope_lacks_3":
        slope = gelu_by_tanh(x, cubic_factor=1)[1]
    return y, lambda gy: [gy * slope]


@by_hand
def silu(x, *, fault=None):
    s = 1 / (1 + torch.exp(-x.float()))

    def backward(gy):
        dx = gy * s * (1 + x.float() * (1 - s))
        return [truncated(dx, x.dtype) if fault == "truncated_dx" else dx]

    return x.float() * s, backward


@by_hand
def swiglu(gate, up, *, saves_activation=False, fault=None):
    s = torch.sigmoid(gate.float())
    activation = gate.float() * s
    kept = stored(activation, gate.dtype) if saves_activation else activation

    def backward(gy):
        dgate = gy * up.float() * (activation * (1 - s) + s)
        if fault == "dgate_leans_in_odd_rows":
            dgate[1::2] *= 0.99
        return dgate, gy * kept

    return kept * up.float(), backward


@by_hand
def rope(x, cos, sin, *, interleaved=False, fault=None):
    def turn(t, sin):
        return PYTORCH["rope"](t.float(), cos.float(), sin.float(), interleaved=interleaved)

    return turn(x, sin), lambda gy: [turn(gy, sin if fault == "backward_turns_forward" else -sin)]


def rotated(heads, positions, depth):
    angles = torch.arange(positions)[:, None] * 10000 ** -(torch.arange(0, depth, 2) / depth)
    return normal(heads, positions, depth), lambda _: angles.cos(), lambda _: angles.sin()


KERNELS = Family()
right, faulty = KERNELS.right, KERNELS.faulty
TANH = {"approximate": "tanh"}

twin = right("gelu", "erf", gelu, (normal(32, 1024),))
faulty(twin, "backward_of_sigmoid_form")
twin = right("gelu", "tanh", gelu, (normal(32, 1024, std=0.7),), TANH)
faulty(twin, "cubic_slope_lacks_3")
right("gelu", "pytorch", PYTORCH["gelu"], (normal(32, 512, std=3),), TANH)

twin = right("silu", "fused", silu, (normal(32, 1024, std=2),))
faulty(twin, "truncated_dx", SIXTEEN_BITS)

data = (normal(32, 512, std=2), normal(32, 512))
twin = right("swiglu", "liger", swiglu, data, saves_activation=True)
faulty(twin, "dgate_leans_in_odd_rows")
right("swiglu", "op_by_op", PYTORCH["swiglu"], data, policy="eager")

twin = right("rope", "interleaved", rope, rotated(4, 128, 64), {"interleaved": True}, wrt=(0,))
faulty(twin, "backward_turns_forward")
right("rope", "op_by_op", PYTORCH["rope"], rotated(4, 64, 64), policy="eager")
