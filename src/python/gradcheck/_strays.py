"""Faults that spoil no number, such as an access out of bounds that an emulator has caught."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

_MOST = 3
#: For each check that is running, from the outermost, what it has seen. Checks take turns.
_seen: list[dict[str, None]] = []


@contextlib.contextmanager
def collected() -> Iterator[None]:
    _seen.append({})
    try:
        yield
    finally:
        _seen.pop()


def note(message: str) -> bool:
    """Returns whether a check will report it."""
    if _seen and len(_seen[-1]) < _MOST:
        _seen[-1][message] = None
    return bool(_seen)


def take() -> list[str]:
    """What was noted since the last call."""
    if not _seen:
        return []
    found, _seen[-1] = list(_seen[-1]), {}
    return found
