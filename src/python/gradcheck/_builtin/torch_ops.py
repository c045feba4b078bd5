"""The catalogue in PyTorch."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812

from .._device import TorchDevice
from .._frameworks import Tensor
from .._frameworks.torch_framework import FRAMEWORK
from .._native import Unsupported
from . import common
from .common import Pairs
from .mixing import LARGEST, PROMOTING, Casts

device = TorchDevice("torch")

_LARGEST = {FRAMEWORK.native_dtype(name): largest for name, largest in LARGEST.items()}


class _Saturating(torch.autograd.Function):  # type: ignore[misc]
    """PyTorch's own conversion overflows, so its users clamp first."""

    @staticmethod
    def forward(context: Any, x: Tensor, dtype: Any) -> Tensor:
        context.dtype = x.dtype
        if dtype in _LARGEST:
            x = (x.float() if x.dtype in _LARGEST else x).clamp(-_LARGEST[dtype], _LARGEST[dtype])
        return x.to(dtype)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _Saturating.apply(upstream, context.dtype), None


def _convert(x: Tensor, to: str, overflow: str) -> Tensor:
    dtype = FRAMEWORK.native_dtype(to)
    if overflow == "saturate" and (dtype in _LARGEST or x.dtype in _LARGEST):
        return _Saturating.apply(x, dtype)
    return x.to(dtype)


casts = Casts(
    _convert, lambda x, to: torch.autocast(x.device.type, FRAMEWORK.native_dtype(to)), PROMOTING
)


@device.op("cast", mixed=True)
def cast(x: Tensor, *, to: str, fp8_overflow: str) -> Tensor:
    return _convert(x, to, fp8_overflow)


def _last_axis_first(padding: Pairs) -> list[int]:
    return [side for pair in reversed(padding) for side in pair]


def _one_sided(padding: Pairs) -> list[int]:
    if not common.symmetric(padding):
        raise Unsupported("PyTorch pads both sides alike here")
    return [before for before, _ in padding]


@device.op("conv1d")
@device.op("conv2d")
@device.op("conv3d")
@device.op("depthwise_conv2d")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    stride: Sequence[int],
    padding: Pairs,
    dilation: Sequence[int],
    layout: str,
    groups: int | None = None,
) -> Tensor:
    if common.channels_last(layout):
        x = x.movedim(-1, 1)
    if not common.symmetric(padding):
        x, padding = F.pad(x, _last_axis_first(padding)), [[0, 0]] * len(padding)
    function = getattr(F, f"conv{len(padding)}d")
    y = function(x, w, bias, stride, _one_sided(padding), dilation, groups or x.shape[1])
    return y.movedim(1, -1) if common.channels_last(layout) else y


@device.op("rrelu")
def rrelu(x: Tensor, *, lower: float, upper: float, training: bool) -> Tensor:
    noise = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    y = torch.ops.aten.rrelu_with_noise(x, noise, lower, upper, training)
    return (y, noise) if training else y


@device.op("dropout")
def dropout(x: Tensor, *, p: float, training: bool) -> Tensor:
    return torch.native_dropout(x, p, True) if training else F.dropout(x, p, False)


@device.op("prod")
def prod(x: Tensor, *, axis: Sequence[int], keepdim: bool) -> Tensor:
    """PyTorch multiplies along one axis, so the axes are joined first."""
    last = list(range(x.ndim - len(axis), x.ndim))
    y = x.movedim(axis, last).flatten(last[0]).prod(-1) if axis else x.unsqueeze(-1).prod(-1)
    return y.reshape([1 if i in axis else n for i, n in enumerate(x.shape)]) if keepdim else y


def _reduce(name: str, x: Tensor, axis: Sequence[int], keepdim: bool, **more: float) -> Tensor:
    if not axis:  # PyTorch takes no axes for all axes.
        x, axis, keepdim = x.unsqueeze(0), [0], False
    return getattr(torch, name)(x, list(axis), keepdim=keepdim, **more)


@device.op("pad")
def pad(x: Tensor, *, padding: Pairs, mode: str, value: float) -> Tensor:
    if mode == "constant":
        return F.pad(x, _last_axis_first(padding), value=value)
    if x.ndim <= 3:
        return F.pad(x[None], _last_axis_first(padding), mode)[0] if x.ndim else x.clone()
    if any(any(pair) for pair in padding[:-3]):
        raise Unsupported(f"PyTorch has mode '{mode}' for the last three axes only")
    y = F.pad(x.flatten(0, -4), _last_axis_first(padding[-3:]), mode)
    return y.unflatten(0, x.shape[:-3])


