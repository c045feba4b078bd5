"""Fused operators as the elementary steps that a kernel may round after."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

aten = torch.ops.aten

#: Those for which PyTorch's own decomposition serves. It shows their kinks too.
_FUSED = """
    native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward
    native_batch_norm native_batch_norm_backward _native_batch_norm_legit _batch_norm_with_update
    _native_batch_norm_legit_no_training _fused_rms_norm _fused_rms_norm_backward _safe_softmax
    _log_softmax_backward_data logsumexp logaddexp logaddexp2 linalg_vector_norm gelu gelu_backward
    silu silu_backward mish mish_backward softplus softplus_backward elu elu_backward celu hardswish
    hardswish_backward hardsigmoid hardsigmoid_backward hardtanh hardtanh_backward leaky_relu
    leaky_relu_backward threshold threshold_backward softshrink softshrink_backward hardshrink
    hardshrink_backward _prelu_kernel _prelu_kernel_backward rrelu_with_noise_backward tanh_backward
    sigmoid_backward logit logit_backward glu glu_backward log_sigmoid_forward log_sigmoid_backward
    lerp addcmul addcdiv addmm addmv addr baddbmm mse_loss mse_loss_backward smooth_l1_loss
    smooth_l1_loss_backward huber_loss huber_loss_backward soft_margin_loss
    soft_margin_loss_backward binary_cross_entropy binary_cross_entropy_backward
    binary_cross_entropy_with_logits nll_loss_forward nll_loss_backward nll_loss2d_forward
    nll_loss2d_backward native_dropout_backward xlogy nan_to_num frac _weight_norm_interface
    _euclidean_dist linalg_cross batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward
    miopen_batch_norm miopen_batch_norm_backward
    """.split()


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.element_size() < 4 else x


def _shifted(x: Tensor, dim: int) -> Tensor:
    return x - x.amax(dim, keepdim=True) if x.numel() else x


def _softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    powers = _shifted(_wide(x), dim).exp()
    y = powers / powers.sum(dim, keepdim=True)
    return y if to_float else y.to(x.dtype)


def _log_softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    shifted = _shifted(_wide(x), dim)
    y = shifted - shifted.exp().sum(dim, keepdim=True).log()
    return y if to_float else y.to(x.dtype)


def _softmax_backward(gy: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    gy, y = _wide(gy), _wide(y)
    return (y * (gy - (gy * y).sum(dim, keepdim=True))).to(dtype)


def _moments(
    root: bool,
    with_mean: bool,
    x: Tensor,
    dim: Sequence[int] | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Any:
    if x.is_complex():
        return NotImplemented
    wide = _wide(x)
    mean = wide.mean(dim or None, keepdim=True)
    count = x.numel() // max(mean.numel(), 1) - (1 if correction is None else correction)
    variance = (wide - mean).square().sum(dim or None, keepdim=keepdim) / max(count, 0)
    spread = (variance.sqrt() if root else variance).to(x.dtype)
    return (spread, mean.reshape(spread.shape).to(x.dtype)) if with_mean else spread


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:  # noqa: A002
    above = x if min is None else x.clamp_min(min)
    return above if max is None else above.clamp_max(max)


def _compare(operator: Any, x: Tensor, bound: Any) -> Any:
    """A kernel may round the bound, and so differ on a value that lies between the two."""
    if not x.is_floating_point() or not isinstance(bound, float) or bound.is_integer():
        return NotImplemented
    return operator(x, aten.scalar_tensor.default(bound, dtype=x.dtype, device=x.device))


def _add(operator: Any, x: Any, number: Any, alpha: Any = 1) -> Any:
    """Likewise for a number that is added, which may cancel."""
    if not isinstance(number, float) or number.is_integer() or not isinstance(x, Tensor):
        return NotImplemented
    if not (x.is_floating_point() and x.ndim):  # The result would take the number's dtype.
        return NotImplemented
    return operator(
        x, aten.scalar_tensor.default(number, dtype=torch.float64, device=x.device), alpha=alpha
    )


@functools.cache
def formulas() -> dict[Any, Callable[..., Any]]:
    """By operator. Each may return NotImplemented."""
    return {
        **get_decompositions([getattr(aten, name) for name in _FUSED if hasattr(aten, name)]),
        **{
            packet.Scalar: functools.partial(_compare, packet.Tensor)
            for packet in (aten.gt, aten.ge, aten.lt, aten.le, aten.eq, aten.ne)
        },
        **{
            overload: functools.partial(_add, packet.Tensor)
            for packet in (aten.add, aten.sub, aten.rsub)
            for overload in (packet.Tensor, packet.Scalar)
        },
        aten._softmax.default: _softmax,
        aten._log_softmax.default: _log_softmax,
        aten._softmax_backward_data.default: _softmax_backward,
        aten.var.correction: functools.partial(_moments, False, False),
        aten.std.correction: functools.partial(_moments, True, False),
        aten.var_mean.correction: functools.partial(_moments, False, True),
        aten.std_mean.correction: functools.partial(_moments, True, True),
        aten.clamp.default: _clamp,
        aten.clamp.Tensor: _clamp,
    }
