"""What the `stackland` command says before any real work starts."""

import re
import subprocess
import sys

import pytest

from stackland_sandbox.server import Sandbox


def stackland(*arguments):
    # In a process of its own, since the sandbox takes over the signals.
    command = [sys.executable, "-m", "stackland", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize("command", ["check-config", "rules", "classify"])
def test_usage_marks_an_argument_as_optional_or_repeated_only_once(command):
    (usage,) = [line for line in stackland(command, "--help").stdout.splitlines() if "Usage:" in line]

    assert not re.search(r"\[\[|\.\.\..?\.\.\.", usage)


@pytest.mark.parametrize("command", ["sandbox", "demo"])
def test_a_folder_that_cannot_be_made_gets_one_line(command, tmp_path):
    (tmp_path / "file").touch()

    result = stackland(command, "--dir", tmp_path / "file/below")

    assert result.returncode == 2
    assert result.stderr == f"Cannot write to {tmp_path / 'file/below'}: Not a directory\n"


def test_a_second_sandbox_in_a_folder_is_refused_and_leaves_the_first_alone(tmp_path):
    with Sandbox(tmp_path):
        result = stackland("sandbox", "--dir", tmp_path)

        assert (result.returncode, result.stderr) == (2, f"Another sandbox is running in {tmp_path}\n")
        assert (tmp_path / "sandbox.json").exists()
