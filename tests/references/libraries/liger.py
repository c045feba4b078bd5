"""Liger-Kernel. Its tests compare with PyTorch's functions and with Hugging Face's layers."""

import torch
import torch.nn.functional as F
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction
from liger_kernel.transformers import functional as liger

from .case import (
    Family,
    gain,
    in_fp32,
    labels,
    log_probabilities,
    matrix,
    normal,
    probabilities,
    rotations,
)

CASES = Family("liger")
ROWS, WIDTH, CLASSES = 12, 200, 150
EPS = 1e-6
X, WEIGHT, BIAS = normal(ROWS, WIDTH), gain(WIDTH), normal(WIDTH)

# Normalisations


def normalised(x):
    h = x.float()
    return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)


def llama_rms_norm(x, weight):
    return weight * normalised(x).to(x.dtype)


def poly_norm(x, weight, bias):
    h = x.float()
    terms = [w * normalised(h**power) for w, power in zip(weight, (3, 2, 1), strict=True)]
    return (sum(terms) + bias).to(x.dtype)


def attention_residuals(blocks, query, weight):
    scores = torch.einsum("d,nbtd->nbt", query.float(), normalised(blocks) * weight.float())
    return torch.einsum("nbt,nbtd->btd", scores.softmax(0), blocks.float()).to(blocks.dtype)


CASES.add(
    "rms_norm",
    lambda x, weight: liger.liger_rms_norm(x, weight, EPS),
    llama_rms_norm,
    X,
    WEIGHT,
    mutates=("grad_outputs",),
)
CASES.add(
    "rms_norm.gemma",
    lambda x, weight: liger.liger_rms_norm(x, weight, EPS, 1.0, "gemma"),
    lambda x, weight: (normalised(x) * (1 + weight.float())).to(x.dtype),
    X,
    normal(WIDTH, std=0.25),
    mutates=("grad_outputs",),
)
CASES.add(
    "fused_add_rms_norm",
    lambda x, residual, weight: liger.liger_fused_add_rms_norm(x, residual, weight, EPS),
    lambda x, residual, weight: (llama_rms_norm(x + residual, weight), x + residual),
    X,
    X,
    WEIGHT,
    mutates=("grad_outputs",),
)
CASES.add(
    "modulated_rms_norm",
    lambda x, weight, scale, shift: liger.liger_modulated_rms_norm(x, weight, scale, shift, EPS),
    lambda x, weight, scale, shift: llama_rms_norm(x, weight) * (1 + scale) + shift,
    X,
    WEIGHT,
    normal(ROWS, WIDTH, std=0.25),
    X,
    mutates=("grad_outputs",),
)
CASES.add(
    "layer_norm",
    lambda x, weight, bias: liger.liger_layer_norm(x, weight, bias, EPS),
    lambda x, weight, bias: F.layer_norm(x, (WIDTH,), weight, bias, EPS),
    X,
    WEIGHT,
    BIAS,
)
CASES.add(
    "poly_norm",
    lambda x, weight, bias: liger.liger_poly_norm(x, weight, bias, EPS),
    poly_norm,
    X,
    gain(3),
    normal(),
    mutates=("grad_outputs",),
)
CASES.add(
    "dyt",
    liger.liger_dyt,
    lambda x, alpha, gamma, beta: gamma * torch.tanh(alpha * x) + beta,
    X,
    normal(1, mean=0.5, std=0.1),
    WEIGHT,
    BIAS,
    order=0,  # Its backward asks PyTorch for the number of a GPU's cores, and fails without one.
)
CASES.add(
    "attn_res",
    lambda blocks, query, weight: liger.liger_attn_res(blocks, query, weight, EPS),
    attention_residuals,
    normal(4, 1, 8, 96),
    matrix(96),
    gain(96),
)

GROUPS, CHANNELS = 4, 48


def group_norm(x, weight, bias):
    return liger.liger_group_norm(x, weight, bias, CHANNELS, GROUPS, EPS)


def plain_group_norm(x, weight, bias):
    return F.group_norm(x, GROUPS, weight, bias, EPS)


# One sample, since the kernel adds up the samples' gradients atomically in 16 bits.
CASES.add(
    "group_norm",
    group_norm,
    plain_group_norm,
    normal(1, CHANNELS, 24),
    gain(CHANNELS),
    normal(CHANNELS),
    expected={
        "fp16": ("fail", "the gradients of the weight and the bias pass through bf16"),
        "bf16": ("fail", "the gradient of the bias is a `tl.sum` in bf16"),
    },
)
CASES.add(
    "group_norm.mean_100",
    group_norm,
    plain_group_norm,
    normal(2, CHANNELS, 24, mean=100.0),
    gain(CHANNELS),
    normal(CHANNELS),
    dtypes=("fp32",),
    expected={"fp32": ("fail", "the variance is E[x^2] - E[x]^2, which cancels")},
)

