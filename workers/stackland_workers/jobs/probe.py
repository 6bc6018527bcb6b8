"""Asks whether workers answer, with a message that makes them do nothing."""

import time
from contextlib import closing

import redis
from celery import Celery
from kombu.exceptions import OperationalError

from stackland.settings import Settings
from stackland_workers.jobs import queues

_PATIENCE_SECONDS = 5.0


def probe_workers(settings: Settings, patience: float = _PATIENCE_SECONDS) -> dict[str, bool]:
    """Celery's own ping needs remote control, which is off. A message that nobody took is taken back."""
    try:
        with closing(queues.make_celery(settings)) as celery, _client(celery) as client:
            ids = {name: celery.send_task(queues.NUDGE_TASK, queue=name).id for name in queues.THREADS}
            deadline = time.monotonic() + patience
            while (left := _waiting(client, ids)) and time.monotonic() < deadline:
                time.sleep(0.1)
            for name, message in left.items():
                client.lrem(name, 1, message)
    except (redis.RedisError, OperationalError, ValueError) as error:
        raise ConnectionError(str(error)) from None
    return {name: name not in left for name in ids}


def _client(celery: Celery) -> redis.Redis:
    tls = celery.conf.broker_use_ssl or {}
    return redis.Redis.from_url(celery.conf.broker_url, socket_timeout=_PATIENCE_SECONDS, **tls)


def _waiting(client: redis.Redis, ids: dict[str, str]) -> dict[str, str]:
    lists: dict[str, list[bytes]] = {name: client.lrange(name, 0, -1) for name in ids}  # type: ignore[misc]
    return {name: m.decode() for name, found in lists.items() for m in found if ids[name].encode() in m}
