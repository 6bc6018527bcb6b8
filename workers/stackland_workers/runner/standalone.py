"""A runner as a process of its own, and the two things that its owner can ask of the service."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing

from stackland.git.process import require_git
from stackland.settings import RunnerSettings, SettingsError
from stackland_workers.jobs import queues
from stackland_workers.runner import options, wording
from stackland_workers.runner.client import Client, Refused, Unavailable, is_loopback
from stackland_workers.runner.runner import Runner

log = logging.getLogger(__name__)


def run(settings: RunnerSettings) -> None:
    if settings.embedded:
        raise SettingsError("STACKLAND_BROKER_URL: a runner of its own needs the service's Redis")
    require_git()
    if settings.service_url.startswith("http:") and not is_loopback(settings.service_url):
        log.warning("STACKLAND_SERVICE_URL is not HTTPS, so the token and the code travel unencrypted")
    # A handler only counts: it may have interrupted the holder of any lock.
    signals: list[int] = []
    with closing(queues.make_celery(settings)) as celery, Runner(settings, celery) as runner:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: signals.append(number))
        draining = False
        while not runner.wait(0.1) and len(signals) < 2:
            if signals and not draining:
                draining = True
                log.info("Draining: each shard finishes its piece. A second signal stops them at once.")
                runner.drain()
    sys.exit(1 if runner.problem else 0)


def drain(settings: RunnerSettings) -> None:
    name = _ask(settings, Client.drain)
    print(f"Runner {name} will finish its pieces and exit.")


def retire(settings: RunnerSettings) -> None:
    name = _ask(settings, Client.retire)
    print(f"Runner {name} is retired. No suite waits for it any longer.")


def _ask(settings: RunnerSettings, call: Callable[[Client, str], None]) -> str:
    name = options.runner_name(settings)
    try:
        with closing(Client(settings)) as client:
            call(client, name)
    except Unavailable as error:
        sys.exit(f"The service does not answer: {error}")
    except Refused as error:
        messages = {
            401: wording.wrong_token(error),
            404: f"The service knows no runner named {name}. Name it with --name.",
            409: f"Runner {name} is still online. Drain it first, with --drain.",
        }
        sys.exit(messages.get(error.status, f"The service refuses: {error}"))
    return name
