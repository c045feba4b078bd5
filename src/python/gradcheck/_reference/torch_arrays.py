"""Traces whose steps work on PyTorch's tensors.

A value stands for a whole storage, laid out as in the recorded run. So a view is no step, but a way
to read a value, and what is written through one view is seen through all.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .._calls import Buffer
from .._frameworks.torch_framework import DTYPES, FRAMEWORK
from .trace import Array, Arrays

_NAMES = {dtype: name for name, dtype in DTYPES.items() if dtype.is_floating_point}
_NAMES |= {torch.complex128: "fp64", torch.complex64: "fp32", torch.complex32: "fp16"}


def name_of(dtype: torch.dtype) -> str | None:
    """Of a floating dtype, or of a complex one's parts. Formats that the library lacks are e4m3."""
    return _NAMES.get(dtype, "e4m3" if dtype.is_floating_point else None)


def in_dtype(dtype: torch.dtype, working: str) -> torch.dtype:
    """What stands for `dtype` in a run in `working`."""
    if dtype.is_complex:
        return torch.complex128 if working == "fp64" else torch.complex64
    return DTYPES[working] if dtype.is_floating_point else dtype


class Place(NamedTuple):
    """How a tensor lies in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    #: The storage's size, in elements.
    capacity: int

    @classmethod
    def of(cls, tensor: Array) -> Place:
        capacity = tensor.untyped_storage().nbytes() // tensor.element_size()
        return cls(tensor.shape, tensor.stride(), tensor.storage_offset(), capacity)

    @property
    def is_whole(self) -> bool:
        """It takes each element of the storage once."""
        return _is_whole(self)

    def within(self, array: Array) -> Array:
        return array.as_strided(self.shape, self.strides, self.offset)


@functools.lru_cache(maxsize=1024)
def _is_whole(place: Place) -> bool:
    expected = 1
    for step, size in sorted(zip(place.strides, place.shape, strict=True)):
        if size != 1 and step != expected:
            return False
        expected *= size
    return place.offset == 0 and expected == place.capacity


def storage_of(tensor: Array) -> Array:
    """A copy of all that lies in the tensor's storage, widened, on the host."""
    flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())
    return flat.to("cpu", in_dtype(tensor.dtype, "fp64"), copy=True)


class TorchArrays(Arrays):
    def span(self, array: Array) -> tuple[int, int]:
        return array.data_ptr(), array.nbytes

    def copy(self, array: Array) -> Array:
        return array.clone()

    def settled(self, array: Array, layout: Place | None, touched: bool) -> Array:
        if layout is None:
            return array
        whole = layout.is_whole
        if whole and array.stride() == layout.strides and array.shape == layout.shape:
            if not (array.storage_offset() or array.is_conj() or array.is_neg()):
                return array
        flat = torch.zeros(layout.capacity, dtype=array.dtype)
        once = tuple(slice(None if step else 1) for step in layout.strides)
        layout.within(flat)[once].copy_(array[once])
        return layout.within(flat) if whole else flat

    def store(self, array: Array, buffer: Buffer) -> None:
        FRAMEWORK.store(array, buffer)

    def is_inexact(self, array: Array) -> bool:
        return bool(array.is_floating_point() or array.is_complex())

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(in_dtype(array.dtype, dtype))

    def normal_like(self, array: Array, seed: int) -> Array:
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(
            array.shape, generator=generator, dtype=torch.float32, device="cpu"
        ).double()

    def ones_like(self, array: Array) -> Array:
        return torch.ones_like(array)

    @contextlib.contextmanager
    def working(self) -> Iterator[Any]:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._C.DisableTorchFunction():
            yield


ARRAYS = TorchArrays()
