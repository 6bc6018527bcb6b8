"""Tells a pull request that breaks the bot's config, when it is pushed rather than when it is merged."""

from datetime import datetime

from stackland.core.config import Problem
from stackland.core.outbox.writes import Priority
from stackland.github.errors import Declined
from stackland.github.repository import RepoClient
from stackland_workers.jobs.context import JobContext
from stackland_workers.repos.config import config_at
from stackland_workers.repos.git import RepoGit, pull_ref
from stackland_workers.repos.transaction import RepoDatabase
from stackland_workers.repos.workspace import open_workspace

_KEY = "config-problems"


def check_config(job: JobContext) -> datetime | None:
    repo, number = job.repo(), int(job.scope)
    if repo is None:
        return None
    with open_workspace(job, repo) as workspace:
        try:
            problems = _new_problems(workspace.git, workspace.github, number)
        except Declined:
            return None  # only advice: the gate reads the config for itself
    with RepoDatabase(job, repo).write() as tx:
        notifier = tx.notifier
        if problems or notifier.has_commented(number, _KEY):
            notifier.comment(
                number, _KEY, notifier.replies(number).config_problems(problems), Priority.CHATTER
            )
    return None


def _new_problems(git: RepoGit, github: RepoClient, number: int) -> list[Problem]:
    touched = github.files_under(number, ".github/")
    if not touched:
        return []
    head = git.fetch([pull_ref(number)]).get(pull_ref(number))
    return (
        [problem for problem in config_at(git.mirror, head).problems if problem.file in touched]
        if head
        else []
    )
