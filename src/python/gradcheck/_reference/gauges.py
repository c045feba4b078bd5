"""Measures, on the true values, what the library needs to size a step's error."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from .trace import Array, Arrays, Gauge, Run

Measures = Sequence[tuple[Any, ...]]

_REAL_RUNS = 6
#: The order of fewer terms changes their error too little to matter.
_LONG_SUM = 64


def _size(array: Array) -> int:
    return max(math.prod(array.shape), 1)


def _on(arrays: Arrays, run: Run, change: Callable[[Array], Array], operands: Any) -> Any:
    return run(*(change(one) if arrays.is_inexact(one) else one for one in operands))


def _square(array: Array) -> Array:
    return array * array


def of_sum(arrays: Arrays, run: Run, terms: int | None = None, mean: bool = False) -> Gauge:
    """For a step that adds up its operands' elements, or products of them."""

    def gauge(operands: Sequence[Array], results: Sequence[Array]) -> Measures:
        squares = _on(arrays, run, _square, operands)
        if terms is None:
            counts = _on(arrays, run, arrays.ones_like, operands)
            return [(abs(q), abs(n)) for q, n in zip(squares, counts, strict=True)]
        return [(abs(q) / max(terms, 1) if mean else abs(q), float(terms)) for q in squares]

    return gauge


def of_product(arrays: Arrays, run: Run, terms: int | None, axis: int | None) -> Gauge:
    """As for a sum, and what the loss on tensor cores depends on: the terms' signs and order.

    `axis` is one of the first operand's that the sums run along, if that is known.
    """
    of_terms = of_sum(arrays, run, terms)

    def gauge(operands: Sequence[Array], results: Sequence[Array]) -> Measures:
        signs = _on(arrays, run, lambda one: one / (abs(one) + 1e-300), operands)
        halves: Sequence[Any] = [None] * len(results)
        if axis is not None and operands[0].shape[axis] >= _LONG_SUM:
            kept = arrays.ones_like(operands[0]).cumsum(axis) <= operands[0].shape[axis] / 2
            halves = run(operands[0] * kept, *operands[1:])
        found = zip(of_terms(operands, results), signs, halves, strict=True)
        return [(*own, sign, half) for own, sign, half in found]

    return gauge


def of_argument(operands: Sequence[Array], _: Sequence[Array]) -> Measures:
    return [(abs(operands[0]),)]


def of_weighted_sum(arrays: Arrays, run: Run) -> Gauge:
    """For a linear step L with n like weights w: L(1) = n w, and L(noise)^2 is about n w^2."""

    def gauge(operands: Sequence[Array], results: Sequence[Array]) -> Measures:
        squares, totals = (
            _on(arrays, run, how, operands)[0] for how in (_square, arrays.ones_like)
        )
        probes = (
            _on(arrays, run, lambda one, seed=seed: arrays.normal_like(one, seed), operands)[0]  # type: ignore[misc]
            for seed in range(1 + 16 // _size(totals))
        )
        spread = [float(_square(probe).sum()) for probe in probes]
        terms = max(float(_square(totals).sum()) * len(spread) / (sum(spread) or 1), 1.0)
        return [(abs(squares * totals) / terms, terms)]

    return gauge


def of_running_product(terms: int) -> Gauge:
    """Each factor rounds the whole value once, as if a sum's terms had squares of 2/3 of it."""
    return lambda _, results: [(_square(abs(results[0])) * (2 / 3), float(terms))]


def _real_errors(
    arrays: Arrays, run_in: Callable[[str], Run], dtype: str, operands: Sequence[Array]
) -> list[Array] | None:
    """The mean squares of the step's errors in `dtype`, at operands near these."""
    nudge = 2.0**-20 if dtype == "fp32" else 2.0**-8
    totals: list[Array] = []
    runs = 0
    for seed in range(_REAL_RUNS):
        near = _on(
            arrays,
            lambda *same: same,
            lambda one, seed=seed: one * (1 + nudge * arrays.normal_like(one, seed)),  # type: ignore[misc]
            operands,
        )
        # An operand's own rounding belongs to the step that made it.
        near = _on(arrays, lambda *same: same, lambda x: arrays.cast(x, dtype), near)
        # It may lack the dtype, or refuse operands that were nudged.
        with contextlib.suppress(Exception):
            wide, narrow = (
                _on(arrays, run_in(one), lambda x, one=one: arrays.cast(x, one), near)  # type: ignore[misc]
                for one in ("fp64", dtype)
            )
            totals = [
                total + _square(abs(arrays.cast(got, "fp64") - want))
                if arrays.is_inexact(want)
                else None
                for total, got, want in zip(totals or [0] * len(wide), narrow, wide, strict=True)
            ]
            runs += 1
    return [None if total is None else total / runs for total in totals] or None


def of_opaque(arrays: Arrays, run_in: Callable[[str], Run], recorded: str | None) -> Gauge:
    """For a step of which nothing is known: it really runs in fp32, and in its own 16 bits."""

    def gauge(operands: Sequence[Array], results: Sequence[Array]) -> Measures:
        none = [None] * len(results)
        single = _real_errors(arrays, run_in, "fp32", operands)
        narrow = recorded in ("fp16", "bf16") and _real_errors(arrays, run_in, recorded, operands)
        return list(zip(single or none, narrow or none, strict=True))

    return gauge
