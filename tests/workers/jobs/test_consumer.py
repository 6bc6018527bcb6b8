"""Celery workers in threads, on the in-memory broker."""

import queue
import socket
import threading
from contextlib import closing

import pytest

from stackland.settings import RunnerSettings
from stackland_workers.jobs import broker, queues
from stackland_workers.jobs.consumer import QueueConsumer


@pytest.fixture
def celery():
    settings = RunnerSettings(
        broker_url="memory://localhost", service_url="http://127.0.0.1:1", runner_token="x" * 32
    )
    with closing(queues.make_celery(settings)) as celery:
        yield celery


def started(celery, name, tasks):
    consumer = QueueConsumer(celery, name, 1, tasks)
    consumer.start()
    consumer.wait_until_ready(threading.Event())
    return consumer


def test_a_message_wakes_its_consumer(celery):
    done = queue.Queue()
    with celery.connection() as connection:
        assert isinstance(connection.transport, broker.Transport)
    consumer = started(celery, "echoes", {"echo": done.put})
    try:
        # If each waited for Celery's two-second timeout, the test would run out of time.
        for number in range(100):
            celery.send_task("echo", (number,), queue="echoes")
            assert done.get(timeout=30) == number
    finally:
        consumer.stop()


def test_consumers_that_stop_together_leave_new_sockets_blocking(celery):
    running = queue.Queue()
    gates = {name: threading.Event() for name in ("first", "second")}

    def hold(name):
        running.put(name)
        gates[name].wait(30)

    consumers = {name: started(celery, name, {"hold": hold}) for name in gates}
    for name, consumer in consumers.items():
        celery.send_task("hold", (name,), queue=name)
        running.get(timeout=30)
        consumer.stop(wait=0.1)
    for name, consumer in consumers.items():
        gates[name].set()
        consumer.stop()

    assert socket.getdefaulttimeout() is None


def test_a_task_that_fails_is_logged_and_the_next_one_runs(celery, caplog):
    done = queue.Queue()
    consumer = started(celery, "ratios", {"invert": lambda number: done.put(1 / number)})
    try:
        for number in (0, 4):
            celery.send_task("invert", (number,), queue="ratios")
        assert done.get(timeout=30) == 0.25
    finally:
        consumer.stop()

    assert "ZeroDivisionError" in caplog.text


def test_a_consumer_that_is_told_to_stop_as_it_starts_stops(celery):
    consumer = QueueConsumer(celery, "brief", 1, {})
    consumer.start()
    consumer.stop(wait=30)

    assert not consumer.alive
