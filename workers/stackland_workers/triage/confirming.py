"""Reads from GitHub the trunk's results that an excuse rests on, since a webhook can be lost or forged."""

from dataclasses import replace

from stackland.core.checks.reports import Check, Reports
from stackland.core.triage.trunk_runs import shards_of
from stackland.github.repository import RepoClient
from stackland_workers.jobs.trunk_results import JobOnCommit


def confirm(github: RepoClient, job: Check, stored: JobOnCommit, read: Reports) -> None:
    """Puts what was read in the place of what was stored."""
    shards = shards_of(job, stored.commit, read)
    if shards and stored.shards:
        # A read lists only each job's last attempt, so GitHub is asked whether the earlier ones are its own.
        passed = {check.name for check in shards.current if check.conclusion == "success"}
        claimed = [check for check in stored.shards.retried if check.name in passed]
        real = {
            name: github.ci.run_ids(stored.commit.sha, name, job.app_id)
            for name in {check.job for check in claimed}
        }
        shards = replace(shards, retried=tuple(c for c in claimed if c.run_id in real[c.job]))
    stored.shards, stored.confirmed = shards, True
