"""Compares the tests that a pull request's run ran with those of the trunk's run."""

from stackland.core.suites.runs import SuiteRun
from stackland.core.suites.stopped import Stopped, stopped_of
from stackland.store.db.database import Tx
from stackland.store.repos.repos import StoredRepo
from stackland.store.repos.trunk import TrunkIndex
from stackland.store.suites import results, suite_runs


def stopped_tests(tx: Tx, repo: StoredRepo, run: SuiteRun) -> Stopped | None:
    """Since the last complete run on the trunk, up to the merge base."""
    if run.pull is None or run.base is None or not run.is_complete:
        return None
    trunks = suite_runs.latest(tx, repo.id, None, run.base).get(run.suite.name)
    if not (trunks and trunks.is_complete):
        position = TrunkIndex(repo.id, repo.default_branch).positions(tx, [run.base]).get(run.base)
        if position is None:
            return None
        trunks = suite_runs.on_trunk_at(tx, repo, run.suite.name, position, complete=True)
    if trunks is None:
        return None
    tests = results.run_only_in(tx, trunks.reused_from or trunks.id, run.reused_from or run.id)
    return stopped_of(trunks.sha, tests)
