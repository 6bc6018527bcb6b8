"""Follows the default branch in the background, so that a command finds the mirror and the index ready."""

from datetime import datetime, timedelta

from stackland.store.db.database import Job, JobKind
from stackland.store.jobs import jobs
from stackland_workers.jobs.context import JobContext
from stackland_workers.queue.sweeping import delete_branches
from stackland_workers.repos.workspace import Workspace
from stackland_workers.suites.trunk_runs import run_suites_on_trunk

_EVERY = timedelta(hours=1)


def follow_trunk(run: JobContext) -> datetime | None:
    repo = run.repo()
    if repo is None:
        return None
    with Workspace(run, repo) as workspace:
        if tip := workspace.refresh_config():
            workspace.index_trunk(repo.default_branch, tip)
            run_suites_on_trunk(workspace, tip)
            if workspace.stored.features.viable_strict:
                with run.write() as tx:
                    jobs.schedule(tx, Job(JobKind.VIABLE, repo.id))
            workspace.mirror.tidy()
            if workspace.stored.features.queue and not workspace.github.session.read_only:
                delete_branches(workspace)  # of candidates that a lost or restored database has forgotten
    return run.now() + _EVERY
