"""Brings the roll-ups of a repository's commits up to date, for the status site."""

from datetime import datetime

from stackland.store.checks import rollups
from stackland_workers.jobs.context import JobContext

_BATCH = 20


def refresh_rollups(run: JobContext) -> datetime | None:
    repo_id = run.job.subject
    with run.read() as tx:
        versions = rollups.stale(tx, repo_id, _BATCH)
        computed = rollups.compute(tx, repo_id, versions, run.runtime.settings.app_id)
    with run.write() as tx:
        for sha, rollup in computed.items():
            rollups.save(tx, repo_id, sha, versions[sha], rollup)
    return run.now() if len(versions) == _BATCH else None
