"""Life as a process: start-up errors, logs, the listening socket and signals."""

import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from stackland import log_setup
from stackland.git.errors import GitTooOld
from stackland.git.process import require_git
from stackland.github.errors import BadPrivateKey
from stackland.settings import Settings, SettingsError, load_settings
from stackland.store.db.database import DatabaseError

log = logging.getLogger("stackland")


@contextmanager
def start_up() -> Iterator[Settings]:
    with plain_errors():
        settings = load_settings()
        log_setup.configure(settings.log_format, settings.log_level)
        require_git()
        yield settings


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with a plain message on any fault that its operator has to mend."""
    log_setup.configure()
    # A clean exit. uvicorn raises the signal again once it has stopped, and the workers stop after that.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _exit)
    try:
        yield
    except (SettingsError, GitTooOld, BadPrivateKey, DatabaseError) as error:
        sys.exit(f"Stackland cannot start.\n{error}")


def listen(settings: Settings) -> socket.socket:
    """Before anything else starts, so that a webhook sent during start-up waits instead of being lost."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        where = f"{settings.host}:{settings.port} (STACKLAND_HOST, STACKLAND_PORT)"
        raise SettingsError(f"Cannot listen on {where}: {error.strerror}") from None


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for every response to end, and an open page's never would.
        app = self.config.app
        if isinstance(app, FastAPI) and (live := getattr(app.state, "live", None)):
            live.close()
        await super().shutdown(sockets)


def web_server(app: FastAPI) -> uvicorn.Server:
    return _Server(
        uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=10)
    )


def serve_forever(app: FastAPI, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    # Or a full collection would walk every imported module, and add 100 ms to whichever request met it.
    gc.freeze()
    sys.setswitchinterval(0.001)  # a commit waits this long for a busy job's thread, a dozen times over
    web_server(app).run([listener])


def wait_for_signal() -> None:
    log.info("The worker is ready")
    # A signal that reaches another thread does not interrupt an endless wait.
    while True:
        time.sleep(0.2)


def _exit(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one does not wait
    sys.exit(0)
