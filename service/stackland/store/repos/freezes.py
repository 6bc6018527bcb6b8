"""The open `ci: sev` issues. One that is also labelled `merge blocking` freezes merging."""

from collections.abc import Mapping
from dataclasses import asdict

from stackland.core.repos.freezes import Sev
from stackland.store.db import changes
from stackland.store.db.database import Tx
from stackland.store.schema.tables import sevs


def open_sevs(tx: Tx, repo_id: int) -> list[Sev]:
    rows = tx.run(sevs.select().where(sevs.c.repo_id == repo_id).order_by(sevs.c.issue))
    return [Sev(row.issue, row.title, row.blocking) for row in rows]


def set_sevs(tx: Tx, repo_id: int, by_issue: Mapping[int, Sev | None]) -> bool:
    """Whether anything changed."""
    known = {sev.issue: sev for sev in open_sevs(tx, repo_id)}
    changed = {issue: sev for issue, sev in by_issue.items() if known.get(issue) != sev}
    for issue, sev in changed.items():
        tx.run(sevs.delete().where(sevs.c.repo_id == repo_id, sevs.c.issue == issue))
        tx.changed.add(changes.repository(repo_id))
        if sev:
            tx.run(sevs.insert().values(repo_id=repo_id, **asdict(sev)))
    return bool(changed)
