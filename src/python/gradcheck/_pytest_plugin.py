"""Treats the checks of a pytest run as one `gradcheck run`.

Each check travels on its test's report, which xdist brings from a worker to the controller.
"""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from . import _native, _test_run
from ._triton import emulate_triton

_FORMATS = ("json", "html", "junit")
_EXIT_STATUS = {"failed": 1, "unusable": 2}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradcheck")
    for kind, name in zip(_FORMATS, ("JSON", "HTML", "JUnit"), strict=True):
        text = f"write one {name} report of all the checks"
        group.addoption(f"--gradcheck-{kind}", metavar="FILE", help=text)
    text = "fail if the checks are worse than in this JSON report"
    group.addoption("--gradcheck-baseline", metavar="FILE", help=text)
    text = "run Triton's kernels on the CPU, rounding as this GPU does"
    group.addoption("--gradcheck-emulate-triton", metavar="GPU", help=text)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before a conftest.py can ask Triton how it runs."""
    if (gpu := early_config.known_args_namespace.gradcheck_emulate_triton) is not None:
        try:
            emulate_triton(gpu)
        except _native.Error as error:
            raise pytest.UsageError(f"--gradcheck-emulate-triton: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gradcheck_ignore: keep the test's checks out of the reports and the gate"
    )
    config.pluginmanager.register(_Tests(config))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Run(config))


class _Tests:
    """Wherever tests run: names their checks, and puts those on their reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        outer, _test_run.current = _test_run.current, _test_run.RunningTest(item.nodeid)
        yield
        _test_run.current = outer

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if (test := _test_run.current) is None:
            return
        if test.reports and not item.get_closest_marker("gradcheck_ignore"):
            report.gradcheck_reports = test.reports
        test.reports = []
        if report.when == "teardown":
            test.calls = 0  # A plug-in may run the test again.

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output.setdefault("gradcheck_deselected", []).extend(item.nodeid for item in items)


class _Run:
    """In the controller: joins the checks, writes the reports and applies the gate."""

    def __init__(self, config: pytest.Config) -> None:
        def path(flag: str) -> Path | None:
            given = config.getoption(f"gradcheck_{flag}")
            return config.invocation_params.dir / given if given else None

        self._config = config
        self._files = {kind: file for kind in _FORMATS if (file := path(kind))}
        self._baseline = path("baseline")
        self._start = time.monotonic()
        #: By test, and then by phase.
        self._checks: dict[str, dict[str, list[dict[str, Any]]]] = {}
        self._deselected: set[str] = set()
        self._summary = ""
        self._vet_files()

    def _vet_files(self) -> None:
        """Before any test runs."""
        taken = {self._baseline.resolve(): "baseline"} if self._baseline else {}
        for kind, file in self._files.items():
            other = taken.get(file.resolve())
            if other and (other, kind) != ("baseline", "json"):
                raise pytest.UsageError(f"--gradcheck-{other} and --gradcheck-{kind} name one file")
            taken[file.resolve()] = kind
            if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
                raise pytest.UsageError(f"--gradcheck-{kind}: cannot write {file}")
        if self._baseline:
            try:
                self._gather("", ())
            except _native.Error as error:
                raise pytest.UsageError(f"--gradcheck-baseline: {error}") from None

    def _gather(self, incomplete: str, formats: Sequence[str]) -> Any:
        tests = (self._checks[test] for test in sorted(self._checks))
        return _native.call(
            "gather",
            checks=[check for phases in tests for checks in phases.values() for check in checks],
            incomplete=incomplete,
            seconds=time.monotonic() - self._start,
            baseline=self._baseline and str(self._baseline),
            deselected=sorted(self._deselected),
            formats=formats,
        )

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected.update(item.nodeid for item in items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._deselected.update(getattr(node, "workeroutput", {}).get("gradcheck_deselected", ()))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if texts := vars(report).pop("gradcheck_reports", None):
            expected = getattr(report, "wasxfail", None)
            self._checks.setdefault(report.nodeid, {})[report.when] = [
                {"test": report.nodeid, "report": text, "expected": expected} for text in texts
            ]

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._config.getoption("collectonly"):
            return
        if not (self._checks or self._files or self._baseline):
            return
        limit = self._config.getoption("maxfail")
        stopped = exitstatus in (2, 3, 4) or (limit and session.testsfailed >= limit)
        answer = self._gather("pytest stopped early" if stopped else "", [*self._files])
        self._summary = answer["summary"]
        status = _EXIT_STATUS.get(answer["verdict"], 0)
        for kind, file in self._files.items():
            is_baseline = self._baseline and file.resolve() == self._baseline.resolve()
            if is_baseline and (exitstatus or not answer["replaces_baseline"]):
                self._summary += f"{file} is kept, since this run does not pass all that it has\n"
                continue
            try:
                file.write_text(answer[kind], encoding="utf-8")
            except OSError as error:
                self._summary += f"cannot write {file}: {error.strerror}\n"
                status = _EXIT_STATUS["unusable"]
        session.exitstatus = session.exitstatus or status

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("gradcheck")
            terminalreporter.write(self._summary)
