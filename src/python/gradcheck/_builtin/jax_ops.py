"""The catalogue in JAX. Where it has no function, the op is written as Flax and Optax write it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from .._device import JaxDevice
from .._frameworks import Tensor
from .._frameworks.jax_framework import FRAMEWORK
from .._native import Unsupported
from . import common
from .common import Pairs
from .mixing import LARGEST, PROMOTING, Casts

device = JaxDevice("jax")


def _clipped(x: Tensor, source: str, to: str) -> Tensor:
    """JAX's own conversion overflows, so its users clip first."""
    if to in LARGEST:
        x = jnp.clip(x.astype(jnp.float32) if source in LARGEST else x, -LARGEST[to], LARGEST[to])
    return x.astype(FRAMEWORK.native_dtype(to))


_saturating = jax.custom_vjp(_clipped, nondiff_argnums=(1, 2))
_saturating.defvjp(
    lambda x, source, to: (_saturating(x, source, to), None),
    lambda source, to, _saved, upstream: (_saturating(upstream, to, source),),
)


def _convert(x: Tensor, to: str, overflow: str) -> Tensor:
    source = FRAMEWORK.dtype_of(x)
    if overflow == "saturate" and (to in LARGEST or source in LARGEST):
        return _saturating(x, source, to)
    return x.astype(FRAMEWORK.native_dtype(to))


casts = Casts(_convert, promoting=PROMOTING)


@device.op("cast", mixed=True)
def cast(x: Tensor, *, to: str, fp8_overflow: str) -> Tensor:
    return _convert(x, to, fp8_overflow)


def _key_from(x: Tensor) -> Any:
    """A key that differs with the data, and is the same in every pass."""
    bits = lax.bitcast_convert_type(lax.stop_gradient(x).astype(jnp.float32), jnp.uint32)
    return jax.random.key(jnp.sum(bits, dtype=jnp.uint32))


def _at_least_fp32(x: Tensor) -> Tensor:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _on_axis(values: Tensor, axis: int, rank: int) -> Tensor:
    return values.reshape([values.size if i == axis else 1 for i in range(rank)])


def _affine(y: Tensor, weight: Tensor, bias: Tensor, axis: int) -> Tensor:
    y = y if weight is None else y * _on_axis(weight, axis, y.ndim)
    return y if bias is None else y + _on_axis(bias, axis, y.ndim)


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
    axis = layout.index("C")
    y = lax.conv_general_dilated(
        x,
        w,
        stride,
        [tuple(pair) for pair in padding],
        rhs_dilation=dilation,
        dimension_numbers=(layout, "OI" + layout.strip("NC"), layout),
        feature_group_count=groups or x.shape[axis],
    )
    return _affine(y, None, bias, axis)


