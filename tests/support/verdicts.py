"""Steps that scenarios about failed jobs share."""

import re

from tests.support.ci_logs import pytest_log

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
ADD = pytest_log(test_add="AssertionError: 3 != 4")
MUL = pytest_log(test_mul="TypeError: unsupported operand")
BOTH = pytest_log(test_add="AssertionError: 3 != 4", test_mul="TypeError: unsupported operand")
DISABLED = "DISABLED test_add (__main__.TestOps)"


def trunk_ran(world, *results, job="test"):
    """One new trunk commit for each result of the job. None: it did not run there."""
    for result in results:
        sha = world.push_to_main({"README.md": f"{world.clock()}\n"})
        if result:
            world.ci(sha, {job: result})
    return sha


def failing_pull(world, log=ADD, job="test", **options):
    pull = world.ready_pull(A, green=False, **options)
    pull.run = world.ci(pull.head, {job: log})
    return pull


def section(world, pull):
    world.advance(seconds=15)
    return re.findall(r"<summary><b>(.*?)</b>", pull.summary())


def assert_blocks(world, pull, *reasons):
    assert section(world, pull) == ["NEW FAILURES"]
    for why in reasons:
        assert why in pull.summary()
    assert "Merge failed" in pull.merge()
    assert pull.state == "open"


def assert_excused(world, pull, category, evidence):
    assert section(world, pull) == [category]
    assert evidence in pull.summary()
    reply = pull.merge()
    assert "a.py" in world.files()
    assert category in reply
    assert evidence in reply
    assert "Forced-by" not in pull.message()
