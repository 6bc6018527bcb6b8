"""Finds the commands and changes whose webhook was lost. With nothing new it costs one free call."""

from datetime import datetime, timedelta

from stackland.core.commands.permissions import found_commands
from stackland.core.repos.pulls import PullSummary
from stackland.store import operations, summaries
from stackland.store.commands import commands
from stackland.store.db.database import Job, JobKind
from stackland.store.jobs import jobs
from stackland.store.merge import requests
from stackland.store.repos import pulls, repos
from stackland.store.suites import suite_runs
from stackland_workers.jobs.context import JobContext
from stackland_workers.labels.wake import wake_labeller, wake_tags
from stackland_workers.sync.polling import poll_if_unheard

# GitHub's times are whole seconds and its lists lag, so a pull request is read again until its last
# update is this old.
_SETTLED_AFTER = timedelta(seconds=15)
_PULLS_AT_ONCE = 30


def resync(job: JobContext) -> datetime | None:
    repo = job.repo()
    if repo is None or repo.commands_since is None:
        return None
    github = job.client(repo)
    since = repo.resync_cursor or repo.commands_since
    again_at = job.now() + timedelta(seconds=job.settings.resync_seconds)
    listed = github.updated_pulls(since, repo.resync_etag)
    poll_if_unheard(job, repo, github, listed.pulls if listed else ())
    if listed is None:
        return again_at
    updated = listed.pulls

    for start in range(0, len(updated), _PULLS_AT_ONCE):
        batch = updated[start : start + _PULLS_AT_ONCE]
        numbers = [pull.number for pull in batch]
        read = github.pulls.read(numbers, posts_since=since).pulls.values()
        posts = found_commands((post for pull in read for post in pull.posts), repo.commands_since)
        with job.write() as tx:
            if commands.add_read(tx, repo.id, posts):
                jobs.schedule(tx, Job(JobKind.COMMANDS, repo.id))
            known = pulls.summaries(tx, repo.id, numbers)
            pushed = [p.number for p in batch if p.number not in known or known[p.number].head != p.head]
            pulls.remember(tx, repo.id, batch)
            requests.wake_for_pulls(tx, repo.id, pushed)
            summaries.wake(tx, repo.id, pushed)
            for pull in batch:
                differs = _differs(pull, known.get(pull.number))
                if differs or pull.from_fork:  # which an approval may have let run
                    suite_runs.wake(tx, repo, [pull])
                    wake_tags(tx, repo, pull)
                if differs:
                    wake_labeller(tx, repo, pull.number)
                    operations.wake_cherry_picks(tx, repo.id, pull.number)
            for number in pushed:
                jobs.schedule(tx, Job(JobKind.CONFIG_CHECK, repo.id, str(number)))

    settled = listed.at - _SETTLED_AFTER
    at_rest = all(pull.updated_at < settled for pull in updated)
    with job.write() as tx:
        repos.update(
            tx, repo.id, resync_cursor=max(since, settled), resync_etag=listed.etag if at_rest else None
        )
    return again_at


def _differs(pull: PullSummary, known: PullSummary | None) -> bool:
    return known is None or (pull.head, pull.open, pull.labels) != (known.head, known.open, known.labels)
