"""Collection, a file at a time.

pytest first walks the suite as it always does, but is told that each file is empty. That applies all
its rules for finding files, and leaves one tree of nodes to which fixtures stay attached. A file is
imported when the runner asks for it.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import failures
from .wire import MAX_NAME, Wire


def _name(file: str, item: pytest.Item) -> str:
    """pytest's own ids start at the folder of its config file, and can be any length and hold anything."""
    name = f"{file}::{item.nodeid.partition('::')[2] or item.name}"
    if not name.isprintable():
        name = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)
    if len(name) > MAX_NAME - 10:
        name = f"{name[: MAX_NAME - 40]}...{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return name


class Collection:
    def __init__(self, wire: Wire, root: Path, has_tests: bool) -> None:
        self._wire = wire
        self._root = root
        self._has_tests = has_tests
        self._wanted: str | None = None
        self.files: dict[str, list[pytest.File]] = {}  # doctests give a file a second node
        self.items: dict[str, dict[str, pytest.Item]] = {}
        self.skipped = ""

    def collect(self, session: pytest.Session, file: str) -> list[str]:
        self._wanted, self.skipped = file, ""
        handlers = list(logging.root.handlers)
        # Through the hook, whose wrappers apply `filterwarnings` and the like to the import.
        session.config.hook.pytest_collection(session=session)
        for handler in handlers:  # the logging plugin removes its own, which the tests still need
            logging.root.addHandler(handler)
        return list(self.items[file])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if self._wanted is None:
            return None if self._has_tests else True  # with no arguments pytest would take everything
        config = session.config
        session.items = [item for node in self.files[self._wanted] for item in session.genitems(node)]
        config.hook.pytest_collection_modifyitems(session=session, config=config, items=session.items)
        config.hook.pytest_collection_finish(session=session)
        session.testscollected += len(session.items)

        named = self.items[self._wanted] = {}
        counts: dict[str, int] = {}
        for item in session.items:
            name = _name(self._wanted, item)
            counts[name] = counts.get(name, 0) + 1
            named[name if counts[name] == 1 else f"{name} #{counts[name]}"] = item
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        # In pytest 7 a package is a file too.
        is_package = isinstance(collector, pytest.Package)
        if self._wanted is not None or is_package or not isinstance(collector, pytest.File):
            return None
        if file := failures.relative(collector.path, self._root):
            nodes = self.files.setdefault(file, [])
            if not any(type(node) is type(collector) for node in nodes):
                nodes.append(collector)
        else:
            error = f"{collector.path} is not in the repository"
            self._wire.send("failure", name=collector.path.name, error=error)
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(hookwrapper=True, specname="pytest_make_collect_report")
    def pytest_report_collection_errors(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            return
        report = outcome.get_result()
        if report.skipped:
            self.skipped = failures.reason_for_skip(report)
        if not report.failed:
            return
        excinfo = getattr(getattr(report, "call", None), "excinfo", None)
        error = excinfo.value if excinfo else None
        if error is not None and type(error).__name__ == "ConftestImportFailure":
            self.report_conftest(error)
        else:
            failure = failures.of_report(report, failures.cause_of(error, self._root) if error else None)
            self._wire.send("failure", name=failures.relative(collector.path, self._root), **failure)

    def report_conftest(self, error: Any) -> None:
        name = failures.relative(Path(error.path), self._root)
        self._wire.send("failure", name=name, **failures.of_exception(error, self._root))
