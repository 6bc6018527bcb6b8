"""Kombu's in-memory transport, changed so that a consumer waits for a message instead of polling for one."""

import threading
from collections import defaultdict
from typing import Any
from weakref import WeakSet

from kombu.transport import memory

_lock = threading.Lock()
_listeners: defaultdict[str, WeakSet[threading.Event]] = defaultdict(WeakSet)  # by queue


class Channel(memory.Channel):
    def basic_consume(self, queue: str, *arguments: Any, **named: Any) -> Any:
        assert isinstance(self.connection, Transport)
        with _lock:
            _listeners[queue].add(self.connection.arrival)
        return super().basic_consume(queue, *arguments, **named)

    def basic_publish(self, message: Any, exchange: str, routing_key: str, **named: Any) -> None:
        """Celery gives the queue's name as the routing key."""
        super().basic_publish(message, exchange, routing_key, **named)
        with _lock:
            for arrival in _listeners[routing_key]:
                arrival.set()


class Transport(memory.Transport):
    Channel = Channel

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.arrival = threading.Event()

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Delivers one message. Only an arrival ends the wait, so consumers must have no prefetch limit."""
        self.arrival.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            if not self.arrival.wait(timeout):
                raise
            super().drain_events(connection, timeout=0)
