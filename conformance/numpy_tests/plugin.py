"""The pytest plugin that leaves out finished tests, and writes the others to the journal."""

import faulthandler
import pathlib
import sys
import time
import zlib
from collections.abc import Generator

import hypothesis
import pytest

import wgarray
from conformance.numpy_tests import checks
from conformance.numpy_tests.journal import Journal, Outcome


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=pathlib.Path)
    parser.addoption("--seconds", type=int)


def pytest_configure(config: pytest.Config) -> None:
    hypothesis.settings.register_profile(
        "repeatable",
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("repeatable")
    recorder = Recorder(Journal(config.getoption("journal")), config.getoption("seconds"))
    config.pluginmanager.register(recorder)


def name_of(item: pytest.Item) -> str:
    return item.nodeid.replace(".py::", "::", 1)


class Recorder:
    """The hooks that follow each test."""

    def __init__(self, journal: Journal, seconds: int) -> None:
        self.journal = journal
        self.seconds = seconds
        self.is_skipped = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            print(report.longreprtext, file=sys.__stderr__)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        states = {x.test: x.state for x in self.journal.outcomes()}
        self.journal.add(*(Outcome(x, "waiting") for x in map(name_of, items) if x not in states))
        if checks.problems:
            name = f"{self.journal.path.stem}::collection"
            self.journal.add(Outcome(name, "failed", list(checks.problems.values())))
        items[:] = [x for x in items if states.get(name_of(x), "waiting") == "waiting"]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        name, start, dispatches = name_of(item), time.monotonic(), wgarray.stats()["dispatches"]
        self.journal.add(Outcome(name, "started"))
        self.is_skipped = False
        checks.problems.clear()
        for library in (wgarray, sys.modules["numpy"]):  # many tests draw numbers with no seed
            library.random.seed(zlib.crc32(name.encode()))
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=sys.__stderr__ or 2)
        returned = yield
        faulthandler.cancel_dump_traceback_later()
        outcome = Outcome(name, "skipped")
        if not self.is_skipped:
            outcome.state = "failed" if checks.problems else "passed"
            outcome.problems = list(checks.problems.values())
            outcome.used_device = wgarray.stats()["dispatches"] > dispatches
            outcome.seconds = round(time.monotonic() - start, 2)
        self.journal.add(outcome)
        return returned

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if _is_expected_to_fail(item) or (report.skipped and not checks.problems):
            self.is_skipped = True
        elif call.excinfo is not None and not report.skipped:
            checks.note(call.excinfo.value)
        return report


def _is_expected_to_fail(item: pytest.Item) -> bool:
    """Return whether a test is marked as one that NumPy itself fails on this platform."""
    marks = item.iter_markers("xfail")
    return any(x.args[0] if x.args else x.kwargs.get("condition", True) for x in marks)
