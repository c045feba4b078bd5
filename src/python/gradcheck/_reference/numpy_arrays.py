"""Traces whose steps work on NumPy's arrays."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._calls import Buffer
from .._frameworks import numpy_buffers
from .trace import Array, Arrays


class NumpyArrays(Arrays):
    def span(self, array: Array) -> tuple[int, int]:
        return array.__array_interface__["data"][0], array.nbytes

    def copy(self, array: Array) -> Array:
        return np.array(array, order="C")

    def settled(self, array: Array, layout: Any, touched: bool) -> Array:
        return self.copy(array) if touched else array

    def store(self, array: Array, buffer: Buffer) -> None:
        numpy_buffers.view(buffer, {})[...] = array

    def is_inexact(self, array: Array) -> bool:
        return bool(array.dtype.kind in "fc" or "float" in array.dtype.name)

    def cast(self, array: Array, dtype: str) -> Array:
        if array.dtype.kind == "c":
            return array.astype(np.complex128 if dtype == "fp64" else np.complex64)
        return array.astype({"fp64": "f8", "fp32": "f4", "fp16": "f2", "bf16": "bfloat16"}[dtype])

    def normal_like(self, array: Array, seed: int) -> Array:
        return np.asarray(np.random.default_rng(seed).standard_normal(array.shape))

    def ones_like(self, array: Array) -> Array:
        return np.ones_like(array)

    def working(self) -> contextlib.AbstractContextManager[Any]:
        return np.errstate(all="ignore")
