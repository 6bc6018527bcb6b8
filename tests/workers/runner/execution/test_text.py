"""Errors, logs and messages: what comes from inside is made portable, valid and bounded."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest

from stackland.core.logs import signature_of
from stackland_workers.runner.execution.environment import FIXED
from stackland_workers.runner.execution.failure_text import FailureText
from stackland_workers.runner.execution.pytest_driver import channel
from stackland_workers.runner.execution.text import Capture, Log

RANK = """ProcessRaisedException:

-- Process 1 terminated with the following error:
Traceback (most recent call last):
  File "/stackland/checkout/test_a.py", line 7, in rank
    assert total == 2
           ^^^^^^^^^^
AssertionError
"""
TORCHRUN = """ChildFailedError:
============================================================
Root Cause (first observed failure):
  time      : 2026-01-01_10:00:00
  traceback : Traceback (most recent call last):
    File "train.py", line 3, in main
      step()
  RuntimeError: shapes differ:
  (2,) and (3,)

============================================================"""


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (RANK, "ProcessRaisedException: AssertionError: assert total == 2"),
        (TORCHRUN, "ChildFailedError: RuntimeError: shapes differ: (2,) and (3,)"),
        ("OSError: /slots/3/checkout/data.bin", "OSError: data.bin"),
        ("AssertionError: assert 0x10 == 12345", "AssertionError: assert 0x10 == 12345"),
        ("ValueError: \0\ud800\x1b[31m", "ValueError: \ufffd\ufffd"),
    ],
)
def test_an_error_becomes_one_line_without_the_runners_folders(error, line):
    view = replace(FIXED, checkout=Path("/slots/3/checkout"))

    assert FailureText(view, view).of([error]) == line


def test_one_more_failed_subtest_is_another_failure():
    errors = [f"Greatest absolute difference: {size}" for size in (0.001, 0.002)]
    one, both = (FailureText(FIXED, FIXED).of(some) for some in (errors[:1], errors))

    assert signature_of(one) != signature_of(both)


def test_long_errors_that_differ_only_in_what_varies_are_the_same_failure():
    first, second = (FailureText(FIXED, FIXED).of([f"pid {pid} " + "x " * 5000]) for pid in (7, 12345))

    assert signature_of(first) == signature_of(second)


def test_long_errors_that_differ_only_at_the_end_are_different_failures():
    first, second = (FailureText(FIXED, FIXED).of(["x" * 5000 + end]) for end in "12")

    assert signature_of(first) != signature_of(second)
    assert len(first) <= 1000


def test_echoed_output_comes_in_whole_lines_however_it_was_split():
    written = []
    capture = Capture(Log(written.append, 1000), echo=100)

    for byte in "héllo\r\nno end".encode():
        capture.add(bytes([byte]))
    assert written == ["héllo\n"]
    capture.flush()

    assert written == ["héllo\n", "no end\n"]


def test_a_full_log_says_so_once():
    written = []
    log = Log(lambda text: written.append(text) or len(written), 10)

    assert [log.say("12345678") for _ in range(3)] == [1, None, None]
    assert len(written) == 2
    assert "limit" in written[1]


@pytest.mark.parametrize("data", [b"[]\n", b"\xff\n", b"[" * 3000 + b"\n", b"x" * 5000], ids=range(4))
def test_a_message_that_is_malformed_or_endless_is_refused(data, monkeypatch):
    monkeypatch.setattr(channel, "_MAX_MESSAGE", 4000)
    with contextlib.closing(channel.Channel()) as ours:
        ours.other_end.sendall(data)

        with pytest.raises(channel.Garbled):
            ours.receive()


@pytest.mark.parametrize("path", ["/etc/passwd", "../a.py", "a/../../b.py", "a\nb.py", "", "x" * 2000, 7])
def test_a_reported_path_must_lie_in_the_repository(path):
    assert not channel.is_path(path)
