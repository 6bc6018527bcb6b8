"""The trunk as the status site shows it: its commits, the audit record, and the figures for trends."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from stackland.core.merge.requests import RequestState
from stackland.core.repos.history import TrunkCommit
from stackland.core.status.rollup import Status
from stackland.core.status.trends import Judged, Merge
from stackland.core.suites.runs import RED, RunState
from stackland.store.db.database import Tx
from stackland.store.merge.candidates import CandidateState
from stackland.store.repos.repos import StoredRepo
from stackland.store.repos.trunk import commit_from
from stackland.store.schema.site_tables import rollups
from stackland.store.schema.suite_tables import suite_runs
from stackland.store.schema.tables import audit, candidates, pulls, requests, trunk_commits
from stackland.store.suites.suite_runs import is_trunks

_commit = trunk_commits.c
_LONGEST_RUN = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Record:
    id: int
    action: str
    pull: int
    title: str | None
    sha: str
    actor: str
    reason: str
    skipped: list[str]
    at: datetime
    command_url: str | None
    base: str | None  # the trunk before its push
    tip: str | None  # and after


def commits(tx: Tx, repo: StoredRepo, offset: int, limit: int) -> list[TrunkCommit]:
    """Newest first."""
    query = trunk_commits.select().where(_on_trunk(repo)).order_by(_commit.position.desc())
    return [commit_from(row) for row in tx.run(query.offset(offset).limit(limit))]


def commit(tx: Tx, repo: StoredRepo, sha: str) -> TrunkCommit | None:
    row = tx.run(trunk_commits.select().where(_on_trunk(repo), _commit.sha == sha)).first()
    return commit_from(row) if row else None


def landings_and_reverts(
    tx: Tx, repo: StoredRepo, numbers: Collection[int], branch: str | None = None
) -> list[TrunkCommit]:
    """The landings of these pull requests, and every revert since the first of them."""
    query = trunk_commits.select().where(_on_trunk(repo, branch))
    found = [commit_from(row) for row in tx.run(query.where(_commit.lands.in_(numbers)))]
    first = min((commit.position for commit in found), default=2**31 - 1)
    return found + reverts_after(tx, repo, first, branch)


def reverts_after(tx: Tx, repo: StoredRepo, position: int, branch: str | None = None) -> list[TrunkCommit]:
    later = _commit.is_revert == sa.true(), _commit.position > position
    return [commit_from(row) for row in tx.run(trunk_commits.select().where(_on_trunk(repo, branch), *later))]


def records(tx: Tx, repo_id: int, action: str | None, offset: int, limit: int) -> list[Record]:
    """Newest first."""
    ids = sa.select(audit.c.id).where(audit.c.repo_id == repo_id)
    ids = ids.where(audit.c.action == action) if action else ids
    return _records(tx, audit.c.id.in_(ids.order_by(audit.c.id.desc()).offset(offset).limit(limit)))


def records_of(tx: Tx, repo_id: int, numbers: Collection[int]) -> dict[str, Record]:
    """By commit."""
    found = _records(tx, (audit.c.repo_id == repo_id) & audit.c.pull.in_(numbers))
    return {record.sha: record for record in found}


def merges(tx: Tx, repo_id: int, since: datetime, until: datetime) -> list[Merge]:
    query = sa.select(
        _epoch(requests.c.ended_at), _epoch(requests.c.commanded_at), requests.c.force_reason.is_not(None)
    ).where(
        requests.c.repo_id == repo_id,
        requests.c.state == RequestState.LANDED,
        requests.c.ended_at.between(since, until),
    )
    return [(ended, ended - asked, forced) for ended, asked, forced in tx.rows(query)]


def has_commit_before(tx: Tx, repo: StoredRepo, moment: datetime) -> bool:
    query = sa.select(_commit.committed_at).where(_on_trunk(repo), _commit.committed_at < moment)
    return tx.run(query.limit(1)).first() is not None


def judged(tx: Tx, repo: StoredRepo, since: datetime, until: datetime) -> list[Judged]:
    """The commits on which something has failed, or all has passed."""
    run = suite_runs.c
    ours = sa.select(run.sha, run.name, run.state).where(
        run.repo_id == repo.id, is_trunks(suite_runs), run.ended_at.between(since, until + _LONGEST_RUN)
    )
    decided = ours.where(run.state.in_((*RED, RunState.PASSED))).order_by(run.id)
    last_words = {(sha, name): state for sha, name, state in tx.rows(decided)}
    red = {sha for (sha, _), state in last_words.items() if state != RunState.PASSED}
    tested = {sha for sha, _ in last_words}
    same = (rollups.c.repo_id == _commit.repo_id) & (rollups.c.sha == _commit.sha)
    query = sa.select(_epoch(_commit.committed_at), _commit.sha, rollups.c.status).outerjoin(rollups, same)
    rows = tx.rows(query.where(_on_trunk(repo), _commit.committed_at.between(since, until)))
    return [
        (at, is_red)
        for at, sha, status in rows
        if (is_red := status == Status.FAILED or sha in red)
        or status == Status.PASSED
        or (status is None and sha in tested)
    ]


def _records(tx: Tx, condition: sa.ColumnElement[bool]) -> list[Record]:
    pushed = (candidates.c.request_id == audit.c.request_id) & (candidates.c.state == CandidateState.LANDED)
    titled = (pulls.c.repo_id == audit.c.repo_id) & (pulls.c.number == audit.c.pull)
    joined = audit.outerjoin(requests, requests.c.id == audit.c.request_id)
    query = sa.select(
        *audit.c["id", "action", "pull", "sha", "actor", "reason", "skipped", "at"],
        pulls.c.title,
        requests.c.command_url,
        candidates.c.base,
        candidates.c.landings,
    ).select_from(joined.outerjoin(candidates, pushed).outerjoin(pulls, titled))
    found = []
    for row in tx.run(query.where(condition).order_by(audit.c.id.desc())).mappings():
        values = dict(row)
        landings = values.pop("landings")
        found.append(Record(**values, tip=landings[-1]["sha"] if landings else None))
    return found


def _on_trunk(repo: StoredRepo, branch: str | None = None) -> sa.ColumnElement[bool]:
    return (_commit.repo_id == repo.id) & (_commit.branch == (branch or repo.default_branch))


def _epoch(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Thousands of datetimes take far longer to make than their sums do."""
    return sa.cast(sa.extract("epoch", column), sa.BigInteger)
