"""Which value of a trace each of PyTorch's storages holds by now."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .torch_arrays import Place, in_dtype, name_of, storage_of
from .trace import Array, Lost, Read, Run, Trace


class _Held(NamedTuple):
    value: int
    dtype: torch.dtype
    #: The shape of the value's array, unless it is flat.
    place: Place | None
    nbytes: int
    #: Keeps the storage's address from being used again, but not its elements alive.
    storage: Any


def _view(place: Place, held: torch.dtype, tensor: Tensor) -> Callable[[Array], Array]:
    conjugate, negative = tensor.is_conj(), tensor.is_neg()
    if tensor.dtype == held and not (conjugate or negative):
        return place.within
    dtype = in_dtype(tensor.dtype, "fp64")

    def view(array: Array) -> Array:
        if array.dtype != dtype:  # Between complex numbers and their parts.
            count = array.numel() if array.is_complex() else array.numel() // 2 * 2
            array = array.as_strided([count], [1], 0).view(dtype)
        array = place.within(array)
        return torch._neg_view(array) if negative else array.conj() if conjugate else array

    return view


def as_stored(run: Run, results: Sequence[Tensor]) -> Run:
    """An operator may return a lazy conjugate, as `vdot` does. Its storage holds the other sign."""
    lazy = [one.is_conj() for one in results]
    if not any(lazy):
        return run
    return lambda *operands: [
        one.conj() if conjugate else one
        for one, conjugate in zip(run(*operands), lazy, strict=True)
    ]


def _writer(view: Callable[[Array], Array] | None) -> Callable[[Array, Array], list[Array]]:
    def write(array: Array, values: Array) -> list[Array]:
        target = view(array) if view else array
        once = tuple(slice(None if step else 1) for step in target.stride())
        target[once].copy_(values.expand(target.shape)[once])
        return [array]

    return write


class Storages:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._held: dict[int, _Held] = {}
        #: Values that stand for another's bits in another dtype, but are copies.
        self.aliases: set[int] = set()

    def _find(self, tensor: Tensor) -> _Held | None:
        if tensor.layout != torch.strided:
            raise Lost("uses a sparse tensor")
        storage = tensor.untyped_storage()
        held = self._held.get(storage._cdata)
        return held if held is not None and held.nbytes == storage.nbytes() else None

    def knows(self, tensor: Tensor) -> bool:
        return self._find(tensor) is not None

    def varies(self, tensor: Tensor) -> bool:
        held = self._find(tensor)
        return held is not None and self._trace.values[held.value].varies

    def hold(self, tensor: Tensor, value: int, place: Place | None) -> _Held:
        """From now on the tensor's storage is that value, whose array lies like `place`."""
        storage = tensor.untyped_storage()
        shaped = place if place is not None and place.is_whole else None
        held = _Held(value, tensor.dtype, shaped, storage.nbytes(), StorageWeakRef(storage))
        self._held[storage._cdata] = held
        return held

    def give(self, tensor: Tensor, source: str, dtype: str | None) -> _Held:
        """Takes the storage's elements as they are."""
        array = storage_of(tensor)
        return self.hold(tensor, self._trace.given(array, dtype, array.numel(), source), None)

    def read(self, tensor: Tensor) -> Read:
        held = self._find(tensor) or self.give(tensor, "constant", name_of(tensor.dtype))
        if name_of(held.dtype) != name_of(tensor.dtype):
            raise Lost(f"reads {held.dtype} as {tensor.dtype}")
        place = Place.of(tensor)
        if place == held.place and tensor.dtype == held.dtype and not tensor.is_complex():
            return Read(held.value, place.capacity)
        size = math.prod(n for n, step in zip(place.shape, place.strides, strict=True) if step)
        return Read(held.value, size, _view(place, held.dtype, tensor))

    def write(self, tensor: Tensor, values: Read) -> None:
        """Puts them into this view of a storage."""
        target, trace = self.read(tensor), self._trace
        if target.value in self.aliases:
            raise Lost("writes to a tensor's bits through another dtype")
        held, old = self._held[tensor.untyped_storage()._cdata], trace.values[target.value]
        whole, result = Read(target.value, old.size), [(old.dtype, old.size, None)]
        if old.source != "computed":  # Every replay starts from the same array.
            copy = trace.add("move", "clone", lambda array: [array.clone()], [whole], result)
            whole = Read(copy.results[0], old.size)
        step = trace.add("move", "copy_", _writer(target.view), [whole, values], result)
        self._held[tensor.untyped_storage()._cdata] = held._replace(value=step.results[0])
