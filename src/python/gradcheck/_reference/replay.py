"""Runs a trace, and lets the library touch each value that it asks for."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from .. import _frameworks, _native
from .._calls import Buffer
from .trace import Array, Branch, Step, Trace


@functools.cache
def _hooks() -> tuple[Any, Any]:
    """The two functions at the end of src/python/callback_recording.cpp."""
    library = ctypes.CDLL(str(_native.library_path()))
    touch, gauge = library.gradcheck_python_touch, library.gradcheck_python_gauge
    touch.argtypes = [ctypes.c_void_p, ctypes.c_size_t] * 2
    gauge.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    touch.restype = gauge.restype = ctypes.c_bool
    return touch, gauge


class _Survey:
    """What the truth's run shows beside its results."""

    def __init__(self, trace: Trace, hooks: int) -> None:
        self._trace = trace
        self._hooks = hooks
        self._sides: dict[Any, tuple[Branch, set[bool]]] = {}
        self.caveat = ""

    def see(self, step: Step, operands: Sequence[Array], results: Sequence[Array]) -> None:
        if step.gauge is not None:
            measures = step.gauge(operands, results)
            for value, result, own in zip(step.results, results, measures, strict=True):
                if self._trace.values[value].dtype is not None:
                    self._report(value, result, own)
        if step.branch is not None:
            sides = self._sides.setdefault(step.branch.key, (step.branch, set()))[1]
            if (
                len(sides) < 2
                and 0 not in (first := step.branch.first_side(operands, results)).shape
            ):
                sides.update((bool(first.any()), bool(first.all())))
        if step.taken is not None and abs(float(operands[0]) - step.taken) > 0:
            self.caveat = (
                f"the reference reads a rounded number with {step.name}, which cannot be followed: "
                "keep it a tensor"
            )

    def _report(self, value: int, result: Array, measures: tuple[Any, ...]) -> None:
        arrays, layout = self._trace.arrays, self._trace.values[value].layout
        planes: list[Any] = []
        spans: list[int] = []
        for measure in (*measures, None, None, None)[:4]:
            if measure is None:
                spans += (0, 0)
            elif isinstance(measure, float):
                planes.append(ctypes.c_double(measure))
                spans += (ctypes.addressof(planes[-1]), 8)
            else:
                # Both parts of a complex number have the error of its modulus.
                plane = measure * (1 + 1j) if "complex" in str(result.dtype) else measure
                planes.append(arrays.settled(plane, layout, True))
                spans += arrays.span(planes[-1])
        if not _hooks()[1](self._hooks, value, (ctypes.c_size_t * len(spans))(*spans)):
            raise MemoryError

    def untaken(self) -> list[str]:
        names = (branch.name for branch, sides in self._sides.values() if len(sides) == 1)
        return [f"one side of {name} (no element took it)" for name in dict.fromkeys(names)]


class Replayer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        last = {read.value: n for n, step in enumerate(trace.steps) for read in step.reads}
        #: By step, the values that nothing reads after it.
        self._spent: list[list[int]] = [[] for _ in trace.steps]
        for value in last.keys() - trace.results:
            self._spent[last[value]].append(value)

    def run(
        self,
        hooks: int,
        is_truth: bool,
        touched: Sequence[int],
        reads: Sequence[Sequence[int]],
        results: Sequence[Buffer],
    ) -> dict[str, Any]:
        """As `Hooks` of shadow/rehearsal.hpp asks. The reply says why the run broke, if it did."""
        survey = _Survey(self._trace, hooks)
        copied: dict[int, list[tuple[int, int]]] = {}
        for number, (step, position) in enumerate(reads, len(self._trace.values)):
            copied.setdefault(step, []).append((position, number))
        with self._trace.arrays.working():
            broke = self._steps(hooks, set(touched), copied, survey if is_truth else None, results)
        return {"broke": broke, "caveat": survey.caveat, "untaken": survey.untaken()}

    def _steps(
        self,
        hooks: int,
        touched: set[int],
        copied: dict[int, list[tuple[int, int]]],
        survey: _Survey | None,
        buffers: Sequence[Buffer],
    ) -> str | None:
        trace, touch = self._trace, _hooks()[0]
        span, copy, settled = trace.arrays.span, trace.arrays.copy, trace.arrays.settled
        values = trace.values
        arrays = [value.array for value in values]
        for value in touched.intersection(trace.inputs):
            arrays[value] = copy(arrays[value])
            touch(hooks, value, *span(arrays[value]))
        for n, step in enumerate(trace.steps):
            operands = [view(arrays[one]) if view else arrays[one] for one, _, view in step.reads]
            for position, number in copied.get(n, ()):
                operands[position] = copy(operands[position])
                touch(hooks, number, *span(operands[position]))
            try:
                results = step.run(*operands)
                if survey is not None:
                    survey.see(step, operands, results)
                for value, result in zip(step.results, results, strict=True):
                    arrays[value] = settled(result, values[value].layout, value in touched)
                    if value in touched and not touch(hooks, value, *span(arrays[value])):
                        return f"{step.name} changes its size"
            except MemoryError:
                raise
            except Exception as error:
                cause = _frameworks.summary(error)
                return f"the reference uses {step.name}, which cannot be followed in fp64: {cause}"
            for value in self._spent[n]:
                arrays[value] = None
        for value, buffer in zip(trace.results, buffers, strict=True):
            trace.arrays.store(arrays[value], buffer)
        return None
