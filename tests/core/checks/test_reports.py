import itertools

import pytest

from stackland.core.checks.reports import (
    Check,
    CheckState,
    CheckSuite,
    Run,
    WorkflowRun,
    conclusion_of,
    current_checks,
)
from stackland.core.checks.results import CheckResult, after_result, awaited_key


def workflow(suite_id, conclusion, jobs, event="pull_request", workflow_id=1):
    runs = tuple(Run(suite_id * 10 + n, name, result) for n, (name, result) in enumerate(jobs.items()))
    return CheckSuite(suite_id, 15, conclusion, runs, WorkflowRun(workflow_id, "ci", event))


def states(*suites):
    """The same in whatever order GitHub lists the suites."""
    (only,) = {
        tuple(sorted((check.name, check.state.value) for check in current_checks(order, [])))
        for order in itertools.permutations(suites)
    }
    return list(only)


def test_a_newer_run_replaces_an_older_one_even_when_it_is_worse():
    old, new = workflow(1, "success", {"a": "success"}), workflow(2, "cancelled", {"a": "cancelled"})

    assert states(old, new) == [("ci / a", "failed")]


def test_a_run_that_skipped_everything_hides_no_failure():
    failed, skipped = workflow(1, "failure", {"a": "failure"}), workflow(2, "skipped", {"a": "skipped"})

    assert ("ci / a", "failed") in states(failed, skipped)


def test_a_run_for_another_event_replaces_only_a_cancelled_one():
    green = workflow(2, "success", {"a": "success"}, event="push")

    assert ("ci / a", "failed") in states(workflow(1, "failure", {"a": "failure"}), green)
    assert states(workflow(1, "cancelled", {"a": "cancelled"}), green) == [("ci / a", "passed")]


def test_two_workflow_files_with_one_name_both_count():
    failed = workflow(1, "failure", {"a": "failure"})

    assert ("ci / a", "failed") in states(failed, workflow(2, "success", {"a": "success"}, workflow_id=2))


def test_an_apps_empty_suite_is_not_waited_for():
    assert states(CheckSuite(1, 7, None, ())) == []


@pytest.mark.parametrize(("apps", "count"), [((7, 7), 1), ((7, 8), 2), ((None, None), 2)])
def test_only_the_same_app_can_replace_a_check_run(apps, count):
    old = CheckSuite(1, apps[0], "failure", (Run(1, "test", "failure"),))
    new = CheckSuite(2, apps[1], "success", (Run(2, "test", "success"),))

    assert len(states(old, new)) == count


@pytest.mark.parametrize("conclusion", [None, "STALE", "STARTUP_FAILURE", "SOMETHING_NEW"])
def test_a_missing_or_unknown_conclusion_fails(conclusion):
    assert Check("test", conclusion_of("COMPLETED", conclusion)).state is CheckState.FAILED


def test_a_request_is_evaluated_on_a_failure_or_the_last_pass():
    a, b = awaited_key("sha", "a"), awaited_key("sha", "b")
    both = frozenset({a, b})

    assert after_result(both, CheckResult("sha", "a", None)) == (both, False)
    assert after_result(both, CheckResult("sha", "a", "success")) == ({b}, False)
    assert after_result(both, CheckResult("sha", "a", "failure")) == ({b}, True)
    assert after_result(frozenset({b}), CheckResult("sha", "b", "success")) == (set(), True)


def test_a_job_that_a_later_run_skipped_keeps_its_failure():
    failed = workflow(1, "failure", {"gate": "success", "test (1)": "failure", "lint": "failure"})
    labelled = workflow(2, "success", {"gate": "success", "test": "skipped", "lint": "success"})

    assert [name for name, state in states(failed, labelled) if state == "failed"] == ["ci / test (1)"]


def test_a_duplicate_that_was_cancelled_before_it_started_hides_no_pass():
    assert states(workflow(1, "success", {"a": "success"}), workflow(2, "cancelled", {})) == [
        ("ci / a", "passed")
    ]
    assert states(workflow(2, "cancelled", {})) == [("ci", "failed")]
    assert ("ci", "failed") in states(workflow(1, "success", {"a": "skipped"}), workflow(2, "cancelled", {}))


def test_a_passing_attempt_replaces_a_cancelled_matrix():
    rerun = workflow(1, "success", {"test (${{ matrix.n }})": "cancelled", "test (1)": "success"})

    assert states(rerun) == [("ci / test (1)", "passed")]
