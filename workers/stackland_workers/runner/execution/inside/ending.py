"""The end of a session: whatever, besides a failed test, would keep plain pytest from exiting with 0."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest
from _pytest.warnings import catch_warnings_for_item

from . import failures
from .wire import Wire

# Before pytest 8.4, these plugins watch only inside a test's own hooks.
_WATCHERS = {
    "unraisableexception": "unraisable_exception_runtest_hook",
    "threadexception": "thread_exception_runtest_hook",
}
_NO_WARNING_LIMIT = 1_000_000


class Ending:
    def __init__(self, wire: Wire, root: Path) -> None:
        self._wire = wire
        self._root = root
        self._reported = 0  # failures that pytest has counted, and that the runner has heard of
        self._items: dict[pytest.Item, None] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._reported += report.failed

    pytest_collectreport = pytest_runtest_logreport

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._items[item] = None

    def refuse_thresholds(self, config: pytest.Config) -> None:
        """No process sees the whole run, so none can judge a limit on it."""
        self._refuse_coverage_threshold(config)
        if hasattr(config.option, "max_warnings"):  # from pytest 9.2 on
            given = config.option.max_warnings
            if 0 < int((config.getini("max_warnings") if given is None else given) or 0) < _NO_WARNING_LIMIT:
                error = (
                    "A number of allowed warnings (max_warnings) is refused, as each process runs only some "
                    f"tests. Add --max-warnings={_NO_WARNING_LIMIT} to the suite's pytest_args."
                )
                self._wire.send("failure", name="--max-warnings", error=error)
                config.option.max_warnings = _NO_WARNING_LIMIT

    def _refuse_coverage_threshold(self, config: pytest.Config) -> None:
        """pytest-cov has by now taken it from the command line, `addopts` or coverage's own config."""
        options: Any = getattr(config.pluginmanager.get_plugin("_cov"), "options", None)
        if options is None or options.no_cov or not options.cov_fail_under:
            return
        error = (
            "A coverage threshold (--cov-fail-under, or coverage's fail_under) is refused, as each process "
            "runs only some tests. Add --cov-fail-under=0 to the suite's pytest_args."
        )
        self._wire.send("failure", name="--cov-fail-under", error=error)
        options.cov_fail_under = None

    def finish(self, session: pytest.Session) -> None:
        """Before any `pytest_sessionfinish` hook, as in plain pytest."""
        config, last = session.config, next(reversed(self._items), None)
        if self._reported or session.testscollected > len(self._items):
            # syrupy would take the snapshots of the tests that this process left out for unused.
            config.option.warn_unused_snapshots = True
        try:
            with catch_warnings_for_item(config, config.hook, "runtest", last), ExitStack() as watching:
                for plugin, name in _WATCHERS.items():
                    if watcher := getattr(config.pluginmanager.get_plugin(plugin), name, None):
                        watching.enter_context(contextmanager(watcher)())
                session._setupstate.teardown_exact(None)
        except (pytest.skip.Exception, pytest.xfail.Exception):
            pass
        except BaseException as error:
            self._wire.send("failure", **failures.of_exception(error, self._root))
        if (reason := session.shouldfail or session.shouldstop) and not self._reported:
            self._wire.send("failure", error=f"a plugin stopped pytest: {reason}")
        # What is left of the exit status is then news, and cannot hide behind an excused test.
        session.testsfailed = max(0, session.testsfailed - self._reported)
        session.testscollected = max(1, session.testscollected)
        session.items = list(self._items)
