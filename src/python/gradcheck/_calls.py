"""What the library tells a device: calls, and tensors in its own memory.

Only a `Buffer.address` points into memory that Python may not own. Every other field is a copy,
which Python owns and may keep.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

#: The dtypes that a case can run in, from the most precise.
WORKING = ("fp64", "fp32", "fp16", "bf16")
#: Only ever the dtypes of tensors.
FP8 = ("e4m3", "e5m2")
#: The floating dtypes, from the most precise.
FLOATING = (*WORKING, *FP8)
#: What all three frameworks call them.
FRAMEWORK_NAMES = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
ITEM_SIZE = {
    "fp64": 8,
    "fp32": 4,
    "fp16": 2,
    "bf16": 2,
    "e4m3": 1,
    "e5m2": 1,
    "int32": 4,
    "int64": 8,
    "bool": 1,
}


class Layout(NamedTuple):
    """Where a tensor's elements lie, in elements from an aligned address."""

    strides: Sequence[int]
    offset: int = 0
    #: The fewest elements to allocate.
    room: int = 0


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from a tensor's first to just past its last."""
    return (
        1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=False))
        if all(shape)
        else 0
    )


def contiguous_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))]


def once(strides: Sequence[int]) -> tuple[slice, ...]:
    """The index that takes each element of a broadcast tensor once."""
    return tuple(slice(None if step else 1) for step in strides)


class Buffer(NamedTuple):
    """A tensor in host memory, which it never owns."""

    #: In a `Frame`, the library owns the memory and lends it for one pass. From `allocate`, the
    #: object that is returned with it does.
    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]

    def memory(self) -> Any:
        """A view, which does not keep the memory alive: copy whatever outlasts the pass."""
        size = extent(self.shape, self.strides) * ITEM_SIZE[self.dtype]
        return (ctypes.c_ubyte * size).from_address(self.address)

    def layout(self) -> Layout:
        return Layout(self.strides, self.address % 64 // ITEM_SIZE[self.dtype])

    def fill_with_nan(self) -> None:
        self.clear(0xFF)

    def clear(self, byte: int = 0) -> None:
        """Sets every byte of a contiguous buffer."""
        ctypes.memset(self.address, byte, math.prod(self.shape) * ITEM_SIZE[self.dtype])


def allocate(dtype: str, shape: Sequence[int]) -> tuple[Buffer, object]:
    """A contiguous buffer of zeros, and the object that keeps it alive."""
    memory = ctypes.create_string_buffer(max(1, math.prod(shape) * ITEM_SIZE[dtype]))
    return Buffer(ctypes.addressof(memory), dtype, list(shape), contiguous_strides(shape)), memory


class Frame(NamedTuple):
    """The buffers of one pass. Each list runs parallel to the call's inputs or outputs.

    The library owns them all, and may free or reuse them once the pass returns.
    """

    #: Lent to be read.
    inputs: list[Buffer | None]
    #: Lent to be written by the forward pass, and read by later ones.
    outputs: list[Buffer | None]
    #: Lent to be read, from the backward pass on.
    grad_outputs: list[Buffer | None]
    #: Lent to be written by the backward pass.
    grads: list[Buffer | None]
    #: Lent to be read by the double backward.
    directions: list[Buffer | None]
    #: Lent to be written by the double backward.
    grads2: list[Buffer | None]
    #: Lent to be written by the double backward.
    jvps: list[Buffer | None]

    @classmethod
    def parse(cls, lists: list[list[Any]]) -> Frame:
        return cls(*([one and Buffer(*one) for one in buffers] for buffers in lists))


def _declared(kind: Any, record: dict[str, Any]) -> dict[str, Any]:
    """Of all the fields in src/base/core/call_fields.hpp, those that the class declares."""
    return {one.name: record[one.name] for one in fields(kind)}


@dataclass(frozen=True)
class Operand:
    """One tensor of a call. Python owns every field; none refers to the tensor's memory."""

    name: str
    port: str
    in_list: bool
    dtype: str
    shape: list[int]
    #: "data"; "attribute", an input that carries one; or "auxiliary", an optional output.
    role: str
    differentiated: bool
    #: The law of an output that the device draws.
    draw: dict[str, Any] | None

    @property
    def is_data(self) -> bool:
        return self.role == "data"

    @property
    def is_floating_data(self) -> bool:
        return self.is_data and self.dtype in FLOATING

    @property
    def drawn(self) -> bool:
        return self.draw is not None


@dataclass(frozen=True)
class Call:
    """An op applied to shapes. Python owns every field, so a kernel may keep its call."""

    op: str
    #: The working dtype. Each operand has its own, which its derivatives share.
    dtype: str
    order: int
    attrs: dict[str, Any]
    #: The attributes that have their default values.
    defaults: list[str]
    inputs: list[Operand]
    outputs: list[Operand]
    operand_bits: int
    #: What a number too large for fp8 must become: "nan", "saturate" or "either".
    fp8_overflow: str = "either"
    #: How the results are to be obtained, and the batch of "vmap": see _modes.py.
    mode: str = "rev"
    batching: dict[str, Any] = field(default_factory=dict)

    @property
    def dtypes(self) -> set[str]:
        """The working dtype, and those of the floating operands."""
        own = (operand.dtype for operand in (*self.inputs, *self.outputs))
        return {self.dtype, *(dtype for dtype in own if dtype in FLOATING)}

    @property
    def is_mixed(self) -> bool:
        return len(self.dtypes) > 1

    @property
    def signature(self) -> str:
        """The dtypes of the floating data, as in "x bf16, weight fp32 -> y bf16"."""
        sides = (
            ", ".join(f"{one.name} {one.dtype}" for one in operands if one.is_floating_data)
            for operands in (self.inputs, self.outputs)
        )
        return " -> ".join(filter(None, sides))

    @classmethod
    def parse(cls, record: dict[str, Any]) -> Call:
        attrs = {
            name: float(value["float"]) if isinstance(value, dict) else value
            for name, value in record["attrs"].items()
        }
        operands = {
            key: [Operand(**_declared(Operand, one)) for one in record[key]]
            for key in ("inputs", "outputs")
        }
        return cls(**{**_declared(cls, record), "attrs": attrs, **operands})
