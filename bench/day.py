"""Plays a day at PyTorch's scale on an injected clock, and counts the bot's calls and writes by the hour."""

import argparse
import gc
import os
import re
import statistics
import sys
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from scale.stepped import Stepped, stepped_bot
from scale.workday import LANDINGS, NEW, PUSHES, Push, Workday
from stackland.core.jobs import JobKind
from stackland.store.status import gauges

SECTION = re.compile(r"<summary><b>([A-Z ]+)</b>")
FAILED_JOB = re.compile(r"^- \[`\w+ / ([^`]+)`\]", re.M)
STACK_ROW = re.compile(r"^\| \**#(\d+).*: ([a-z ]+) \|$", re.M)
SOON_ENOUGH_SECONDS = 60


def busiest(times: Iterable[datetime], span: timedelta = timedelta(hours=1)) -> int:
    """The most in any such span, wherever it starts."""
    ordered = sorted(times)
    return max((bisect_left(ordered, at + span) - index for index, at in enumerate(ordered)), default=0)


def report_limits(bot: Stepped, day: Workday) -> Iterator[str]:
    calls = bot.api_calls()
    charged = [turn.at for turn, call in calls if call.status != 304]
    # Only the outbox sends mutations, and a token is not content.
    writes = [
        turn.at
        for turn, call in calls
        if (turn.kind is JobKind.OUTBOX if call.kind == "graphql" else call.method != "GET")
        and not call.path.endswith("/access_tokens")
    ]
    rows = [
        ("Pushes", [push.pushed_at for push in day.pushes], None),
        ("Landings", [at for m in day.merges if (at := day.landed_at.get(m.stack.numbers[-1]))], None),
        ("REST and GraphQL calls, 304s included", [turn.at for turn, _ in calls], 5000),
        ("The same without 304s, which GitHub does not charge", charged, 5000),
        ("Content writes, every edit included", writes, 500),
        ("The resync's calls, 304s included", [t.at for t, _ in calls if t.kind is JobKind.RESYNC], 1000),
    ]
    print("| | In all | Busiest hour | Limit |\n|---|--:|--:|--:|")
    for name, times, limit in rows:
        print(f"| {name} | {len(times):,} | {busiest(times):,} | {f'{limit:,}' if limit else ''} |")
        if limit and busiest(times) > limit:
            yield f"{name}: over the limit"
    print(f"\nThe busiest minute had {busiest(writes, timedelta(minutes=1))} writes (limit: 80).")
    by_job = Counter(turn.kind for turn, _ in calls)
    print("Calls by job:", ", ".join(f"{kind} {count:,}" for kind, count in by_job.most_common()))
    by_job = Counter(turn.kind for turn in bot.turns)
    print("Runs by job:", ", ".join(f"{kind} {count:,}" for kind, count in by_job.most_common()))
    if refused := sum(call.status in (403, 429) for _, call in calls):
        yield f"{refused} calls were refused"


def sections(body: str) -> dict[str, str]:
    """The section that each failed job is shown in."""
    parts = SECTION.split(body)
    return {
        job: name
        for name, text in zip(parts[1::2], parts[2::2], strict=True)
        for job in FAILED_JOB.findall(text)
    }


def shows_the_end(body: str, push: Push) -> bool:
    return (
        push.head in body
        and not re.search("Pending|No Checks Yet", body)
        and sections(body).keys() == push.failures.keys()
    )


def delays(day: Workday) -> dict[str, list[tuple[datetime, datetime | None]]]:
    """For each kind of news, when it arose and when it was told."""
    found: dict[str, list[tuple[datetime, datetime | None]]] = {}

    def note(name: str, since: datetime, told: Iterable[datetime | None]) -> None:
        found.setdefault(name, []).append((since, next((at for at in told if at and at >= since), None)))

    ended = {push.number: push.ended_at for push in day.pushes}
    for merge in day.merges:
        numbers = merge.stack.numbers
        note("`merge` to its first reply", merge.asked_at, (at for at, _ in day.replies.get(numbers[-1], ())))
        ready = max(merge.asked_at, *(ended[number] for number in numbers))
        note("Ready to land, to the push", ready, [day.landed_at.get(numbers[-1])])
        for number in (number for number in numbers if number in day.landed_at):
            note("Landing to its reply and closing", day.landed_at[number], [day.closed_at.get(number)])
    for push in day.pushes:
        shown = [(at, body) for at, body in day.summaries.get(push.number, ()) if push.head in body]
        if push.failed_at:
            first = min(push.failed_at.values())
            note("First failure to the summary", first, (at for at, body in shown if sections(body)))
        note("Push to its summary", push.pushed_at, (at for at, _ in shown))
        note(
            "Last job to the summary", push.ended_at, (at for at, body in shown if shows_the_end(body, push))
        )
    return found


