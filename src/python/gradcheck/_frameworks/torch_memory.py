"""Guards round PyTorch's tensors, and poison in what its allocators hand out."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._calls import ITEM_SIZE, Buffer, Layout, extent, once
from .._guards import GUARD_BITS, guard_size


class _Guards(NamedTuple):
    #: The whole allocation, as integers.
    bits: Tensor
    pattern: int
    #: Of each guard, in elements.
    size: int
    shape: Sequence[int]
    layout: Layout


_GUARDS = WeakIdKeyDictionary()


def guarded(buffer: Buffer, dtype: torch.dtype, place: Any, layout: Layout) -> Tensor:
    """A tensor for the buffer's values, with a pattern before it, after it and in its gaps.

    The guards lie outside its storage, which has the size that the layout needs.
    """
    width, pattern = ITEM_SIZE[buffer.dtype], GUARD_BITS[buffer.dtype]
    size = layout.offset + max(extent(buffer.shape, layout.strides), layout.room)
    guard = guard_size(size * width) // width
    bits = torch.empty(size + 2 * guard, dtype=getattr(torch, f"int{8 * width}"), device=place)
    is_dense = size == torch.Size(buffer.shape).numel() and not layout.room and all(layout.strides)
    for part in (bits[:guard], bits[-guard:]) if is_dense else (bits,):
        part.fill_(pattern)
    storage = bits.untyped_storage()[guard * width : (guard + size) * width]
    tensor = torch.empty(0, dtype=dtype, device=place)
    tensor.set_(storage, layout.offset, buffer.shape, layout.strides)
    _GUARDS[tensor] = _Guards(bits, pattern, guard, buffer.shape, layout)
    return tensor


def trespasses(tensor: Tensor) -> list[int]:
    """Where the pattern has changed, in elements from the tensor's first. It is then restored."""
    if (guards := _GUARDS.get(tensor)) is None:
        return []
    bits, pattern, guard, shape, layout = guards
    first = guard + layout.offset
    if len(bits) == 2 * guard + torch.Size(shape).numel() and all(layout.strides):
        ends = torch.cat((bits[:guard], bits[-guard:]))
        if bool((ends == pattern).all()):
            return []
    changed = bits != pattern
    changed.as_strided(shape, layout.strides, first)[once(layout.strides)] = False
    bits.masked_fill_(changed, pattern)
    return list((changed.nonzero().flatten() - first).tolist())


@functools.cache
def _junk_switch() -> Any:
    """The flag by which PyTorch's CPU allocator fills its blocks with NaNs. A build may lack it."""
    try:
        library = ctypes.CDLL(torch._C.__file__)
        return ctypes.c_bool.in_dll(library, "FLAGS_caffe2_cpu_allocator_do_junk_fill")
    except (OSError, ValueError):
        return ctypes.c_bool()


def _poison_cache(place: Any) -> None:
    """CUDA's caching allocator hands out blocks as their last owners left them.

    It takes the smallest free block that fits, so asking for each one's size reaches them all.
    """
    index = torch.cuda.current_device() if place.index is None else place.index
    sizes = [
        block["size"]
        for segment in torch.cuda.memory_snapshot()
        for block in segment["blocks"]
        if segment["device"] == index and block["state"] == "inactive"
    ]
    held = [torch.empty(size, dtype=torch.uint8, device=place) for size in sorted(sizes)[::-1]]
    for block in held:
        block.fill_(0xFF)


@contextlib.contextmanager
def fresh_memory_poisoned(place: Any) -> Iterator[None]:
    if place.type == "cuda":
        _poison_cache(place)
    switch = _junk_switch()
    before, switch.value = switch.value, True
    try:
        yield
    finally:
        switch.value = before
