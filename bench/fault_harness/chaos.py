"""The faults. Each counts only when there is evidence that it struck."""

import random
import re
import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import redis

from stackland_sandbox.errors import ApiError
from stackland_sandbox.faults import SeenPush
from stackland_sandbox.server import Sandbox
from stackland_workers.jobs.queues import THREADS

from .cluster import Cluster
from .disk import Disk
from .evidence import Timeline
from .notifications import Notifications
from .processes import Process, wait_for
from .project import QUEUE_BRANCHES, TRUNK, Project
from .restores import Restores
from .witness import SHARD_ENDS, SHARD_STARTS

Fault = Callable[[random.Random], object]

_WRITES = [("POST", r"/issues/\d+/comments$"), ("*", "/labels"), ("PATCH", "."), ("POST", "/reactions$")]
_WAIT_FOR_A_PUSH = 20
_NO_ROOM = re.compile(r"No space left on device|Out of diskspace|disk\b.* is full")


class Chaos:
    """Three threads deal from shuffled decks, so that a fault of each deck can strike at once."""

    def __init__(
        self,
        sandbox: Sandbox,
        cluster: Cluster,
        disk: Disk,
        notifications: Notifications,
        timeline: Timeline,
        in_use: Callable[[], list[Project]],
        *,
        lease_seconds: float,
        backup: Path,
        queue: bool,
        without: Collection[str] = (),
    ) -> None:
        self.at_a_trunk: Counter[str] = Counter()  # by repository, the workers killed or paused in a push
        self._targets = (TRUNK, QUEUE_BRANCHES) if queue else (TRUNK,)
        self._notifications, self._timeline, self._disk = notifications, timeline, disk
        self._in_use, self._without = in_use, without
        self._dealers: list[Future[None]] = []
        self._restores = restores = Restores(cluster, notifications, backup, self._soon)
        self._sandbox, self._cluster, self._lease = sandbox, cluster, lease_seconds
        self._over = threading.Event()
        self._counts: Counter[str] = Counter()
        self._of_processes: dict[str, Fault] = {
            "service killed": lambda _: self._kill(cluster.service),
            "worker killed": lambda chance: self._kill(chance.choice(cluster.workers)),
            "worker killed just before a push to a trunk": partial(self._kill_before_push, TRUNK),
            "worker killed just after a push to a trunk": partial(self._kill_after_push, TRUNK),
            "lease holder paused and replaced": self._pause,
            "PostgreSQL crashed and restarted": self._restart_postgres,
            "older backup restored": restores.restore,
            "database replaced by an empty one": restores.start_empty,
            "disk filled and freed": self._fill_disk,
        }
        if queue:
            self._of_processes |= {
                "worker killed just before a candidate's push": partial(
                    self._kill_before_push, QUEUE_BRANCHES
                ),
                "worker killed just after a candidate's push": partial(self._kill_after_push, QUEUE_BRANCHES),
            }
        self._of_runners: dict[str, Fault] = {"runner killed in a shard": self._kill_runner}
        self._of_the_rest: dict[str, Fault] = {
            "Redis flushed with messages waiting": self._flush_redis,
            "mirror deleted": self._delete_mirror,
            "token refused after expiry": self._expire_tokens,
        }

    @property
    def struck(self) -> dict[str, int]:
        hooks, calls = self._sandbox.webhooks.struck, self._sandbox.faults.struck
        names = (*self._of_processes, *self._of_runners, *self._of_the_rest)
        return {name: self._counts[name] for name in names if name not in self._without} | {
            "webhook lost": hooks["dropped"],
            "webhook repeated": hooks["repeated"],
            "webhook reordered": hooks["reordered"],
            "API call failed before acting": calls["api", False],
            "API call failed after acting": calls["api", True],
            "push failed after acting": calls["push", True],
        }

    @property
    def count(self) -> int:
        return self._counts.total() - self._counts["back up"]

    @property
    def broken(self) -> bool:
        """A fault could not be carried out. `raging` raises the cause when it ends."""
        return any(each.done() and each.exception() for each in self._dealers)

    @contextmanager
    def raging(self, seed: int, rest: float | None) -> Iterator[None]:
        """`rest` is the mean of landings between two faults of processes. None strikes each once."""
        counted_by_sandbox: dict[str, Fault] = {
            "lose": partial(self._for_a_while, self._sandbox.webhooks.drop),
            "repeat": partial(self._for_a_while, self._sandbox.webhooks.repeat),
            "reorder": partial(self._for_a_while, self._sandbox.webhooks.hold),
            "fail calls": self._fail_calls,
            "refuse calls": self._refuse_calls,
            "fail a push": self._fail_a_push,
        }
        decks = [
            (self._of_processes | {"back up": self._restores.back_up}, rest),
            (self._of_the_rest | counted_by_sandbox, rest and rest / 3),
            (self._of_runners, rest and rest * 8),
        ]
        with ThreadPoolExecutor(len(decks), "chaos") as pool:
            self._dealers = [
                pool.submit(self._deal, random.Random(f"{seed} deck {n}"), *deck)
                for n, deck in enumerate(decks)
            ]
            try:
                yield
            finally:
                self._over.set()
        for dealer in self._dealers:
            dealer.result()

    def _deal(self, chance: random.Random, deck: dict[str, Fault], rest: float | None) -> None:
        while names := [
            name for name in deck if name not in self._without and (rest or not self._counts[name])
        ]:
            for name in chance.sample(names, len(names)):
                if not self._rest(chance.uniform(0, 2 * (rest or 0)), seconds=chance.random()):
                    return
                self._timeline.note(f"fault begins: {name}")
                struck = bool(deck[name](random.Random(chance.random())))
                self._timeline.note(f"fault {'struck' if struck else 'missed'}: {name}")
                self._counts[name] += struck

    def _rest(self, landings: float, seconds: float) -> bool:
        """False once the faults are over."""
        goal = self._notifications.merged + landings
        self._soon(lambda: self._notifications.merged >= goal, 60, pause=0.2)
        return not self._over.wait(seconds)

    def _kill(self, process: Process) -> bool:
        return self._soon(lambda: process.ready, 60) and process.end()

    def _kill_runner(self, chance: random.Random) -> bool:
        def has_a_shard(runner: Process) -> bool:
            said = runner.said_lately()
            return len(SHARD_STARTS.findall(said)) > len(SHARD_ENDS.findall(said))

        runner = chance.choice(self._cluster.runners)
        if not self._soon(lambda: has_a_shard(runner), 60, pause=0.2):
            return False
        time.sleep(chance.uniform(0, 0.5))
        return has_a_shard(runner) and runner.end()

    def _kill_before_push(self, target: str, chance: random.Random) -> bool:
        arrives_late = chance.random() < 0.5

        def strike(worker: Process) -> None:
            worker.end()
            if not arrives_late:
                raise ApiError(502, "The connection died with the worker.")
            time.sleep(chance.uniform(0.5, 2) * self._lease)

        return self._at_a_push(target, strike, served=False) is not None

    def _kill_after_push(self, target: str, _: random.Random) -> bool:
        return self._at_a_push(target, Process.end, served=True) is not None

    def _pause(self, chance: random.Random) -> bool:
        if not self._soon(lambda: all(worker.ready for worker in self._cluster.workers), 60):
            return False
        if self._counts["lease holder paused and replaced"] and chance.random() < 0.6:
            worker = chance.choice(self._cluster.workers)  # anywhere: in a transaction, or before a write
            worker.send(signal.SIGSTOP)
        elif pusher := self._at_a_push(
            chance.choice(self._targets), lambda it: it.send(signal.SIGSTOP), served=chance.random() < 0.5
        ):
            worker = pusher
        else:
            return False
        position = worker.position
        time.sleep(self._lease * chance.uniform(1.5, 2.5))
        worker.send(signal.SIGCONT)
        return wait_for(lambda: "taken over by another worker" in worker.said_since(position), self._lease)

    def _at_a_push(self, target: str, strike: Callable[[Process], object], *, served: bool) -> Process | None:
        """Strikes the worker that next pushes a commit to such a ref, while the sandbox holds that push."""
        only_once, hit = threading.Lock(), list[Process]()

        def watch(push: SeenPush) -> None:
            moves = [
                f"{sha}:{ref}" for ref, sha in push.tips.items() if ref.startswith(target) and sha.strip("0")
            ]
            for worker in self._cluster.workers if moves and push.served == served else ():
                if worker.runs(moves[0]) and only_once.acquire(blocking=False):
                    self.at_a_trunk[push.repo] += target == TRUNK
                    hit.append(worker)
                    strike(worker)

        self._sandbox.faults.watch_pushes(watch)
        self._soon(lambda: hit, _WAIT_FOR_A_PUSH)
        self._sandbox.faults.watch_pushes(None)
        if only_once.acquire(blocking=False):
            return None
        wait_for(lambda: hit, 10)
        return hit[0]

    def _restart_postgres(self, chance: random.Random) -> bool:
        server = self._cluster.postgres.server
        was_running = server.end(signal.SIGQUIT)  # no checkpoint, so it has to recover from its log
        time.sleep(chance.uniform(0, self._lease / 2))
        server.revive()
        server.await_ready()
        return was_running

    def _fill_disk(self, chance: random.Random) -> bool:
        positions = {worker: worker.position for worker in self._cluster.workers}
        with self._disk.filled() as fill_again:

            def a_write_failed() -> bool:
                fill_again()
                return any(_NO_ROOM.search(each.said_since(start)) for each, start in positions.items())

            struck = self._soon(a_write_failed, _WAIT_FOR_A_PUSH, pause=0.2)
            self._over.wait(chance.uniform(0, self._lease))
        return struck

    def _flush_redis(self, _: random.Random) -> bool:
        with redis.Redis.from_url(self._cluster.broker_url) as client:

            def waiting(*, flush: bool) -> int:
                with client.pipeline() as together:
                    for queue in THREADS:
                        together.llen(queue)
                    if flush:
                        together.flushall()
                    return int(sum(together.execute()[: len(THREADS)]))

            return self._soon(lambda: waiting(flush=False) and waiting(flush=True), 5, pause=0.005)

    def _delete_mirror(self, chance: random.Random) -> bool:
        """As `rm -rf` does: file by file, under whoever is using it."""
        mirror = self._disk.from_outside / "mirrors" / f"{chance.choice(self._in_use()).id}.git"
        existed = mirror.exists()
        shutil.rmtree(mirror, ignore_errors=True)
        return existed

    def _expire_tokens(self, _: random.Random) -> bool:
        began = time.monotonic()
        self._sandbox.expire_tokens()
        return self._soon(
            lambda: any(call.status == 401 and call.finished > began for call in self._sandbox.calls[-500:]),
            5,
        )

    def _for_a_while(self, mistreat: Callable[[], object], chance: random.Random) -> bool:
        webhooks = self._sandbox.webhooks
        before = webhooks.struck.total()
        mistreat()
        self._over.wait(chance.uniform(0.5, 1.5))
        webhooks.reset()
        webhooks.release(reverse=True)
        return webhooks.struck.total() > before

    def _fail_calls(self, _: random.Random) -> bool:
        faults = self._sandbox.faults
        for method, path in _WRITES:
            faults.fail(method, path, after_acting=True)
        return self._until_it_strikes("api", after_acting=True)

    def _refuse_calls(self, chance: random.Random) -> bool:
        faults = self._sandbox.faults
        faults.fail("*", ".", times=chance.randint(1, 3), status=chance.choice([500, 502, 503]))
        if chance.random() < 0.3:
            faults.fail_pushes()
            faults.fail_fetches()
        return self._until_it_strikes("api", after_acting=False)

    def _fail_a_push(self, _: random.Random) -> bool:
        self._sandbox.faults.fail_pushes(after_acting=True)
        return self._until_it_strikes("push", after_acting=True)

    def _until_it_strikes(self, kind: str, *, after_acting: bool) -> bool:
        """What is left is then disarmed, or it would pile up until every call failed."""
        faults = self._sandbox.faults
        before = faults.struck[kind, after_acting]
        struck = self._soon(lambda: faults.struck[kind, after_acting] > before, _WAIT_FOR_A_PUSH)
        self._over.wait(1)
        faults.disarm()
        return struck

    def _soon(self, holds: Callable[[], object], seconds: float, pause: float = 0.05) -> bool:
        return wait_for(lambda: self._over.is_set() or holds(), seconds, pause) and not self._over.is_set()
