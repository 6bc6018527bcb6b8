"""Kombu's in-memory transport, changed so that a consumer waits for a message instead of polling for one."""

import threading
import time
from collections import defaultdict
from queue import Empty
from typing import Any

from kombu.transport import memory

_lock = threading.Lock()
_waiting: defaultdict[str, set[threading.Event]] = defaultdict(set)


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        with _lock:
            for arrival in _waiting[queue]:
                arrival.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Delivers one message. Only an arrival ends the wait, so consumers must have no prefetch limit."""
        assert self.cycle is not None
        deadline = None if timeout is None else time.monotonic() + timeout
        arrival, queues = threading.Event(), list(self._callbacks or ())
        with _lock:
            for queue in queues:
                _waiting[queue].add(arrival)
        try:
            while True:
                arrival.clear()
                try:
                    self.cycle.get(self._deliver, timeout=timeout)
                except Empty:
                    if not arrival.wait(None if deadline is None else deadline - time.monotonic()):
                        raise TimeoutError from None
                else:
                    return
        finally:
            with _lock:
                for queue in queues:
                    _waiting[queue].discard(arrival)
