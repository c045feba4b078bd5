"""What people run instead of gradcheck, on the cases of a report, with PyTorch."""

import math
import time

import torch
import torch.nn.functional as F


def per_axis(value, axes):
    return list(value) if isinstance(value, list) else [value] * axes


def convolution(case, x, w, bias=None):
    attrs, axes = case.get("attrs", {}), x.dim() - 2
    channels_last = attrs.get("layout", "").endswith("C")
    x = x.movedim(-1, 1) if channels_last else x
    stride, dilation = (per_axis(attrs.get(key, 1), axes) for key in ("stride", "dilation"))
    padding = attrs.get("padding", 0)
    if padding == "SAME":
        totals = [
            max((math.ceil(n / s) - 1) * s + d * (k - 1) + 1 - n, 0)
            for n, k, s, d in zip(x.shape[2:], w.shape[2:], stride, dilation, strict=True)
        ]
        padding = [side for total in totals for side in (total // 2, total - total // 2)]
    padding = per_axis(0 if padding == "VALID" else padding, axes)
    if len(padding) > axes:
        x = F.pad(x, [side for i in reversed(range(axes)) for side in padding[2 * i : 2 * i + 2]])
        padding = 0
    groups = x.shape[1] // w.shape[1]
    y = (F.conv2d if axes == 2 else F.conv3d)(x, w, bias, stride, padding, dilation, groups)
    return y.movedim(1, -1) if channels_last else y


def delta_rule(_, q, k, v, gate, beta):
    state, outputs = q.new_zeros(k.shape[-1], v.shape[-1]), []
    for t in range(len(q)):
        state = state * gate[t].exp()
        state = state + torch.outer(k[t], beta[t] * (v[t] - k[t] @ state))
        outputs.append(q[t] @ state)
    return torch.stack(outputs)


FUNCTIONS = {
    "conv2d": convolution,
    "conv3d": convolution,
    "depthwise_conv2d": convolution,
    "linear": lambda _, x, w, bias: F.linear(x, w, bias),
    "gelu": lambda _, x: F.gelu(x),
    "layer_norm": lambda _, x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias),
    "attention": lambda _, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "cross_entropy": lambda _, logits, target: F.cross_entropy(logits, target),
    "cumprod": lambda _, x: x.cumprod(0),
    "delta_rule": delta_rule,
}


def draw(case, dtype):
    def tensor(spec):
        if "randint" in spec:
            return torch.randint(*spec["randint"], spec["shape"])
        empty = torch.empty(spec["shape"], dtype=dtype)
        if "normal" in spec:
            return empty.normal_(*spec["normal"])
        return empty.uniform_(*spec.get("uniform", [-1, 1]))

    return [tensor(spec) for spec in case["inputs"].values()]


def element_by_element(cases, fast):
    """Seconds for gradcheck and gradgradcheck in fp64."""
    start = time.perf_counter()
    for case in cases:
        inputs = [tensor.requires_grad_() for tensor in draw(case, torch.float64)]
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            check(lambda *args, case=case: convolution(case, *args), inputs, fast_mode=fast)
    return time.perf_counter() - start


def rerun_in_fp64(function, data):
    """The recipe: forward and backward in fp32 and again in fp64, and `assert_close`."""
    upstream, runs = None, []
    for dtype in (torch.float32, torch.float64):
        inputs = [
            x.detach().to(dtype).requires_grad_() if x.is_floating_point() else x for x in data
        ]
        y = function(*inputs)
        upstream = torch.empty_like(y).uniform_(-1, 1) if upstream is None else upstream
        leaves = [tensor for tensor in inputs if tensor.requires_grad]
        runs.append([y.detach(), *torch.autograd.grad(y, leaves, upstream.to(dtype))])
    for got, want in zip(*runs, strict=True):
        torch.testing.assert_close(got.double(), want, rtol=1e-3, atol=1e-2)
