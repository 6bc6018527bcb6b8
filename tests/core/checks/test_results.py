import itertools
from datetime import UTC, datetime, timedelta

from stackland.core.checks.reports import CheckSuite, Reports, Run, WorkflowRun
from stackland.core.checks.results import CheckResult, corrections, reports_from

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def workflow(conclusion, attempt):
    return CheckResult(
        "sha", "", conclusion, suite_id=1, workflow_run=WorkflowRun(9, "ci", "push", attempt=attempt)
    )


def job(run_id, conclusion):
    return CheckResult("sha", "test", conclusion, 15, 1, run_id, at=NOON if conclusion else None)


def states(log):
    return [(check.name, check.conclusion) for check in reports_from(log).current]


def test_webhooks_give_the_same_checks_in_any_order():
    log = [
        job(1, None),
        job(1, "failure"),
        workflow("failure", 1),
        workflow(None, 2),
        job(2, None),
        job(2, "success"),
    ]

    for order in itertools.permutations(log):
        assert states(order) == [("ci", None), ("ci / test", "success")]


def test_the_newest_status_stands_even_if_it_is_pending():
    log = [
        CheckResult("sha", "ci", "success", at=NOON),
        CheckResult("sha", "ci", None, at=NOON + timedelta(seconds=1)),
    ]

    assert states(log) == states(log[::-1]) == [("ci", None)]


def test_a_read_corrects_the_log_once():
    log = [job(1, "success")]
    read = Reports((CheckSuite(1, 15, None, (Run(1, "test", None),)),))

    log += corrections("sha", read, log)

    assert states(log) == [("test", None)]
    assert corrections("sha", read, log) == []


def test_a_read_that_numbers_no_attempts_keeps_earlier_ones_late():
    log = [workflow(None, 2)]
    read = Reports((CheckSuite(1, 15, "success", (), WorkflowRun(9, "ci", "push", attempt=0)),))

    log += corrections("sha", read, log)

    assert states([*log, workflow("failure", 1)]) == []
    assert states([*log, workflow(None, 3)]) == [("ci", None)]