def report_delays(day: Workday) -> Iterator[str]:
    print("\n| Simulated seconds | Cases | Median | 99th percentile | Worst |\n|---|--:|--:|--:|--:|")
    for name, cases in delays(day).items():
        seconds = sorted((told - since).total_seconds() for since, told in cases if told)
        if len(seconds) < len(cases):
            yield f"{name}: {len(cases) - len(seconds)} never came"
        if seconds:
            median, high = statistics.median(seconds), seconds[len(seconds) * 99 // 100]
            print(f"| {name} | {len(cases)} | {median:.0f} | {high:.0f} | {seconds[-1]:.0f} |")
            if seconds[-1] > SOON_ENOUGH_SECONDS:
                yield f"{name}: {sum(s > SOON_ENOUGH_SECONDS for s in seconds)} took over a minute"


def health(push: Push) -> str:
    if NEW in push.failures.values():
        return "failing"
    return "unrelated failures only" if push.failures else "passing"


def check_the_end(bot: Stepped, day: Workday) -> Iterator[str]:
    wanted = sorted(number for merge in day.merges for number in merge.stack.numbers)
    if (landed := sorted(bot.site.landed())) != wanted:
        yield f"the trunk's landings differ from those asked for in {sorted({*landed} ^ {*wanted})}"
    last = {push.number: push for push in day.pushes}
    for number, push in last.items():
        _, body = day.summaries.get(number, [(None, "")])[-1]
        rows = {int(other): shown for other, shown in STACK_ROW.findall(body)}
        if not shows_the_end(body, push) or sections(body) != push.failures:
            yield f"#{number}'s summary ends with {sections(body)}, not {push.failures}"
        elif number not in landed and rows != {other: health(last[other]) for other in rows}:
            yield f"#{number}'s summary ends with a stale stack: {rows}"
    with bot.database.read() as tx:
        if unsent := gauges.backlogs(tx)["outbox"].size:
            yield f"{unsent} writes are unsent"
    failing = sum(bool(push.failures) for push in day.pushes)
    print(
        f"\n{bot.delivered:,} webhooks. {failing} pushes had failures. "
        f"{len(day.merges)} merges landed {len(landed)} pull requests. {len(last)} summaries were checked."
    )


def around_the_peak(hours: int) -> range:
    start = min(max(PUSHES.index(max(PUSHES)) - hours * 2 // 3, 0), 24 - hours)
    return range(start, start + hours)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24, help="play only so many, around the busiest")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    if not 1 <= options.hours <= len(LANDINGS):
        parser.error("--hours must be from 1 to 24")

    gc.set_threshold(100_000)  # the sandbox keeps the whole day in memory
    started, told = time.monotonic(), None
    with stepped_bot(datetime.now(UTC).replace(microsecond=0)) as (bot, _):
        day = Workday(bot, around_the_peak(options.hours), options.seed)
        for hour in day.play():
            if told != (told := hour // 1):
                print(f"Hour {told:.0f}, after {time.monotonic() - started:.0f} s", file=sys.stderr)
        problems = [*report_limits(bot, day), *report_delays(day), *check_the_end(bot, day), *bot.faults()]
    cpu = sum(os.times()[:4])
    print(f"\nTook {time.monotonic() - started:.0f} s, and {cpu:.0f} s of CPU time.", file=sys.stderr)
    if problems:
        sys.exit("\n".join(f"Missed: {each}" for each in problems))


if __name__ == "__main__":
    main()
