"""Running failed jobs again, by command or because they timed out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from stackland.core.checks.reports import Check, CheckState
from stackland.core.outbox.writes import RunAgain

# More failures than this on one commit are an outage, which more runs would only add to.
MOST_AUTOMATIC = 10
_STARTS_WITHIN = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Rerun:
    run_id: int  # of the failed attempt
    name: str
    automatic: bool
    sent_at: datetime | None = None  # None while its workflow is still running


def can_rerun(check: Check) -> bool:
    """GitHub lets an App re-run Actions jobs, but not another App's checks."""
    return check.state is CheckState.FAILED and bool(check.run_id and check.workflow_run_id)


def within_budget(check: Check, reruns: Sequence[Rerun], per_job: int) -> bool:
    automatic = [rerun.name for rerun in reruns if rerun.automatic]
    untried = all(rerun.run_id != check.run_id for rerun in reruns)
    return (
        can_rerun(check)
        and untried
        and automatic.count(check.name) < per_job
        and len(automatic) < MOST_AUTOMATIC
    )


def is_under_way(check: Check, reruns: Sequence[Rerun], now: datetime) -> bool:
    return any(
        r.run_id == check.run_id and (r.sent_at is None or now < r.sent_at + _STARTS_WITHIN) for r in reruns
    )


def plan_reruns(checks: Sequence[Check], reruns: Sequence[Rerun]) -> tuple[list[RunAgain], list[int]]:
    """The calls to make now, and the attempts that are then seen to. Only a finished workflow can re-run."""
    wanted = {rerun.run_id for rerun in reruns if rerun.sent_at is None}
    running = {check.workflow_run_id for check in checks if check.state is CheckState.PENDING}
    by_workflow: dict[int, list[int]] = {}
    for check in checks:
        if check.run_id in wanted and check.run_id and check.workflow_run_id:
            by_workflow.setdefault(check.workflow_run_id, []).append(check.run_id)
    waiting = {job for run, jobs in by_workflow.items() if run in running for job in jobs}
    # Re-running one job starts its workflow again, which would turn the next job's call away.
    calls = [
        RunAgain(run, jobs[0] if len(jobs) == 1 else None)
        for run, jobs in by_workflow.items()
        if run not in running
    ]
    return calls, sorted(wanted - waiting)
