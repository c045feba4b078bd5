"""What a check learns beside the numbers, such as an access out of bounds that an emulator saw."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class _Seen:
    fault: str | None = None
    emulated_gpu: str | None = None
    suspects: dict[str, str] = field(default_factory=dict)


#: For each check that is running, from the outermost. Checks take turns.
_seen: list[_Seen] = []


@contextlib.contextmanager
def collected() -> Iterator[None]:
    _seen.append(_Seen())
    try:
        yield
    finally:
        _seen.pop()


def fault(words: str) -> bool:
    """Returns whether a check is running, which will fail."""
    if _seen and _seen[-1].fault is None:
        _seen[-1].fault = words
    return bool(_seen)


def take_fault() -> str | None:
    """The first since the last call."""
    words, _seen[-1].fault = _seen[-1].fault, None
    return words


def suspect(kind: str, words: str) -> None:
    """Offers a diagnosis, in case that a tensor fails."""
    if _seen:
        _seen[-1].suspects.setdefault(kind, words)


def suspects() -> dict[str, str]:
    return _seen[-1].suspects


def launch_on(gpu: str) -> None:
    if _seen:
        _seen[-1].emulated_gpu = gpu


def emulated_gpu() -> str | None:
    """The one that the function's kernels have run on, whose policy then holds."""
    return _seen[-1].emulated_gpu
