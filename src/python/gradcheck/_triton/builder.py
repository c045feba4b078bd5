"""The operations that Triton's front end asks for, where its interpreter differs from a GPU."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
import triton.language as tl
from triton._C.libtriton import interpreter as native
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import min_dot_size
from triton.runtime.interpreter import (
    InterpreterBuilder,
    InterpreterOptions,
    TensorHandle,
    _get_np_dtype,
)

from .._native import Error
from . import libdevice, poison
from .formats import FORMATS, Array, decoded, encoded, saturated
from .memory import Memory, untagged
from .products import Product

Handle: TypeAlias = Any

numpy_type = functools.cache(_get_np_dtype)
_LARGER, _SMALLER = poison.spread(np.fmax), poison.spread(np.fmin)


def values_of(handle: Handle) -> Array:
    return decoded(handle.data, handle.dtype.scalar.name)


def holding(values: Array, dtype: Any) -> Handle:
    """Rounded to the type, unless they are the results of a comparison."""
    if values.dtype == bool:
        return TensorHandle(values, tl.int1)
    if dtype.name in FORMATS:
        return TensorHandle(encoded(values, dtype.name), dtype)
    if dtype.is_ptr():
        return TensorHandle(values, dtype)
    return TensorHandle(values.astype(numpy_type(dtype), copy=False), dtype)


class OpenProduct(TensorHandle):  # type: ignore[misc]
    """`tl.dot(a, b)`. The compiler makes whatever is added to it the dot's own accumulator."""

    def __init__(self, product: Product, zeros: Handle) -> None:
        self.product, self._zeros = product, zeros.data
        self.dtype, self.attr = zeros.dtype.scalar, dict[str, Any]()

    @functools.cached_property
    def data(self) -> Array:
        return self.product.plus(self._zeros)


