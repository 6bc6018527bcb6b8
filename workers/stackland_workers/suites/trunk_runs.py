"""Runs the suites on the trunk's tip."""

from stackland.core.config import Suite
from stackland.core.repos.commits import Change
from stackland.core.suites.runs import RunState, SuiteRun, Target
from stackland.core.suites.selection import config_digest, is_touched
from stackland.store.suites import suite_runs
from stackland_workers.repos.workspace import Workspace
from stackland_workers.suites.lifecycle import Lifecycle


def run_suites_on_trunk(workspace: Workspace, tip: str) -> None:
    config, job, repo = workspace.config_at(tip), workspace.run, workspace.stored
    if config.problems:
        return
    with job.read() as tx:
        last = {
            suite.name: suite_runs.history(tx, repo.id, None, suite.name, 1) for suite in config.bot.suites
        }
    due = [suite for suite in config.bot.suites if _is_due(workspace, suite, tip, last[suite.name])]
    if not due:
        return
    target = Target(tip, workspace.mirror.commit(tip).tree)
    with job.write() as tx:
        life, names = Lifecycle(tx, repo, job.runtime.settings), {suite.name for suite in due}
        for run in suite_runs.live(tx, repo.id):
            # One that has started goes on, or a busy trunk would never get a result.
            if run.on_trunk and run.suite.name in names and run.state is RunState.WAITING:
                life.cancel(run, f"{tip} was pushed after it.")
        for suite in due:
            life.ensure(target, suite)


def _is_due(workspace: Workspace, suite: Suite, tip: str, last: list[SuiteRun]) -> bool:
    if last and last[0].sha == tip:
        return False
    if (
        not last
        or last[0].digest != config_digest(suite)
        or not workspace.mirror.objects.has_commit(last[0].sha)
    ):
        return True
    return is_touched(suite, workspace.mirror.changed_paths(Change(last[0].sha, tip)))
