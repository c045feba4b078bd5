"""`explore`: one function, on generated tensors like the caller's."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _frameworks, _native
from ._calls import Buffer, Call, Frame, allocate
from ._check import request_for
from ._device import users_traceback
from ._frameworks import Tensor
from ._function import CallersKernel, FunctionServer, ask
from ._native import Crash, Unsupported
from ._policy import Policy
from ._result import Result


class _GeneratedKernel(CallersKernel):
    """Lays tensors out as the case says. A forward pass that raises refuses the case."""

    def load_input(self, position: int, buffer: Buffer) -> Tensor:
        place = self.framework.place_of(self.server.arguments.tensors[position])
        return self.framework.load(buffer, place, buffer.layout())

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

    def supports(self, call: dict[str, Any]) -> dict[str, Any]:
        if len(call["inputs"]) != len(self.arguments.tensors):
            return {"order": -1, "reason": "it takes all of its inputs", "strides": False}
        return {"order": 2, "reason": "", "strides": self.framework.strided, "mixed": True}

    def prepare(self, call: dict[str, Any]) -> int:
        self.passes_done.clear()
        return super().prepare(call)

    def output_shapes(self, call: dict[str, Any]) -> list[list[int]]:
        zeros = [allocate(one.dtype, one.shape) for one in Call.parse(call).inputs]
        try:
            self.try_out([{"tensors": [{"buffer": buffer} for buffer, _ in zeros]}])
        except Exception as error:
            raise Unsupported(f"{type(error).__name__}: {_frameworks.summary(error)}") from error
        return self.shapes


class Exploration:
    """What `explore` found. It is true if it is `ok`, and prints its failures."""

    def __init__(self, answer: dict[str, Any]) -> None:
        self._report: str = answer["report"]
        #: How many cases were generated and run.
        self.cases: int = answer["cases"]
        #: One for each cause, on a small case. `save_spec` writes that case.
        self.failures: tuple[Result, ...] = tuple(
            Result(one, functools.partial(str, one["spec"])) for one in answer["failures"]
        )
        results = json.loads(self._report)["results"]
        self._passed = any(result["status"] == "pass" for result in results)
        self._reason: str = results[0]["message"]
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
        return "\n\n".join([f"{self.cases} cases, {verdict}", *map(repr, self.failures)])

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
    op: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    order: int = 1,
    wrt: Any = None,
    policy: Policy = None,
    seed: int = 0,
    count: int | None = None,
    seconds: float | None = None,
    dtype: Any = None,
) -> Exploration:
    """Checks `function` as `check` does, on tensors of other sizes, layouts and values.

    `inputs` are an example: their ranks and dtypes stay, and axes of equal size stay equal, so give
    independent axes different sizes. A case on which the function raises is passed over. The search
    ends after `count` cases or `seconds`; with neither, after 300 cases or 30 seconds.
    """
    if (count is not None and count < 1) or (seconds is not None and not 0 < seconds < 1e9):
        raise ValueError("count and seconds must be positive")
    if count is None and seconds is None:
        count, seconds = 300, 30
    arguments, request = request_for(
        function, inputs, op, attrs, reference, order, wrt, policy, seed, dtype
    )
    request |= {
        "id": request["id"].removeprefix("check/"),
        "count": int(count or 0),
        "seconds": float(seconds or 0),
    }
    return Exploration(
        ask("explore", request, arguments, function, reference, op is not None, _ExploredFunction)
    )
