"""Every command and decision on a pull request, for its page."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from stackland.store.db import changes
from stackland.store.db.database import Tx
from stackland.store.schema.tables import timeline


class EventKind(StrEnum):
    COMMAND = "command"
    WAITING = "waiting"
    LANDED = "landed"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    DONE = "done"  # any other command's result
    DRY_RUN = "dry run"  # a write that was held back


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    text: str  # Markdown
    at: datetime
    actor: str | None = None  # None: the bot
    url: str | None = None


def add(tx: Tx, repo_id: int, number: int, event: Event) -> None:
    tx.run(timeline.insert(), [{**asdict(event), "repo_id": repo_id, "pull": number}])
    tx.changed.add(changes.pull(repo_id, number))


def of_pull(tx: Tx, repo_id: int, number: int, limit: int, offset: int = 0) -> list[Event]:
    """Newest first."""
    query = timeline.select().where(timeline.c.repo_id == repo_id, timeline.c.pull == number)
    rows = tx.run(query.order_by(timeline.c.id.desc()).limit(limit).offset(offset))
    return [Event(EventKind(row.kind), row.text, row.at, row.actor, row.url) for row in rows]
