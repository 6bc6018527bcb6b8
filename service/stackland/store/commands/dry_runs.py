"""When the bot was in a dry run, so that nothing from then is carried out afterwards."""

from datetime import datetime

import sqlalchemy as sa

from stackland.store.db.database import Tx
from stackland.store.merge.candidates import CandidateState
from stackland.store.schema.suite_tables import suite_asks
from stackland.store.schema.tables import (
    candidates,
    commands,
    dry_runs,
    operations,
    outbox,
    requests,
    reruns,
    summaries,
)

_ONGOING = dry_runs.c.ended_at.is_(None)
_BEGAN = sa.select(dry_runs.c.began_at).where(_ONGOING)
_LAST_END = sa.select(sa.func.max(dry_runs.c.ended_at))


def began_at(tx: Tx) -> datetime | None:
    """None unless one is going on."""
    return tx.run(_BEGAN).scalar()


def last_end(tx: Tx) -> datetime | None:
    return tx.run(_LAST_END).scalar()


def begin(tx: Tx) -> None:
    tx.run(dry_runs.insert().values(began_at=tx.now))


def interrupted(tx: Tx, repo_id: int, began: datetime) -> list[int]:
    """The requests that were open when it began."""
    was_open = requests.c.ended_at.is_(None) | (requests.c.ended_at >= began)
    query = sa.select(requests.c.id).where(requests.c.repo_id == repo_id, requests.c.accepted_at < began)
    return list(tx.run(query.where(was_open).order_by(requests.c.id)).scalars())


def end(tx: Tx, began: datetime) -> None:
    """Drops all that it left to do, and its record of writes, which GitHub never got."""
    tx.run(dry_runs.update().where(_ONGOING).values(ended_at=tx.now))
    tx.run(outbox.delete().where(outbox.c.done_at.is_(None) | (outbox.c.created_at >= began)))
    tx.run(reruns.delete().where(reruns.c.sent_at.is_(None) | (reruns.c.sent_at >= began)))
    tx.run(suite_asks.delete())
    tx.run(summaries.update().values(shown=sa.null()))
    tx.run(operations.update().where(operations.c.ended_at.is_(None)).values(ended_at=tx.now))
    unanswered = commands.update().where(commands.c.handled_at.is_(None))
    tx.run(unanswered.values(handled_at=tx.now, handled_as="ignored"))
    pending = candidates.update().where(candidates.c.state == CandidateState.PENDING)
    tx.run(pending.values(state=CandidateState.ABANDONED, ended_at=tx.now))
