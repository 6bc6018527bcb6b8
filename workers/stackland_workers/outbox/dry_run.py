"""Begins and ends a dry run, and shows what the session and the pushes held back."""

import logging

from stackland.core.merge.requests import Request, RequestState
from stackland.settings import Settings
from stackland.store.commands import dry_runs
from stackland.store.db.database import Tx
from stackland.store.merge import requests
from stackland.store.repos import repos, timeline
from stackland.store.repos.repos import StoredRepo
from stackland.store.repos.timeline import Event, EventKind
from stackland_workers.jobs.context import JobContext
from stackland_workers.outbox.notify import Notifier

log = logging.getLogger(__name__)

_ENDED = "The dry run ended, and its requests with it."
_LOOK_BACK = 20


def switch_to(tx: Tx, settings: Settings) -> None:
    """For a process that starts workers. Workers in the other mode can then change nothing."""
    began = dry_runs.began_at(tx)
    if settings.dry_run:
        log.warning("This is a dry run (STACKLAND_DRY_RUN): nothing is written to GitHub")
        if began is None:
            dry_runs.begin(tx)
    elif began:
        log.warning("The dry run has ended. No command from before now will be carried out")
        dry_runs.end(tx, began)
        for repo in repos.every(tx):
            for request in requests.active(tx, repo.id):
                requests.end(tx, request, RequestState.CANCELLED, _ENDED)
                timeline.add(tx, repo.id, request.pull, Event(EventKind.CANCELLED, _ENDED, tx.now))
            for request_id in dry_runs.interrupted(tx, repo.id, began):
                _tell(Notifier(tx, repo, settings), requests.get(tx, request_id))


def _tell(notifier: Notifier, request: Request) -> None:
    """Its author last heard from a live bot, and still waits for the end."""
    notifier.sync_merging_label(request.pull)
    if request.state is not RequestState.LANDED:
        notifier.about(request, "end", notifier.replies(request.pull).interrupted(request))


def show(tx: Tx, repo: StoredRepo, number: int, text: str) -> None:
    """In the log, and on the timeline unless `number` is 0."""
    log.info("%s%s: %s", repo.name, f"#{number}" if number else "", text)
    if number:
        timeline.add(tx, repo.id, number, Event(EventKind.DRY_RUN, text, tx.now))


def show_once(job: JobContext, number: int, text: str) -> None:
    """For a job that keeps something in step, and so wants the same write each time that it runs."""
    if repo := job.repo():
        with job.runtime.database.write() as tx:
            if all(event.text != text for event in timeline.of_pull(tx, repo.id, number, _LOOK_BACK)):
                show(tx, repo, number, text)
