"""Keeps open pages current, by server-sent events.

One loop per process asks the database which topics have changed, and renders each page that reads one,
once for all its viewers. Asking and rendering take turns, so a change during a render is never missed.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Hashable
from dataclasses import dataclass, field

from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from stackland.store.db import changes
from stackland.store.db.database import Database

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REST_SECONDS = 0.5  # between two renders of one page
_RETRY_SECONDS = 2
_KEEP_ALIVE_SECONDS = 15
_MOST_STREAMS = 2000
_HELLO, _STILL_HERE, _GONE = b"retry: 2000\n\n", b"event: alive\ndata:\n\n", b"event: gone\ndata:\n\n"


@dataclass(frozen=True, slots=True)
class Rendered:
    html: str
    topics: set[str]  # that it was made from
    public: bool  # all that it shows was public when it was read


Render = Callable[[], Rendered]


@dataclass(eq=False)
class _Channel:
    render: Render
    lifetime: float  # of a render in which nothing changes but the time
    listeners: set[asyncio.Event] = field(default_factory=set)
    topics: set[str] = field(default_factory=set)
    message: bytes | None = None
    public: bool = False
    changed_at: float | None = None
    rests_until: float = 0
    expires_at: float = 0

    def urgency(self, now: float) -> tuple[int, float] | None:
        """News goes before a page that has just been loaded, and that before the mere passing of time."""
        if now < self.rests_until:
            return None
        if self.changed_at is not None:
            return 0, self.changed_at
        return (1 if self.message is None else 2, self.expires_at) if now >= self.expires_at else None


class Live:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._channels: dict[Hashable, _Channel] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def is_full(self) -> bool:
        return sum(len(channel.listeners) for channel in self._channels.values()) >= _MOST_STREAMS

    def close(self) -> None:
        """Ends every stream, which the server would otherwise wait for."""
        self._closed = True
        for channel in self._channels.values():
            _wake(channel)

    async def wait_closed(self) -> None:
        self.close()
        if self._watcher:
            await self._watcher

    async def stream(
        self, key: Hashable, render: Render, lifetime: float, allowed: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """Viewers with equal keys share a render.

        `allowed` is asked before each one that is not public is sent, and every 15 seconds in any case.
        """
        channel, woken = self._channels.setdefault(key, _Channel(render, lifetime)), asyncio.Event()
        channel.listeners.add(woken)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        sent, asked_at = None, time.monotonic()
        try:
            yield _HELLO
            while not self._closed:
                if channel.message is sent:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                            await woken.wait()
                woken.clear()
                message, now = channel.message, time.monotonic()
                if self._closed:
                    return
                ask = not channel.public or now >= asked_at + _KEEP_ALIVE_SECONDS
                asked_at = now if ask else asked_at
                if message is _GONE or (ask and not await run_in_threadpool(allowed)):
                    yield _GONE
                    return
                yield message if message and message is not sent else _STILL_HERE
                sent = message
        finally:
            channel.listeners.discard(woken)
            if not channel.listeners:
                del self._channels[key]

    async def _watch(self) -> None:
        serial, next_poll = None, 0.0
        while self._channels and not self._closed:
            if time.monotonic() >= next_poll:
                try:
                    serial, topics = await asyncio.to_thread(self._poll, serial)
                except Exception as error:
                    log.warning("Open pages are not being updated: %s", error)
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                next_poll = time.monotonic() + _POLL_SECONDS
                for channel in self._channels.values():
                    if channel.changed_at is None and not channel.topics.isdisjoint(topics):
                        channel.changed_at = next_poll
            now = time.monotonic()
            due = {channel: rank for channel in self._channels.values() if (rank := channel.urgency(now))}
            if due:
                await _refresh(min(due, key=due.__getitem__))
            else:
                await asyncio.sleep(max(0, next_poll - now))

    def _poll(self, serial: int | None) -> tuple[int, set[str]]:
        with self._database.read() as tx:
            return (changes.latest(tx), set()) if serial is None else changes.since(tx, serial)


async def _refresh(channel: _Channel) -> None:
    try:
        rendered = await asyncio.to_thread(channel.render)
        message, public, channel.topics = _event(rendered.html), rendered.public, rendered.topics
    except HTTPException:
        message, public = _GONE, False
    except Exception:
        log.exception("An open page could not be rendered")
        channel.rests_until = time.monotonic() + _RETRY_SECONDS
        return
    now = time.monotonic()
    channel.changed_at, channel.expires_at = None, now + channel.lifetime
    channel.rests_until = now + _REST_SECONDS
    if (message, public) != (channel.message, channel.public):
        channel.message, channel.public = message, public
        _wake(channel)


def _event(html: str) -> bytes:
    # A carriage return ends a line of the stream too, and HTML reads it as a newline anyway.
    lines = html.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\ndata: ")
    return f"data: {lines}\n\n".encode(errors="replace")


def _wake(channel: _Channel) -> None:
    for listener in channel.listeners:
        listener.set()