class Builder(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.gpu = ""
        self.memory = Memory()

    def become(self, gpu: str, capability: int) -> None:
        self.gpu = gpu
        self.options = InterpreterOptions(
            sanitize_overflow=False,
            supported_fp8_dtypes=("fp8e4nv", "fp8e5") if capability >= 89 else ("fp8e5",),
            allowed_dot_input_precisions=("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"),
            max_num_imprecise_acc_default=2**30 if capability == 90 else 0,
        )
        self.codegen_fns["min_dot_size"] = min_dot_size(GPUTarget("cuda", capability, 32))
        self.codegen_fns["convert_custom_types"] = lambda x, dtype, *_, **__: self.require(
            tl.float8e4b15
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("create_"):
            raise NotImplementedError(f"Triton's {name.removeprefix('create_')} is not emulated")
        raise AttributeError(name)

    def require(self, dtype: Any) -> None:
        if dtype.is_fp8() and dtype.name not in (known := self.options.supported_fp8_dtypes):
            raise Error(
                f"the emulated {self.gpu} has no {dtype}; of fp8 it has {' and '.join(known)}"
            )

    # Conversions

    def get_bf16(self, value: float) -> Handle:
        return holding(np.array([value], np.float32), tl.bfloat16)

    def cast_impl(self, source: Handle, target: Any, toward_zero: bool = False) -> Handle:
        dtype = target.scalar
        self.require(source.dtype.scalar)
        self.require(dtype)
        values = values_of(source)
        if dtype.is_floating():
            return TensorHandle(encoded(values, dtype.name, toward_zero), dtype)
        if values.dtype.kind == "f":
            values = saturated(np.trunc(values), numpy_type(dtype))
        return TensorHandle(values.astype(numpy_type(dtype)), dtype)

    def create_fp_to_fp(self, source: Handle, target: Any, rounding: Any) -> Handle:
        return self.cast_impl(source, target, rounding == ir.ROUNDING_MODE.RTZ)

    def create_ptr_to_int(self, source: Handle, target: Any) -> Handle:
        return self.create_bitcast(TensorHandle(untagged(source.data), source.dtype), target)

    # Arithmetic. fp32 has more than twice the digits of bf16, so going through it rounds once.

    def binary_op(self, a: Handle, b: Handle, operation: Any) -> Handle:
        return holding(operation(values_of(a), values_of(b)), a.dtype.scalar)

    def unary_op(self, x: Handle, operation: Any) -> Handle:
        values = values_of(x)
        wide = values.astype(np.float64) if values.dtype.kind == "f" else values
        return holding(poison.spread(operation)(wide), x.dtype.scalar)

    def create_fadd(self, a: Handle, b: Handle) -> Handle:
        for one, other in ((a, b), (b, a)):
            if isinstance(one, OpenProduct):
                return TensorHandle(one.product.plus(other.data), one.dtype)
        return self.binary_op(a, b, np.add)

    def create_fma(self, x: Handle, y: Handle, z: Handle) -> Handle:
        product = poison.product(values_of(x).astype(np.float64), values_of(y))
        return holding(product + values_of(z), z.dtype.scalar)

    def create_fmul(self, a: Handle, b: Handle) -> Handle:
        return self.binary_op(a, b, poison.product)

    def create_maxnumf(self, a: Handle, b: Handle) -> Handle:
        return self.binary_op(a, b, _LARGER)

    def create_minnumf(self, a: Handle, b: Handle) -> Handle:
        return self.binary_op(a, b, _SMALLER)

    def create_clampf(self, x: Handle, low: Handle, high: Handle, nans: Any) -> Handle:
        if nans == ir.PROPAGATE_NAN.ALL:
            return self.create_minimumf(self.create_maximumf(x, low), high)
        return self.create_minnumf(self.create_maxnumf(x, low), high)

    def create_exp(self, x: Handle) -> Handle:
        return self.unary_op(x, np.exp if x.dtype.scalar.is_fp64() else libdevice.exp_by_exp2)

    def create_erf(self, x: Handle) -> Handle:
        return self.unary_op(x, libdevice.FUNCTIONS["erf"])

    def create_rsqrt(self, x: Handle) -> Handle:
        return self.unary_op(x, libdevice.FUNCTIONS["rsqrt"])

    def create_umulhi(self, a: Handle, b: Handle) -> Handle:
        width = 8 * a.data.itemsize
        wide = np.uint64 if width == 32 else object
        x, y = (one.data.view(f"u{width // 8}").astype(wide) for one in (a, b))
        return holding((x * y >> width).astype(np.uint64), a.dtype.scalar)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Handle], result: Any, pure: bool
    ) -> Handle:
        dtype = result.scalar
        values = libdevice.call(symbol, [one.data for one in operands], numpy_type(dtype))
        if dtype.is_int() and values.dtype.kind == "f":
            values = saturated(values, numpy_type(dtype))
        return TensorHandle(values.astype(numpy_type(dtype)), dtype)

    def create_inline_asm(self, text: str, *_: Any) -> Any:
        raise NotImplementedError(f"inline assembly is not emulated: {' '.join(text.split())[:80]}")

    def create_dot_scaled(self, *_: Any) -> Any:
        raise NotImplementedError("tl.dot_scaled is not emulated")

    def create_dot(self, a: Handle, b: Handle, c: Handle, precision: Any, imprecise: int) -> Handle:
        dtypes = a.dtype.scalar.name, b.dtype.scalar.name
        product = Product(self.gpu, a.data, b.data, dtypes, precision.name.lower(), imprecise)
        if c.dtype.scalar.is_floating() and not imprecise and "zeros" in c.attr:
            return OpenProduct(product, c)
        return TensorHandle(product.plus(c.data), c.dtype.scalar)

    def create_splat(self, block: Any, scalar: Handle) -> Handle:
        # Nothing writes to a handle's data, so one element serves.
        data = np.broadcast_to(scalar.data.reshape(()), [int(size) for size in block.shape])
        return TensorHandle(data, scalar.dtype.scalar, {} if scalar.data.any() else {"zeros": True})

    # Memory

    def _admitted(self, verb: str, pointers: Handle, mask: Any) -> Array:
        """`mask` is a handle, an array or a truth value."""
        lanes = mask.data if isinstance(mask, TensorHandle) else mask
        lanes = np.broadcast_to(np.asarray(lanes, bool), pointers.data.shape)
        size = numpy_type(pointers.get_element_ty()).itemsize
        return self.memory.admitted(verb, pointers.data, lanes, size, self.grid_idx)

    def create_masked_load(
        self, pointers: Handle, mask: Any, other: Handle | None, *_: Any, **__: Any
    ) -> Handle:
        dtype = pointers.get_element_ty()
        lanes = self._admitted("reads", pointers, mask)
        if other is None and not lanes.all():
            self.memory.note_undefined()
        rest = self._undefined(dtype) if other is None else other.data
        rest = np.ascontiguousarray(np.broadcast_to(rest, lanes.shape))
        data = native.load(untagged(pointers.data), lanes, rest, numpy_type(dtype))
        return TensorHandle(data, dtype)

    def _undefined(self, dtype: Any) -> Array:
        if not self.memory.poisons:
            return np.zeros(1, numpy_type(dtype))
        if dtype.is_floating():
            return encoded(poison.NAN.reshape(1), dtype.name)
        return poison.integer(numpy_type(dtype))

    def create_tensor_pointer_load(
        self, block: Any, checked_axes: Any, padding: Any, *_: Any
    ) -> Handle:
        return self._padded_load(block.materialize_pointers(checked_axes), padding)

    def create_descriptor_load(self, descriptor: Any, offsets: Any, *_: Any) -> Handle:
        return self._padded_load(descriptor.materialize_pointers(offsets), descriptor.padding)

    def _padded_load(self, block: tuple[Handle, Array], padding: Any) -> Handle:
        pointers, mask = block
        if padding is None:
            return self.create_masked_load(pointers, mask, None)
        value = np.nan if padding == ir.PADDING_OPTION.PAD_NAN else 0.0
        other = holding(np.array([value]), pointers.get_element_ty())
        return self.create_masked_load(pointers, mask, other)

    def create_masked_store(self, pointers: Handle, value: Handle, mask: Any, *_: Any) -> None:
        lanes = self._admitted("writes", pointers, mask)
        is_suspect = self.memory.undefined_loads and value.dtype.scalar.is_floating()
        if is_suspect and (poison.lanes(values_of(value)) & lanes).any():
            self.memory.explain_poison()
        native.store(untagged(pointers.data), np.ascontiguousarray(value.data), lanes)

    def create_atomic_cas(
        self, pointers: Handle, expected: Handle, value: Handle, *_: Any
    ) -> Handle:
        def swap(old: Handle) -> Handle:
            bits = f"u{old.data.itemsize}"
            matches = old.data.view(bits) == expected.data.view(bits)
            return TensorHandle(np.where(matches, value.data, old.data), old.dtype)

        return self._update(pointers, True, swap)

    def create_atomic_rmw(
        self, operation: Any, pointers: Handle, value: Handle, mask: Handle, *_: Any
    ) -> Handle:
        def combine(old: Handle) -> Handle:
            return self.binary_op(old, value, _ATOMICS[operation.name])

        return self._update(pointers, mask, combine)

    def _update(self, pointers: Handle, mask: Any, change: Any) -> Handle:
        """Returns the old values. Lanes that share an address take turns."""
        waiting = self._admitted("writes", pointers, mask).copy()
        dtype = pointers.get_element_ty()
        seen = TensorHandle(self._undefined(dtype), dtype)
        seen = self.create_masked_load(pointers, False, seen)
        while waiting.any():
            firsts = np.unique(pointers.data[waiting], return_index=True)[1]
            lanes = np.zeros_like(waiting)
            lanes.flat[np.flatnonzero(waiting)[firsts]] = True
            seen = self.create_masked_load(pointers, lanes, seen)
            self.create_masked_store(pointers, change(seen), lanes)
            waiting &= ~lanes
        return seen


def _as_integers(kind: str, pick: Any) -> Any:
    def function(a: Array, b: Array) -> Array:
        return pick(a.view(f"{kind}{a.itemsize}"), b.view(f"{kind}{a.itemsize}")).view(a.dtype)

    return function


_ATOMICS = {
    "ADD": np.add,
    "FADD": np.add,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "MAX": _as_integers("i", np.maximum),
    "MIN": _as_integers("i", np.minimum),
    "UMAX": _as_integers("u", np.maximum),
    "UMIN": _as_integers("u", np.minimum),
    "XCHG": lambda old, new: new,
}
