"""Copies of the caller's tensors, as the library takes them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from ._calls import FLOATING, Layout, allocate, contiguous_strides
from ._frameworks import Framework, Tensor


def _memory(shape: Sequence[int], strides: Sequence[int]) -> str | list[int]:
    """The nearest layout that a spec can name."""
    sized = [axis for axis, size in enumerate(shape) if size > 1]
    if all(strides[axis] == contiguous_strides(shape)[axis] for axis in sized) or 0 in shape:
        return "contiguous"
    if sized[0] == 0 and strides[0] == 0:
        return "broadcast"
    axes = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    dense = contiguous_strides([shape[axis] for axis in axes])
    if all(strides[axis] == step for axis, step in zip(axes, dense, strict=False) if axis in sized):
        return axes
    return "strided"


class Record:
    """A real tensor in host memory, which lasts as long as this object."""

    def __init__(self, framework: Framework, tensor: Tensor) -> None:
        #: The tensor's own. The buffer has int64 for an integer dtype that the library lacks.
        self.dtype = framework.dtype_of(tensor)
        self.layout = framework.layout_of(tensor)
        held = self.dtype if self.dtype in (*FLOATING, "int32", "bool") else "int64"
        self.buffer, self._owner = allocate(held, tensor.shape)
        self._framework, self._place = framework, framework.place_of(tensor)
        framework.store(tensor, self.buffer)

    @property
    def is_dense(self) -> bool:
        return _memory(self.buffer.shape, self.layout.strides) == "contiguous"

    def _changed(self, change: Callable[[Tensor], Tensor]) -> Record:
        """Few operations take fewer than 32 bits, so `change` gets at least those."""
        framework = self._framework
        tensor = framework.load(self.buffer, self._place, Layout(self.buffer.strides))
        if self.dtype != "fp64":
            tensor = framework.cast(tensor, framework.native_dtype("fp32"))
        other = copy.copy(self)
        other.buffer, other._owner = allocate(self.dtype, self.buffer.shape)
        framework.store(change(tensor), other.buffer)
        return other

    def times(self, factor: float) -> Record:
        return self._changed(lambda tensor: tensor * factor)

    def filled(self, value: float) -> Record:
        zeros = copy.copy(self)
        zeros.buffer, zeros._owner = allocate(self.dtype, self.buffer.shape)
        return zeros._changed(lambda tensor: tensor + value)

    def bits(self) -> bytes:
        return bytes(self.buffer.memory())

    def json(self) -> dict[str, Any]:
        return {"buffer": self.buffer, "memory": _memory(self.buffer.shape, self.layout.strides)}
