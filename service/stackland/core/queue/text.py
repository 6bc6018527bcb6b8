"""What the queue tells a request."""

from collections.abc import Sequence
from dataclasses import replace

from stackland.core.blockers import Blocker, Effect, Gate
from stackland.core.queue.model import Result
from stackland.core.queue.records import QueueCandidate, QueueEntry, pulls_of
from stackland.core.text.markdown import code, listing

_MOST_NAMED = 30
_MOST_LANDED_SINCE = 10


def in_the_queue(pull: int) -> Blocker:
    return Blocker(Gate.QUEUE, pull, "It is in the merge queue.", effect=Effect.PENDING)


def being_tested(candidate: QueueCandidate, entry: int) -> str:
    others = pulls_of([part for part in candidate.unlanded if part.entry != entry])
    how = "apart from the rest, " if candidate.apart else ""
    company = f"with {_named(others)}" if others else "alone"
    return f"It is being tested {how}as {candidate.sha}, {company}."


def whereabouts(entry: QueueEntry, entries: Sequence[QueueEntry], live: Sequence[QueueCandidate]) -> str:
    ordered = sorted(entries, key=lambda other: not other.priority)
    place = f"It is number {ordered.index(entry) + 1} of {len(ordered)} in the merge queue."
    mine = [c for c in live if any(part.entry == entry.id for part in c.implicated)]
    if blamed := next((c for c in mine if c.culprit == entry.id), None):
        return f"{place} It failed in {blamed.sha}, and is refused if the requests before it there land."
    if green := next((c for c in mine if c.result is Result.GREEN and c.current), None):
        return f"{place} It has passed as {green.sha}, which is waiting to land."
    if running := next((c for c in mine if c.result in (Result.RUNNING, Result.SEARCHING)), None):
        unpushed = running.pushed_at is None and running.blockers
        return f"{place} {running.blockers[0].reason if unpushed else being_tested(running, entry.id)}"
    if red := next((c for c in mine if c.result is Result.RED and c.culprit is None), None):
        return f"{place} It was in {red.sha}, which failed, and the cause is being sought."
    if rivals := [other.pull for other in entries if other.id in entry.clashes]:
        return f"{place} It cannot be tested together with {_named(rivals)}, and waits for its turn."
    return f"{place} It waits for a free slot."


def rejection(
    candidate: QueueCandidate, entry: QueueEntry, landed_since: Sequence[int]
) -> tuple[Blocker, ...]:
    """`landed_since` is what the trunk gained after the stack's own checks ran, oldest first."""
    others = pulls_of([part for part in candidate.implicated if part.entry != entry.id])
    trunk, sha = code(candidate.branch), candidate.implicated[-1].sha
    company = f"with {_named(others)}, which landed without it" if others else "alone"
    where = f"It was tested in the merge queue as {sha}: on {trunk} at {candidate.base}, {company}."
    if unseen := [number for number in reversed(landed_since) if number not in others]:
        where += f" Its own checks ran without {_named(unseen, _MOST_LANDED_SINCE)}."
    first, *rest = [replace(b, pull=entry.pull) for b in candidate.blockers if b.holds]
    failed = [blocker for blocker in (first, *rest) if blocker.effect is not Effect.PENDING]
    step = failed[0].next_step
    if failed[0].effect is Effect.FAILING and (others or unseen):
        step = f"Rebase onto {trunk}, so that its own checks run with those changes."
    lead = replace(failed[0], gate=Gate.QUEUE, next_step=f"{where} {step}".strip(), effect=Effect.REFUSES)
    timed_out = failed[0].gate is Gate.DEADLINE
    return (lead, *(rest if timed_out else failed[1:]))


def _named(numbers: Sequence[int], most: int = _MOST_NAMED) -> str:
    return listing([f"#{number}" for number in numbers], most)
