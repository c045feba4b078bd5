"""PyTorch's own function for each op: a right kernel, and in fp64 the truth behind the labels."""

import torch
import torch.nn.functional as F


def attention(q, k, v, mask=None, *, causal=False, scale=None):
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True
    )


def rope(x, cos, sin, *, interleaved=False):
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = [a * cos - b * sin, b * cos + a * sin]
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)


PYTORCH = {
    "attention": attention,
    "batch_norm": lambda x, w, b, eps=1e-5: F.batch_norm(x, None, None, w, b, True, eps=eps),
    "cross_entropy": F.cross_entropy,
    "cumsum": lambda x: x.cumsum(-1),
    "embedding": lambda table, ids: F.embedding(ids, table),
    "gelu": F.gelu,
    "group_norm": lambda x, w, b, groups, eps=1e-5: F.group_norm(x, groups, w, b, eps),
    "layer_norm": lambda x, w, b, eps=1e-5: F.layer_norm(x, x.shape[-1:], w, b, eps),
    "linear": F.linear,
    "log_softmax": lambda x: x.log_softmax(-1),
    "logsumexp": lambda x, axis: x.logsumexp(axis),
    "matmul": torch.matmul,
    "mean": lambda x, axis: x.mean(axis),
    "mse_loss": F.mse_loss,
    "rms_norm": lambda x, w, eps=1e-6: F.rms_norm(x, x.shape[-1:], w, eps),
    "rope": rope,
    "silu": F.silu,
    "softmax": lambda x: x.softmax(-1),
    "sum": lambda x, axis: x.sum(axis),
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "var": lambda x, axis, correction=1: x.var(axis, correction=correction),
}
