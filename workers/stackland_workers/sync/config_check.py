"""Tells a pull request that breaks the bot's config, when it is pushed rather than when it is merged."""

from datetime import datetime

from stackland.core.config import Problem
from stackland.core.outbox.writes import Priority
from stackland.github.errors import Declined
from stackland_workers.jobs.context import JobContext
from stackland_workers.outbox.notify import Notifier
from stackland_workers.repos.workspace import Workspace, pull_ref

_KEY = "config-problems"


def check_config(run: JobContext) -> datetime | None:
    repo, number = run.repo(), int(run.job.scope)
    if repo is None:
        return None
    with Workspace(run, repo) as workspace:
        try:
            problems = _new_problems(workspace, number)
        except Declined:
            return None  # only advice: the gate reads the config for itself
    with run.write() as tx:
        notifier = Notifier(tx, repo, run.runtime.settings)
        if problems or notifier.has_commented(number, _KEY):
            notifier.comment(
                number, _KEY, notifier.replies(number).config_problems(problems), Priority.CHATTER
            )
    return None


def _new_problems(workspace: Workspace, number: int) -> list[Problem]:
    touched = workspace.github.files_under(number, ".github/")
    if not touched:
        return []
    head = workspace.fetch([pull_ref(number)]).get(pull_ref(number))
    return (
        [problem for problem in workspace.config_at(head).problems if problem.file in touched] if head else []
    )
