"""JAX rounds the 0.1 of `x * 0.1` to x's dtype. Traced in fp32, a function shows what it meant."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

from .jax_operations import name_of, widened
from .trace import Array


def _fp32_scalars(jaxpr: Any) -> Iterator[Array]:
    for equation in jaxpr.eqns:
        for one in equation.invars:
            is_scalar = isinstance(one, core.Literal) and one.aval.shape == ()
            if is_scalar and one.aval.dtype == np.float32:
                yield np.asarray(one.val, np.float32)
        for inner in core.jaxprs_in_params(equation.params):
            yield from _fp32_scalars(inner)


def meanings(passes: Callable[..., Any], given: Any) -> Callable[[Array], Array]:
    """From a constant of `passes(*given)` to the number that was written, in fp64."""
    narrow = {one.dtype for one in jax.tree.leaves(given) if name_of(one.dtype) in ("fp16", "bf16")}
    found: dict[tuple[Any, float], set[float]] = {}
    if narrow:
        wide = jax.tree.map(lambda x: x.astype("float32") if x.dtype in narrow else x, given)
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It may take 16 bits only.
            for number in _fp32_scalars(jax.make_jaxpr(passes)(*wide).jaxpr):
                for dtype in narrow:
                    found.setdefault((dtype, float(number.astype(dtype))), set()).add(float(number))

    def meant(array: Array) -> Array:
        is_rounded = array.dtype in narrow and array.shape == ()
        numbers = found.get((array.dtype, float(array)), ()) if is_rounded else ()
        return np.asarray(next(iter(numbers))) if len(numbers) == 1 else widened(array)

    return meant
