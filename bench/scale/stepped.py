"""The bot's own jobs on an injected clock, one at a time, so that each cost has an owner."""

import itertools
import logging
import shutil
import tempfile
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from logging.handlers import BufferingHandler
from pathlib import Path

import sqlalchemy as sa
from pydantic_core import to_json

from calls import BOT
from scale.site import Hook, Site, open_site
from stackland.core.jobs import Job, JobKind
from stackland.github.app import GitHubApp
from stackland.settings import Settings
from stackland.store.db.database import Database
from stackland.store.jobs import deliveries, jobs
from stackland.store.jobs.deliveries import Delivery
from stackland.store.schema import tables
from stackland_sandbox.server import Call
from stackland_workers.app.worker import Worker
from stackland_workers.jobs.context import Runtime
from stackland_workers.jobs.queues import make_celery

_NEXT_DUE = sa.select(sa.func.min(tables.jobs.c.due_at))
_MEMORY = Path("/dev/shm")


@dataclass
class Clock:
    """With None, it tells the real time."""

    now: datetime | None

    def __call__(self) -> datetime:
        return self.now or datetime.now(UTC)


@dataclass(frozen=True)
class Turn:
    started: float  # by `time.monotonic`, like the sandbox's record
    at: datetime
    kind: JobKind


class Stepped:
    def __init__(
        self, site: Site, clock: Clock, runtime: Runtime, worker: Worker, hooks: deque[Hook]
    ) -> None:
        self.site, self.clock, self.runtime, self.database = site, clock, runtime, runtime.database
        self.turns: list[Turn] = []
        self.delivered = 0
        self.on_hook: Callable[[Hook], None] = lambda hook: None
        self.log = BufferingHandler(10_000)
        self._worker, self._hooks, self._guids = worker, hooks, itertools.count()

    def deliver(self) -> None:
        batch = []
        while self._hooks:
            event, payload = hook = self._hooks.popleft()
            self.on_hook(hook)
            batch.append(Delivery(f"{next(self._guids):012}", event, to_json(payload)))
        if batch:
            self.delivered += len(batch)
            with self.database.write(exclusive=False) as tx:
                deliveries.add(tx, batch)

    def run(self, job: Job) -> None:
        self.turns.append(Turn(time.monotonic(), self.clock(), job.kind))
        self._worker.run(job)

    def settle(self, without: JobKind | None = None) -> None:
        while True:
            self.deliver()
            with self.database.read() as tx:
                due = [job for job in jobs.ready(tx) if job.kind is not without]
            if not due:
                return
            for job in sorted(due, key=lambda job: job.kind is not JobKind.INGEST):
                self.run(job)

    def advance_to(self, moment: datetime) -> None:
        """Stops at every time that the bot has asked for."""
        while True:
            self.settle()
            with self.database.read() as tx:
                due = tx.run(_NEXT_DUE).scalar()
            self.clock.now = min(due or moment, moment)
            if due is None or due >= moment:
                return

    def wait(self, seconds: float) -> None:
        self.advance_to(self.clock() + timedelta(seconds=seconds))
        self.settle()

    def api_calls(self, since: float = 0) -> list[tuple[Turn, Call]]:
        starts = [turn.started for turn in self.turns]
        return [
            (self.turns[bisect_right(starts, call.started) - 1], call)
            for call in self.site.sandbox.calls
            if call.actor == BOT and call.kind in ("rest", "graphql") and call.started >= since
        ]

    def faults(self) -> list[str]:
        crashes = [f"the sandbox crashed: {error!r}" for error in self.site.sandbox.crashes]
        return crashes + [f"the bot logged: {self.log.format(record)}" for record in self.log.buffer]


@contextmanager
def stepped_bot(start: datetime, trunk_commits: int = 1) -> Iterator[tuple[Stepped, ExitStack]]:
    """Closing the stack lets webhooks go out over HTTP again."""
    clock = Clock(start)
    with ExitStack() as stack:
        # Nothing here measures the disk.
        where = _MEMORY if _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 2**31 else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stackland-bench-", dir=where)))
        site = stack.enter_context(open_site(folder, clock))
        interception = stack.enter_context(ExitStack())
        hooks = interception.enter_context(site.intercepting())
        site.seed(trunk_commits)
        env = site.sandbox.info["service_env"]
        settings = Settings(**{name.removeprefix("STACKLAND_").lower(): value for name, value in env.items()})
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        database = stack.enter_context(closing(Database(settings.database, clock)))
        database.migrate()
        runtime = Runtime(settings, database, stack.enter_context(closing(GitHubApp(settings, clock))))
        worker = Worker(runtime, stack.enter_context(closing(make_celery(settings))), ())
        bot = Stepped(site, clock, runtime, worker, hooks)
        logging.getLogger("stackland_workers").addHandler(bot.log)
        with database.write() as tx:
            jobs.schedule(tx, Job(JobKind.INSTALLATIONS))
            jobs.schedule(tx, Job(JobKind.PRUNE))
        bot.settle()
        yield bot, interception
