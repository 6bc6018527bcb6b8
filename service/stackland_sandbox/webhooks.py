"""Signs and sends webhooks, once each, and mistreats them on request."""

import hmac
import json
import math
import selectors
import socket
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from heapq import heappop, heappush
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from itertools import count
from urllib.parse import urlencode, urlsplit

from stackland_sandbox.state import Json

_DEADLINE_SECONDS = 10
_MAX_BYTES = 25 * 1024 * 1024
# Servers close idle connections after a few seconds; racing with that would lose a webhook.
_REUSE_SECONDS = 2


@dataclass(eq=False)
class Webhook:
    id: str
    event: str
    payload: Json = field(repr=False)
    # The receiver's last answer; None if it was never sent, or not answered.
    status: int | None = None
    tried_at: datetime | None = None  # a dropped one counts as tried

    def matches(self, pattern: str) -> bool:
        return pattern in ("*", self.event, f"{self.event}.{self.payload.get('action')}")


class Webhooks:
    """A fault's `event` is `*`, an event, or `event.action`. Faults last until `reset`."""

    def __init__(self, url: str, secret: str, app_id: int, *, keep: int | None) -> None:
        self.form_encoded = False
        # Takes each webhook and its JSON in place of the server at the URL, and returns a status.
        self.receiver: Callable[[Webhook, bytes], int] | None = None
        self.clock: Callable[[], datetime] = partial(datetime.now, UTC)
        self._wanted: Callable[[str], bool] = lambda event: True
        self.struck: Counter[str] = Counter()  # how many were dropped, repeated and reordered
        self._url = urlsplit(url)
        self._secret = secret.encode()
        self._app_id = app_id
        self._changed = threading.Condition()
        self._log: deque[Webhook] = deque(maxlen=keep)
        self._queue: list[tuple[float, int, Webhook]] = []
        self._order = count()
        self._held: list[Webhook] = []
        self._drops: dict[str, float] = {}
        self._repeats: dict[str, int] = {}
        self._delays: dict[str, float] = {}
        self._holds: set[str] = set()
        self._sending = False
        self._stopped = False
        self._connection: HTTPConnection | None = None
        self._last_used = 0.0
        self._thread = threading.Thread(target=self._run, name="sandbox-webhooks", daemon=True)

    @property
    def log(self) -> list[Webhook]:
        with self._changed:
            return list(self._log)

    @property
    def url(self) -> str:
        return self._url.geturl()

    def configure(self, url: str, secret: str, events: Collection[str] | None) -> None:
        """With None for `events` the webhook is inactive, and nothing is even raised."""
        with self._changed:
            self._url, self._secret, self._last_used = urlsplit(url), secret.encode(), 0.0
            self._wanted = lambda e: events is not None and (e in events or e.startswith("installation"))

    def idle(self) -> bool:
        with self._changed:
            return not self._queue and not self._sending

    def wait(self, timeout: float = 30) -> bool:
        """Blocks until idle, and says whether that happened in time."""
        with self._changed:
            return self._changed.wait_for(self.idle, timeout)

    def drop(self, event: str = "*", times: int | None = None) -> None:
        with self._changed:
            self._drops[event] = math.inf if times is None else times

    def repeat(self, event: str = "*", times: int = 1) -> None:
        """Sends each matching webhook `times` more times."""
        with self._changed:
            self._repeats[event] = times

    def delay(self, seconds: float, event: str = "*") -> None:
        with self._changed:
            self._delays[event] = seconds

    def hold(self, event: str = "*") -> None:
        with self._changed:
            self._holds.add(event)

    def release(self, reverse: bool = False) -> None:
        with self._changed:
            held, self._held = self._held, []
            self._holds.clear()
            self.struck["reordered"] += len(held) if reverse and len(held) > 1 else 0
            for webhook in reversed(held) if reverse else held:
                self._schedule(webhook)

    def redeliver(self, delivery: Webhook | str) -> None:
        with self._changed:
            if isinstance(delivery, str):
                delivery = {webhook.id: webhook for webhook in self._log}[delivery]
            self._enqueue(delivery, 0)

    def reset(self) -> None:
        """Clears the faults. Webhooks already held stay so until `release`."""
        with self._changed:
            for faults in (self._drops, self._repeats, self._delays, self._holds):
                faults.clear()

    def emit(self, event: str, payload: Json) -> None:
        webhook = Webhook(str(uuid.uuid4()), event, payload)
        with self._changed:
            if not self._wanted(event):
                return
            self._log.append(webhook)
            for pattern, left in self._drops.items():
                if left > 0 and webhook.matches(pattern):
                    self._drops[pattern] -= 1
                    webhook.tried_at = self.clock()
                    self.struck["dropped"] += 1
                    return
            if any(map(webhook.matches, self._holds)):
                self._held.append(webhook)
            else:
                self._schedule(webhook)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._queue.clear()
            self._changed.notify_all()
        while self._thread.is_alive():
            # Wakes the sender if it is waiting for an answer.
            if (connection := self._connection) and (open_socket := connection.sock):
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(0.05)

    def _schedule(self, webhook: Webhook) -> None:
        delay = max((value for key, value in self._delays.items() if webhook.matches(key)), default=0)
        repeats = max((value for key, value in self._repeats.items() if webhook.matches(key)), default=0)
        self.struck["repeated"] += bool(repeats)
        for _ in range(1 + repeats):
            self._enqueue(webhook, delay)

    def _enqueue(self, webhook: Webhook, delay: float) -> None:
        heappush(self._queue, (time.monotonic() + delay, next(self._order), webhook))
        self._changed.notify_all()

    def _run(self) -> None:
        while webhook := self._next():
            try:
                webhook.status = self._send(webhook)
            except (OSError, HTTPException):
                webhook.status = None
                self._disconnect()
            webhook.tried_at = self.clock()
        self._disconnect()

    def _next(self) -> Webhook | None:
        with self._changed:
            self._sending = False
            self._changed.notify_all()
            while not self._stopped:
                wait = self._queue[0][0] - time.monotonic() if self._queue else None
                if wait is not None and wait <= 0:
                    self._sending = True
                    return heappop(self._queue)[2]
                self._changed.wait(wait)
        return None

    def _send(self, webhook: Webhook) -> int | None:
        text = json.dumps(webhook.payload, separators=(",", ":"), ensure_ascii=False)
        body, content_type = text.encode(errors="replace"), "application/json"
        if self.form_encoded:
            body, content_type = urlencode({"payload": body}).encode(), "application/x-www-form-urlencoded"
        if len(body) > _MAX_BYTES:
            return None
        if (receiver := self.receiver) and not self.form_encoded:
            return receiver(webhook, body)
        headers = {
            "Accept": "*/*",
            "Content-Type": content_type,
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": webhook.id,
            "X-GitHub-Event": webhook.event,
            "X-GitHub-Hook-ID": "1",
            "X-GitHub-Hook-Installation-Target-ID": str(self._app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": "sha1=" + hmac.digest(self._secret, body, "sha1").hex(),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(self._secret, body, "sha256").hex(),
        }
        connection = self._connect()
        connection.request("POST", self._url.path, body, headers)
        with connection.getresponse() as response:
            response.read()
        self._last_used = time.monotonic()
        return response.status

    def _connect(self) -> HTTPConnection:
        if self._connection and self._connection.sock:
            with selectors.DefaultSelector() as selector:
                selector.register(self._connection.sock, selectors.EVENT_READ)
                closed_by_receiver = bool(selector.select(0))
            if closed_by_receiver or time.monotonic() - self._last_used > _REUSE_SECONDS:
                self._disconnect()
        if self._connection is None:
            kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
            self._connection = kind(self._url.netloc, timeout=_DEADLINE_SECONDS)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
