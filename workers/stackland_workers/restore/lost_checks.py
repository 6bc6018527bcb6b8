"""Ends the check runs that a restore has left running on pull requests that have landed."""

from collections.abc import Collection

from stackland.core.outbox.writes import CheckRun, Priority
from stackland.core.suites.runs import CHECK_PREFIX, check_name
from stackland.store import outbox
from stackland.store.suites import suite_runs
from stackland_workers.repos.workspace import Workspace

_SUMMARY = "The bot lost this run when its database was restored. The pull request has landed."


def end_lost_checks(workspace: Workspace, numbers: Collection[int]) -> None:
    """On an open pull request, a new run replaces them."""
    if not (numbers and workspace.repo.suite_names):
        return
    pulls = workspace.github.pulls.read(numbers, posts_since=workspace.db.now(), with_gates=True).pulls
    with workspace.db.write() as tx:
        for pull in pulls.values():
            known = set(map(check_name, suite_runs.latest(tx, tx.repo.id, pull.number, pull.head)))
            for check in pull.checks:
                is_own = check.app_id == tx.settings.app_id and check.job.startswith(CHECK_PREFIX)
                if is_own and check.conclusion is None and check.job not in known:
                    ended = CheckRun(
                        pull.head, check.job, "completed", "cancelled", "Cancelled", _SUMMARY, "", None
                    )
                    key = f"lost-check:{check.run_id}"
                    outbox.note_done(tx, tx.repo.id, pull.number, key, ended, comment_id=check.run_id)
                    tx.notifier.put(pull.number, key, ended, Priority.CHATTER, always=True)
