"""When a request will land, from how long its checks took before."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median_low

from stackland.core.blockers import Effect, Gate
from stackland.core.merge.requests import Request
from stackland.core.status.rollup import Tally


def finish_time(since: datetime | None, recorded: Sequence[float], now: datetime) -> datetime | None:
    """By the median of the recorded runs that lasted longer than this one has so far."""
    if since is None:
        return None
    longer = [seconds for seconds in recorded if seconds > (now - since).total_seconds()]
    return since + timedelta(seconds=median_low(longer)) if longer else None


def landing_time(
    request: Request, heads: Sequence[Tally], recorded: Mapping[str, Sequence[float]], now: datetime
) -> datetime | None:
    """None unless running checks are all that it waits for, and each of them has a record to go by."""
    if not request.blockers or not all(
        blocker.gate is Gate.CHECK and blocker.effect is Effect.PENDING for blocker in request.blockers
    ):
        return None
    # A pull request can be held by a check that has not started, of which nothing is known.
    held = {blocker.pull for blocker in request.blockers}
    if any(pull in held and not tally.since for pull, tally in zip(request.pulls, heads, strict=True)):
        return None
    ends = [
        finish_time(since, recorded.get(source, ()), now)
        for tally in heads
        for source, since in tally.since.items()
    ]
    return None if None in ends else max(filter(None, ends), default=None)
