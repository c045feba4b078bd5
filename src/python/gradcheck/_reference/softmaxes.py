"""Gives each softmax in a trace the errors of the formulas that kernels use for it.

A kernel forms the weights as exp(x - lse), from an x that it may have computed again, and their
logarithms as x - lse. No sum then evens those errors out. And flash attention forms the backward's
sum(dP P) as rowsum(dO O), whose errors do not cancel those of dP.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence

from .trace import Array, Read, Step, Trace

#: From a value and some others to its error, in roundoffs.
_Size = Callable[..., Array]
#: rowsum(dO O) reads a saved O, and adds up some 64 terms.
_TERMS = (("restated", 1.0), ("recomputed", 4.0))


def _rms(array: Array) -> float:
    finite = array[abs(array) < 1e4]  # Any larger is a mask.
    return math.sqrt((finite * finite).sum() / max(len(finite), 1))


def _of_weights(weights: Array, *maxima: Array) -> Array:
    return 3 * weights * (1 + sum(map(_rms, maxima)))


def _of_logarithms(logarithms: Array, *maxima: Array) -> Array:
    return abs(logarithms) * 0 + sum(map(_rms, maxima))


def _of_terms(factor: float, product: Array) -> Array:
    """The norm of the terms of each element of a product is about the rms of its row."""
    return product * 0 + factor * (product * product).mean(-1)[..., None] ** 0.5


class _Rewriter:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._makers = {value: step for step in trace.steps for value in step.results}
        self._readers = Counter(read.value for step in trace.steps for read in step.reads)
        #: Of the softmaxes so far; and the last gradient of one.
        self._sizes: set[int] = set()
        self._score_gradient: Read | None = None

    def _source(self, read: Read, *names: str) -> Step | None:
        """The step behind any moves, if it has one of these names or operations."""
        step = self._makers.get(read.value)
        while step is not None and step.operation in ("move", "cast"):
            varying = [one for one in step.reads if self._trace.values[one.value].varies]
            step = self._makers.get(varying[0].value) if len(varying) == 1 else None
        return step if step and (step.name in names or step.operation in names) else None

    def _maxima(self, total: Read) -> Sequence[Read] | None:
        """If it is a sum of exponentials: what was taken off their arguments, if anything."""
        summed = self._source(total, "sum")
        powers = summed and self._source(summed.reads[0], "exp")
        if not powers:
            return None
        shifted = self._source(powers.reads[0], "sub")
        return shifted.reads[1:] if shifted else []

    def _copy(self, value: int, operation: str, size: _Size, others: Sequence[Read] = ()) -> int:
        trace, old = self._trace, self._trace.values[value]
        step = trace.add(
            operation,
            "softmax",
            lambda first, *_: [trace.arrays.copy(first)],
            [Read(value, old.size), *others],
            [(old.dtype, old.size, None)],
            lambda operands, _: [(size(*operands), None)],
        )
        return step.results[0]

    def _read_apart(self, step: Step, read: Read, value: int) -> int:
        """One of the readers of dP gets errors that the others do not."""
        own = self._trace.values[read.value]
        is_shared = self._readers[read.value] > 1 and step.operation in ("multiply", "arithmetic")
        if is_shared and own.linear and own.size in self._sizes and self._source(read, "product"):
            self._readers[read.value], self._score_gradient = 0, read
            for operation, factor in _TERMS:
                value = self._copy(value, operation, functools.partial(_of_terms, factor))
        return value

    def _after_sum(self, step: Step, value: int) -> int:
        """The gradient of a maximum that was not detached would take those errors off again."""
        negated = self._makers.get(step.reads[0].value)
        product = negated and negated.name == "neg" and self._source(step.reads[0], "multiply")
        powers = [one for one in product.reads if self._source(one, "exp")] if product else []
        if not powers or self._score_gradient is None or not self._trace.values[value].linear:
            return value

        def size(factor: float, total: Array, powers: Array, gradient: Array) -> Array:
            if math.prod(powers.shape) != step.reads[0].size:
                return total * 0
            norm = step.run(powers * powers)[0] ** 0.5 / step.run(powers)[0]
            return factor * _rms(gradient) * norm.reshape(total.shape)

        for operation, factor in _TERMS:
            others = [powers[0], self._score_gradient]
            value = self._copy(value, operation, functools.partial(size, factor), others)
        return value

    def _after(self, step: Step, value: int) -> int:
        """What later steps read in place of this step's result."""
        if step.operation == "sum":
            return self._after_sum(step, value)
        if step.name == "div" and len(step.reads) == 2 and self._source(step.reads[0], "exp"):
            if (maxima := self._maxima(step.reads[1])) is not None:
                self._sizes.add(self._trace.values[value].size)
                return self._copy(value, "recomputed", _of_weights, maxima)
        if step.name == "sub" and len(step.reads) == 2:
            logarithm = self._source(step.reads[1], "log")
            if logarithm and (maxima := self._maxima(logarithm.reads[0])):
                return self._copy(value, "recomputed", _of_logarithms, maxima)
        return value

    def rewrite(self) -> None:
        trace, steps = self._trace, self._trace.steps
        trace.steps = []
        replaced: dict[int, int] = {}
        for step in steps:
            reads = [
                read._replace(
                    value=self._read_apart(step, read, replaced.get(read.value, read.value))
                )
                for read in step.reads
            ]
            trace.steps.append(dataclasses.replace(step, reads=reads))
            replaced.update((value, self._after(step, value)) for value in step.results)
        trace.results = [replaced.get(value, value) for value in trace.results]


def allow_for_softmaxes(trace: Trace) -> None:
    if any(step.name == "exp" for step in trace.steps):
        _Rewriter(trace).rewrite()
