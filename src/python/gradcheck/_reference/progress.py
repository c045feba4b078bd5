"""A line on a terminal while a reference takes long."""

from __future__ import annotations

import sys
import time

_QUIET_SECONDS = 3


class Progress:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._runs = 0
        self._shown = False

    def count_run(self, op: str) -> None:
        self._runs += 1
        seconds = time.monotonic() - self._start
        if seconds > _QUIET_SECONDS and sys.stderr is not None and sys.stderr.isatty():
            self._write(
                f"gradcheck: {op}: run {self._runs} of the reference, after {seconds:.0f} s"
            )
            self._shown = True

    def clear(self) -> None:
        if self._shown:
            self._write("")
            self._shown = False

    @staticmethod
    def _write(line: str) -> None:
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
