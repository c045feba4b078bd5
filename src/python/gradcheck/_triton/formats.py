"""Triton's floating-point types. The interpreter holds bf16 and fp8 as their bits."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from . import poison
from .poison import Array as Array


class Format(NamedTuple):
    #: This package's name for it.
    name: str
    fraction_bits: int
    least_exponent: int
    largest: float


#: By Triton's name.
FORMATS = {
    "fp64": Format("fp64", 52, -1022, float(np.finfo(np.float64).max)),
    "fp32": Format("fp32", 23, -126, (2 - 2**-23) * 2.0**127),
    "fp16": Format("fp16", 10, -14, 65504.0),
    "bf16": Format("bf16", 7, -126, (2 - 2**-7) * 2.0**127),
    "fp8e4nv": Format("e4m3", 3, -6, 448.0),
    "fp8e5": Format("e5m2", 2, -14, 57344.0),
}
_NATIVE = {"fp64": np.float64, "fp32": np.float32, "fp16": np.float16}


@functools.cache
def _fp8_values(dtype: str) -> Array:
    """By bits."""
    bits = np.arange(256, dtype=np.uint16)
    if dtype == "fp8e5":
        values = (bits << 8).view(np.float16).astype(np.float32)
    else:  # As the upper bits of an fp16 number, whose exponent has a bias that is 8 more.
        halves = (bits >> 7 << 15 | (bits & 0x7F) << 7).view(np.float16)
        values = halves.astype(np.float32) * 256
    values[0x7F], values[0xFF] = np.nan, poison.NAN
    return values


def decoded(data: Array, dtype: str) -> Array:
    """The values, in a type that NumPy can compute with."""
    if dtype == "bf16":
        return (data.astype(np.uint32) << 16).view(np.float32)
    return _fp8_values(dtype)[data] if dtype in ("fp8e4nv", "fp8e5") else data


def _on_grid(values: Array, target: Format, to_integer: Any) -> Array:
    """As if the format had no largest number."""
    wide = values.astype(np.float64)
    unit = np.maximum(np.frexp(wide)[1] - 1, target.least_exponent) - target.fraction_bits
    return np.ldexp(to_integer(np.ldexp(wide, -unit)), unit)


def encoded(values: Array, dtype: str, toward_zero: bool = False) -> Array:
    """Rounded once: to nearest with ties to even, or toward zero. fp8 saturates, as `satfinite`."""
    target = FORMATS[dtype]
    if toward_zero:
        finite = np.clip(_on_grid(values, target, np.trunc), -target.largest, target.largest)
        values = np.where(np.isfinite(values), finite, values)
    if dtype in _NATIVE:
        return values.astype(_NATIVE[dtype], copy=False)
    if dtype == "bf16":
        if values.dtype != np.float32:
            values = _on_grid(values, target, np.rint).astype(np.float32)
        bits = values.view(np.uint32)
        nearest = np.where(np.isnan(values), bits | 0x400000, bits + (0x7FFF + (bits >> 16 & 1)))
        return (nearest >> 16).astype(np.uint16)
    table = _fp8_values(dtype)[:128]
    magnitudes = np.minimum(np.abs(_on_grid(values, target, np.rint)), target.largest)
    bits = np.searchsorted(table[np.isfinite(table)], magnitudes) | np.signbit(values) << 7
    nans = np.where(poison.lanes(values), 0xFF, 0x7F)
    return np.where(np.isnan(values), nans, bits).astype(np.uint8)


def saturated(values: Array, integer: Any) -> Array:
    """Whole numbers in an integer type, as `cvt` gives them: the nearest, and 0 for a NaN."""
    limits = np.iinfo(integer)
    wide = np.nan_to_num(values.astype(np.float64))
    wide[poison.lanes(values)] = poison.integer(integer)
    inside = np.clip(wide, limits.min, np.nextafter(float(limits.max + 1), 0)).astype(integer)
    return np.where(wide >= limits.max, integer.type(limits.max), inside)
