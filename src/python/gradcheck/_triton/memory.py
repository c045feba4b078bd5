"""Holds each access of a kernel to the allocation of the argument that its pointer came from.

A pointer carries that argument's number in its top bits, which no address uses.
"""

from __future__ import annotations

import os
import sys
from typing import Any, NamedTuple

import numpy as np
import triton

from .. import _observed
from . import configurations
from .formats import Array

_TAG_SHIFT = 52
_ADDRESS = np.uint64((1 << _TAG_SHIFT) - 1)
_NOT_THE_USERS = tuple(os.path.dirname(file) + os.sep for file in (triton.__file__, __file__))


class Region(NamedTuple):
    """The tagged addresses of an argument's first element, and of its allocation's two ends."""

    name: str
    first: int
    start: int
    end: int


def untagged(pointers: Array) -> Array:
    return pointers & _ADDRESS


def users_line() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


class Memory:
    def __init__(self) -> None:
        #: Whether a lane that a load leaves undefined is poison, and not zero.
        self.poisons = True
        self.kernel = ""
        self._regions: list[Region] = []
        self._has_strayed = False
        #: The lines at which this launch has loaded undefined values.
        self.undefined_loads: dict[str, None] = {}

    def begin(self, kernel: str) -> None:
        self.kernel, self._regions, self._has_strayed = kernel, [], False
        self.undefined_loads = {}

    def note_undefined(self) -> None:
        self.undefined_loads[users_line()] = None

    def explain_poison(self) -> None:
        """Storing it is no fault, since nothing may read it."""
        _observed.suspect(
            "undefined_load",
            f"the Triton kernel {self.kernel} stores an undefined value at {users_line()}: give "
            f"other= or padding_option= to the masked load at {' or '.join(self.undefined_loads)}",
        )

    def pointer_to(self, name: str, tensor: Any) -> int:
        tensor = tensor.base if isinstance(tensor, triton.runtime.jit.TensorWrapper) else tensor
        if tensor.device.type != "cpu":
            raise TypeError(
                f"the emulated kernel {self.kernel} takes tensors on the CPU, and {name} is on "
                f"{tensor.device}"
            )
        storage = tensor.untyped_storage()
        tag = len(self._regions) + 1 << _TAG_SHIFT
        start = tag + storage.data_ptr()
        first: int = tag + tensor.data_ptr() if tensor.numel() else start + storage.nbytes()
        self._regions.append(Region(name, first, start, start + storage.nbytes()))
        return first

    def _region_near(self, pointer: int) -> Region:
        return min(self._regions, key=lambda region: abs(pointer - region.first))

    def admitted(self, verb: str, pointers: Array, mask: Array, size: int, program: Any) -> Array:
        """The mask without the lanes that are out of bounds, for elements of `size` bytes."""
        active = pointers[mask]
        if not active.size:
            return mask
        lowest, highest = int(active.min()), int(active.max())
        if 0 < (tag := lowest >> _TAG_SHIFT) <= len(self._regions):
            region = self._regions[tag - 1]
            if region.start <= lowest and highest + size <= region.end:
                return mask
        # A pointer that was made from an integer has no tag, and so no known bounds.
        inside = (pointers <= _ADDRESS) & (pointers >= 4096)
        for region in self._regions:
            inside |= (pointers >= region.start) & (pointers <= region.end - size)
        if (strays := pointers[mask & ~inside]).size and not self._has_strayed:
            self._has_strayed = True
            self._report(verb, int(strays[0]), size, program)
        return mask & inside

    def _report(self, verb: str, pointer: int, size: int, program: Any) -> None:
        region = self._region_near(pointer)
        index, start, end = ((one - region.first) // size for one in (pointer, *region[2:]))
        held = f"{start} to {end - 1}" if end > start else "none"
        place = f"element {index} of {region.name}, whose allocation has {held}"
        message = (
            f"the Triton kernel {self.kernel} {verb} out of bounds at {users_line()}: program "
            f"{program} reaches {place if pointer > _ADDRESS else 'a null pointer'}"
        )
        if autotuned := configurations.this_round():
            message = f"only {autotuned}: {message}"
        if not _observed.fault(message):
            raise IndexError(message)
