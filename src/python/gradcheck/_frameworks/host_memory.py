"""Guards and poison on a CPU, for the frameworks that can compute on a NumPy array's memory."""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._calls import ITEM_SIZE
from .._guards import GUARD_BITS, guard_size
from . import Tensor

#: Of `mallopt`. Unless it is 0, glibc fills new blocks with the complement of its lowest byte.
_M_PERTURB = -6

#: By a tensor's id: its allocation as integers, their pattern, and where its values lie in them.
_GUARDS: dict[int, tuple[Any, int, slice]] = {}


def guarded(values: Any, dtype: str, adopt: Callable[[Any], Tensor]) -> Tensor:
    """`adopt` makes a tensor of an array, which is a copy of the values between two guards."""
    width, pattern = ITEM_SIZE[dtype], GUARD_BITS[dtype]
    guard = guard_size(values.nbytes) // width
    bits = np.full(values.size + 2 * guard + 64, pattern, f"u{width}")
    first = guard + -bits.ctypes.data % 64 // width  # JAX copies an array that is not so aligned.
    inside = slice(first, first + values.size)
    copy = bits[inside].view(values.dtype).reshape(values.shape)
    copy[...] = values
    tensor = adopt(copy)
    _GUARDS[id(tensor)] = bits, pattern, inside
    weakref.finalize(tensor, _GUARDS.pop, id(tensor))
    return tensor


def trespasses(tensor: Tensor) -> list[int]:
    """Where the pattern has changed, in elements from the tensor's first. It is then restored."""
    if id(tensor) not in _GUARDS:
        return []
    bits, pattern, inside = _GUARDS[id(tensor)]
    changed = bits != pattern
    changed[inside] = False
    bits[changed] = pattern
    return [int(place) - inside.start for place in np.flatnonzero(changed)]


@contextlib.contextmanager
def fresh_memory_poisoned() -> Iterator[None]:
    """With bytes of 0xFF, which are a NaN in every floating dtype."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    mallopt(_M_PERTURB, 0x100)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, int(os.environ.get("MALLOC_PERTURB_") or 0))
