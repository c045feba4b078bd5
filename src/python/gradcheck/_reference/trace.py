"""A function and its derivatives as straight-line code on fp64 arrays in host memory."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .._calls import Buffer

Array: TypeAlias = Any
#: From a step's operands to its results.
Run: TypeAlias = Callable[..., Sequence[Array]]
#: From its operands and results to two measures of each result, as shadow/trace.hpp lists them.
#: Each is an array of the result's shape, one number, or None.
Gauge: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], Sequence[tuple[Any, ...]]]


class Lost(Exception):  # noqa: N818
    """The function does something that cannot be followed. The message names it."""


class Arrays(ABC):
    """What a replay needs of the arrays that a framework's steps work on."""

    @abstractmethod
    def span(self, array: Array) -> tuple[int, int]:
        """The address and the bytes of an array that is dense."""

    @abstractmethod
    def copy(self, array: Array) -> Array:
        """A dense copy."""

    @abstractmethod
    def settled(self, array: Array, layout: Any, touched: bool) -> Array:
        """A step's result as its readers expect it; dense and its own, if it will be touched."""

    @abstractmethod
    def store(self, array: Array, buffer: Buffer) -> None: ...

    @abstractmethod
    def is_inexact(self, array: Array) -> bool:
        """Whether it is floating or complex."""

    @abstractmethod
    def cast(self, array: Array, dtype: str) -> Array:
        """An inexact array in a working dtype, or in the complex one that has such parts."""

    @abstractmethod
    def normal_like(self, array: Array, seed: int) -> Array: ...

    @abstractmethod
    def ones_like(self, array: Array) -> Array: ...

    @abstractmethod
    def working(self) -> contextlib.AbstractContextManager[Any]:
        """Whatever settings the steps need."""


class Read(NamedTuple):
    value: int
    #: The distinct elements that it takes.
    size: int
    #: From the value's array to the operand, unless that is the array itself.
    view: Callable[[Array], Array] | None = None


class Branch(NamedTuple):
    """A place in the function at which each element takes one of two sides."""

    #: The same in each turn of a loop.
    key: tuple[Any, ...]
    name: str
    #: From the step's operands and results to the elements that take the first side.
    first_side: Callable[[Sequence[Array], Sequence[Array]], Array]


@dataclass(slots=True)
class Value:
    #: As it was recorded; None unless it is floating or complex.
    dtype: str | None
    size: int
    source: str
    #: Whether it descends from a floating input.
    varies: bool
    #: And whether from an upstream gradient or a direction.
    linear: bool
    #: Of a value that no step makes.
    array: Array = None
    #: For `Arrays.settled`.
    layout: Any = None


@dataclass(slots=True)
class Step:
    #: An Operation of shadow/trace.hpp.
    operation: str
    name: str
    run: Run
    reads: Sequence[Read]
    results: Sequence[int]
    gauge: Gauge | None = None
    branch: Branch | None = None
    #: A literal's value, or the number that a step multiplies its last operand by.
    number: float | None = None
    #: The number that Python took from its one operand, and then used as a constant.
    taken: float | None = None
    #: Elements that it holds while it runs, if they are many.
    scratch: int = 0


@dataclass
class Trace:
    arrays: Arrays
    values: list[Value] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    #: By input of the call, and by slot.
    inputs: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    has_complex_values: bool = False

    def given(self, array: Array, dtype: str | None, size: int, source: str) -> int:
        """Adds a "constant", an "input" or an "upstream" value."""
        varies = dtype is not None and source != "constant"
        self.values.append(Value(dtype, size, source, varies, source == "upstream", array))
        return len(self.values) - 1

    def add(
        self,
        operation: str,
        name: str,
        run: Run,
        reads: Sequence[Read],
        results: Sequence[tuple[str | None, int, Any]],
        gauge: Gauge | None = None,
    ) -> Step:
        """Adds a step whose results have these dtypes, sizes and layouts."""
        values, first = self.values, len(self.values)
        varies = any(values[read.value].varies for read in reads)
        linear = varies and any(values[read.value].linear for read in reads)
        for dtype, size, layout in results:
            values.append(
                Value(dtype, size, "computed", varies and bool(dtype), linear, None, layout)
            )
        self.steps.append(Step(operation, name, run, reads, range(first, len(values)), gauge))
        return self.steps[-1]

    def prune(self, outputs: int) -> None:
        """Drops the steps that no result needs, and branches that the first `outputs` do not."""
        needed, forward, kept = set(self.results), set(self.results[:outputs]), []
        for step in reversed(self.steps):
            if step.taken is not None or not needed.isdisjoint(step.results):
                kept.append(step)
                needed.update(read.value for read in step.reads)
            if forward.isdisjoint(step.results):
                step.branch = None
            else:
                forward.update(read.value for read in step.reads)
        self.steps = kept[::-1]
        for number, value in enumerate(self.values):
            if number not in needed and value.source == "constant":
                value.array = None

    def description(self) -> dict[str, Any]:
        """For src/python/callback_recording.cpp."""
        return {
            "values": [(one.dtype, one.size, one.source) for one in self.values],
            "steps": [
                (one.operation, [read[:2] for read in one.reads], list(one.results), one.scratch)
                for one in self.steps
            ],
            "inputs": self.inputs,
            "results": self.results,
            "has_complex_values": self.has_complex_values,
        }
