"""What each of JAX's primitives is, as far as rounding is concerned, and how it is replayed."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._calls import FRAMEWORK_NAMES
from .._frameworks.jax_framework import in_64_bits
from . import gauges
from .numpy_arrays import NumpyArrays
from .trace import Array, Gauge, Run

_BY_OPERATION = {
    "move": """
        broadcast_in_dim reshape squeeze transpose rev slice dynamic_slice dynamic_update_slice pad
        concatenate split stack unstack tile gather scatter select_n convert_element_type copy
        copy_p device_put neg abs max min clamp reduce_max reduce_min reduce_window_max
        reduce_window_min cummax cummin sort top_k stop_gradient complex real imag conj
        optimization_barrier name sharding_constraint
        """,
    "made": "iota",
    "add": "add add_any sub",
    "multiply": "mul",
    "arithmetic": "div sqrt square",
    "library": "integer_pow rsqrt cbrt log log1p sin cos tan asin acos atan atan2",
    "exponential": "exp exp2 expm1 logistic pow erfc sinh cosh",
    "saturating": "tanh erf",
    "sum": "reduce_sum cumsum",
    "accumulating": "reduce_window_sum scatter-add reduce_prod cumprod",
    "product": "dot_general conv_general_dilated",
    "choice": "floor ceil round sign",
}
_OPERATIONS = {name: kind for kind, names in _BY_OPERATION.items() for name in names.split()}
_DTYPE_NAMES = {theirs: own for own, theirs in FRAMEWORK_NAMES.items()}
_DTYPE_NAMES |= {"complex128": "fp64", "complex64": "fp32"}


class _JaxArrays(NumpyArrays):
    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with super().working(), in_64_bits(), jax.default_device(jax.devices("cpu")[0]):
            yield


ARRAYS = _JaxArrays()


def name_of(dtype: Any) -> str | None:
    """Of a floating dtype, or of a complex one's parts. Formats that the library lacks are e4m3."""
    return _DTYPE_NAMES.get(dtype.name, "e4m3" if dtype.name.startswith("float") else None)


def widened(array: Any) -> Array:
    array = np.asarray(array)
    return ARRAYS.cast(array, "fp64") if name_of(array.dtype) else array


def _broadcast(x: Array, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _dot(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers

    def grouped(x: Array, batch: Any, summed: Any) -> tuple[Array, list[int]]:
        free = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
        sizes = [math.prod(x.shape[axis] for axis in group) for group in (batch, free, summed)]
        return x.transpose([*batch, *free, *summed]).reshape(sizes), [x.shape[one] for one in free]

    (left, rows), (right, columns) = grouped(a, a_batch, a_summed), grouped(b, b_batch, b_summed)
    batch = [a.shape[axis] for axis in a_batch]
    return (left @ right.swapaxes(1, 2)).reshape([*batch, *rows, *columns])


def _elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands, **_: function(*operands)


#: On floating operands. JAX would compile each of these for each shape, and take 20 times as long
#: to call it.
_IN_NUMPY: dict[str, Callable[..., Array]] = {
    **{
        name: _elementwise(getattr(np, theirs or name))
        for name, _, theirs in (
            one.partition("=")
            for one in """add add_any=add sub=subtract mul=multiply div=divide neg=negative abs sqrt
            square exp log log1p expm1 tanh sin cos max=maximum min=minimum gt=greater
            ge=greater_equal lt=less le=less_equal eq=equal ne=not_equal is_finite=isfinite
            stop_gradient=asarray""".split()
        )
    },
    "rsqrt": lambda x, **_: 1 / np.sqrt(x),
    "logistic": lambda x, **_: 1 / (1 + np.exp(-x)),
    "integer_pow": lambda x, *, y: x ** float(y),
    "reduce_sum": lambda x, *, axes, **_: x.sum(tuple(axes)),
    "broadcast_in_dim": _broadcast,
    "dot_general": _dot,
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "select_n": lambda which, *cases: np.choose(which, cases),
    "reshape": lambda x, *, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
}


def runner(equation: Any) -> Callable[[str], Run]:
    """For a working dtype, the primitive as a function of NumPy's arrays."""
    primitive, name = equation.primitive, equation.primitive.name
    last = equation.invars[-1].aval.dtype if equation.invars else np.dtype(int)
    quick = _IN_NUMPY.get(name) if name_of(last) else None

    def run_in(working: str) -> Run:
        parameters = dict(equation.params)
        for key in ("new_dtype", "preferred_element_type", "dtype", "out_dtype"):
            if parameters.get(key) is not None and name_of(dtype := np.dtype(parameters[key])):
                parameters[key] = ARRAYS.cast(np.zeros((), dtype), working).dtype

        def run(*operands: Array) -> list[Array]:
            if quick is not None and working == "fp64":
                return [np.asarray(quick(*operands, **parameters))]
            if name == "convert_element_type" and parameters["new_dtype"] == np.float64:
                return [operands[0].real.astype(np.float64)]
            if "update_jaxpr" in parameters and name != "scatter":  # It is typed for the old dtype.
                scatter = getattr(jax.lax, name.replace("-", "_"))
                keys = ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")
                results = scatter(*operands, **{key: parameters[key] for key in keys})
            else:
                results = primitive.bind(*map(jnp.asarray, operands), **parameters)
            return [
                np.asarray(one) for one in (results if primitive.multiple_results else [results])
            ]

        return run

    return run_in


def classify(equation: Any, run_in: Callable[[str], Run]) -> tuple[str, Gauge | None]:
    """The step's Operation, and its gauge."""
    name = equation.primitive.name
    operands = [one.aval for one in equation.invars]
    results = [one.aval for one in equation.outvars]
    operation = _OPERATIONS.get(name, "opaque")
    floating = [dtype for one in results if (dtype := name_of(one.dtype))]
    if not floating:
        return "move", None
    if any(one.dtype.kind == "c" for one in (*operands, *results)):
        operation = operation if operation in ("move", "add") and name != "abs" else "opaque"
    if name == "integer_pow" and abs(equation.params["y"]) <= 2:
        operation = "arithmetic"
    if operation == "move" and not any(name_of(one.dtype) for one in operands):
        return "made", None
    if operation == "opaque":
        return operation, gauges.of_opaque(ARRAYS, run_in, floating[0])
    if operation not in ("sum", "accumulating", "product"):
        return "cast" if name == "convert_element_type" else operation, None
    terms = None
    if name in ("reduce_sum", "reduce_prod"):
        terms = operands[0].size // max(results[0].size, 1)
    elif name == "dot_general":
        terms = math.prod(
            operands[0].shape[one] for one in equation.params["dimension_numbers"][0][0]
        )
    if name in ("reduce_prod", "cumprod"):
        return operation, gauges.of_running_product(
            terms or operands[0].shape[equation.params.get("axis", 0)]
        )
    return operation, gauges.of_sum(ARRAYS, run_in("fp64"), terms)
