"""Buffers as NumPy arrays, for the frameworks that take those."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._calls import ITEM_SIZE, Buffer

_DTYPES = {"fp64": "float64", "fp32": "float32", "fp16": "float16"}


def view(buffer: Buffer, bf16: Any) -> Any:
    """NumPy has no bf16 of its own, so the caller names the dtype that stands for it."""
    dtype = bf16 if buffer.dtype == "bf16" else _DTYPES.get(buffer.dtype, buffer.dtype)
    if 0 in buffer.shape:
        return np.empty(buffer.shape, dtype)
    strides = [step * ITEM_SIZE[buffer.dtype] for step in buffer.strides]
    return np.ndarray(tuple(buffer.shape), dtype, buffer.memory(), strides=strides)
