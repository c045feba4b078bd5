"""Which configuration an autotuned kernel runs in, since nothing can be timed.

A check goes through them in rounds: in round n, each kernel has its configuration at position n.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

#: The position that the user has fixed.
_chosen: int | None = None


@dataclass
class Rounds:
    """Those of one check."""

    position: int = 0
    #: By kernel, the most configurations that a launch has had.
    counts: dict[str, int] = field(default_factory=dict)
    #: By kernel, the configuration of this round, if no earlier one had it.
    new: dict[str, str] = field(default_factory=dict)


_running: list[Rounds] = []


def choose(position: int | None) -> None:
    global _chosen
    _chosen = position


@contextlib.contextmanager
def counted() -> Iterator[None]:
    _running.append(Rounds())
    try:
        yield
    finally:
        _running.pop()


def position_among(kernel: str, described: Sequence[str]) -> int:
    """Of the configuration that a launch is to use."""
    if not _running:
        return (_chosen or 0) % len(described)
    rounds = _running[-1]
    rounds.counts[kernel] = max(rounds.counts.get(kernel, 0), len(described))
    if 0 < rounds.position < len(described):
        rounds.new[kernel] = described[rounds.position]
    return (rounds.position if _chosen is None else _chosen) % len(described)


def next_round() -> bool:
    """Returns whether there is one. After the last, kernels run as they did at first."""
    rounds = _running[-1]
    rounds.position += 1
    rounds.new = {}
    if _chosen is not None or rounds.position >= max(rounds.counts.values(), default=0):
        rounds.position = 0
    return rounds.position > 0


def finish_round(is_last: bool) -> str:
    """Returns the words for it."""
    words = this_round()
    if is_last:
        _running[-1].position = 0
    return words


def this_round() -> str:
    """In words that can follow "only"; empty in the first."""
    new = _running[-1].new.items() if _running and _running[-1].position else ()
    return " and ".join(f"with {kernel} autotuned to {words}" for kernel, words in new)


def left_out() -> list[str]:
    """Entries of `not_checked`."""
    tuned = [kernel for kernel, count in _running[-1].counts.items() if count > 1]
    if _chosen is None or not tuned:
        return []
    return [f"the other configurations of {', '.join(tuned)} (autotune={_chosen})"]
