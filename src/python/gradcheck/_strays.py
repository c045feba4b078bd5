"""What a check learns beside the numbers, such as an access out of bounds that an emulator saw."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class _Seen:
    fault: str | None = None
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


def note(fault: str) -> bool:
    """Returns whether a check is running, which will fail."""
    if _seen and _seen[-1].fault is None:
        _seen[-1].fault = fault
    return bool(_seen)


def take() -> str | None:
    """The first fault since the last call."""
    fault, _seen[-1].fault = _seen[-1].fault, None
    return fault


def suspect(kind: str, words: str) -> None:
    """Offers a diagnosis, in case that a tensor fails."""
    if _seen:
        _seen[-1].suspects.setdefault(kind, words)


def suspects() -> dict[str, str]:
    return _seen[-1].suspects
