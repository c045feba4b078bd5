"""What the library tells a device: calls, and tensors in its own memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

#: The floating dtypes, from the most precise.
FLOATING = ("fp64", "fp32", "fp16", "bf16")
ITEM_SIZE = {"fp64": 8, "fp32": 4, "fp16": 2, "bf16": 2, "int32": 4, "int64": 8, "bool": 1}


class Layout(NamedTuple):
    """Where a tensor's elements lie, in elements from an aligned address."""

    strides: Sequence[int]
    offset: int = 0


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
    """A tensor in host memory. The library's own last for one pass, so nothing may keep a view."""

    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]

    def memory(self) -> Any:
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
    """The buffers of one pass. Each list runs parallel to the call's inputs or outputs."""

    inputs: list[Buffer | None]
    outputs: list[Buffer | None]
    grad_outputs: list[Buffer | None]
    grads: list[Buffer | None]
    directions: list[Buffer | None]
    grads2: list[Buffer | None]
    jvps: list[Buffer | None]


@dataclass(frozen=True)
class Operand:
    name: str
    port: str
    in_list: bool
    dtype: str
    shape: list[int]
    #: Neither an input that carries an attribute, nor an output that may be left out.
    is_data: bool
    differentiated: bool
    drawn: bool


@dataclass(frozen=True)
class Call:
    op: str
    dtype: str
    order: int
    attrs: dict[str, Any]
    #: The attributes that have their default values.
    defaults: list[str]
    inputs: list[Operand]
    outputs: list[Operand]
    operand_bits: int

    @classmethod
    def parse(cls, record: dict[str, Any]) -> Call:
        attrs = {
            name: float(value["float"]) if isinstance(value, dict) else value
            for name, value in record["attrs"].items()
        }
        operands = {key: [Operand(**one) for one in record[key]] for key in ("inputs", "outputs")}
        return cls(**{**record, "attrs": attrs, **operands})
