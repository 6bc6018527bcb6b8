"""When queued requests will land, from how long green candidates took before. It supposes that runs pass."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import median_low

from stackland.core.blockers import Effect
from stackland.core.queue.model import Result
from stackland.core.queue.records import QueueCandidate
from stackland.core.status.eta import finish_time

# A green candidate that is still there after this is being held back, for nobody knows how long.
_LANDS_WITHIN = timedelta(minutes=1)


def typical_run(recorded: Sequence[float]) -> timedelta | None:
    return timedelta(seconds=median_low(recorded)) if recorded else None


def is_overdue(candidate: QueueCandidate) -> bool:
    """A required check should have started, so waiting alone will not end it."""
    return candidate.result is Result.RUNNING and any(b.effect is Effect.OVERDUE for b in candidate.blockers)


def result_time(candidate: QueueCandidate, recorded: Sequence[float], now: datetime) -> datetime | None:
    if candidate.ending or candidate.result is not Result.RUNNING or is_overdue(candidate):
        return None
    return finish_time(candidate.created_at, recorded, now)


def landing_time(candidate: QueueCandidate, recorded: Sequence[float], now: datetime) -> datetime | None:
    if not candidate.current or candidate.ending:
        return None
    if candidate.result is Result.GREEN:
        return now if now < (candidate.decided_at or now) + _LANDS_WITHIN else None
    return None if candidate.apart else result_time(candidate, recorded, now)


def earliest_from_waiting(
    busy: Sequence[QueueCandidate], slots: int, recorded: Sequence[float], now: datetime
) -> datetime | None:
    """One run after the next slot comes free. It is only a bound, since the planner picks who gets it."""
    if (run := typical_run(recorded)) is None:
        return None
    ends = [result_time(candidate, recorded, now) or now for candidate in busy]
    return (min(ends, default=now) if len(busy) >= slots else now) + run
