"""Freezes, the release label, and the jobs that a `ciflow/…` label starts."""

from stackland.core.merge.decide import Land, Refuse, Wait
from stackland.core.merge.snapshot import Flow
from stackland.core.repos.freezes import Sev
from tests.core.builders import NOW, assert_decision, check, given, pull, table

FREEZE = (Sev(9, "CI is down", blocking=True),)
LABEL_REQUIRED = "require_release_label: true"


@table(
    {
        "a blocking outage": (given(sevs=FREEZE), Wait, "pending: Merging is frozen by #9, `CI is down`."),
        "another outage": (given(sevs=(Sev(9, "CI is slow", blocking=False),)), Land),
        "a force": (given(sevs=FREEZE, force=True), Land, "#1 skips freeze by #9"),
    }
)
def test_a_freeze_holds_a_merge(case, expected):
    assert_decision(case(), *expected)


@table(
    {
        "release notes": (given(pull(labels=("release notes: nn",)), config=LABEL_REQUIRED), Land),
        "not user facing": (given(pull(labels=("topic: not user facing",)), config=LABEL_REQUIRED), Land),
        "none on a lower pull request": (
            given(pull(1, labels=("bug",)), pull(2, labels=("release notes: nn",)), config=LABEL_REQUIRED),
            Refuse,
            "refuses: #1 needs a label that starts with `release notes:`",
        ),
        "one on its way": (given(pull(labels_coming=True), config=LABEL_REQUIRED), Wait, "pending: #1 needs"),
        "a force": (given(config=LABEL_REQUIRED, force=True), Land, "#1 skips release notes label"),
    }
)
def test_the_config_can_require_a_release_label(case, expected):
    assert_decision(case(), *expected)


def labelled(*checks, workflows=("trunk",), tagged_at=NOW, obstacle=""):
    return pull(checks=[check(), *checks], flows=(Flow("ciflow/trunk", workflows, tagged_at, obstacle),))


ABOUT_TO_START = "pending: The jobs of `ciflow/trunk` are about to start on #1."
NOT_STARTED = "`trunk`, which `ciflow/trunk` starts, has not started on #1."


@table(
    {
        "before the tag is pushed": (given(labelled(tagged_at=None)), Wait, ABOUT_TO_START),
        "before its workflow starts": (given(labelled()), Wait, f"pending: {NOT_STARTED}"),
        "after the grace period": (given(labelled(), minutes=10), Wait, f"overdue: {NOT_STARTED}"),
        "once it has passed": (given(labelled(check("trunk / test", event="push"))), Land),
        "after a run for another event": (
            given(labelled(check("trunk / test", event="pull_request"))),
            Wait,
            f"pending: {NOT_STARTED}",
        ),
        "an optional workflow": (given(labelled(), config="unstable_jobs: [trunk]"), Land),
        "other CI, at first": (given(labelled(workflows=None)), Wait, ABOUT_TO_START),
        "other CI, after a minute": (given(labelled(workflows=None), minutes=1), Land),
        "a tag that cannot be pushed": (
            given(labelled(obstacle="A writer has to approve it.")),
            Wait,
            "overdue: `ciflow/trunk` starts nothing yet. A writer has to approve it.",
        ),
        "a force": (given(labelled(), force=True), Land, "#1 skips jobs of ciflow/trunk (not started)"),
    }
)
def test_a_ciflow_labels_jobs_are_waited_for(case, expected):
    assert_decision(case(), *expected)
