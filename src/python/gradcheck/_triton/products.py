"""`tl.dot`, as Triton's compiler lowers it for NVIDIA's GPUs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._tensor_cores import multiply_arrays
from . import poison
from .formats import FORMATS, Array, decoded, encoded

#: The terms of one instruction, with 16-bit and with fp8 operands.
_STEP, _FP8_STEP = 16, 32
#: For each way of splitting fp32 numbers, the small products of parts that come before the large.
_CORRECTIONS = {
    "tf32x3": ((1, 0), (0, 1)),
    "bf16x3": ((1, 0), (0, 1)),
    "bf16x6": ((1, 1), (2, 0), (0, 2), (1, 0), (0, 1)),
}


def _to_tf32(x: Array) -> Array:
    """`cvt.rna`: to nearest, with ties away from zero."""
    nearest = ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return np.where(np.isfinite(x), nearest, x)


def _parts(x: Array, precision: str) -> list[Array]:
    if precision == "tf32x3":
        large = _to_tf32(x)
        return [large, x - large]
    parts = []
    for _ in range(3):
        parts.append(encoded(x, "bf16"))
        x = x - decoded(parts[-1], "bf16")
    return parts


class Product(NamedTuple):
    gpu: str
    a: Array
    b: Array
    #: Triton's names for the operands' types.
    dtypes: tuple[str, str]
    #: `input_precision`.
    precision: str
    #: `max_num_imprecise_acc`.
    imprecise_terms: int

    def plus(self, c: Array) -> Array:
        """a @ b + c, in the type of c."""
        result = self._plus(c)
        if result.dtype.kind != "f" or not np.isnan(result).any():
            return result
        a, b = decoded(self.a, self.dtypes[0]), decoded(self.b, self.dtypes[1])
        clean = self._replace(
            a=np.where(poison.lanes(a), 0, self.a), b=np.where(poison.lanes(b), 0, self.b)
        )
        undefined = poison.in_matrix_product(a, b) | poison.lanes(c)
        return np.where(undefined, poison.NAN.astype(c.dtype), clean._plus(c))

    def _plus(self, c: Array) -> Array:
        terms, dtype = self.a.shape[-1], self.dtypes[0]
        if dtype not in FORMATS or dtype == "fp64":
            return np.matmul(self.a, self.b, dtype=c.dtype) + c
        if dtype == "fp32" and (self.precision == "ieee" or self.gpu == "v100"):
            return self._by_fused_multiply_adds(c)
        if dtype == "fp32" and self.precision in _CORRECTIONS:
            return self._by_parts() + c
        is_fp8 = dtype.startswith("fp8")
        if c.dtype == np.float16:
            return self._in_steps(
                _FP8_STEP if is_fp8 else _STEP,
                c,
                lambda part, total: part._on_cores(total).astype(np.float16),
            )
        if is_fp8 and self.gpu == "h100" and self.imprecise_terms <= terms:
            step = max(1, -(-self.imprecise_terms // _FP8_STEP)) * _FP8_STEP
            return self._in_steps(step, c, lambda part, total: total + part._on_cores())
        return self._on_cores(c)

    def _on_cores(self, *c: Array) -> Array:
        names = tuple(FORMATS[one].name for one in self.dtypes)
        return multiply_arrays(self.a, self.b, *c, gpu=self.gpu, dtypes=names)

    def _in_steps(self, step: int, c: Array, add: Callable[[Product, Array], Array]) -> Array:
        for k in range(0, self.a.shape[-1], step):
            c = add(self._replace(a=self.a[..., k : k + step], b=self.b[..., k : k + step, :]), c)
        return c

    def _by_fused_multiply_adds(self, c: Array) -> Array:
        a, b = self.a.astype(np.float64), self.b.astype(np.float64)
        for k in range(a.shape[-1]):
            c = (a[..., k, None] * b[..., None, k, :] + c).astype(np.float32)
        return c

    def _by_parts(self) -> Array:
        a, b = _parts(self.a, self.precision), _parts(self.b, self.precision)
        dtype = "fp32" if self.precision == "tf32x3" else "bf16"

        def add(i: int, j: int, total: Array) -> Array:
            return self._replace(a=a[i], b=b[j], dtypes=(dtype, dtype))._on_cores(total)

        total = np.zeros((), np.float32)
        for i, j in _CORRECTIONS[self.precision]:
            total = add(i, j, total)
        # An infinite operand has a NaN for its small part.
        return add(0, 0, np.where(np.isnan(total), np.float32(0), total))
