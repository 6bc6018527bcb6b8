"""Tells the bot's CPU time from that of the sandbox, which runs in the same process."""

import os
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch


@dataclass
class CpuTime:
    """In seconds."""

    own: float = 0
    git: float = 0
    git_server: float = 0

    @contextmanager
    def counting(self) -> Iterator[None]:
        served: list[float] = []

        def waitpid(pid: int, options: int) -> tuple[int, int]:
            """A process that is reaped anywhere but in the sandbox counts as the bot's."""
            pid, status, usage = os.wait4(pid, options)
            if pid and threading.current_thread().name.startswith("sandbox"):
                served.append(usage.ru_utime + usage.ru_stime)
            return pid, status

        own, children = _own(), _children()
        with patch.object(os, "waitpid", waitpid):
            yield
        self.own += _own() - own
        self.git += _children() - children - sum(served)
        self.git_server += sum(served)


def _own() -> float:
    listeners = [thread.ident or 0 for thread in threading.enumerate() if thread.name == "sandbox-http"]
    return time.process_time() - sum(time.clock_gettime(time.pthread_getcpuclockid(one)) for one in listeners)


def _children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
