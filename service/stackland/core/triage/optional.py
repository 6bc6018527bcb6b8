"""Whether a workflow's run, or a job that is still running, is optional, and which jobs that could hide."""

from collections.abc import Sequence
from dataclasses import replace

from stackland.core.checks.reports import Check
from stackland.core.checks.workflow_jobs import UNKNOWN, DeclaredJob
from stackland.core.triage.verdicts import Context, Verdict, is_named_unstable, unstable


def optional(check: Check, declared: Sequence[DeclaredJob], context: Context) -> Verdict | None:
    """`declared` holds the jobs in its workflow's file, and nothing if there is no such file."""

    def of_job(name: str) -> Verdict | None:
        return unstable(replace(check, job=name), context)

    verdict = unstable(check, context)
    if check.workflow and verdict and (of_job(UNKNOWN) or is_named_unstable(replace(check, job=""))):
        return replace(verdict, whole_workflow=True)
    if check.job and verdict is None:
        return None
    others = [job for job in declared if not of_job(job.name)]
    if declared and not others and (verdict := verdict or of_job(declared[0].name)):
        return replace(verdict, whole_workflow=True)
    return verdict and replace(verdict, later_jobs=tuple(job for job in others if job.has_needs))
