"""`explore`: one function, on generated tensors like the caller's."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _frameworks, _modes, _native, _test_run
from ._calls import Buffer, Call, Frame, allocate
from ._device import users_traceback
from ._frameworks import Tensor
from ._function import CallersKernel, FunctionServer
from ._native import Crash, Unsupported
from ._policy import Policy
from ._request import Options, prepared
from ._result import Result
from ._subject import Subject


class _GeneratedKernel(CallersKernel):
    """Lays tensors out as the case says. A forward pass that raises refuses the case."""

    def load_input(self, position: int, buffer: Buffer) -> Tensor:
        inputs = self.server.subject.arguments.inputs[position:]
        place = self.framework.place_of(inputs[0].given) if inputs else self.place
        return self.framework.load(buffer, place, buffer.layout())

    def load_upstream(self, buffers: Sequence[Buffer | None]) -> list[Tensor]:
        return self._load(buffers)

    def run(self, order: int, frame: Frame) -> list[int]:
        try:
            return super().run(order, frame)
        except (Unsupported, Crash):
            raise
        except Exception as error:
            message = f"{type(error).__name__}: {_frameworks.summary(error)}"
            if order == 0:
                raise Unsupported(message) from error
            raise Crash(message, users_traceback(error)) from error


class _ExploredFunction(FunctionServer):
    kernel_kind = _GeneratedKernel
    shows_errors = False

    def held_sizes(self) -> list[int]:
        """Those of the parameters' axes, and of the axis that holds a complex number's parts."""
        inputs = self.subject.arguments.inputs
        held = {size for one in inputs if not one.path for size in one.record.buffer.shape}
        if any(self.framework.is_complex(one.given) for one in inputs):
            held.add(2)
        for _, sparse, *_ in self.subject.arguments.sparse.values():
            held.update(sparse.shape)
        return sorted(held)

    def _refusal(self, call: Call) -> str | None:
        inputs = self.subject.arguments.inputs
        if len(call.inputs) != len(inputs):
            return "it takes all of its inputs"
        for operand, one in zip(call.inputs, inputs, strict=True):
            if not one.path and operand.shape != one.record.buffer.shape:
                return "a module's parameters keep their shapes"
            if self.framework.is_complex(one.given) and operand.shape[-1:] != [2]:
                return "a complex number has two parts"
        return None

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        if reason := self._refusal(_modes.op_of(Call.parse(call))):
            return {"order": -1, "reason": reason, "strides": False}
        return {"order": 2, "reason": "", "strides": self.framework.strided, "mixed": True}

    def prepare(self, call: dict[str, Any]) -> int:
        self.passes_done.clear()
        return super().prepare(call)

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        parsed, trial = Call.parse(call), self.subject.trial_call
        if reason := self._refusal(parsed):
            raise Unsupported(reason)
        zeros = [allocate(one.dtype, one.shape) for one in parsed.inputs]
        try:
            with self.framework.working_on(trial):
                self.note_results(self.kernel_for(trial).start([buffer for buffer, _ in zeros]))
        except Exception as error:
            raise Unsupported(f"{type(error).__name__}: {_frameworks.summary(error)}") from error
        return super().output_shapes(call)


class Exploration:
    """What `explore` found. It is true if it is `ok`, and prints its failures."""

    def __init__(self, answer: dict[str, Any], subject: Subject, bypassed: Sequence[str]) -> None:
        self._report: str = answer["report"]
        #: How many cases were generated and run.
        self.cases: int = answer["cases"]
        #: One for each cause, on a small case. `save_spec` writes that case.
        self.failures: tuple[Result, ...] = tuple(
            Result(one, functools.partial(str, one["spec"]), subject.outputs.keys())
            for one in answer["failures"]
        )
        results = json.loads(self._report)["results"]
        self._passed = any(result["status"] == "pass" for result in results)
        self._reason: str = results[0]["message"]
        if bypassed:
            self._passed = False
            self._reason = (
                f"the function ignores its argument {', '.join(bypassed)}, and uses the caller's "
                "own tensor"
            )
        #: What no case checked.
        self.not_checked: tuple[str, ...] = tuple(subject.left_out())
        #: Some case passed, and none failed.
        self.ok: bool = self._passed and not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.failures:
            count = len(self.failures)
            verdict = f"{count} cause{'s' if count > 1 else ''} of failure"
        else:
            verdict = "no failure" if self._passed else f"nothing was verified: {self._reason}"
        lines = [f"{self.cases} cases, {verdict}"]
        lines += (f"  not checked: {what}" for what in self.not_checked)
        return "\n\n".join(["\n".join(lines), *map(repr, self.failures)])

    def _in_brief(self, name: str) -> str:
        """A report of one result with no figures, since the cases depend on the time taken."""
        report = json.loads(self._report)
        status = "fail" if self.failures else "pass" if self.ok else "inconclusive"
        brief = {"case": name, "status": status, "message": repr(self).splitlines()[0]}
        result = report["results"][-1] | brief | {"not_checked": list(self.not_checked)}
        result["tensors"] = result["tensors"] if self.failures else []
        return json.dumps(report | {"results": [result]})

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Writes the report that `gradcheck explore --json` would."""
        Path(path).write_text(self._report, encoding="utf-8")

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the page that `gradcheck explore --html` would."""
        Path(path).write_text(_native.call("html", report=self._report), encoding="utf-8")


def explore(
    function: Callable[..., Any],
    inputs: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    modes: Sequence[str] = ("rev",),
    wrt: Any = None,
    grad_outputs: Any = None,
    mutates: Any = None,
    policy: Policy = None,
    seed: int = 0,
    dtype: Any = None,
    name: str | None = None,
    count: int | None = None,
    seconds: float | None = None,
) -> Exploration:
    """Checks `function` as `check` does, on tensors of other sizes, layouts and values.

    `inputs` are an example: their ranks and dtypes stay, and axes of equal size stay equal, so give
    independent axes different sizes. A size that a module's parameter has stays as it is.
    `grad_outputs` adds the example itself as a case. A case on which the function raises is passed
    over. The search ends after `count` cases or `seconds`; with neither, after 300 cases or 30
    seconds.
    """
    if (count is not None and count < 1) or (seconds is not None and not 0 < seconds < 1e9):
        raise ValueError("count and seconds must be positive")
    if count is None and seconds is None:
        count, seconds = 300, 30
    options = Options(
        kwargs=kwargs,
        op=op,
        attrs=attrs,
        reference=reference,
        order=order,
        modes=modes,
        wrt=wrt,
        grad_outputs=grad_outputs,
        mutates=mutates,
        policy=policy,
        seed=seed,
        dtype=dtype,
        name=name,
    )
    with prepared(function, inputs, options, primes=False) as (subject, request):
        server = _ExploredFunction(subject)
        request |= {
            "id": request["id"].removeprefix("check/"),
            "name": name,
            "count": int(count or 0),
            "seconds": float(seconds or 0),
            "held_sizes": server.held_sizes(),
        }
        answer = server.ask("explore", request)
        found = Exploration(answer, subject, server.bypassed())
    if _test_run.current is not None:
        _test_run.note(found._in_brief(_test_run.result_id(name, "")))
    return found
