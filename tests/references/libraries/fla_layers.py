"""fla's normalisations, activations, losses and short convolutions."""

import torch
import torch.nn.functional as F
from fla.modules import activations
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.fused_kl_div import fused_kl_div_loss
from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss
from fla.modules.norm import fused_norm_gate, l2norm, layernorm
from fla.modules.rotary import rotary_embedding
from fla.modules.token_shift import token_shift

from .case import Family, gain, labels, matrix, normal, rotations

CASES = Family("fla")
ROWS, WIDTH, CLASSES = 12, 200, 150
EPS = 1e-6
X, WEIGHT, BIAS = normal(1, ROWS, WIDTH), gain(WIDTH), normal(WIDTH)

# Normalisations


def gated_rms_norm(x, gate, weight):
    return (F.rms_norm(x.float(), (WIDTH,), weight.float(), EPS) * F.silu(gate.float())).to(x.dtype)


CASES.add(
    "layer_norm",
    lambda x, weight, bias: layernorm.layer_norm(x, weight, bias, eps=EPS),
    lambda x, weight, bias: F.layer_norm(x, (WIDTH,), weight, bias, EPS),
    X,
    WEIGHT,
    BIAS,
)
CASES.add(
    "rms_norm",
    lambda x, weight, residual: layernorm.rms_norm(x, weight, None, residual, EPS, prenorm=True),
    lambda x, weight, residual: layernorm.rms_norm_ref(
        x, weight, None, residual, EPS, prenorm=True, upcast=True
    ),
    X,
    WEIGHT,
    X,
)
CASES.add(
    "group_norm",
    lambda x, weight, bias: layernorm.group_norm(x, weight, bias, eps=EPS, num_groups=4),
    lambda x, weight, bias: F.group_norm(x[0], 4, weight, bias, EPS)[None],
    X,
    WEIGHT,
    BIAS,
)
CASES.add(
    "rms_norm_gated",
    lambda x, gate, weight: fused_norm_gate.rms_norm_gated(x, gate, weight, None, eps=EPS),
    gated_rms_norm,
    X,
    X,
    WEIGHT,
)
CASES.add(
    "l2norm",
    lambda x: l2norm.l2norm(x, EPS),
    lambda x: (x.float() * torch.rsqrt(x.float().square().sum(-1, keepdim=True) + EPS)).to(x.dtype),
    X,
)

# Activations

CASES.add("sigmoid", activations.sigmoid, torch.sigmoid, X)
CASES.add("logsigmoid", activations.logsigmoid, F.logsigmoid, X)
CASES.add("swish", activations.swish, F.silu, X)
CASES.add("swiglu", activations.swiglu, lambda x, y: F.silu(x) * y, X, X)
CASES.add(
    "swiglu_linear",
    activations.swiglu_linear,
    lambda x, y, weight, bias: F.linear(F.silu(x) * y, weight, bias),
    X,
    X,
    matrix(32, WIDTH),
    normal(32),
)

# Losses


def distillation(x, teacher_x, weight, teacher_weight):
    log_q = F.linear(x, weight).float().log_softmax(-1)
    p = F.linear(teacher_x, teacher_weight).float().softmax(-1)
    return F.kl_div(log_q, p, reduction="batchmean")


HIDDEN, HEAD, TARGET = normal(ROWS, 48), matrix(CLASSES, 48), labels(ROWS, CLASSES)
CASES.add(
    "cross_entropy",
    lambda logits, target: cross_entropy_loss(logits, target, label_smoothing=0.1)[0],
    lambda logits, target: F.cross_entropy(
        logits.float(), target, label_smoothing=0.1, reduction="none"
    ),
    normal(ROWS, CLASSES, std=2.0),
    TARGET,
)
CASES.add(
    "fused_linear_cross_entropy",
    lambda x, target, weight, bias: fused_linear_cross_entropy_loss(x, target, weight, bias),
    lambda x, target, weight, bias: F.cross_entropy(F.linear(x, weight, bias).float(), target),
    HIDDEN,
    TARGET,
    HEAD,
    normal(CLASSES),
    mutates=("saved",),
)
CASES.add("fused_kl_div", fused_kl_div_loss, distillation, HIDDEN, HIDDEN, HEAD, HEAD, wrt=(0, 2))

# Along the sequence


def rotary(x, cos, sin):
    first, second = x.float().chunk(2, -1)
    cos, sin = cos.float()[:, None], sin.float()[:, None]
    return torch.cat((first * cos - second * sin, first * sin + second * cos), -1).to(x.dtype)


def short_convolution(x, weight, bias):
    channels, taps = weight.shape
    padded = F.pad(x.transpose(1, 2), (taps - 1, 0))
    return F.silu(F.conv1d(padded, weight[:, None], bias, groups=channels)).transpose(1, 2)


CASES.add(
    "rotary",
    rotary_embedding,
    rotary,
    normal(1, 20, 2, 32),
    rotations(torch.cos, 20, 16),
    rotations(torch.sin, 20, 16),
    wrt=(0,),
)
CASES.add("token_shift", token_shift, lambda x: F.pad(x, (0, 0, 1, -1)) - x, X)
CASES.add(
    "causal_conv1d",
    lambda x, weight, bias: causal_conv1d(x, weight, bias, activation="silu")[0],
    short_convolution,
    normal(1, 20, 32),
    matrix(32, 4),
    normal(32),
)
