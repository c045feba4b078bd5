"""Unrolls the jaxpr of a function and its derivatives into a trace."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util

from .._calls import FP8, Call
from .._frameworks import Function, Tensor
from . import jax_operations
from .jax_literals import meanings
from .jax_operations import ARRAYS, name_of, widened
from .trace import Array, Branch, Lost, Read, Run, Step, Trace

#: Primitives that call an inner function once, and the parameters that may hold it.
_CALLS = frozenset(
    "jit pjit closed_call custom_jvp_call custom_vjp_call custom_vjp_call_jaxpr remat2".split()
)
_BODIES = ("jaxpr", "call_jaxpr", "fun_jaxpr")
_FOREIGN = frozenset(("pure_callback", "io_callback", "pallas_call", "ffi_call"))
_COMPARISONS = frozenset(("gt", "ge", "lt", "le"))
#: Their inner branches only keep digits, and both sides give one function.
_SMOOTH = frozenset(("logaddexp", "logaddexp2", "softplus", "log_sigmoid", "logsumexp"))
_MOST_TURNS = 100_000


def _is_key(variable: Any) -> bool:
    return bool(jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.extended))


class _Unroller:
    def __init__(self, meant: Callable[[Array], Array]) -> None:
        self.trace = Trace(ARRAYS)
        self._meant = meant
        #: The arrays that were needed on the way, as for a loop's end; and random keys.
        self._known: dict[int, Array] = {}
        self._makers: dict[int, Step] = {}
        #: What is the same each time that an equation or a literal comes up.
        self._prepared: dict[int, Any] = {}
        self._unrounded: dict[int, int] = {}
        self._calls: list[str] = []

    def give(self, array: Any, source: str, dtype: str | None = None) -> int:
        is_key = jax.dtypes.issubdtype(getattr(array, "dtype", int), jax.dtypes.extended)
        own = None if is_key else name_of(np.asarray(array).dtype)
        array = array if is_key else widened(array)
        value = self.trace.given(array, own and (dtype or own), array.size, source)
        self._known[value] = array
        return value

    def add(self, operation: str, name: str, run: Run, operands: Sequence[int], avals: Any) -> Step:
        reads = [Read(one, self.trace.values[one].size) for one in operands]
        results = [(name_of(one.dtype), one.size, None) for one in avals]
        step = self.trace.add(operation, name, run, reads, results)
        self._makers.update(dict.fromkeys(step.results, step))
        self.trace.has_complex_values |= any("complex" in one.dtype.name for one in avals)
        return step

    def add_result(self, value: int, aval: Any, dtype: str) -> None:
        """The rounding to an fp8 result's own dtype is left to the rules."""
        value = self._unrounded.get(value, value) if name_of(aval.dtype) == dtype else value
        self.trace.results += self.add("move", "copy", lambda x: [x], [value], [aval]).results

    def _true(self, value: int) -> Array:
        pending = [value]
        with ARRAYS.working():
            while pending:
                step = None if pending[-1] in self._known else self._makers[pending[-1]]
                missing = (
                    [one.value for one in step.reads if one.value not in self._known]
                    if step
                    else []
                )
                if step and not missing:
                    results = step.run(*(self._known[one.value] for one in step.reads))
                    self._known.update(zip(step.results, results, strict=True))
                pending = [*pending, *missing] if missing else pending[:-1]
        return self._known[value]

    def _literal(self, literal: Any) -> int:
        if id(literal) not in self._prepared:
            array = np.asarray(literal.val, literal.aval.dtype)
            if name_of(array.dtype):
                meant = self._meant(array)
                step = self.add("made", "literal", lambda: [meant], [], [literal.aval])
                step.number = float(meant.real) if meant.ndim == 0 else None
                value = step.results[0]
            else:
                value = self.give(array, "constant")
            self._prepared[id(literal)] = value
        return int(self._prepared[id(literal)])

    def unroll(self, closed: Any, arguments: Sequence[int]) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = [self.give(one, "constant") for one in getattr(closed, "consts", ())]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variables: Sequence[Any]) -> list[int]:
            return [
                self._literal(one) if isinstance(one, core.Literal) else values[one]
                for one in variables
            ]

        for equation in jaxpr.eqns:
            if equation.outvars:
                results = self._apply(equation, read(equation.invars))
                values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _apply(self, equation: Any, operands: list[int]) -> Sequence[int]:
        name, parameters = equation.primitive.name, equation.params
        if name in ("scan", "while", "cond"):
            return getattr(self, f"_{name}")(equation, operands)  # type: ignore[no-any-return]
        varies = any(self.trace.values[one].varies for one in operands)
        if any(map(_is_key, (*equation.invars, *equation.outvars))) and not varies:
            return self._draw(equation, operands)
        if name in _CALLS:
            self._calls.append(parameters.get("name", ""))
            results = self.unroll(
                next(parameters[one] for one in _BODIES if one in parameters), operands
            )
            self._calls.pop()
            return results
        if name == "custom_linear_solve":
            first, count = sum(parameters["const_lengths"][:2]), parameters["const_lengths"].solve
            given = operands[first : first + count] + operands[sum(parameters["const_lengths"]) :]
            return self.unroll(parameters["jaxprs"].solve, given)
        if name in _FOREIGN:
            raise Lost(f"uses {name}")
        avals = [one.aval for one in equation.outvars]
        if name == "bitcast_convert_type" or name == "reduce_precision":
            run = self._as_recorded(equation)
            return self.add("choice", name, run, operands, avals).results
        if id(equation) not in self._prepared:
            run_in = jax_operations.runner(equation)
            self._prepared[id(equation)] = (
                run_in("fp64"),
                *jax_operations.classify(equation, run_in),
            )
        run, operation, gauge = self._prepared[id(equation)]
        step = self.add(operation, name, run, operands, avals)
        step.gauge = gauge
        step.branch = self._branch(equation, operands) if varies else None
        if operation == "cast" and name_of(dtype := avals[0].dtype) in FP8:
            rounded = self.add(
                "choice", name, lambda x: [widened(x.astype(dtype))], step.results, avals
            )
            self._unrounded[rounded.results[0]] = step.results[0]
            return rounded.results
        return step.results

    @staticmethod
    def _as_recorded(equation: Any) -> Run:
        def run(*operands: Any) -> list[Any]:
            narrow = (
                one if _is_key(variable) else jax.numpy.asarray(one, variable.aval.dtype)
                for one, variable in zip(operands, equation.invars, strict=True)
            )
            results = equation.primitive.bind(*narrow, **equation.params)
            results = results if equation.primitive.multiple_results else [results]
            pairs = zip(results, equation.outvars, strict=True)
            return [one if _is_key(variable) else widened(one) for one, variable in pairs]

        return run

    def _draw(self, equation: Any, operands: list[int]) -> list[int]:
        """What is drawn is a constant."""
        results = self._as_recorded(equation)(*map(self._true, operands))
        pairs = zip(results, equation.outvars, strict=True)
        return [self.give(one, "constant", name_of(variable.aval.dtype)) for one, variable in pairs]

    def _branch(self, equation: Any, operands: list[int]) -> Branch | None:
        name = equation.primitive.name
        bounds = [one.val for one in equation.invars if isinstance(one, core.Literal)]
        selects = name in ("max", "min") and all(np.isfinite(widened(one)).all() for one in bounds)
        if not (selects or name in _COMPARISONS) or not _SMOOTH.isdisjoint(self._calls):
            return None
        place = source_info_util.summarize(equation.source_info).split(" ")[0]
        line = ":".join(os.path.basename(place).split(":")[:2])
        outer = next(filter(None, self._calls[-1:]), name)
        return Branch(
            (id(equation),),
            f"{outer} at {line}" if line else outer,
            (lambda x, y: np.asarray(y[0] == x[0])) if selects else (lambda _, y: y[0]),
        )

    def _scan(self, equation: Any, operands: list[int]) -> list[int]:
        parameters = equation.params
        body, length, carried = parameters["jaxpr"], parameters["length"], parameters["num_carry"]
        first = parameters["num_consts"]
        constants, carry, scanned = (
            operands[:first],
            operands[first:][:carried],
            operands[first + carried :],
        )
        turns: list[list[int]] = [[]] * length
        for turn in reversed(range(length)) if parameters["reverse"] else range(length):
            entries = [
                self._entry(one, turn, aval)
                for one, aval in zip(scanned, body.in_avals[first + carried :], strict=True)
            ]
            results = self.unroll(body, [*constants, *carry, *entries])
            carry, turns[turn] = results[:carried], results[carried:]
        for n, variable in enumerate(equation.outvars[carried:]):
            aval, parts = variable.aval, [one[n] for one in turns]
            if _is_key(variable):
                carry.append(self.give(jax.numpy.stack([*map(self._true, parts)]), "constant"))
                continue
            run = lambda *parts, shape=aval.shape: [np.array(parts).reshape(shape)]  # noqa: E731
            carry += self.add("move", "scan", run, parts, [aval]).results
        return carry

    def _entry(self, value: int, turn: int, aval: Any) -> int:
        if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):
            return self.give(self._true(value)[turn], "constant")
        return self.add("move", "scan", lambda x: [x[turn, ...]], [value], [aval]).results[0]

    def _while(self, equation: Any, operands: list[int]) -> list[int]:
        parameters = equation.params
        first = parameters["cond_nconsts"]
        last = first + parameters["body_nconsts"]
        carry = operands[last:]
        for _ in range(_MOST_TURNS):
            if not self._true(self.unroll(parameters["cond_jaxpr"], operands[:first] + carry)[0]):
                return carry
            carry = self.unroll(parameters["body_jaxpr"], operands[first:last] + carry)
        raise Lost(f"has a loop of more than {_MOST_TURNS} turns")

    def _cond(self, equation: Any, operands: list[int]) -> list[int]:
        branch = equation.params["branches"][int(self._true(operands[0]))]
        results = self.unroll(branch, operands[1:])
        # The test is then part of the trace, and its other side is seen not to be taken.
        avals = [one.aval for one in equation.outvars]
        if any(map(_is_key, equation.outvars)):
            return results
        step = self.add("move", "cond", lambda _, *same: same, [operands[0], *results], avals)
        return list(step.results)


