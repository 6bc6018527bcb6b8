"""Brings the roll-ups of a repository's commits up to date, for the status site."""

from datetime import datetime

from stackland.store.checks import rollups
from stackland_workers.jobs.context import JobContext

_BATCH = 20


def refresh_rollups(job: JobContext) -> datetime | None:
    repo_id = job.subject
    with job.read() as tx:
        versions = rollups.stale(tx, repo_id, _BATCH)
        computed = rollups.compute(tx, repo_id, versions, job.settings.app_id)
    with job.write() as tx:
        for sha, rollup in computed.items():
            rollups.save(tx, repo_id, sha, versions[sha], rollup)
    return job.now() if len(versions) == _BATCH else None
