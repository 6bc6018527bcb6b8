"""One Celery worker for one queue, in threads of this process, that starts and stops on its own.

Celery expects a process for each worker: it keeps the choice of queues and the tasks on the app, and the
order to stop in a global. So each of these has an app of its own, and its own order.
"""

import logging
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery import Celery
from celery.concurrency.thread import TaskPool
from celery.exceptions import WorkerShutdown
from celery.worker import WorkController
from celery.worker.consumer import Consumer

from stackland_workers.jobs import queues

log = logging.getLogger(__name__)


class QueueConsumer:
    def __init__(
        self, celery: Celery, queue: str, threads: int, tasks: Mapping[str, Callable[..., None]]
    ) -> None:
        """Takes the broker and the configuration from `celery`, which it leaves unchanged."""
        self.queue = queue
        self._celery = celery
        self._threads = threads
        self._tasks = {**tasks, queues.NUDGE_TASK: lambda: None}
        self._ready = threading.Event()
        self._stopping = threading.Event()
        self._connected = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"celery-{queue}", daemon=True)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def connected(self) -> bool:
        return self.alive and self._connected.is_set()

    def start(self) -> None:
        """Returns at once. The broker is tried until it answers."""
        self._thread.start()

    def wait_until_ready(self, abandon: threading.Event) -> None:
        while not self._ready.wait(0.5):
            if not self.alive or abandon.is_set():
                raise RuntimeError(f"The worker for the {self.queue} queue did not start")

    def ask_to_stop(self) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            if self._ready.is_set():
                queues.nudge(self._celery, self.queue)

    def stop(self, wait: float | None = None) -> None:
        """Waits for the tasks that are running."""
        self.ask_to_stop()
        if self.alive:
            self._thread.join(wait)

    def _run(self) -> None:
        # It becomes this thread's current app, and no other's.
        with Celery(self._celery.main, broker=self._celery.conf.broker_url) as app:
            app.conf.update(self._celery.conf.changes or {})
            for name, function in self._tasks.items():
                _register(app, name, function)
            controller = _Controller(
                app=app,
                hostname=f"{self.queue}@{socket.gethostname()}",
                pool_cls=_Pool,
                consumer_cls=_Consumer,
                concurrency=self._threads,
                queues=[self.queue],
                use_eventloop=False,  # kombu has one event loop per process, which two workers cannot share
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
                ready_callback=lambda _: self._ready.set(),
                stopping=self._stopping,
                connected=self._connected,
            )
            controller.start()


def _register(app: Celery, name: str, function: Callable[..., None]) -> None:
    @app.task(name=name, shared=False, lazy=False)
    def task(*arguments: object, **named: object) -> None:
        function(*arguments, **named)


class _Controller(WorkController):
    def _shutdown(self, warm: bool = True) -> None:
        """Celery would set the process's default socket timeout, which two workers then restore wrongly."""
        if self.blueprint is not None:
            self.blueprint.stop(self, terminate=not warm)
            self.blueprint.join()


class _Pool(TaskPool):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        # A thread looks its tasks up in its current app.
        self.executor = ThreadPoolExecutor(self.limit, initializer=named["app"].set_current)


class _Consumer(Consumer):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._stopping: threading.Event = named["worker_options"]["stopping"]
        self._connected: threading.Event = named["worker_options"]["connected"]
        super().__init__(*arguments, **named)

    def perform_pending_operations(self) -> None:
        """Celery calls this between messages, and once more as it shuts down."""
        super().perform_pending_operations()
        if self.blueprint.human_state() == "running":
            self._stop_if_asked()

    def ensure_connected(self, conn: Any) -> Any:
        def complain(error: Exception, _interval: float) -> None:
            log.warning(
                "The broker at %s cannot be reached, and will be tried again: %s", conn.as_uri(), error
            )

        self._connected.clear()
        conn.ensure_connection(
            complain, max_retries=None, interval_start=1, interval_max=5, callback=self._stop_if_asked
        )
        # What it has taken and not started is not put back when it stops: the sweeper sends that again.
        conn.default_channel.do_restore = False
        self._connected.set()
        return conn

    def _stop_if_asked(self) -> None:
        if self._stopping.is_set():
            raise WorkerShutdown(0)
