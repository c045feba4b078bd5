"""A plain JAX function in fp64, with noise after each primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from . import Injection, Tensor, noise

#: Primitives that only move or choose values.
_EXACT = frozenset(
    """
    broadcast_in_dim reshape squeeze transpose rev slice dynamic_slice dynamic_update_slice pad
    concatenate split stack unstack tile gather scatter select_n convert_element_type copy copy_p
    device_put iota neg abs sign floor ceil round max min clamp reduce_max reduce_min
    reduce_window_max sort top_k stop_gradient bitcast_convert_type nextafter
    """.split()
)
_SUMS = frozenset(
    "reduce_sum cumsum reduce_window_sum scatter-add dot_general conv_general_dilated".split()
)
#: Primitives that call an inner function once, and the parameters that may hold it.
_CALLS = frozenset(
    "jit pjit closed_call custom_jvp_call custom_vjp_call custom_vjp_call_jaxpr remat2".split()
)
_MOVES = ("reshape", "transpose", "squeeze")
_BODIES = ("jaxpr", "call_jaxpr", "fun_jaxpr")


def _is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(getattr(value, "dtype", type(value)), jnp.floating))


def _on_floats(change: Callable[[Tensor], Tensor], values: Sequence[Any]) -> list[Any]:
    return [change(value) if _is_float(value) else value for value in values]


def _as_read(value: Any, variable: Any) -> Any:
    """A cast to fp8 is meant. It rounds once it is read, so that an fp8 output stays exact."""
    dtype = variable.aval.dtype
    if not _is_float(value) or dtype.itemsize > 1:
        return value
    return jnp.asarray(np.asarray(value).astype(dtype).astype(np.float64))


class Rounding:
    def __init__(self, injection: Injection) -> None:
        self._injection = injection
        self._random = np.random.default_rng(injection.seed)

    def transform(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def noisy(*arguments: Any) -> Any:
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
            results = self._evaluate(closed, jax.tree.leaves(arguments))
            return jax.tree.unflatten(jax.tree.structure(shapes), results)

        return noisy

    def _evaluate(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=False))
        values.update(zip(jaxpr.invars, arguments, strict=False))

        def read(variables: Sequence[Any]) -> list[Any]:
            return [one.val if isinstance(one, Literal) else values[one] for one in variables]

        for equation in jaxpr.eqns:
            values.update(
                zip(equation.outvars, self._apply(equation, read(equation.invars)), strict=False)
            )
        return read(jaxpr.outvars)

    def _apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        primitive, parameters = equation.primitive, dict(equation.params)
        name = primitive.name
        if name in _CALLS:
            return self._evaluate(
                next(parameters[key] for key in _BODIES if key in parameters), operands
            )
        if name not in _MOVES:
            operands = list(map(_as_read, operands, equation.invars))
        if name in ("bitcast_convert_type", "scan", "while", "cond"):
            # These were traced for exact dtypes.
            operands = [
                jnp.asarray(x, v.aval.dtype) if _is_float(x) else x
                for x, v in zip(operands, equation.invars, strict=False)
            ]
        else:
            # A plain function may cast to fp32, or hold parameters in it.
            operands = _on_floats(lambda value: jnp.asarray(value, jnp.float64), operands)
            for key in ("new_dtype", "preferred_element_type"):
                if parameters.get(key) is not None and jnp.issubdtype(
                    parameters[key], jnp.floating
                ):
                    parameters[key] = np.dtype(np.float64)

        def bind(values: Sequence[Any]) -> list[Any]:
            result = primitive.bind(*values, **parameters)
            return list(result) if primitive.multiple_results else [result]

        results = bind(operands)
        if self._injection.storage == 0 or name in _EXACT:
            return results

        def disturbed(result: Tensor) -> Tensor:
            value = np.asarray(result)
            exact = value == 0
            with np.errstate(all="ignore"):
                if name in _SUMS:
                    squares = np.asarray(bind(_on_floats(jnp.square, operands))[0])
                    terms = np.asarray(bind(_on_floats(jnp.ones_like, operands))[0])
                    size = noise.sum_deviation(self._injection, value, squares, terms)
                    exact = squares == 0
                else:
                    first = np.asarray(operands[0]) if name.startswith("exp") else None
                    size = noise.deviation(self._injection, name, value, first)
                shift = size * self._random.standard_normal(value.shape)
            return jnp.asarray(value + np.where(exact | ~np.isfinite(shift), 0, shift))

        return _on_floats(disturbed, results)
