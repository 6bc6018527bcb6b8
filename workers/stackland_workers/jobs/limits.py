"""Keeps one repository's slow jobs from using up a queue's threads.

A job runs in a thread of its own, and its queue's thread waits for it only briefly. What bounds the
number of threads is the job's concurrency group: only so many of a group run at once, and the rest wait.
"""

import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from stackland.core.jobs import Job

log = logging.getLogger(__name__)

MOST_AT_ONCE = 4


@dataclass
class _Group:
    running: int = 0
    waiting: dict[Job, None] = field(default_factory=dict)  # a set, in order


class ConcurrencyGroups:
    def __init__(self, run: Callable[[Job], None]) -> None:
        self._run = run
        self._groups: dict[Hashable, _Group] = {}
        self._changed = threading.Condition()

    def run(self, job: Job, group: Hashable, patience: float) -> None:
        """Returns when the job has ended or `patience` has, and at once if the group is full."""
        with self._changed:
            found = self._groups.setdefault(group, _Group())
            if found.running >= MOST_AT_ONCE:
                found.waiting[job] = None
                return
            ended = threading.Event()
            # A daemon, so that a clone which outlasts the time to stop does not keep the process.
            threading.Thread(target=self._work, args=(job, group, ended), name="job", daemon=True).start()
            found.running += 1
        ended.wait(patience)

    def wait_until_empty(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._groups, seconds)

    def _work(self, first: Job, group: Hashable, ended: threading.Event) -> None:
        job: Job | None = first
        while job:
            try:
                self._run(job)
            except Exception:
                log.exception("%s could not be run, and will be tried again", job)
            job = self._next(group)
            ended.set()

    def _next(self, group: Hashable) -> Job | None:
        with self._changed:
            found = self._groups[group]
            if job := next(iter(found.waiting), None):
                del found.waiting[job]
                return job
            found.running -= 1
            if not found.running:
                del self._groups[group]
                self._changed.notify_all()
            return None
