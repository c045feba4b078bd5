"""`tl.reduce` and `tl.associative_scan`, as trees that round at each level."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from . import poison
from .builder import holding, values_of
from .formats import Array

#: From the left and the right operands' data to the results'.
Combine = Callable[[Sequence[Array], Sequence[Array]], list[Array]]

#: Triton's own functions for floating operands, which are much quicker without the front end.
_SHORTCUTS: dict[Any, Callable[..., Array]] = {
    tl.standard._sum_combine.fn: np.add,
    tl.standard._elementwise_max.fn: poison.spread(np.fmax),
    tl.standard._elementwise_min.fn: poison.spread(np.fmin),
}


class BlockAsConditionError(ValueError):
    """`if` has met a tensor of several elements."""


def _tensor(data: Array, dtype: Any) -> Any:
    kind = tl.block_type(dtype, list(data.shape)) if data.ndim else dtype
    return tl.tensor(TensorHandle(data if data.ndim else data.reshape(1), dtype), kind)


def _combiner(function: Any, dtypes: Sequence[Any], semantic: Any) -> Combine:
    def directly(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        a, b = (values_of(TensorHandle(side[0], dtypes[0])) for side in (left, right))
        return [holding(_SHORTCUTS[function.fn](a, b), dtypes[0]).data]

    def at_once(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        returned = function(*map(_tensor, [*left, *right], [*dtypes, *dtypes]))
        results = returned if isinstance(returned, (tuple, tl.tuple)) else [returned]
        shape = left[0].shape or (1,)
        return [
            np.broadcast_to(semantic.cast(semantic.to_tensor(one), dtype).handle.data, shape)
            for one, dtype in zip(results, dtypes, strict=True)
        ]

    def combine(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        # A block's size is a power of 2.
        count = left[0].size
        size = 1 << (count - 1).bit_length()
        a, b = ([np.resize(one, size) for one in side] for side in (left, right))
        try:
            flat = at_once(a, b)
        except BlockAsConditionError:  # The function is written for scalars, and may branch.
            each = (at_once(*([x[i, ...] for x in side] for side in (a, b))) for i in range(count))
            flat = [np.concatenate(parts) for parts in zip(*each, strict=True)]
        return [one[:count].reshape(left[0].shape) for one in flat]

    return directly if function.fn in _SHORTCUTS and dtypes[0].is_floating() else combine


def _along(operands: Any, axis: int | None) -> tuple[list[Array], list[Any]]:
    """Their data with that axis first, and their types."""
    tensors = operands if isinstance(operands, (tuple, tl.tuple)) else [operands]
    data = [one.handle.data for one in tensors]
    moved = [one.reshape(-1) if axis is None else np.moveaxis(one, axis, 0) for one in data]
    return moved, [one.dtype for one in tensors]


def _like(operands: Any, data: Sequence[Array], dtypes: Sequence[Any]) -> Any:
    tensors = tuple(map(_tensor, data, dtypes))
    return tensors if isinstance(operands, (tuple, tl.tuple)) else tensors[0]


def reduce(
    input: Any,  # noqa: A002
    axis: Any,
    combine_fn: Any,
    keep_dims: Any = False,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    axis = tl.core._unwrap_if_constexpr(axis)
    data, dtypes = _along(input, axis)
    combine = _combiner(combine_fn, dtypes, _semantic)
    while len(data[0]) > 1:
        data = combine([one[0::2] for one in data], [one[1::2] for one in data])
    data = [one[0, ...] for one in data]
    if keep_dims:
        rank = len((input if isinstance(input, tl.tensor) else input[0]).shape)
        data = [np.expand_dims(one, tuple(range(rank)) if axis is None else axis) for one in data]
    return _like(input, data, dtypes)


def associative_scan(
    input: Any,  # noqa: A002
    axis: Any,
    combine_fn: Any,
    reverse: Any = False,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    """Each element takes in the one 1, 2, 4 and so on before it, as the lanes of a warp do."""
    axis = tl.core._unwrap_if_constexpr(axis)
    order = slice(None, None, -1 if reverse else 1)
    data, dtypes = _along(input, axis)
    data = [one[order] for one in data]
    combine = _combiner(combine_fn, dtypes, _semantic)
    distance = 1
    while distance < len(data[0]):
        later = combine([one[:-distance] for one in data], [one[distance:] for one in data])
        data = [np.concatenate([x[:distance], y]) for x, y in zip(data, later, strict=True)]
        distance *= 2
    return _like(input, [np.moveaxis(one[order], 0, axis) for one in data], dtypes)
