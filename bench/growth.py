"""Measures what each kind of event costs the bot, and its memory, with few and with ten times the rows."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rig import wait_for
from scale.cpu import CpuTime
from scale.filling import count_rows, fill
from scale.site import JOBS, Site
from scale.stepped import Stepped, stepped_bot
from stackland.core.jobs import Job, JobKind
from stackland.store.jobs import jobs
from stackland.store.schema import tables
from stackland_sandbox.demo.bot import running_bot
from summary import pytest_log

OPEN_PULLS, WAITING_REQUESTS, TRUNK_COMMITS = 100, 3, 250
STEPS_PER_TICK = 10
# The larger case takes more commands and writes to set up. The limits on both look back an hour.
QUIET = timedelta(minutes=65)
# Counts are exact, so they get little room. CPU time differs from run to run.
FLAT_COUNT, FLAT_TIME, FLAT_MEMORY = 1.2, 1.5, 1.1


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    git_ms: float
    queries: float
    steps: float
    calls: float
    server_ms: float


COLUMNS = ("CPU ms", "Git's CPU ms", "Queries", "SQLite's steps", "API calls", "The git server's CPU ms")
# The last is GitHub's to bear, and is only shown.
ROOM = (FLAT_TIME, FLAT_TIME, FLAT_COUNT, FLAT_COUNT, FLAT_COUNT, None)


class Meter:
    def __init__(self, bot: Stepped) -> None:
        self._bot, self._queries, self._steps = bot, 0, 0
        sa.event.listen(bot.database.engine, "before_cursor_execute", self._count)

    def _count(self, _: object, cursor: Any, *__: object) -> None:
        self._queries += 1
        cursor.connection.set_progress_handler(self._tick, STEPS_PER_TICK)

    def _tick(self) -> None:
        self._steps += STEPS_PER_TICK

    def of(self, act: Callable[[], object]) -> Cost:
        """All that follows from the act within five seconds."""
        act()
        began, cpu, self._queries, self._steps = time.monotonic(), CpuTime(), 0, 0
        with cpu.counting():
            self._bot.wait(5)
        calls = len(self._bot.api_calls(began))
        return Cost(cpu.own * 1000, cpu.git * 1000, self._queries, self._steps, calls, cpu.git_server * 1000)


def one_of_each(
    site: Site, settle: Callable[[], None], take: Callable[[str, Callable[[], object]], None]
) -> None:
    stack = site.new_stack(1)
    take("Push", lambda: site.push(stack, site.tip()))
    ci = site.start_ci(stack.heads[0])
    settle()
    take("Passing check", lambda: site.end_job(ci, JOBS[0]))
    take("Failing check", lambda: site.end_job(ci, JOBS[1], pytest_log("growth")))
    ready = site.new_stack(1)
    site.push(ready, site.tip())
    site.end_job(site.start_ci(ready.heads[0], JOBS[:1]), JOBS[0])
    site.approve(ready)
    settle()
    take("`status`", lambda: site.comment(ready.numbers[0], "@bot status"))
    take("`merge`, which lands", lambda: site.comment(ready.numbers[0], "@bot merge"))
    take("Trunk push", site.push_to_trunk)


def hold_timers(bot: Stepped, span: timedelta = timedelta(hours=1)) -> None:
    """What comes round by the clock is no part of an event's cost."""
    with bot.database.write() as tx:
        tx.run(tables.jobs.delete())
        tx.run(tables.requests.update().where(tables.requests.c.due_at > tx.now).values(due_at=tx.now + span))


def resync(bot: Stepped) -> None:
    with bot.database.write() as tx:
        jobs.schedule(tx, Job(JobKind.RESYNC, tx.run(sa.select(tables.repositories.c.id)).scalar_one()))


def peak_memory(bot: Stepped, interception: ExitStack) -> float:
    """In MB, of a real `stackland serve` on the same data, through the same events."""
    site, hooks = bot.site, bot.site.sandbox.webhooks
    interception.close()
    bot.clock.now = None

    def quiet() -> bool:
        with bot.database.read() as tx:
            return hooks.idle() and not jobs.busy(tx) and hooks.idle()

    def settle() -> None:
        wait_for("the bot to settle", quiet, pause=0.05)

    def take(_: str, act: Callable[[], object]) -> None:
        act()
        settle()

    with running_bot(site.sandbox.info, bot.runtime.settings.data_dir.parent / "bot.log") as process:
        settle()
        one_of_each(site, settle, take)
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


@dataclass(frozen=True)
class Result:
    rows: int
    costs: dict[str, Cost]
    memory: float
    problems: list[str]


def measure(times: int, rounds: int) -> Result:
    # In the past, since the last part runs on the real clock.
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=45) - QUIET
    with stepped_bot(start, TRUNK_COMMITS * times) as (bot, interception):
        fill(bot, OPEN_PULLS * times, WAITING_REQUESTS * times)
        hold_timers(bot, QUIET)
        bot.wait(QUIET.total_seconds() - 60)
        rows, meter, landed = count_rows(bot), Meter(bot), len(bot.site.landed())
        taken: dict[str, list[Cost]] = {}

        def take(name: str, act: Callable[[], object]) -> None:
            hold_timers(bot)
            taken.setdefault(name, []).append(meter.of(act))

        for _ in range(rounds):
            one_of_each(bot.site, lambda: bot.wait(30), take)
            hold_timers(bot)
            bot.wait(20)
            resync(bot)
            bot.settle()
            take("Idle resync", lambda: resync(bot))
        problems = bot.faults()
        if len(bot.site.landed()) != landed + rounds:
            problems.append("a merge did not land")
        costs = {
            name: Cost(*map(statistics.median_low, zip(*map(astuple, each), strict=True)))
            for name, each in taken.items()
        }
        return Result(rows, costs, peak_memory(bot, interception), problems)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of each event; the median is shown")
    options = parser.parse_args()
    if not 1 <= options.rounds <= 15:
        parser.error("--rounds must be from 1 to 15")

    started = time.monotonic()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = pool.map(measure, (1, 10), (options.rounds, options.rounds))
    problems = small.problems + large.problems
    print(
        f"From {OPEN_PULLS} open pull requests, {WAITING_REQUESTS} waiting requests and {small.rows:,} rows "
        f"to {OPEN_PULLS * 10:,}, {WAITING_REQUESTS * 10} and {large.rows:,}.\n\n"
        f"| Event | {' | '.join(COLUMNS)} |\n|---" + "|--:" * len(COLUMNS) + "|"
    )
    for name, cost in small.costs.items():
        pairs = list(zip(astuple(cost), astuple(large.costs[name]), strict=True))
        print(f"| {name} | " + " | ".join(f"{few:,.0f} → {many:,.0f}" for few, many in pairs) + " |")
        problems += [
            f"{name}: {column} grew from {few:,.0f} to {many:,.0f}"
            for column, room, (few, many) in zip(COLUMNS, ROOM, pairs, strict=True)
            if room and many > few * room
        ]
    print(f"\nPeak memory of `stackland serve`: {small.memory:.0f} → {large.memory:.0f} MB.")
    if large.memory > small.memory * FLAT_MEMORY:
        problems.append("the memory grew")
    print(f"\nTook {time.monotonic() - started:.0f} s.", file=sys.stderr)
    if problems:
        sys.exit("\n".join(f"Missed: {each}" for each in problems))


if __name__ == "__main__":
    main()
