"""Stops a spent candidate's runs, and deletes its branch."""

import logging
import re
from dataclasses import replace
from datetime import datetime, timedelta

from stackland.core.operations.model import Move
from stackland.core.outbox.writes import CancelRun, Priority
from stackland.core.queue.model import Result
from stackland.core.queue.records import BRANCH_PREFIX, QueueCandidate
from stackland.core.suites.runs import LIVE
from stackland.git.errors import GitError
from stackland.git.mirror import PushStatus
from stackland.github.errors import Declined
from stackland.store import outbox
from stackland.store.db.database import Tx
from stackland.store.queue import queue_candidates
from stackland.store.repos.trunk import TrunkIndex
from stackland.store.suites import suite_runs
from stackland_workers.repos.workspace import Workspace, branch_ref
from stackland_workers.suites.lifecycle import Lifecycle

log = logging.getLogger(__name__)

# A push's workflows can appear after its branch is gone, and a stalled worker's push after both.
_STRAGGLERS_WITHIN = timedelta(minutes=2)
_OURS = re.compile(r".*/pr-[0-9]+-[0-9a-f]{12}")


def sweep(workspace: Workspace, candidate: QueueCandidate) -> datetime | None:
    run, repo = workspace.run, workspace.stored
    if candidate.swept_at:
        return None
    began, last_pass_at = run.now(), (candidate.pushed_at or candidate.created_at) + _STRAGGLERS_WITHIN
    with run.write() as tx:
        cancel_suites(tx, workspace, candidate)
    # What still runs on a commit that has landed is the trunk's own result.
    if not (candidate.result is Result.GREEN and _has_landed(workspace, candidate)):
        _cancel_workflows(workspace, candidate)
    delete_branches(workspace, candidate.id)
    if began < last_pass_at:
        return last_pass_at
    with run.write() as tx:
        if stored := queue_candidates.get(tx, candidate.id):
            queue_candidates.save(tx, repo.id, stored, replace(stored, swept_at=tx.now))
    return None


def cancel_suites(tx: Tx, workspace: Workspace, candidate: QueueCandidate) -> None:
    life = Lifecycle(tx, workspace.stored, workspace.run.runtime.settings)
    for run in suite_runs.of_candidates(tx, [candidate.id]):
        if run.state in LIVE:
            life.cancel(run, "The merge queue has no more use for it.")


def _has_landed(workspace: Workspace, candidate: QueueCandidate) -> bool:
    with workspace.run.read() as tx:
        return bool(TrunkIndex(workspace.stored.id, candidate.branch).positions(tx, [candidate.sha]))


def _cancel_workflows(workspace: Workspace, candidate: QueueCandidate) -> None:
    try:
        unfinished = workspace.github.ci.unfinished_runs(candidate.name, candidate.sha)
    except Declined as error:  # Actions is off, or the App may not use it
        log.warning("%s: the runs of %s cannot be listed: %s", workspace.repo.name, candidate.name, error)
        return
    with workspace.run.write() as tx:
        for run_id in unfinished:
            outbox.put(tx, workspace.stored, 0, f"cancel:{run_id}", CancelRun(run_id), Priority.REQUEST)


def delete_branches(workspace: Workspace, spent_id: int | None = None) -> None:
    """A spent one's, and any that nobody will come back for. A branch is recorded before it is pushed."""
    refs = workspace.fetch([branch_ref(f"{BRANCH_PREFIX}*")])
    with workspace.run.read() as tx:
        others = [c for c in queue_candidates.unswept(tx, workspace.stored.id) if c.id != spent_id]
    kept = {branch_ref(other.name) for other in others}
    moves = {ref: Move(sha, None) for ref, sha in refs.items() if ref not in kept and _OURS.fullmatch(ref)}
    outcome = workspace.push_all(moves) if moves else None
    if outcome and outcome.status is PushStatus.REJECTED:
        log.warning("%s: %s cannot be deleted: %r", workspace.repo.name, sorted(moves), outcome.detail)
    elif outcome and outcome.status is not PushStatus.PUSHED:
        raise GitError(outcome.detail)
