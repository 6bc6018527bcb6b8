"""The demo as a process: what it leaves behind, and what it takes from its surroundings."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from stackland_sandbox.demo import run_demo
from tests.support.bot import wait_until
from tests.support.programs import require_torch


@contextmanager
def demo(folder, *arguments, **env):
    with subprocess.Popen(
        [sys.executable, "-m", "stackland", "demo", *arguments],
        cwd=folder,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process, words):
    seen = []
    for line in process.stdout:
        if words in line:
            return line
        seen.append(line)
    raise AssertionError(f"The demo ended without saying {words!r}:\n{''.join(seen)}")


def stop(process, number):
    """Returns the exit status, and the processes that outlived the demo."""
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    process.send_signal(number)
    process.communicate()
    return process.returncode, psutil.wait_procs(children, timeout=30)[1]


def test_demo_ignores_the_users_settings_and_stays_up_until_interrupted(tmp_path):
    (tmp_path / ".env").write_text("STACKLAND_BROKER_URL=unusable://\n")

    with demo(tmp_path, "--plain", STACKLAND_DATABASE_URL="unusable://") as process:
        read_until(process, "are still open")
        ready, stack, failing, github, status, queue = (
            read_until(process, label).split()[-1]
            for label in ("and merge:", "of two:", "failing test:", "local GitHub:", "Status page:", "queue:")
        )

        with httpx.Client(headers={"Origin": github}, trust_env=False, follow_redirects=True) as browser:
            assert browser.get(status).status_code == 200
            assert "It failed, so" in browser.get(queue).text
            assert "Start a changelog" in browser.get(stack).text
            browser.post(ready, data={"event": "APPROVE"})
            browser.post(ready, data={"body": "@bot merge"})
            wait_until(lambda: "It has landed" in browser.get(ready).text, "the landing")
            wait_until(lambda: "NEW FAILURES" in browser.get(failing).text, "the failure")
            wait_until(lambda: "Landed on" in browser.get(ready).text, "the reply")
        # The story is quick enough to use up a minute's writes, which must not hold that reply back.
        (bot,) = (child for child in psutil.Process(process.pid).children() if "serve" in child.cmdline())
        assert int(bot.environ()["STACKLAND_WRITES_PER_MINUTE"]) > 1000
        assert stop(process, signal.SIGINT) == (0, [])


def test_demo_that_is_terminated_midway_fails_and_leaves_nothing(tmp_path):
    with demo(tmp_path, "--plain", "--exit", TMPDIR=str(tmp_path)) as process:
        read_until(process, "approves")

        assert stop(process, signal.SIGTERM) == (128 + signal.SIGTERM, [])
    assert list(tmp_path.iterdir()) == []


def test_demo_refuses_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    with demo(tmp_path, "--dir", tmp_path) as process:
        read_until(process, "new or empty folder")

        assert process.wait() == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.timeout(400)
def test_torch_suites_catch_a_real_bug_through_the_real_runner(tmp_path):
    require_torch()

    with demo(tmp_path, "--torch", "--exit") as process:
        told, _ = process.communicate()

    assert process.returncode == 0, told
    for suite in ("compile", "dtensor", "fsdp"):
        assert f"success  main: stackland / {suite}" in told
    assert "failure  #3: stackland / dtensor  1 failed, 3 passed" in told
    assert "NEW FAILURES" in told
    assert "#7 and #8 are still open, and main never held them" in told


def test_torch_story_without_torch_says_how_to_get_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)

    assert run_demo(None, exit_after=True, torch=True) == 2
    assert "make demo-torch" in capsys.readouterr().err
