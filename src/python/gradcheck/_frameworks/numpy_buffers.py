"""Buffers as NumPy arrays, for the frameworks that take those."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._calls import FRAMEWORK_NAMES, ITEM_SIZE, Buffer


def view(buffer: Buffer, stand_ins: Mapping[str, Any]) -> Any:
    """NumPy has no bf16 or fp8 of its own, so the caller names the dtypes that stand for them."""
    dtype = stand_ins.get(buffer.dtype, FRAMEWORK_NAMES.get(buffer.dtype, buffer.dtype))
    if 0 in buffer.shape:
        return np.empty(buffer.shape, dtype)
    strides = [step * ITEM_SIZE[buffer.dtype] for step in buffer.strides]
    return np.ndarray(tuple(buffer.shape), dtype, buffer.memory(), strides=strides)
