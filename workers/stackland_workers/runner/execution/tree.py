"""The processes under one bubblewrap or reaper, watched and killed from outside."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future

import psutil

from stackland_workers.runner.execution.limits import usage
from stackland_workers.runner.execution.limits.meter import SAMPLE_SECONDS, Meter

_DEATH_SECONDS = 60  # a process that holds a GPU can take long to give it back


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose main thread has gone shows as a zombie while the others still hold its GPU.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):  # psutil refuses a pid that has been reused
            process.send_signal(number)


class Tree:
    """`line` is the runner's end of a pipe: bubblewrap's status, or the reaper's lifeline."""

    def __init__(
        self,
        spawn: Callable[[], subprocess.Popen[bytes]],
        line: int,
        isolated: bool,
        meter: Meter,
        deadline: float,
    ) -> None:
        self._line = os.fdopen(line, "rb" if isolated else "wb")
        self._isolated = isolated
        self._meter = meter
        self._deadline = deadline
        self._lock = threading.RLock()
        self._known: set[psutil.Process] = set()
        self._settled: set[psutil.Process] = set()
        self._zombies = 0  # each still holds a process id
        self._init: psutil.Process | None = None
        self._closing = threading.Event()
        self.passed_limit = ""  # such as `200 MB of memory`

        spawned: Future[subprocess.Popen[bytes]] = Future()
        self._watcher = threading.Thread(
            target=self._live, args=(spawn, spawned), name="execution", daemon=True
        )
        self._watcher.start()
        self._process = spawned.result()
        assert self._process.stdout is not None
        self.output = self._process.stdout.fileno()
        os.set_blocking(self.output, False)

    def _live(
        self, spawn: Callable[[], subprocess.Popen[bytes]], spawned: Future[subprocess.Popen[bytes]]
    ) -> None:
        # `--die-with-parent` means the parent thread, so this one starts it and outlasts it.
        try:
            process = spawn()
        except Exception as error:
            self._line.close()
            spawned.set_exception(error)
            return
        self._root = psutil.Process(process.pid)
        if self._isolated:
            with contextlib.suppress(ValueError, KeyError, OSError, psutil.Error):
                self._init = psutil.Process(json.loads(self._line.readline())["child-pid"])
                self._meter.bind(self._init.pid)
        spawned.set_result(process)
        while not self._closing.wait(SAMPLE_SECONDS):
            with contextlib.suppress(OSError):  # the watch on the disk reports one that cannot be read
                self.enforce_limits()
            # Whoever waits for a test sees the deadline first, and has a moment to take its stacks.
            if time.monotonic() > self._deadline + 10:
                self.kill()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def processes(self) -> set[psutil.Process]:
        with self._lock:
            # Remembered, because on macOS an orphan leaves the tree.
            with contextlib.suppress(psutil.Error):
                self._known.update(self._root.children(recursive=True))
            known, self._known = self._known, set(filter(_is_alive, self._known))
            self._zombies = sum(process.is_running() for process in known - self._known)
            return set(self._known)

    def settle(self) -> None:
        """Whatever starts from now on belongs to a worker."""
        self._settled = self.processes()

    def workers(self) -> list[psutil.Process]:
        return sorted(self.processes() - self._settled, key=lambda p: (p.create_time(), p.pid))

    def kill_workers(self, spare: Callable[[psutil.Process], bool] = lambda _: False) -> bool:
        """Whether they are all dead."""
        with self._lock:
            return self._kill_until_gone(lambda: [p for p in self.workers() if not spare(p)])

    def reset(self) -> bool:
        """Leaves nothing of the last worker for the next. False if that could not be done."""
        with self._lock:
            dead = self.kill_workers()
            self.passed_limit = ""
            self._meter.forget_processes()
            return dead

    def kill(self) -> None:
        """From any thread, without waiting."""
        if self._isolated:
            # The kernel takes the whole namespace with its first process.
            send([self._init or self._root], signal.SIGKILL)
        else:
            self._line.close()

    def close(self) -> bool:
        """Whether every process is dead."""
        self.processes()
        self.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        dead = self._kill_until_gone(
            lambda: self.processes() | set(filter(_is_alive, filter(None, [self._init])))
        )
        self._process.kill()
        self._process.wait()
        self._closing.set()
        self._watcher.join()
        self._meter.forget_processes()
        self._line.close()
        assert self._process.stdout is not None
        self._process.stdout.close()
        return dead

    def failed_to_start(self) -> bool:
        """Once it has exited: bubblewrap reports a status only for a command that it got to run."""
        return self._isolated and (self.status or 0) == 1 and b"exit-code" not in self._line.readline()

    @staticmethod
    def _kill_until_gone(find: Callable[[], Collection[psutil.Process]]) -> bool:
        deadline = time.monotonic() + _DEATH_SECONDS
        pause = 0.002
        while processes := find():
            if time.monotonic() > deadline:
                return False
            send(processes, signal.SIGKILL)
            time.sleep(pause)
            pause = min(2 * pause, 0.1)
        return True

    def enforce_limits(self) -> None:
        """Those on memory and processes. It kills the worker if that is enough, and else everything."""
        with self._lock:
            processes = self.processes()
            if self.passed_limit or not processes:
                return
            if not (excess := self._meter.sample(processes, self._zombies, self._init)):
                return
            self.passed_limit = excess.limit
            self._meter.forget_processes()
            send([max(processes, key=usage.resident)], signal.SIGURG)  # for its stack
            time.sleep(0.05)
            # Processes that multiply could outrun a kill of one after another.
            if self._settled and self.workers() and not excess.may_multiply:
                self.kill_workers()
            else:
                self.kill()
