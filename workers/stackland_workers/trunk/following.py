"""Follows the default branch in the background, so that a command finds the mirror and the index ready."""

from datetime import datetime, timedelta

from stackland.store.jobs import events
from stackland.store.jobs.wakeups import emit
from stackland_workers.jobs.context import JobContext
from stackland_workers.queue.sweeping import delete_branches
from stackland_workers.repos.workspace import open_workspace
from stackland_workers.suites.trunk_runs import run_suites_on_trunk

_EVERY = timedelta(hours=1)


def follow_trunk(job: JobContext) -> datetime | None:
    repo = job.repo()
    if repo is None:
        return None
    with open_workspace(job, repo) as workspace:
        if tip := workspace.config.refresh():
            workspace.history(repo.default_branch).index_up_to(tip)
            run_suites_on_trunk(workspace.db, workspace.mirror, tip)
            if workspace.repo.features.viable_strict:
                with job.write() as tx:
                    emit(tx, events.TrunkIndexed(repo.id))
            workspace.mirror.tidy()
            if workspace.repo.features.queue and not workspace.github.session.read_only:
                delete_branches(
                    workspace.db, workspace.git
                )  # of candidates that a lost or restored database has forgotten
    return job.now() + _EVERY
