"""The checks of the test that is running, for the pytest plug-in."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class RunningTest:
    id: str
    calls: int = 0
    #: As JSON text, those that the plug-in has not yet taken.
    reports: list[str] = field(default_factory=list)


#: The plug-in sets it.
current: RunningTest | None = None


def result_id(name: str | None, usual: str) -> str:
    """Counts one call of `check` or `explore`."""
    if current is None:
        return name or usual
    current.calls += 1
    return name or f"{current.id}#{current.calls}"


def note(report: str) -> None:
    if current is not None:
        current.reports.append(report)
