"""Which of these jobs a change to a pull request sets off."""

from stackland.core.labels.labelling import is_ciflow
from stackland.core.repos.pulls import PullSummary
from stackland.store.db.database import Job, JobKind, Tx
from stackland.store.jobs import jobs
from stackland.store.repos import tags
from stackland.store.repos.repos import StoredRepo


def wake_labeller(tx: Tx, repo: StoredRepo, number: int) -> None:
    if repo.features.labelling or repo.config_stale:
        jobs.schedule(tx, Job(JobKind.LABELS, repo.id, str(number)))


def wake_tags(tx: Tx, repo: StoredRepo, pull: PullSummary) -> None:
    if any(map(is_ciflow, pull.labels)) or tags.of_pull(tx, repo.id, pull.number):
        jobs.schedule(tx, Job(JobKind.TAGS, repo.id, str(pull.number)))
