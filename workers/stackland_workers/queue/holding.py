"""A green candidate waits for a request whose own gates are in doubt again, but only for a while."""

from dataclasses import replace
from datetime import timedelta

from stackland.core.blockers import Gate
from stackland.core.queue.model import Result
from stackland.core.queue.records import Exit, QueueCandidate
from stackland.store.db.database import Tx
from stackland.store.queue import queue_entries

_FOR_A_CHECK = timedelta(minutes=5)
_FOR_GITHUB = timedelta(minutes=65)  # a rate limit lasts up to an hour, and running CI again would not help


def with_hold(tx: Tx, candidate: QueueCandidate) -> QueueCandidate:
    """Takes the requests whose time is up out of the queue."""
    landable = candidate.result is Result.GREEN and candidate.current
    blockers = queue_entries.blockers(tx, [part.entry for part in candidate.unlanded]) if landable else {}
    doubts = {entry: {blocker.gate for blocker in found} - {Gate.QUEUE} for entry, found in blockers.items()}
    if not any(doubts.values()):
        return replace(candidate, held_since=None)
    since = candidate.held_since or tx.now
    patience = {
        e: _FOR_A_CHECK if Gate.CHECK in gates else _FOR_GITHUB for e, gates in doubts.items() if gates
    }
    queue_entries.end(tx, [entry for entry, most in patience.items() if tx.now >= since + most], Exit.LEFT)
    return replace(candidate, held_since=since)
