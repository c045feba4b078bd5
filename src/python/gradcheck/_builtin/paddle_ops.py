"""The catalogue in PaddlePaddle."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import paddle
import paddle.nn.functional as F  # noqa: N812

from .._calls import FP8, FRAMEWORK_NAMES
from .._device import PaddleDevice
from .._frameworks import Tensor
from .._frameworks.paddle_framework import FRAMEWORK
from .._native import Unsupported
from . import common
from .common import Pairs
from .mixing import Casts

device = PaddleDevice("paddle")


def _convert(x: Tensor, to: str, overflow: str) -> Tensor:
    source = FRAMEWORK.dtype_of(x)
    if (to in FP8 or source in FP8) and not paddle.in_dynamic_mode():
        raise Unsupported("Paddle's static programs take no fp8 from NumPy, and give none")
    if overflow == "nan" and (to in FP8 or (source in FP8 and not x.stop_gradient)):
        raise Unsupported("Paddle's conversions to fp8 saturate")
    return x if source == to else x.astype(FRAMEWORK_NAMES[to])


# Paddle's auto_cast does nothing on a CPU.
casts = Casts(_convert)


@device.op("cast", mixed=True)
def cast(x: Tensor, *, to: str, fp8_overflow: str) -> Tensor:
    return _convert(x, to, fp8_overflow)


def _sides(padding: Pairs) -> list[int]:
    """One number for each axis if that will do, which is the form that every kernel takes."""
    if common.symmetric(padding):
        return [before for before, _ in padding]
    return [side for pair in padding for side in pair]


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
    groups = groups or x.shape[layout.index("C")]
    function = getattr(F, f"conv{len(padding)}d")
    return function(x, w, bias, stride, _sides(padding), dilation, groups, layout)


@device.op("expand", tensor_attrs=True)
def expand(x: Tensor, *, shape: Any) -> Tensor:
    if isinstance(shape, list):  # Under NumPy 2.5, Paddle reads sizes from tensors of rank 0 only.
        shape = [size if isinstance(size, int) else size.reshape([]) for size in shape]
    return paddle.expand(x, shape)


@device.op("dropout")
def dropout(x: Tensor, *, p: float, training: bool) -> Tensor:
    return F.dropout(x, p, training=training)


def _reduce(name: str, x: Tensor, axis: Sequence[int], keepdim: bool, **more: float) -> Tensor:
    if not axis:  # Paddle takes no axes for all axes.
        x, axis, keepdim = x.unsqueeze(0), [0], False
    return getattr(paddle, name)(x, axis=list(axis), keepdim=keepdim, **more)


@device.op("pad")
def pad(x: Tensor, *, padding: Pairs, mode: str, value: float) -> Tensor:
    if mode == "constant":
        return F.pad(x, [side for pair in padding for side in pair], value=value) if x.ndim else x
    if any(any(pair) for pair in padding[:-3]):
        raise Unsupported(f"Paddle has mode '{mode}' for the last three axes only")
    last = [[0, 0], [0, 0], [0, 0], *padding][-3:]
    volume = x.reshape([1, -1, *[1, 1, 1, *x.shape][-3:]])
    y = F.pad(volume, [side for pair in reversed(last) for side in pair], mode, data_format="NCDHW")
    return y.reshape([size + sum(pair) for size, pair in zip(x.shape, padding, strict=False)])


def _require_same_windows(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], padding: Pairs, ceil_mode: bool
) -> None:
    for size, span, step, (before, after) in zip(
        x.shape[-2:], kernel, stride, padding, strict=False
    ):
        if ceil_mode and -(-(size + before + after - span) // step) * step >= size + before:
            raise Unsupported("Paddle's ceil_mode keeps a window that starts beyond the input")


@device.op("avg_pool2d")
def avg_pool2d(
    x: Tensor,
    *,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Pairs,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor:
    _require_same_windows(x, kernel, stride, padding, ceil_mode)
    return F.avg_pool2d(x, kernel, stride, _sides(padding), ceil_mode, not count_include_pad)


@device.op("layer_norm")
def layer_norm(x: Tensor, weight: Tensor = None, bias: Tensor = None, *, eps: float) -> Tensor:
    rows = x if x.ndim > 1 else x.unsqueeze(0)  # Paddle needs a leading axis.
    y = F.layer_norm(rows, x.shape[-1:], weight, bias, eps)
    return y if x.ndim > 1 else y.squeeze(0)


@device.op("max_pool2d")
def max_pool2d(
    x: Tensor, *, kernel: Sequence[int], stride: Sequence[int], padding: Pairs, ceil_mode: bool
) -> Tensor:
    _require_same_windows(x, kernel, stride, padding, ceil_mode)
    return F.max_pool2d(x, kernel, stride, _sides(padding), ceil_mode=ceil_mode)


@device.op("group_norm")
def group_norm(
    x: Tensor, weight: Tensor = None, bias: Tensor = None, *, groups: int, eps: float
) -> Tensor:
    if any(one is not None and one.dtype != x.dtype for one in (weight, bias)):
        raise Unsupported("Paddle's group_norm takes its parameters in the dtype of x")
    return F.group_norm(x, groups, epsilon=eps, weight=weight, bias=bias)


@device.op("batch_norm")
def batch_norm(x: Tensor, weight: Tensor = None, bias: Tensor = None, *, eps: float) -> Tensor:
    dtype = next(one.dtype for one in (weight, bias, x) if one is not None)
    mean, variance = (paddle.full([x.shape[1]], start, dtype) for start in (0, 1))
    return F.batch_norm(x, mean, variance, weight, bias, training=True, epsilon=eps)


@device.op("attention")
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor = None, *, causal: bool, scale: float | None
) -> Tensor:
    if mask is not None and causal:
        raise Unsupported("Paddle takes a mask or `causal`, but not both")
    if mask is not None:
        mask = mask.expand([*q.shape[:3], k.shape[2]])
    q, k, v = (tensor.transpose([0, 2, 1, 3]) for tensor in (q, k, v))
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True
    ).transpose([0, 2, 1, 3])


@device.op("cross_entropy")
def cross_entropy(
    logits: Tensor, target: Tensor, *, reduction: str, ignore_index: int, label_smoothing: float
) -> Tensor:
    losses = F.cross_entropy(
        logits,
        target,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    )
    return losses.reshape(target.shape) if reduction == "none" else losses


common.declare_unary(device, paddle, "abs neg exp expm1 log log1p sqrt rsqrt sin cos erf tanh")
common.declare_unary(device, F, "sigmoid relu silu hardswish")
common.declare_binary(
    device,
    add=paddle.add,
    sub=paddle.subtract,
    mul=paddle.multiply,
    div=paddle.divide,
    pow=paddle.pow,
    maximum=paddle.maximum,
    minimum=paddle.minimum,
    matmul=paddle.matmul,
)
common.declare(
    device,
    rrelu=lambda x, lower, upper, training: F.rrelu(x, float(lower), float(upper), training),
    mish=lambda x: F.mish(x),
    leaky_relu=lambda x, slope: F.leaky_relu(x, slope),
    elu=lambda x, alpha: F.elu(x, alpha),
    # Past this threshold softplus is x to fp64's precision; the default of 20 is for fp32.
    softplus=lambda x, beta: F.softplus(x, beta, 40 if "64" in str(x.dtype) else 20),
    gelu=lambda x, approximate: F.gelu(x, approximate == "tanh"),
    clamp=lambda x, min, max: paddle.clip(x, min, max),
    where=lambda cond, a, b: paddle.where(cond, a, b),
    prelu=lambda x, w: F.prelu(x, w),
    swiglu=lambda gate, up: F.silu(gate) * up,
    sum=lambda x, axis, keepdim: _reduce("sum", x, axis, keepdim),
    mean=lambda x, axis, keepdim: _reduce("mean", x, axis, keepdim),
    max=lambda x, axis, keepdim: _reduce("amax", x, axis, keepdim),
    prod=lambda x, axis, keepdim: _reduce("prod", x, axis, keepdim),
    logsumexp=lambda x, axis, keepdim: _reduce("logsumexp", x, axis, keepdim),
    var=lambda x, axis, keepdim, correction: _reduce(
        "var", x, axis, keepdim, correction=correction
    ),
    cumsum=lambda x, axis: paddle.cumsum(x, axis),
    reverse=lambda x, axis: paddle.flip(x, axis),
    reverse_list=lambda x: x[::-1],
    concat=lambda x, axis: paddle.concat(x, axis),
    reshape=lambda x, shape: x.reshape(shape),
    transpose=lambda x, perm: x.transpose(perm),
    slice=common.sliced,
    gather=lambda x, index, axis: paddle.take_along_axis(x, index, axis, broadcast=False),
    scatter_add=lambda x, index, src, axis: paddle.put_along_axis(
        x, index, src, axis, "add", broadcast=False
    ),
    embedding=lambda table, ids: F.embedding(ids, table),
    linear=lambda x, w, bias=None: F.linear(x, w.transpose([1, 0]), bias),
    conv_transpose2d=lambda x, w, bias=None, *, stride, padding, output_padding, dilation, groups: (
        F.conv2d_transpose(
            x, w, bias, stride, _sides(padding), output_padding, dilation=dilation, groups=groups
        )
    ),
    softmax=lambda x, axis: F.softmax(x, axis),
    log_softmax=lambda x, axis: F.log_softmax(x, axis),
    rms_norm=lambda x, weight=None, *, eps: F.rms_norm(x, x.shape[-1:], weight, eps)[0],
    interpolate2d=lambda x, size, mode, align_corners: F.interpolate(
        x, size, mode=mode, align_corners=align_corners
    ),
    mse_loss=lambda x, target, reduction: F.mse_loss(x, target, reduction),
    bce_with_logits=lambda logits, target, reduction: F.binary_cross_entropy_with_logits(
        logits, target, reduction=reduction
    ),
    rope=functools.partial(common.rotated, paddle),
)
