"""The `ciflow/…` tags that the bot has pushed, or is about to."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime

from stackland.store.db.database import Tx
from stackland.store.schema.tables import ciflow_tags

_column = ciflow_tags.c


@dataclass(frozen=True, slots=True)
class Tag:
    label: str
    sha: str
    pushed_at: datetime | None = None
    obstacle: str = ""  # Markdown: why it is not pushed


def of_pull(tx: Tx, repo_id: int, number: int) -> dict[str, Tag]:
    rows = tx.run(ciflow_tags.select().where(_column.repo_id == repo_id, _column.pull == number))
    return {row.label: Tag(row.label, row.sha, row.pushed_at, row.obstacle) for row in rows}


def replace_all(tx: Tx, repo_id: int, number: int, tags: Collection[Tag]) -> None:
    tx.run(ciflow_tags.delete().where(_column.repo_id == repo_id, _column.pull == number))
    if tags:
        tx.run(ciflow_tags.insert(), [{**asdict(tag), "repo_id": repo_id, "pull": number} for tag in tags])
