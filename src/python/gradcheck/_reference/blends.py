"""Gives each moving average in a trace the errors of its other customary formula.

A kernel may form w a + (1 - w) b as b + w (a - b), which rounds at the size of a and b themselves.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from .gauges import Measures
from .trace import Array, Trace


def _unweighted(weights: Sequence[float], terms: Sequence[Array], _: Sequence[Array]) -> Measures:
    return [(abs(terms[0]) / weights[0] + abs(terms[1]) / weights[1], None)]


def allow_for_blends(trace: Trace) -> None:
    #: The values that are numbers, and those that are a number times another.
    numbers: dict[int, float] = {}
    weights: dict[int, float] = {}
    for step in trace.steps:
        reads = [read.value for read in step.reads]
        known = [numbers[value] for value in reads if value in numbers]
        if step.operation == "made" and step.number is not None:
            numbers[step.results[0]] = step.number
        elif step.operation == "multiply" and (known or step.number is not None):
            weights[step.results[0]] = known[0] if known else step.number  # type: ignore[assignment]
        elif step.operation in ("move", "cast") and reads and reads[-1] in weights:
            weights.update(dict.fromkeys(step.results, weights[reads[-1]]))
        elif step.name == "add" and len(reads) == 2:
            own = [weights.get(value, 1.0) for value in reads]
            alpha = 1.0 if step.number is None else step.number
            if min(*own, alpha) > 0 and math.isclose(own[0] + alpha * own[1], 1, abs_tol=1e-6):
                step.gauge = functools.partial(_unweighted, own)
