"""From every gate's blockers to one decision: forces, deadlines, and pushes after the command."""

import pytest

from stackland.core.merge.decide import AlreadyLanded, Cancel, Land, Refuse, Wait
from stackland.core.merge.snapshot import Trial
from stackland.core.repos.commits import Change, Conflict, EmptyPick
from stackland.core.repos.history import Standing
from tests.core.builders import (
    CI_APP,
    NOW,
    assert_decision,
    at,
    check,
    commit,
    decision_on,
    given,
    pin,
    pull,
    reviews,
    status,
    suite_check,
    table,
    trunk_commit,
)
from tests.support.world import CONFIG, RULES, rule

LANDED = Standing(trunk_commit(1))
OBJECTED = reviews("reviewer APPROVED", "admin CHANGES_REQUESTED")
RUNNING = pull(checks=[check("test", None)])
CONFLICT = Trial(stopped=Conflict(0, ("a.py",)))
QUEUE = "landing: queue\nsuites: {unit: {tests: [tests], paths: ['src/**']}}"


def test_a_refusal_holds_every_blocker_of_every_pull_request():
    decision = decision_on(
        pull(1, approved_by=[]),
        pull(2, reviews=OBJECTED, checks=[check("lint", "failure")]),
        pull(3, draft=True),
        trial=Trial(stopped=Conflict(2, ("c.py",))),
    )

    assert_decision(
        decision,
        Refuse,
        "refuses: #1 is not approved",
        "refuses: `admin` requested changes on #2",
        "failing: `lint` ended as `failure` on #2",
        "refuses: #3 is a draft",
        "refuses: #3 conflicts with `main` in `c.py`",
    )


@table(
    {
        "changes requested, and checks that fail, run or are missing": (
            given(
                pull(1, reviews=OBJECTED, checks=[check("docs")]),
                pull(2, checks=[check("gpu", None), check("lint", "failure")]),
                rules=rule(checks=["docs"]),
                force=True,
            ),
            Land,
            "#1 skips changes requested by admin",
            "#2 skips check gpu (pending)",
            "#2 skips check lint (failure)",
            "#2 skips check docs (required, not started)",
        ),
        "a commit without checks": (given(pull(checks=[]), force=True), Land, "#1 skips no check reported"),
        "a failed suite": (
            given(pull(checks=[suite_check("unit", "failure")]), force=True),
            Land,
            "#1 skips check stackland / unit (failure)",
        ),
        "the queue": (given(config=QUEUE, force=True), Land, "#1 skips the merge queue"),
        "never an approval, a draft or a conflict": (
            given(pull(approved_by=[], draft=True), trial=CONFLICT, force=True),
            Refuse,
            "refuses: #1 is a draft",
            "refuses: #1 is not approved",
            "refuses: #1 conflicts",
        ),
        "never a CLA that is missing": (
            given(rules=rule(checks=["EasyCLA", "lint"]), force=True),
            Wait,
            "pending: The required check `EasyCLA` has not started on #1. A forced merge does not skip it.",
        ),
        "never a CLA that failed": (
            given(pull(checks=[check(), status("EasyCLA", "failure")]), force=True),
            Wait,
            "failing: `EasyCLA` ended as `failure` on #1. A forced merge does not skip it.",
        ),
        "never a check that the config calls hard, which replaces the CLA": (
            given(
                pull(checks=[check("licence scan", "failure"), check("EasyCLA", "failure")]),
                config="force: {hard_checks: [licence]}",
                force=True,
            ),
            Wait,
            "failing: `licence scan` ... A forced merge does not skip it.",
        ),
    }
)
def test_what_a_force_skips(case, expected):
    assert_decision(case(), *expected)


@pytest.mark.parametrize(
    ("body", "conclusion", "expected"),
    [
        ("Differential Revision: D12345", "failure", Wait),
        ("Differential Revision: [D12345](https://example.com/D12345)", "neutral", Wait),
        ("Differential Revision: D12345", "success", Land),
        ("No internal twin.", "failure", Land),
    ],
)
def test_the_internal_changes_check_is_hard_with_a_differential_revision(body, conclusion, expected):
    checks = [check(), check("Meta Internal-Only Changes Check", conclusion)]

    assert isinstance(decision_on(pull(body=body, checks=checks), force=True), expected)


@pytest.mark.parametrize("force", [False, True], ids=["merge", "force"])
@table(
    {
        "an unknown key": ({RULES: rule() + "  aproved_by: [admin]\n"}, f"broken: `{RULES}:5"),
        "not YAML": ({RULES: "- name: [unclosed\n"}, f"broken: `{RULES}"),
        "empty": ({RULES: ""}, f"broken: `{RULES}"),
        "misnamed": ({RULES: None, ".github/merge_rules.yml": rule()}, "rename it"),
        "the bot's own file": ({CONFIG: "# Ours\nstrict_approval: true\n"}, f"broken: `{CONFIG}:2"),
        "switched off": ({".github/pytorch-probot.yml": "mergebot: false\n"}, "turns merging off"),
    }
)
def test_a_broken_config_on_the_trunk_refuses(case, expected, force):
    assert_decision(decision_on(files=case, force=force), Refuse, f"refuses ... {expected[0]}")


