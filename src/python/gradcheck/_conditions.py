"""The runs that every check makes unasked.

Each is first compared with a plain run that should give the same bits. Only one that does not is
then put before the oracle, by src/python/callers_evidence.cpp.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _frameworks
from ._calls import FP8, Buffer, Layout, contiguous_strides
from ._records import Record
from ._server import Kernel
from ._subject import Subject


def _dense(shape: Sequence[int]) -> Layout:
    return Layout(contiguous_strides(shape))


def _sliced(shape: Sequence[int]) -> Layout:
    """As the backward of `cat` gives it; for one axis, as that of `stack` does."""
    if len(shape) < 2:
        return Layout([2] * len(shape))
    return Layout(contiguous_strides([*shape[:-1], 2 * shape[-1]]))


def _expanded(shape: Sequence[int]) -> Layout:
    """With room for a kernel that takes it to be dense."""
    return Layout([0] * len(shape), room=math.prod(shape))


class Condition(NamedTuple):
    kind: str
    words: str
    finding: str
    layout: Callable[[Sequence[int]], Layout] | None = None
    #: The value of every element of the upstream gradients, unless they are the check's own.
    upstream: float | None = None
    #: The backward has already run once over the graph.
    repeats: bool = False
    #: Of the results that it concerns.
    order: int = 1

    @staticmethod
    def named(kind: str) -> Condition:
        return next(one for one in _ALL if one.kind == kind)

    def json(self) -> dict[str, Any]:
        keys = ("kind", "words", "finding", "upstream", "order")
        is_layout = self.layout in (_sliced, _expanded)
        return {"is_layout": is_layout, **{key: getattr(self, key) for key in keys}}


_REPEATED = Condition(
    "second_backward",
    "in a second backward over one graph",
    'the backward changes what the forward saved; if that is by design, say mutates=["saved"]',
    repeats=True,
)
_SLICED = Condition(
    "upstream_slice",
    "with an upstream gradient that is a slice of a wider one",
    "the backward does not heed its upstream gradient's strides, which cat and stack would show",
    _sliced,
)
_EXPANDED = Condition(
    "upstream_expanded",
    "with an upstream gradient that is expanded from one number",
    "the backward mishandles an upstream gradient with strides of 0, as sum and mean give it",
    _expanded,
    0.5,
)
_ONES = Condition(
    "upstream_ones",
    "with an upstream gradient of all ones",
    "the backward takes another path when its upstream gradient is 1",
    _dense,
    1.0,
)
_DIFFERENTIATED = Condition(
    "forward_rule",
    "while it is differentiated",
    "the forward rule of a custom derivative returns other values than the function does",
    order=0,
)
_ALL = (_REPEATED, _SLICED, _EXPANDED, _ONES, _DIFFERENTIATED)


class Conditions:
    def __init__(self, subject: Subject, kernel: Kernel, upstream: Sequence[Buffer | None]) -> None:
        self._subject = subject
        self._kernel = kernel
        self._framework = framework = subject.framework
        loaded = (framework.load(one, kernel.place, one.layout()) for one in upstream if one)
        self._upstream = [Record(framework, one) for one in loaded]
        self.wrt = kernel.autograd.wrt
        self._has_graph = False
        self._reuses_graph = False

    def _has_one_forward(self) -> bool:
        kernel = self._kernel
        plain = kernel.start([one.record.buffer for one in self._subject.arguments.inputs])
        pairs = zip(plain, kernel.autograd.forward_of_backward() or (), strict=False)
        return all(len({Record(self._framework, y).bits() for y in two}) == 1 for two in pairs)

    def _hashes(
        self, layout: Callable[[Sequence[int]], Layout], value: float | None = None, by: int = 1
    ) -> list[int | None]:
        """Hashes of the gradients times `by`, for upstream gradients of that layout and value."""
        framework, kernel = self._framework, self._kernel
        if not self._has_graph:
            kernel.start([one.record.buffer for one in self._subject.arguments.inputs])
        self._has_graph = False
        records = [one if value is None else one.filled(value) for one in self._upstream]
        grads = kernel.autograd.backward(
            [framework.load(one.buffer, kernel.place, layout(one.buffer.shape)) for one in records]
        )
        self._has_graph = self._reuses_graph
        held = (None if grad is None else Record(framework, grad) for grad in grads)
        return [hash((one if by == 1 else one.times(by)).bits()) if one else None for one in held]

    def suspects(self) -> list[Condition]:
        """Those that change a gradient's bits. One in which the function raises is noted."""
        subject, framework = self._subject, self._framework
        found = []
        known: dict[float | None, list[int | None]] = {}

        def dense(value: float | None) -> list[int | None]:
            if value not in known:
                known[value] = self._hashes(_dense, value)
            return known[value]

        def repeats_alike() -> bool:
            self._reuses_graph = True
            first = dense(None)
            self._reuses_graph = False
            self._reuses_graph = self._has_graph = self._hashes(_dense) == first
            return self._reuses_graph

        tests: dict[Condition, Callable[[], bool]]
        # Doubling is exact, so a backward gives twice as much for 1 as for 1/2.
        tests = {_ONES: lambda: self._hashes(_dense, 0.5, by=2) == dense(1.0)}
        if any(one.dtype in FP8 for one in (*self._kernel.call.inputs, *self._kernel.call.outputs)):
            tests = {}  # But not in so small a range.
        if framework.strided and any(math.prod(one.buffer.shape) > 1 for one in self._upstream):
            tests = {
                _SLICED: lambda: self._hashes(_sliced) == dense(None),
                _EXPANDED: lambda: self._hashes(_expanded, 0.5) == dense(0.5),
                **tests,
            }
        if not framework.mutable:  # JAX, whose backward runs a forward of its own.
            tests[_DIFFERENTIATED] = self._has_one_forward
        if subject.spends_graph():
            why = "mutates= allows a write" if subject.keeps_graph else "the first frees it"
            subject.leave_out(f"a second backward over one graph ({why})")
        elif framework.strided:  # JAX keeps no graph that a backward could change.
            tests = {_REPEATED: repeats_alike, **tests}
        for condition, is_alike in tests.items():
            try:
                with framework.working_on(self._kernel.call):
                    if not is_alike():
                        found.append(condition)
            except Exception as error:
                self._reuses_graph = False
                reason = f"{type(error).__name__}: {_frameworks.summary(error)}"
                run = f"a run {condition.words}".removeprefix("a run in ")
                subject.leave_out(f"{run} (the device refused its backward pass: {reason})")
        return found
