import signal
from contextlib import closing, contextmanager

import psutil
import pytest

from stackland.core.suites.protocol import Outcome
from stackland_workers.jobs import queues
from stackland_workers.runner import standalone
from stackland_workers.runner.runner import Runner
from tests.support.bot import bot_process, wait_until
from tests.support.servers import free_port, redis_server
from tests.workers.runner.stand_in import TOKEN

# The test goes on once the file is there.
WAITS = """
import os, time
def test_waits():
    open("begun", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.02)
def test_next(): pass
"""


@contextmanager
def in_a_piece(service, tmp_path):
    with redis_server() as broker:
        variables = {
            "STACKLAND_BROKER_URL": broker,
            "STACKLAND_SERVICE_URL": service.url,
            "STACKLAND_RUNNER_TOKEN": TOKEN,
            "STACKLAND_RUNNER_NAME": "box",
            "STACKLAND_RUNNER_GPUS": "none",
            "STACKLAND_ALLOW_UNISOLATED": "true",
        }
        shard = service.assign(WAITS, "test_waits", "test_next")
        with closing(queues.make_celery(service.settings(broker_url=broker))) as celery:
            queues.hand_over(celery, "box", shard)
        with bot_process("runner", variables, tmp_path / "log") as process:
            begun = wait_until(
                lambda: next(tmp_path.glob("stackland-runners/box/repos/*/*/begun"), None), "the test"
            )
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: any(beat.draining for beat in service.heartbeats), "the drain")
            yield process, shard, begun.parent
    assert TOKEN not in (tmp_path / "log").read_text()


def test_a_signal_lets_the_present_piece_finish(service, tmp_path):
    with in_a_piece(service, tmp_path) as (process, shard, checkout):
        (checkout / "go").touch()

        assert process.wait() == 0
    assert service.outcomes(shard) == {"test_waits": Outcome.PASSED}
    assert (service.reports[shard][-1].ended, service.heard[-1].leaving) == (True, True)


def test_a_second_signal_stops_at_once_and_leaves_no_process(service, tmp_path):
    with in_a_piece(service, tmp_path) as (process, shard, _):
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)

        assert process.wait() == 0
    assert descendants
    assert psutil.wait_procs(descendants, timeout=30)[1] == []
    assert (service.outcomes(shard), service.reports[shard][-1].ended) == ({}, True)


def test_a_runner_works_from_heartbeats_and_can_leave_while_the_broker_is_down(service, tmp_path):
    broker = f"redis://127.0.0.1:{free_port()}"
    settings = service.settings(
        broker_url=broker, runner_dir=tmp_path / "runner", runner_gpus=(), runner_cpu_slots=0
    )
    service.lost_messages.add(shard := service.assign(WAITS))

    with closing(queues.make_celery(settings)) as celery, Runner(settings, celery):
        assert service.end_of(shard)

    assert service.heard[-1].leaving


def test_drain_and_retire_name_the_runner_and_explain_a_refusal(service):
    settings = service.settings(runner_name="box")
    standalone.drain(settings)
    standalone.retire(settings)
    service.failures["box"].extend([409, 404])

    assert service.orders == [("POST", "box", "drain"), ("DELETE", "box")]
    for words in ("still online", "knows no runner named box"):
        with pytest.raises(SystemExit, match=words):
            standalone.retire(settings)
