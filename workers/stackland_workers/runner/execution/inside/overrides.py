"""The few of the repository's pytest options that the runner takes over."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_OPTIONS: dict[str, object] = {
    "maxfail": 0,
    "stepwise": False,
    "usepdb": False,
    "trace": False,
    "capture": "no",
    "color": "no",
    # pytest-xdist's
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
}
_CONFIG_FILES = {
    "pytest.toml": "",
    ".pytest.toml": "",
    "pytest.ini": "",
    ".pytest.ini": "",
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}


def confine(root: Path, tests: list[str], arguments: list[str]) -> list[str]:
    """With no config in the checkout, pytest would take that of any project around the runner's folder."""
    if any(argument.startswith(("-c", "--config-file")) for argument in arguments):
        return []
    for folder in {Path(), *(folder for entry in tests for folder in (Path(entry), *Path(entry).parents))}:
        for name, section in _CONFIG_FILES.items():
            if (folder / name).is_file() and section in (folder / name).read_text(errors="replace"):
                return []
    return ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]


class Overrides:
    """Also stands in for the terminal, to drop pytest's progress: the runner writes its own."""

    def __init__(self) -> None:
        self.echoes = False  # the repository asked for output as it comes, with `-s`
        self._stdout = sys.stdout
        self._in_test = False
        self.is_ending = False  # what a plugin says then may be why pytest fails

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        # The runner captures instead: what pytest holds is lost in a crash, and has no limit.
        options = early_config.known_args_namespace
        self.echoes = getattr(options, "capture", "no") in ("no", "tee-sys")
        options.capture = "no"
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        for name, value in _OPTIONS.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.pluginmanager.has_plugin("terminalreporter"):
            writer: Any = config.get_terminal_writer()
            writer._file = self

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        # Live logs and pytest-timeout's stacks go to the terminal, and belong with the test's output.
        self._in_test = True
        yield
        self._in_test = False

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    def write(self, text: str) -> None:
        if (self._in_test or self.is_ending) and not self._stdout.closed:
            self._stdout.write(text)

    def flush(self) -> None:
        if not self._stdout.closed:
            self._stdout.flush()
