"""What a masked load leaves undefined: it stands for any finite number.

Among floats it is a NaN with a fraction of its own, which arithmetic and casts hand on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any

#: The first 7 bits of the fraction, which are all that bf16 has.
_MARK = 0b1011010
NAN = np.array(0x7F80_0000 | _MARK << 16, np.uint32).view(np.float32)


def integer(dtype: Any) -> Array:
    """One that is a valid index of hardly anything."""
    return np.array(0x3F3F_3F3F >> max(0, 32 - 8 * dtype.itemsize)).astype(dtype)


def lanes(values: Array) -> Array:
    """Where floating values are poison."""
    nans = np.isnan(values)
    if not nans.any():
        return nans
    fractions = values.view(f"u{values.itemsize}") >> np.finfo(values.dtype).nmant - 7
    return nans & (fractions & 0x7F == _MARK)


def spread(function: Callable[..., Array]) -> Callable[..., Array]:
    """For one that might drop a NaN, as a GPU's `max` does, or make one of its own."""

    def on_floats(*operands: Array) -> Array:
        result = function(*operands)
        for operand in operands if result.dtype.kind == "f" else ():
            if operand.dtype.kind == "f" and (undefined := lanes(operand)).any():
                result = np.where(undefined, NAN.astype(result.dtype), result)
        return result

    return on_floats


def product(a: Array, b: Array) -> Array:
    """Zero times any finite number is zero. Many kernels rely on that."""
    result = a * b
    if np.isnan(result).any():
        return np.where(lanes(a) & (b == 0) | lanes(b) & (a == 0), result.dtype.type(0), result)
    return result


def in_matrix_product(a: Array, b: Array) -> Array:
    """Likewise, where a @ b is poison."""

    def meet(left: Array, right: Array) -> Array:
        return left.astype(np.float32) @ right.astype(np.float32) > 0

    return meet(lanes(a), b != 0) | meet(a != 0, lanes(b))
