"""The verdict of a check."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native


@dataclass(frozen=True)
class Element:
    """One element of a tensor, and how much of its error budget it used."""

    index: tuple[int, ...]
    got: float
    want: float
    budget: float
    budget_used: float


@dataclass(frozen=True)
class TensorResult:
    """The verdict on one tensor, such as `y`, `grad.x`, `jvp.y` or `vmap.grad.x`."""

    name: str
    order: int
    status: str
    #: "precise", "shadow" or "fd".
    oracle: str
    message: str
    elements: int
    compared: int
    failed: int
    worst: Element | None
    #: A relative error that would have been caught, even if only half of the rows had it.
    sensitivity: float | None
    diagnosis: tuple[str, ...]
    #: The elements in which an error of 25% would have failed.
    sharp: int = 0
    #: Its own, which may differ from the working dtype.
    dtype: str | None = None
    #: With `reference=` in 16 bits, the strictest tier at which it passed.
    tier_needed: str | None = None


def _tensor_result(record: dict[str, Any]) -> TensorResult:
    worst = record.get("worst")
    numbers = ("got", "want", "budget", "budget_used")
    return TensorResult(
        **{key: record[key] for key in ("name", "order", "status", "oracle")},
        **{key: record[key] for key in ("elements", "compared", "failed")},
        message=record.get("message", ""),
        worst=worst and Element(tuple(worst["index"]), *(float(worst[key]) for key in numbers)),
        sensitivity=None if record["sensitivity"] is None else float(record["sensitivity"]),
        diagnosis=tuple(finding["text"] for finding in record.get("diagnosis", ())),
        sharp=record.get("sharp", 0),
        dtype=record.get("dtype"),
        tier_needed=record.get("tier_needed"),
    )


def _with_keys(text: str, keys: Mapping[str, str]) -> str:
    """Puts each output's key beside its name, on the line of its verdict."""

    def labelled(line: re.Match[str]) -> str:
        return f'{line[0]} "{keys[line[1]]}"' if line[1] in keys else line[0]

    return re.sub(
        r"^  (?:vmap\.)?(?:jvp2?\.|fwd\.)?([\w\[\]]+)(?=:| \()", labelled, text, flags=re.MULTILINE
    )


class Result:
    """The verdict on a function. It is true if it is `ok`, and prints as a short report."""

    def __init__(
        self, answer: dict[str, Any], spec: Callable[[], str], keys: Mapping[str, str]
    ) -> None:
        self._text = _with_keys(answer["text"], keys)
        self._report: str = answer["report"]
        self._spec = spec
        record = json.loads(self._report)["results"][0]
        #: Its id in reports.
        self.name: str = record["case"]
        #: Every tensor that was asked for was judged and passed, as `--strict` requires.
        self.ok: bool = answer["ok"]
        #: "pass", "fail", "crash", "inconclusive" or "unsupported".
        self.status: str = record["status"]
        self.message: str = record["message"]
        #: The working dtype: what the policy lets the function round to.
        self.dtype: str = record["dtype"]
        #: What was left out, beside any unsupported tensors.
        self.not_checked: tuple[str, ...] = tuple(record.get("not_checked", ()))
        self.tensors: tuple[TensorResult, ...] = tuple(map(_tensor_result, record["tensors"]))

    def __getitem__(self, name: str) -> TensorResult:
        """The tensor of that name, as in `result["grad.x"]`."""
        by_name = {tensor.name: tensor for tensor in self.tensors}
        if name not in by_name:
            raise KeyError(f"no tensor {name!r}; there are {', '.join(by_name)}")
        return by_name[name]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._text.rstrip()

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Writes the report that `gradcheck run --json` would."""
        Path(path).write_text(self._report, encoding="utf-8")

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the page that `gradcheck run --html` would."""
        Path(path).write_text(_native.call("html", report=self._report), encoding="utf-8")

    def save_spec(self, path: str | os.PathLike[str]) -> None:
        """Writes a spec of the same inputs, upstream gradients and directions."""
        Path(path).write_text(self._spec(), encoding="utf-8")
