"""When a changed summary is worth an edit. GitHub allows 500 writes an hour, for everything."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from stackland.core.backoff import backoff
from stackland.core.summary.model import Health, Summary

_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Shown:
    """What the comment says about the present head, and what it took to say it."""

    at: datetime
    text: str  # digests, as are the next two
    failures: str
    own: str  # of everything but the rest of the stack
    health: Health
    worst: int  # so far: 1 for an excused failure, 2 for one that blocks
    edits: int = 1
    finals: int = 0


def after_edit(shown: Shown | None, summary: Summary, text: str, now: datetime) -> Shown:
    failures = _digest([*((finding.check.key, finding.verdict) for finding in summary.failed), *summary.sevs])
    own = _digest([failures, [check.name for check in summary.pending], summary.health, summary.merge_base])
    fresh = Shown(now, _digest(text), failures, own, summary.health, _badness(summary))
    if shown is None:
        return replace(fresh, finals=int(summary.is_final))
    finals = shown.finals + (summary.is_final and own != shown.own)
    return replace(fresh, worst=max(fresh.worst, shown.worst), edits=shown.edits + 1, finals=finals)


def edit_time(
    shown: Shown | None, summary: Summary, text: str, *, last_result: datetime, now: datetime, short: bool
) -> datetime | None:
    """None if the edit is not worth making. `short` says that the hour's budget is running out."""
    wanted = after_edit(shown, summary, text, now)
    if shown is None or is_first_bad_news(shown, summary):
        return now
    if wanted.text == shown.text:
        return None
    news = wanted.failures != shown.failures
    if summary.is_final and wanted.own != shown.own:
        # CI that announces one job at a time looks finished after each, so each false end adds to the wait.
        quiet = backoff(2 * shown.finals, shortest=3 * _SECOND, longest=5 * _MINUTE)
        if short and shown.finals:
            return last_result + 5 * _MINUTE
        return last_result + (min(quiet, 15 * _SECOND) if news else quiet)
    if short:  # no later result brings a finished summary round again
        return now + 15 * _MINUTE if summary.is_final else None
    if news:
        return shown.at + (15 * _SECOND if shown.edits < 9 else 15 * _MINUTE)
    stack_done = all(health not in (Health.PENDING, Health.UNKNOWN) for _, health in summary.stack)
    if shown.health is Health.UNKNOWN or (summary.is_final and stack_done):
        return shown.at + 10 * _SECOND
    # Only the counts have moved.
    if shown.edits < 4:
        return shown.at + 5 * _MINUTE * shown.edits
    return shown.at + 60 * _MINUTE if shown.edits < 8 else None


def is_first_bad_news(shown: Shown | None, summary: Summary) -> bool:
    return _badness(summary) > (shown.worst if shown else 0)


def _badness(summary: Summary) -> int:
    return 2 if summary.health is Health.FAILING else int(bool(summary.failed))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
