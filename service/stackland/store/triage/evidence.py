"""What was read from each failed check's log or output, and the issues that mark tests and jobs."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime

from pydantic import TypeAdapter

from stackland.core.triage.evidence import Evidence
from stackland.core.triage.names import Mark
from stackland.store.db.database import Tx
from stackland.store.schema.tables import evidence, marks

_EVIDENCE = TypeAdapter(Evidence)


@dataclass(frozen=True, slots=True)
class Stored:
    found: Evidence
    attempts: int = 1
    retry_at: datetime | None = None  # set while a missing log may still turn up


def get(tx: Tx, repo_id: int, keys: Collection[str]) -> dict[str, Stored]:
    rows = tx.run(evidence.select().where(evidence.c.repo_id == repo_id, evidence.c.check_key.in_(keys)))
    return {
        row.check_key: Stored(_EVIDENCE.validate_python(row.found), row.attempts, row.retry_at)
        for row in rows
    }


def put(tx: Tx, repo_id: int, key: str, stored: Stored) -> None:
    found = _EVIDENCE.dump_python(stored.found, mode="json")
    values = {"found": found, "attempts": stored.attempts, "retry_at": stored.retry_at, "read_at": tx.now}
    insert = tx.upsert(evidence).values(repo_id=repo_id, check_key=key, **values)
    tx.run(insert.on_conflict_do_update(index_elements=evidence.primary_key, set_=values))


def open_marks(tx: Tx, repo_id: int) -> list[Mark]:
    rows = tx.run(marks.select().where(marks.c.repo_id == repo_id).order_by(marks.c.issue))
    return [Mark(row.issue, row.kind, row.subject, tuple(row.platforms)) for row in rows]


def set_marks(tx: Tx, repo_id: int, by_issue: Mapping[int, Mark | None]) -> bool:
    """Whether anything changed."""
    known = {mark.issue: mark for mark in open_marks(tx, repo_id)}
    changed = {issue: mark for issue, mark in by_issue.items() if known.get(issue) != mark}
    for issue, mark in changed.items():
        tx.run(marks.delete().where(marks.c.repo_id == repo_id, marks.c.issue == issue))
        if mark:
            tx.run(marks.insert().values(repo_id=repo_id, **asdict(mark)))
    return bool(changed)
