from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from stackland.core.config import Suite
from stackland.core.suites.choice import NO_SUCH_SUITE, CancelRun, Step, asked_for, review
from stackland.core.suites.coverage import Member
from stackland.core.suites.runs import RunState, SuiteRun, Target

NOW = datetime(2026, 1, 1, tzinfo=UTC)
UNIT = Suite.from_keys("unit", tests=("test/unit",), paths=("lib/**",))
DOCS = Suite.from_keys("docs", tests=("test/docs",), paths=("docs/**",))
HEAD = Target("head", "tree", pull=1, base="base")
REPLACED = CancelRun("head was pushed after it.")


@pytest.mark.parametrize(
    ("differences", "facts", "step"),
    [
        ({}, {}, Step.KEEP),
        ({}, {"places": {}}, CancelRun(NO_SUCH_SUITE)),
        ({"sha": "old"}, {}, Step.MOVE),
        ({"sha": "old", "tree": "other"}, {}, REPLACED),
        ({"sha": "old", "base": "other"}, {}, REPLACED),
        ({"sha": "old", "from_fork": True}, {}, REPLACED),
        ({"sha": "old"}, {"head_has_run": True}, REPLACED),
        ({}, {"places": {"unit": None}}, CancelRun("Its label was removed.")),
        ({"asked": True}, {"places": {"unit": None}}, Step.KEEP),
        ({}, {"places": {"unit": None}, "named_by_merge": True}, Step.KEEP),
        ({"state": RunState.HELD}, {}, Step.KEEP),
        ({"state": RunState.HELD}, {"accepted": True}, Step.RELEASE),
        ({}, {"accepted": True}, Step.KEEP),
    ],
)
def test_what_becomes_of_a_live_run(differences, facts, step):
    fields = asdict(HEAD) | differences
    run = SuiteRun(**fields, id=1, repo_id=1, suite=UNIT, digest="", created_at=NOW, waiting_since=NOW)
    usual = {"places": {"unit": 1}, "named_by_merge": False, "head_has_run": False, "accepted": False}

    assert review(run, HEAD, **usual | facts) == step


@pytest.mark.parametrize(
    ("name", "labels", "suites"),
    [(None, (), [UNIT]), (None, ("ciflow/docs",), [UNIT, DOCS]), ("docs", (), [DOCS]), ("gone", (), [])],
)
def test_which_suites_a_command_starts(name, labels, suites):
    member = Member(1, frozenset({"lib/a.py"}), labels)

    assert asked_for(name, [UNIT, DOCS], member, [member]) == suites