@device.op("conv_transpose2d")
def conv_transpose2d(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    stride: Sequence[int],
    padding: Pairs,
    output_padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    inputs, outputs, *taps = w.shape
    grouped = w.reshape(groups, inputs // groups, outputs, *taps).swapaxes(1, 2)
    kernel = jnp.flip(grouped.reshape(groups * outputs, inputs // groups, *taps), (2, 3))
    pairs = [
        (step * (size - 1) - before, step * (size - 1) - after + extra)
        for size, step, (before, after), extra in zip(
            taps, dilation, padding, output_padding, strict=False
        )
    ]
    y = lax.conv_general_dilated(
        x, kernel, (1, 1), pairs, stride, dilation, feature_group_count=groups
    )
    return _affine(y, None, bias, 1)


@device.op("rrelu")
def rrelu(x: Tensor, *, lower: float, upper: float, training: bool) -> Tensor:
    if not training:
        return nn.leaky_relu(x, (lower + upper) / 2)
    slopes = jax.random.uniform(_key_from(x), x.shape, _at_least_fp32(x).dtype, lower, upper)
    noise = jnp.where(x >= 0, 1, slopes.astype(x.dtype))
    return noise * x, noise


@device.op("dropout")
def dropout(x: Tensor, *, p: float, training: bool) -> Tensor:
    if not training:
        return x
    mask = jax.random.bernoulli(_key_from(x), 1 - p, x.shape)
    return jnp.where(mask, x / (1 - p or 1), 0), mask


def _standardised(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    wide = _at_least_fp32(x)
    centred = wide - wide.mean(tuple(axes), keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(tuple(axes), keepdims=True) + eps)


@device.op("group_norm")
def group_norm(
    x: Tensor, weight: Tensor = None, bias: Tensor = None, *, groups: int, eps: float
) -> Tensor:
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    return _affine(_standardised(grouped, [2], eps).reshape(x.shape), weight, bias, 1).astype(
        x.dtype
    )


@device.op("rms_norm")
def rms_norm(x: Tensor, weight: Tensor = None, *, eps: float) -> Tensor:
    wide = _at_least_fp32(x)
    y = wide * lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + eps)
    return _affine(y, weight, None, x.ndim - 1).astype(x.dtype)


def _overhanging(
    x: Tensor, spans: Sequence[int], stride: Sequence[int], padding: Pairs, ceil_mode: bool
) -> Pairs:
    """The padding, with what `ceil_mode`'s last window needs beyond it."""
    pairs = []
    for size, span, step, (before, after) in zip(
        x.shape[-2:], spans, stride, padding, strict=False
    ):
        room = size + before + after - span
        last = -(-room // step) * step
        pairs.append((before, after + (last - room if ceil_mode and last < size + before else 0)))
    return pairs


def _windows(
    x: Tensor,
    start: float,
    combine: Any,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Pairs,
    dilation: Sequence[int] = (1, 1),
) -> Tensor:
    ones = [1] * (x.ndim - 2)
    pairs = [(0, 0)] * len(ones) + [tuple(pair) for pair in padding]
    return lax.reduce_window(
        x,
        np.array(start, x.dtype),
        combine,
        [*ones, *kernel],
        [*ones, *stride],
        pairs,
        window_dilation=[*ones, *dilation],
    )


@device.op("max_pool2d")
def max_pool2d(
    x: Tensor,
    *,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Pairs,
    dilation: Sequence[int],
    ceil_mode: bool,
) -> Tensor:
    spans = [step * (size - 1) + 1 for size, step in zip(kernel, dilation, strict=False)]
    padding = _overhanging(x, spans, stride, padding, ceil_mode)
    return _windows(x, -math.inf, lax.max, kernel, stride, padding, dilation)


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
    wider = _overhanging(x, kernel, stride, padding, ceil_mode)
    counted = jnp.pad(
        jnp.ones(x.shape[-2:], jnp.float32), padding, constant_values=int(count_include_pad)
    )
    beyond = [(0, pair[1] - given[1]) for pair, given in zip(wider, padding, strict=False)]
    counts = _windows(counted, 0, lax.add, kernel, stride, beyond)
    return (_windows(x, 0, lax.add, kernel, stride, wider) / counts).astype(x.dtype)


@device.op("interpolate2d")
def interpolate2d(x: Tensor, *, size: Sequence[int], mode: str, align_corners: bool) -> Tensor:
    if mode == "nearest":  # JAX's own takes the centres of the pixels.
        rows, columns = (
            np.arange(new) * old // new for old, new in zip(x.shape[-2:], size, strict=False)
        )
        return x[..., rows, :][..., columns]
    if align_corners:
        raise Unsupported("jax.image.resize does not align corners")
    return jax.image.resize(x, (*x.shape[:-2], *size), "bilinear", antialias=False)


def _places(index: Tensor, axis: int) -> tuple[Any, ...]:
    grid = np.indices(index.shape, sparse=True)
    return tuple(index if i == axis else along for i, along in enumerate(grid))


@device.op("cross_entropy")
def cross_entropy(
    logits: Tensor, target: Tensor, *, reduction: str, ignore_index: int, label_smoothing: float
) -> Tensor:
    kept = target != ignore_index
    logs = nn.log_softmax(logits)
    losses = -jnp.take_along_axis(logs, jnp.where(kept, target, 0)[:, None], 1)[:, 0]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * logs.mean(1)
    losses = jnp.where(kept, losses, 0)
    if reduction == "mean":
        return (_at_least_fp32(losses).sum() / kept.sum()).astype(logits.dtype)
    return common.reduced(losses, reduction)


@device.op("attention")
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor = None, *, causal: bool, scale: float | None
) -> Tensor:
    if v.shape[-1] != q.shape[-1]:
        raise Unsupported("jax.nn.dot_product_attention needs values as wide as the keys")
    masks = {}
    if mask is not None:
        mask = jnp.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
        masks["mask" if mask.dtype == bool else "bias"] = mask
    q, k, v = (tensor.swapaxes(1, 2) for tensor in (q, k, v))
    return nn.dot_product_attention(q, k, v, scale=scale, is_causal=causal, **masks).swapaxes(1, 2)


common.declare_unary(device, jnp, "abs exp expm1 log log1p sqrt sin cos tanh")
common.declare_unary(device, lax, "neg rsqrt erf")
common.declare_unary(device, nn, "sigmoid relu silu mish")
common.declare_binary(
    device,
    add=jnp.add,
    sub=jnp.subtract,
    mul=jnp.multiply,
    div=jnp.divide,
    pow=jnp.power,
    maximum=jnp.maximum,
    minimum=jnp.minimum,
    matmul=jnp.matmul,
)
common.declare(
    device,
    hardswish=lambda x: nn.hard_swish(x),
    leaky_relu=lambda x, slope: nn.leaky_relu(x, slope),
    elu=lambda x, alpha: nn.elu(x, alpha),
    softplus=lambda x, beta: nn.softplus(x) if beta == 1 else nn.softplus(beta * x) / beta,
    gelu=lambda x, approximate: nn.gelu(x, approximate == "tanh"),
    clamp=lambda x, min, max: jnp.clip(x, min, max),
    where=lambda cond, a, b: jnp.where(cond, a, b),
    prelu=lambda x, w: jnp.where(x >= 0, x, x * _on_axis(w, 1, x.ndim)),
    swiglu=lambda gate, up: nn.silu(gate) * up,
    sum=lambda x, axis, keepdim: jnp.sum(x, tuple(axis), keepdims=keepdim),
    mean=lambda x, axis, keepdim: jnp.mean(x, tuple(axis), keepdims=keepdim),
    max=lambda x, axis, keepdim: jnp.max(x, tuple(axis), keepdims=keepdim),
    prod=lambda x, axis, keepdim: jnp.prod(x, tuple(axis), keepdims=keepdim),
    logsumexp=lambda x, axis, keepdim: nn.logsumexp(x, tuple(axis), keepdims=keepdim),
    var=lambda x, axis, keepdim, correction: jnp.var(
        x, tuple(axis), ddof=correction, keepdims=keepdim
    ),
    cumsum=lambda x, axis: jnp.cumsum(x, axis) if x.ndim else x,
    expand=lambda x, shape: jnp.broadcast_to(x, shape),
    reverse=lambda x, axis: jnp.flip(x, axis) if x.ndim else x,
    reverse_list=lambda x: x[::-1],
    concat=lambda x, axis: jnp.concatenate(x, axis),
    reshape=lambda x, shape: x.reshape(shape),
    transpose=lambda x, perm: x.transpose(perm),
    slice=common.sliced,
    pad=lambda x, padding, mode, value: (
        lax.pad(x, jnp.asarray(value, x.dtype), [(*pair, 0) for pair in padding])
        if mode == "constant"
        else jnp.pad(x, padding, "edge" if mode == "replicate" else mode)
    ),
    gather=lambda x, index, axis: x[_places(index, axis)],
    scatter_add=lambda x, index, src, axis: x.at[_places(index, axis)].add(
        src[tuple(map(slice, index.shape))]
    ),
    embedding=lambda table, ids: jnp.take(table, ids, 0),
    linear=lambda x, w, bias=None: _affine(x @ w.T, None, bias, x.ndim - 1),
    softmax=lambda x, axis: nn.softmax(x, axis if x.ndim else ()),
    log_softmax=lambda x, axis: nn.log_softmax(x, axis if x.ndim else ()),
    layer_norm=lambda x, weight=None, bias=None, *, eps: _affine(
        _standardised(x, [-1], eps), weight, bias, x.ndim - 1
    ).astype(x.dtype),
    batch_norm=lambda x, weight=None, bias=None, *, eps: _affine(
        _standardised(x, [0, *range(2, x.ndim)], eps), weight, bias, 1
    ).astype(x.dtype),
    mse_loss=lambda x, target, reduction: common.reduced(jnp.square(x - target), reduction),
    bce_with_logits=lambda logits, target, reduction: common.reduced(
        -target * nn.log_sigmoid(logits) - (1 - target) * nn.log_sigmoid(-logits), reduction
    ),
    rope=functools.partial(common.rotated, jnp),
)
