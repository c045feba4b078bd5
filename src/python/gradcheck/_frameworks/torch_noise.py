"""A plain PyTorch function in fp64, with noise after each operation, backward passes included."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._calls import Call
from . import Derivatives, Function, Injection, Tensor, noise
from .torch_fp64 import WideLiterals, in_fp64, widened
from .torch_framework import TorchAutograd

#: Fused operations, whose inner values a kernel rounds too.
_FUSED = """
    _softmax _softmax_backward_data _safe_softmax _log_softmax _log_softmax_backward_data logsumexp
    native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward
    native_batch_norm native_batch_norm_backward _fused_rms_norm_backward gelu gelu_backward silu
    silu_backward mish mish_backward softplus softplus_backward elu elu_backward hardswish
    hardswish_backward tanh_backward sigmoid_backward glu glu_backward log_sigmoid_forward
    log_sigmoid_backward lerp addcmul addcdiv addmm addmv baddbmm mse_loss mse_loss_backward
    binary_cross_entropy_with_logits nll_loss_forward nll_loss_backward var_mean std
""".split()
_DECOMPOSITIONS = get_decompositions(
    [getattr(torch.ops.aten, name) for name in _FUSED if hasattr(torch.ops.aten, name)]
)

#: Operations that only move or choose values, besides views.
_EXACT = frozenset(
    """
    clone copy _to_copy convert_element_type detach lift_fresh _unsafe_view cat stack flip roll
    repeat index index_select gather embedding scatter masked_fill masked_scatter masked_select
    where neg abs sign sgn floor ceil round trunc max min amax amin maximum minimum fmax fmin clamp
    clamp_min clamp_max relu hardtanh hardtanh_backward threshold threshold_backward sort topk tril
    triu constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    max_pool2d_with_indices max_pool3d_with_indices slice_backward select_backward slice_scatter
    select_scatter diagonal_backward empty empty_like empty_strided new_empty new_empty_strided
    zeros zeros_like new_zeros zero ones ones_like new_ones full full_like new_full fill eye arange
    scalar_tensor bernoulli rand rand_like randn randn_like uniform normal
    """.split()
)

#: Sums, and sums of products of two operands.
_SUMS = frozenset(
    """
    sum mean cumsum trace index_add scatter_add index_put _index_put_impl embedding_dense_backward
    mm bmm mv dot convolution convolution_backward avg_pool2d avg_pool2d_backward
    """.split()
)


def _on_floats(change: Callable[[Tensor], Tensor], values: Any) -> Any:
    return tree_map(
        lambda one: change(one) if torch.is_tensor(one) and one.is_floating_point() else one, values
    )


class _Rounding(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, injection: Injection) -> None:
        super().__init__()
        self._injection = injection
        self._random = torch.Generator().manual_seed(injection.seed)
        #: What was cast to fp8, by its storage, which the entry keeps alive.
        self._quantised: dict[int, tuple[torch.dtype, Tensor]] = {}

    def _as_read(self, value: Tensor) -> Tensor:
        """A cast to fp8 is meant. It rounds once it is read, so that an fp8 output stays exact."""
        entry = self._quantised and self._quantised.get(value.untyped_storage().data_ptr())
        return value.to(entry[0]).double() if entry else value

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        # A plain function may cast to fp32, or hold parameters in it.
        kept = int(func._schema.is_mutable)
        args, dtype = (*args[:kept], *_on_floats(self._as_read, args[kept:])), kwargs.get("dtype")
        args, kwargs = (*args[:kept], *tree_map(widened, args[kept:])), tree_map(widened, kwargs)
        name = func.overloadpacket.__name__.rstrip("_")
        if self._injection.storage == 0 or name in _EXACT:
            result = in_fp64(func, args, kwargs)
            if name == "_to_copy" and dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
                self._quantised[result.untyped_storage().data_ptr()] = (dtype, result)
            return result
        with self:
            parts = _DECOMPOSITIONS.get(func, func.decompose)(*args, **kwargs)
        if parts is not NotImplemented:
            return parts

        if name in _SUMS:
            squares = tree_leaves(func(*_on_floats(torch.square, args), **kwargs))
            terms = tree_leaves(func(*_on_floats(torch.ones_like, args), **kwargs))
        first: Tensor = args[0].clone() if kept else args[0] if args else None
        result = in_fp64(func, args, kwargs)
        for i, value in enumerate(tree_leaves(result)):
            if (
                not torch.is_tensor(value)
                or not value.is_floating_point()
                or value._is_zerotensor()
            ):
                continue
            if name in ("mean", "var"):
                count = first.numel() / max(value.numel(), 1)
                spread = squares[i] if name == "mean" else value * value
                size = noise.sum_deviation(self._injection, value, spread / count, count)
            elif name in _SUMS:
                size = noise.sum_deviation(self._injection, value, squares[i], terms[i])
            else:
                size = noise.deviation(self._injection, name, value, first)
            draw = torch.randn(
                value.shape, generator=self._random, dtype=torch.float32, device="cpu"
            )
            exact = (value == 0) & (squares[i] == 0) if name in _SUMS else value == 0
            value.add_((size * draw.to(value)).nan_to_num(0, 0, 0).masked_fill(exact, 0))
        return result


class NoisyAutograd(TorchAutograd):
    def __init__(self, function: Function, call: Call, injection: Injection) -> None:
        super().__init__(function, call)
        self._mode = _Rounding(injection)

    @contextlib.contextmanager
    def _rounding(self) -> Iterator[None]:
        with sdpa_kernel(SDPBackend.MATH), WideLiterals(), self._mode:
            yield

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        with self._rounding():
            return super().forward(inputs)

    def backward(self, upstream: Sequence[Tensor]) -> Derivatives:
        with self._rounding():
            return super().backward(upstream)

    def double_backward(
        self, upstream: Sequence[Tensor], directions: Sequence[Tensor]
    ) -> tuple[Derivatives, Derivatives]:
        with self._rounding():
            return super().double_backward(upstream, directions)