@table(
    {
        "a conflict, with the commit that brought it": (
            given(trial=Trial(stopped=Conflict(0, ("a.py",)), culprit=commit("d", "Rename a\n"))),
            Refuse,
            f"refuses: #1 conflicts with `main` in `a.py`. The conflict came with {'d' * 40} (`Rename a`).",
        ),
        "no change": (given(trial=Trial(stopped=EmptyPick(0))), Refuse, "refuses: #1 would change nothing"),
        "another change than it shows": (
            given(trial=Trial(strays={1: ("b.py",)})),
            Refuse,
            "refuses: On `main`, #1 would not change what it shows in `b.py`.",
        ),
        "lost edits, which explain the conflict": (
            given(trial=Trial(stopped=Conflict(0, ("a.py",)), lost_edits={1: ("a.py",)})),
            Refuse,
            "refuses: The first commits of #1 have landed ... `merge -r main`",
        ),
        "a stack that may be meant for another branch": (
            given(other_targets=("release/1",)),
            Refuse,
            "refuses: The stack of #1 starts where `release/1` does",
        ),
        "a queue that would test nothing": (
            given(config=QUEUE),
            Refuse,
            "refuses: No check applies to it in the merge queue",
        ),
        "a queue whose suite it touches": (given(pull(paths=("src/a.py",)), config=QUEUE), Land),
    }
)
def test_the_commits_have_to_fit_the_trunk(case, expected):
    assert_decision(case(), *expected)


@table(
    {
        "an hour before": (given(RUNNING, minutes=23 * 60), Wait, "pending: `test`"),
        "at the deadline": (
            given(RUNNING, minutes=24 * 60),
            Refuse,
            "refuses: The request timed out: it could not land within 24 hours",
            "pending: `test`",
        ),
        "green too late": (
            given(config="merge_deadline_hours: 2", minutes=120),
            Refuse,
            "refuses: The request timed out: it could not land within 2 hours",
        ),
    }
)
def test_a_request_ends_at_its_deadline(case, expected):
    assert_decision(case(), *expected)


@pytest.mark.parametrize(("minutes", "until"), [(0, at(minutes=10)), (10, at(hours=24))])
def test_a_wait_lasts_until_the_grace_period_ends_and_then_until_the_deadline(minutes, until):
    assert decision_on(RUNNING, minutes=minutes).until == until


@table(
    {
        "a lower pull request was closed": (
            given(pull(1, open=False, change=None), pull(2), pins=[pin(1), pin(2)]),
            Cancel,
            "#1 was closed.",
        ),
        "a new target": (
            given(pull(base_branch="release")),
            Cancel,
            "The target of #1 was changed to `release`.",
        ),
        "a new target before the command was found": (
            given(retargeted_since_command={1}),
            Cancel,
            "The target of #1 was changed after the command.",
        ),
        "a push to the top": (
            given(pull(1), pull(2), changed_since_command={2}),
            Cancel,
            "A different change was pushed to #2 after",
        ),
        "a push to a lower one, which not even a force lands": (
            given(pull(1), pull(2), changed_since_command={1}, force=True),
            Cancel,
            "A different change was pushed to #1 after",
        ),
        "a rewritten trunk": (
            given(changed_since_command={1}, rewritten_since_command={1}),
            Cancel,
            "`main` was rewritten after the command",
        ),
        "one was put underneath": (given(pull(1), pull(2), pins=[pin(2)]), Cancel, "#1 joined the stack"),
        "one was dropped": (given(pull(2), pins=[pin(1), pin(2)]), Cancel, "#1 left the stack"),
        "a lower one landed": (
            given(pull(1, open=False, standing=LANDED), pull(2), pins=[pin(1), pin(2)]),
            Land,
        ),
        "a lower one landed, and was dropped": (given(pull(2), pins=[pin(1), pin(2)], landed_pins={1}), Land),
        "the top landed": (given(pull(standing=LANDED)), AlreadyLanded, "trunk1"),
        "the top landed, and shows another change": (
            given(pull(standing=LANDED, in_step=False)),
            Refuse,
            "refuses: #1 has already landed as trunk1, and shows a different change now.",
        ),
    }
)
def test_a_request_lands_only_the_changes_that_it_was_asked_for(case, expected):
    assert_decision(case(), *expected)


def test_a_rebase_moves_the_pin_and_starts_a_new_grace_period():
    before = pin(change=Change("old base", "old head"), sources=("pull",))

    decision = decision_on(pins=[before], minutes=60)

    assert decision.pins == (pin(seen_at=at(minutes=60), sources=(f"App {CI_APP}", "pull")),)
    assert decision.until == at(minutes=70)
    assert decision_on(minutes=60).pins[0].seen_at == NOW


@table(
    {
        "green": (given(awaits_rebase=True), Wait, "pending: It is being rebased."),
        "a failure, which the rebase may mend": (
            given(pull(checks=[check("test", "failure")]), awaits_rebase=True),
            Wait,
            "pending: It is being rebased.",
        ),
        "no approval, which it cannot": (
            given(pull(approved_by=[]), awaits_rebase=True),
            Refuse,
            "refuses: #1 is not approved",
            "pending: It is being rebased.",
        ),
    }
)
def test_merge_r_waits_for_its_rebase(case, expected):
    assert_decision(case(), *expected)