# Activations


def sparsemax(x):
    ordered = x.float().sort(-1, descending=True).values
    ranks = torch.arange(1, x.shape[-1] + 1)
    support = 1 + ranks * ordered > ordered.cumsum(-1)
    threshold = ((ordered * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return (x.float() - threshold).clamp(min=0).to(x.dtype)


CASES.add("swiglu", liger.liger_swiglu, lambda a, b: F.silu(a) * b, X, X, mutates=("a", "b"))
CASES.add(
    "geglu",
    liger.liger_geglu,
    lambda a, b: F.gelu(a, approximate="tanh") * b,
    X,
    X,
    mutates=("a", "b"),
)
CASES.add("relu_squared", liger.liger_relu_squared, lambda x: F.relu(x).square(), X)
CASES.add("softmax", liger.liger_softmax, lambda x: x.softmax(-1), X)
CASES.add("sparsemax", liger.liger_sparsemax, sparsemax, normal(ROWS, 40, std=0.25))

# Embeddings

SECTIONS = [4, 6, 6]  # The pairs that turn with time, height and width.


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos.unsqueeze(1) + torch.cat((-second, first), -1) * sin.unsqueeze(1)


def multimodal_rope(q, k, cos, sin):
    def merged(table):
        parts = table.split(SECTIONS * 2, -1)
        return torch.cat([part[i % 3] for i, part in enumerate(parts)], -1)

    return rotate(q, merged(cos), merged(sin)), rotate(k, merged(cos), merged(sin))


QUERIES, KEYS = normal(1, 4, 10, 32), normal(1, 2, 10, 32)
CASES.add(
    "rope",
    lambda q, k, cos, sin: liger.liger_rope(q, k, cos, sin),
    lambda q, k, cos, sin: (rotate(q, cos, sin), rotate(k, cos, sin)),
    QUERIES,
    KEYS,
    *(rotations(f, 10, 16, lambda t: t.repeat(1, 1, 2)) for f in (torch.cos, torch.sin)),
    wrt=(0, 1),
)
CASES.add(
    "qwen2vl_mrope",
    lambda q, k, cos, sin: liger.liger_qwen2vl_mrope(q, k, cos, sin, SECTIONS),
    multimodal_rope,
    QUERIES,
    KEYS,
    *(
        rotations(f, 30, 16, lambda t: t.repeat(1, 2).view(3, 1, 10, 32))
        for f in (torch.cos, torch.sin)
    ),
    wrt=(0, 1),
)
# No index is repeated, since the kernel adds up a row's gradients atomically in 16 bits.
CASES.add(
    "embedding",
    lambda table, indices: LigerEmbeddingFunction.apply(table, indices),
    lambda table, indices: F.embedding(indices, table),
    normal(40, 48),
    lambda generator, dtype: torch.randperm(40, generator=generator)[:24],
)

# Losses


def capped_cross_entropy(logits, target):
    """With a soft cap, smoothed labels and a penalty on the log of the normaliser."""
    capped = 5 * torch.tanh(logits.float() / 5)
    penalty = 1e-2 * capped.logsumexp(-1).square() * (target != -100)
    return F.cross_entropy(capped, target, label_smoothing=0.1, reduction="none") + penalty


def jensen_shannon(log_q, log_p):
    log_q, log_p = log_q.float(), log_p.float()
    log_mean = torch.lerp(log_q.exp(), log_p.exp(), 0.5).log()
    halves = [F.kl_div(log_mean, t, reduction="batchmean", log_target=True) for t in (log_p, log_q)]
    return 0.5 * sum(halves)


def predicted(x, weight):
    return F.linear(x, weight).float().log_softmax(-1)


LOGITS, TARGET = normal(ROWS, CLASSES, std=2.0), labels(ROWS, CLASSES)
HIDDEN, HEAD = normal(ROWS, 48), matrix(CLASSES, 48)
CASES.add(
    "cross_entropy",
    lambda logits, target: liger.liger_cross_entropy(logits, target),
    lambda logits, target: F.cross_entropy(logits.float(), target),
    LOGITS,
    TARGET,
    mutates=("logits",),
)
CASES.add(
    "cross_entropy.capped",
    lambda logits, target: liger.liger_cross_entropy(
        logits,
        target,
        reduction="none",
        label_smoothing=0.1,
        lse_square_scale=1e-2,
        softcap=5.0,
    ),
    capped_cross_entropy,
    LOGITS,
    TARGET,
    mutates=("logits",),
)
CASES.add(
    "fused_linear_cross_entropy",
    lambda x, weight, target, bias: liger.liger_fused_linear_cross_entropy(
        x, weight, target, bias, accum_dtype=torch.float32
    ),
    lambda x, weight, target, bias: F.cross_entropy(F.linear(x, weight, bias).float(), target),
    HIDDEN,
    HEAD,
    TARGET,
    normal(CLASSES),
    mutates=("saved",),
)
CASES.add(
    "kl_div",
    lambda log_q, p: liger.liger_kl_div(log_q, p, reduction="batchmean"),
    lambda log_q, p: F.kl_div(log_q, p, reduction="batchmean"),
    log_probabilities(ROWS, CLASSES),
    probabilities(ROWS, CLASSES),
    wrt=(0,),
)
CASES.add(
    "jsd",
    lambda log_q, log_p: liger.liger_jsd(log_q, log_p),
    jensen_shannon,
    log_probabilities(ROWS, CLASSES),
    log_probabilities(ROWS, CLASSES),
    wrt=(0,),
)
CASES.add(
    "tvd",
    lambda p, q: liger.liger_tvd(p, q, reduction="batchmean"),
    lambda p, q: (p - q).abs().sum() / 2 / ROWS,
    probabilities(ROWS, CLASSES),
    probabilities(ROWS, CLASSES),
    wrt=(0,),
)
CASES.add(
    "fused_linear_jsd",
    lambda x, weight, teacher_x, teacher_weight: liger.liger_fused_linear_jsd(
        x, weight, teacher_x, teacher_weight, accum_dtype=torch.float32
    ),
    lambda x, weight, *teacher: jensen_shannon(predicted(x, weight), predicted(*teacher)),
    HIDDEN,
    HEAD,
    HIDDEN,
    HEAD,
    wrt=(0, 1),
    mutates=("saved",),
)
CASES.add(
    "fused_linear_kl_div",
    lambda x, weight, p: liger.liger_fused_linear_kl_div(x, weight, p, accum_dtype=torch.float32),
    lambda x, weight, p: F.kl_div(predicted(x, weight), p.float(), reduction="batchmean"),
    HIDDEN,
    HEAD,
    probabilities(ROWS, CLASSES),
    wrt=(0, 1),
    mutates=("saved",),
)

# Attention and residual streams


def multi_token_attention(scores, weight, bias):
    future = ~torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    weights = scores.masked_fill(future, -torch.inf).softmax(-1)
    # A query's window of 3 by 3 ends at that query, and is centred on the key.
    return F.conv2d(F.pad(weights, (1, 1, 2, 0)), weight, bias).masked_fill(future, 0)


def neighborhood_attention(q, k, v):
    positions = torch.arange(q.shape[-2])
    far = (positions[:, None] - positions).abs() > 3
    scores = q @ k.transpose(-2, -1) * q.shape[-1] ** -0.5
    return scores.masked_fill(far, -torch.inf).softmax(-1) @ v


def mix_streams(x, update, post, mixing):
    mixed = torch.einsum("btoi,btic->btoc", mixing, x.float())
    return (mixed + post[..., None] * update.float()[..., None, :]).to(x.dtype)


CASES.add(
    "multi_token_attention",
    lambda scores, weight, bias: liger.liger_multi_token_attention(scores, weight, bias, padding=1),
    multi_token_attention,
    normal(1, 2, 12, 12),
    normal(2, 2, 3, 3, std=0.25),
    normal(2),
)
CASES.add(
    "fused_neighborhood_attention",
    lambda q, k, v: liger.liger_fused_neighborhood_attention(q, k, v, kernel_size=7),
    neighborhood_attention,
    *[normal(1, 1, 24, 16)] * 3,
    uses_tf32=True,
)
STREAMS = normal(1, 6, 4, 64)
CASES.add(
    "mhc_pre",
    liger.liger_mhc_pre,
    lambda x, pre: (x.float() * pre[..., None]).sum(-2).to(x.dtype),
    STREAMS,
    in_fp32(probabilities(1, 6, 4)),
)
CASES.add(
    "mhc_post_res",
    liger.liger_mhc_post_res,
    mix_streams,
    STREAMS,
    normal(1, 6, 64),
    in_fp32(gain(1, 6, 4)),
    in_fp32(probabilities(1, 6, 4, 4)),
)