@device.op("attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    *,
    causal: bool,
    scale: float | None,
    alignment: str = "top_left",
) -> Tensor:
    lead = k.shape[2] - q.shape[2] if alignment == "bottom_right" else 0
    if mask is not None:
        mask = torch.atleast_2d(mask)
    if causal and (lead or mask is not None):  # PyTorch takes a mask or `is_causal`.
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril(lead)
        mask = seen if mask is None else mask
        mask = mask & seen if mask.dtype == torch.bool else mask.masked_fill(~seen, -torch.inf)
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal and mask is None, scale=scale, enable_gqa=True
    )


common.declare_unary(device, torch, "abs neg exp expm1 log log1p sqrt rsqrt sin cos erf tanh")
common.declare_unary(device, F, "sigmoid relu silu mish hardswish")
common.declare_binary(
    device,
    **{name: getattr(torch, name) for name in "add sub mul div pow maximum minimum matmul".split()},
)
common.declare(
    device,
    leaky_relu=lambda x, slope: F.leaky_relu(x, slope),
    elu=lambda x, alpha: F.elu(x, alpha),
    # Past this threshold softplus is x to fp64's precision; the default of 20 is for fp32.
    softplus=lambda x, beta: F.softplus(x, beta, 40 if x.dtype == torch.float64 else 20),
    gelu=lambda x, approximate: F.gelu(x, approximate=approximate),
    clamp=lambda x, min, max: torch.clamp(x, min, max),
    where=lambda cond, a, b: torch.where(cond, a, b),
    prelu=lambda x, w: F.prelu(x, w),
    swiglu=lambda gate, up: F.silu(gate) * up,
    sum=lambda x, axis, keepdim: _reduce("sum", x, axis, keepdim),
    mean=lambda x, axis, keepdim: _reduce("mean", x, axis, keepdim),
    max=lambda x, axis, keepdim: _reduce("amax", x, axis, keepdim),
    logsumexp=lambda x, axis, keepdim: _reduce("logsumexp", x, axis, keepdim),
    var=lambda x, axis, keepdim, correction: _reduce(
        "var", x, axis, keepdim, correction=correction
    ),
    cumsum=lambda x, axis: torch.cumsum(x, axis),
    expand=lambda x, shape: x.expand(shape),
    reverse=lambda x, axis: torch.flip(x, axis),
    reverse_list=lambda x: [tensor.clone() for tensor in reversed(x)],
    concat=lambda x, axis: torch.cat(x, axis),
    reshape=lambda x, shape: x.reshape(shape),
    transpose=lambda x, perm: x.permute(perm),
    slice=common.sliced,
    gather=lambda x, index, axis: torch.gather(x, axis, index.long()),
    scatter_add=lambda x, index, src, axis: torch.scatter_add(x, axis, index.long(), src),
    embedding=lambda table, ids: F.embedding(ids, table),
    linear=lambda x, w, bias=None: F.linear(x, w, bias),
    conv_transpose2d=lambda x, w, bias=None, *, stride, padding, output_padding, dilation, groups: (
        F.conv_transpose2d(
            x, w, bias, stride, _one_sided(padding), output_padding, groups, dilation
        )
    ),
    softmax=lambda x, axis: torch.softmax(x, axis),
    log_softmax=lambda x, axis: torch.log_softmax(x, axis),
    layer_norm=lambda x, weight=None, bias=None, *, eps: F.layer_norm(
        x, x.shape[-1:], weight, bias, eps
    ),
    rms_norm=lambda x, weight=None, *, eps: F.rms_norm(x, x.shape[-1:], weight, eps),
    group_norm=lambda x, weight=None, bias=None, *, groups, eps: torch.group_norm(
        x, groups, weight, bias, eps
    ),
    batch_norm=lambda x, weight=None, bias=None, *, eps: torch.batch_norm(
        x, weight, bias, None, None, True, 0.0, eps, True
    ),
    max_pool2d=lambda x, kernel, stride, padding, dilation, ceil_mode: F.max_pool2d(
        x, kernel, stride, _one_sided(padding), dilation, ceil_mode
    ),
    avg_pool2d=lambda x, kernel, stride, padding, ceil_mode, count_include_pad: F.avg_pool2d(
        x, kernel, stride, _one_sided(padding), ceil_mode, count_include_pad
    ),
    interpolate2d=lambda x, size, mode, align_corners: F.interpolate(
        x, size, mode=mode, align_corners=None if mode == "nearest" else align_corners
    ),
    cross_entropy=lambda logits, target, reduction, ignore_index, label_smoothing: F.cross_entropy(
        logits,
        target.long(),
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    ),
    mse_loss=lambda x, target, reduction: F.mse_loss(x, target, reduction=reduction),
    bce_with_logits=lambda logits, target, reduction: F.binary_cross_entropy_with_logits(
        logits, target, reduction=reduction
    ),
    rope=functools.partial(common.rotated, torch),
)
