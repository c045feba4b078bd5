"""The guards round a framework's copy of an input, whose damage the library judges."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from . import _observed
from ._calls import ITEM_SIZE, Buffer, extent
from ._native import Crash

#: In bytes. The library's own guards are at least this long.
_PAGE = 4096

#: What surrounds an input. For the floating dtypes it is the NaN of checker/run/guarded.cpp, which
#: the library recognises in a result. A stray read of an integer gives a harmless index.
GUARD_BITS = {
    "fp64": 0x7FF3_C3C3_C000_0000,
    "fp32": 0x7F93_C3C3,
    "fp16": 0x7C93,
    "bf16": 0x7F93,
    "e4m3": 0x7F,
    "e5m2": 0x7D,
    "int32": 1,
    "int64": 1,
    "bool": 1,
}


def guard_size(size: int) -> int:
    """In bytes, for a tensor of that many."""
    return _PAGE * min(max(-(-size // (4 * _PAGE)), 1), 16)


def report(offsets: Sequence[int], strides: Sequence[int], buffer: Buffer) -> None:
    """Repeats on a frame's buffer the stray writes that its copy, with these strides, has had."""
    width = ITEM_SIZE[buffer.dtype]
    own, theirs = extent(buffer.shape, strides), extent(buffer.shape, buffer.strides)
    room = _PAGE // width
    for offset in offsets:
        if 0 <= offset < own and list(strides) != list(buffer.strides):
            message = (
                f"the function wrote out of bounds of a tensor of shape {list(buffer.shape)}: in "
                f"the gaps of its strides {list(strides)} (from offset {offset})"
            )
            if _observed.fault(message):
                return
            raise Crash(message)
        place = theirs + min(offset - own, room - 1) if offset >= own else max(offset, -room)
        ctypes.memset(buffer.address + place * width, 0, width)
