"""The verdicts on each pull request's head and on each candidate of the merge queue."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from stackland.core.queue.records import QueueCandidate
from stackland.core.triage.verdicts import Verdict, Verdicts
from stackland.store.db import changes
from stackland.store.db.database import Tx
from stackland.store.schema.tables import verdicts

_column = verdicts.c
_BY_CHECK: TypeAdapter[Mapping[str, Verdict]] = TypeAdapter(Mapping[str, Verdict])


def of_pulls(tx: Tx, repo_id: int, heads: Mapping[int, str]) -> dict[int, Verdicts]:
    """By number. Those on any other head of a pull request do not count."""
    rows = tx.run(verdicts.select().where(_column.repo_id == repo_id, _column.pull.in_(heads)))
    found = {row.pull: _verdicts(row) for row in rows if row.sha == heads[row.pull]}
    return dict.fromkeys(heads, Verdicts()) | found


def of_candidates(tx: Tx, ids: Collection[int]) -> dict[int, Verdicts]:
    rows = tx.run(verdicts.select().where(_column.candidate_id.in_(ids)))
    return dict.fromkeys(ids, Verdicts()) | {row.candidate_id: _verdicts(row) for row in rows}


def of_candidate(tx: Tx, candidate_id: int) -> Verdicts:
    return of_candidates(tx, [candidate_id])[candidate_id]


def save_for_pull(tx: Tx, repo_id: int, number: int, head: str, by_check: Mapping[str, Verdict]) -> None:
    _save(tx, {"repo_id": repo_id, "pull": number}, head, by_check)
    tx.changed.add(changes.pull(repo_id, number))


def save_for_candidate(
    tx: Tx, repo_id: int, candidate: QueueCandidate, by_check: Mapping[str, Verdict]
) -> None:
    _save(tx, {"candidate_id": candidate.id, "repo_id": repo_id}, candidate.sha, by_check)
    tx.changed.add(changes.queue(repo_id))


def expire(tx: Tx, candidate_ids: Collection[int]) -> None:
    """Their checks have to be read and judged afresh. Until then the pages show the old verdicts."""
    tx.run(verdicts.update().where(_column.candidate_id.in_(candidate_ids)).values(judged_at=None))


def _save(tx: Tx, owner: Mapping[str, int], sha: str, by_check: Mapping[str, Verdict]) -> None:
    values = {"sha": sha, "by_check": _BY_CHECK.dump_python(by_check, mode="json"), "judged_at": tx.now}
    insert = tx.upsert(verdicts).values({**owner, **values, "revision": 1})
    newer = {**values, "revision": _column.revision + 1}
    tx.run(insert.on_conflict_do_update(index_elements=list(owner), set_=newer))


def _verdicts(row: sa.Row[Any]) -> Verdicts:
    return Verdicts(_BY_CHECK.validate_python(row.by_check), row.judged_at, row.revision)