def _all_passes(function: Function, call: Call) -> Callable[..., list[Tensor]]:
    """From the inputs, upstream gradients and directions to each slot. The forward runs once."""
    wrt = [i for i, one in enumerate(call.inputs) if one.differentiated]
    weighted = [i for i, one in enumerate(call.outputs) if one.differentiated]

    def first(inputs: Any, leaves: Any, upstream: Any) -> tuple[list[Tensor], list[Tensor]]:
        def forward(leaves: Any) -> tuple[list[Tensor], list[Tensor]]:
            replaced = dict(zip(wrt, leaves, strict=True))
            outputs = function([replaced.get(i, one) for i, one in enumerate(inputs)])
            pairs = zip(weighted, upstream, strict=True)
            return [outputs[i].astype(weight.dtype) for i, weight in pairs], outputs

        _, pull_back, outputs = jax.vjp(forward, leaves, has_aux=True)
        return pull_back(upstream)[0], outputs

    def passes(inputs: Any, upstream: Any = None, directions: Any = None) -> list[Tensor]:
        leaves = [inputs[i] for i in wrt]
        if upstream is None:
            return function(inputs)
        if directions is None:
            grads, outputs = first(inputs, leaves, upstream)
            return [*outputs, *grads]
        grads, pull_back, outputs = jax.vjp(
            lambda *both: first(inputs, *both), leaves, upstream, has_aux=True
        )
        grads2, jvps = pull_back(directions)
        return [*outputs, *grads, *grads2, *jvps]

    return passes


def record(function: Function, call: Call, given: Sequence[Sequence[Tensor]]) -> Trace:
    passes = _all_passes(function, call)
    try:
        closed = jax.make_jaxpr(passes)(*given)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise Lost(f"needs the values of a traced array ({type(error).__name__})") from error
    weighted = [one for one in call.outputs if one.differentiated]
    wanted = [one for one in call.inputs if one.differentiated]
    unroller = _Unroller(meanings(passes, given))
    arguments = [
        unroller.give(tensor, source, operand.dtype)
        for tensors, operands, source in zip(
            given, (call.inputs, weighted, wanted), ("input", "upstream", "upstream"), strict=False
        )
        for tensor, operand in zip(tensors, operands, strict=True)
    ]
    unroller.trace.inputs = arguments[: len(call.inputs)]
    slots = (*call.outputs, *wanted, *wanted, *weighted)
    for value, aval, operand in zip(
        unroller.unroll(closed, arguments), closed.out_avals, slots, strict=False
    ):
        unroller.add_result(value, aval, operand.dtype)
    return unroller.trace
