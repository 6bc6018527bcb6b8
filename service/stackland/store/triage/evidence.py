"""What was read from each failed check's log or output, and the DISABLED and UNSTABLE issues."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter

from stackland.core.triage.evidence import Evidence
from stackland.core.triage.names import CiIssue
from stackland.store.db.database import Tx
from stackland.store.schema.tables import ci_issues as issues
from stackland.store.schema.tables import evidence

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


def ci_issues(tx: Tx, repo_id: int) -> list[CiIssue]:
    rows = tx.run(issues.select().where(issues.c.repo_id == repo_id).order_by(issues.c.issue))
    return [CiIssue(row.issue, row.kind, row.subject, tuple(row.platforms)) for row in rows]


def set_ci_issues(tx: Tx, repo_id: int, by_number: Mapping[int, CiIssue | None]) -> bool:
    """Whether anything changed. None stands for an issue that no longer counts."""
    known = {issue.number: issue for issue in ci_issues(tx, repo_id)}
    changed = {number: issue for number, issue in by_number.items() if known.get(number) != issue}
    for number, issue in changed.items():
        tx.run(issues.delete().where(issues.c.repo_id == repo_id, issues.c.issue == number))
        if issue:
            values = {"kind": issue.kind, "subject": issue.subject, "platforms": issue.platforms}
            tx.run(issues.insert().values(repo_id=repo_id, issue=number, **values))
    return bool(changed)
