"""Redis and PostgreSQL go away under a bot that keeps running."""

import threading

import pytest
import redis

from stackland.store.jobs import jobs
from tests.support.bot import wait_until

pytestmark = pytest.mark.parametrize("set_up", ["scaled"], indirect=True)

A = {"a.py": "a = 1\n"}


def test_a_command_outlives_a_redis_that_comes_back_empty(world, shared_redis, tmp_path):
    (url, stopped), pull = shared_redis, world.ready_pull(A)
    world.settle()

    with stopped():
        pull.comment("@bot merge")
        wait_until(world.sandbox.webhooks.idle, "the webhook")
        assert world.sandbox.webhooks.log[-1].status == 202
        assert world.page("/readyz").status_code == 200
    pushing, go_on = threading.Event(), threading.Event()
    world.sandbox.faults.on_push(lambda: (pushing.set(), go_on.wait(60)))
    assert pushing.wait(60)
    with redis.Redis.from_url(url) as client:
        # There is no copy of the running job's message for a visibility timeout to send again.
        assert client.keys("unacked*") == []
        client.flushall()
    go_on.set()
    world.settle()

    assert (len(pull.landings()), len(pull.replies()), pull.state) == (1, 2, "closed")


def test_a_landing_outlives_a_restart_of_postgresql_during_its_push(world, shared_postgres, caplog):
    pull, stopped = world.ready_pull(A), shared_postgres[1]
    world.settle()
    pushing, go_on = threading.Event(), threading.Event()
    world.sandbox.faults.on_push(lambda: (pushing.set(), go_on.wait(60)))
    pull.comment("@bot merge")
    assert pushing.wait(60)

    def only_the_lander_runs():
        with world.runtime.database.read() as tx:
            return jobs.busy(tx) == 1 and world.sandbox.webhooks.idle()

    wait_until(lambda: pull.replies("Merge started") and only_the_lander_runs(), "the reply")
    world.sandbox.webhooks.drop()  # each would be refused, with an error in the log
    with stopped():
        go_on.set()
        wait_until(lambda: "when the database answers" in caplog.text, "the lander to lose the database")
        assert [world.page(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [503] * 3
    assert (world.files(), pull.replies("Merged")) == (A, [])
    world.clock.advance(seconds=31)  # its lease
    world.settle()

    assert (len(pull.landings()), len(pull.replies()), pull.state) == (1, 2, "closed")
    assert world.page("/readyz").status_code == 200
