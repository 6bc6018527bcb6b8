"""One repository's slow work holds up neither another's landing nor the end of the process."""

import threading
from contextlib import contextmanager

import psutil
import pytest

from stackland.git import fetching
from stackland_workers.app import worker
from stackland_workers.jobs import limits, queues
from tests.support.bot import bot_process, wait_until
from tests.support.clock import RealClock

A = {"a.py": "a = 1\n"}


@contextmanager
def holding_clones(monkeypatch):
    """Yields the mirrors whose first fetch has begun. None ends before this does."""
    held, released, fetch = set(), threading.Event(), fetching.fetch_refs

    def slowly(path, *arguments):
        if not path.exists():
            held.add(path)
            released.wait(170)
        return fetch(path, *arguments)

    monkeypatch.setattr(fetching, "fetch_refs", slowly)
    try:
        yield held
    finally:
        released.set()


@pytest.mark.live
def test_more_first_clones_than_threads_hold_up_no_other_repository(world_without_bot, monkeypatch):
    # With one thread for each queue, a few repositories are many. Patience would end the wait by itself.
    monkeypatch.setattr(queues, "THREADS", dict.fromkeys(queues.THREADS, 1))
    monkeypatch.setattr(limits, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(worker, "_PATIENCE_SECONDS", 170)
    world = world_without_bot
    world.start_bot()
    pull = world.ready_pull(A)
    world.settle()

    with holding_clones(monkeypatch) as held:
        others = [world.another_repo(f"demo/large-{number}") for number in range(3)]
        waiting = [other.ready_pull(A) for other in others]
        for each in waiting:
            each.comment("@bot merge")
        wait_until(lambda: len(held) == 3, "every clone to begin")

        world.sandbox.webhooks.drop("issue_comment", times=1)  # so that it needs the slow queue too
        pull.comment("@bot merge")
        world.clock.advance(seconds=25)
        wait_until(lambda: pull.state == "closed" or world.clock.advance(seconds=0.5), "the landing")

        assert world.files() == A
        assert [other.files() for other in others] == [{}] * 3
    world.advance(minutes=1)
    assert [len(each.landings()) for each in waiting] == [1] * 3


def test_slow_jobs_give_their_queue_back_and_keep_to_their_groups_limit():
    started, finished, go_on = [], [], threading.Event()

    def run(job):
        started.append(job)
        if job != "quick":
            go_on.wait(170)
        finished.append(job)

    groups, logs = (
        limits.ConcurrencyGroups(run),
        [f"log {number}" for number in range(limits.MOST_AT_ONCE + 2)],
    )
    for job in (*logs, logs[-1]):
        groups.run(job, "one repository", patience=0.01)
    groups.run("quick", "another", patience=170)
    wait_until(lambda: len(started) > limits.MOST_AT_ONCE, "the threads")

    assert (finished, len(started)) == (["quick"], limits.MOST_AT_ONCE + 1)
    go_on.set()
    assert groups.wait_until_empty(60)
    assert sorted(finished) == [*logs, "quick"]


@pytest.mark.live
@pytest.mark.parametrize("clock", [RealClock()], ids=["real clock"])
def test_a_push_that_hangs_does_not_keep_the_process_and_is_finished_later(world_without_bot):
    world, log = world_without_bot, world_without_bot.folder / "bot.log"
    pull = world.ready_pull(A)
    pull.comment("@bot merge")
    pushing, go_on = threading.Event(), threading.Event()
    world.sandbox.faults.on_push(lambda: (pushing.set(), go_on.wait(170)))
    variables = {
        **world.sandbox.info["service_env"],
        "STACKLAND_SHUTDOWN_SECONDS": "0.5",
        "STACKLAND_LOCAL_RUNNER": "false",
    }

    with bot_process("serve", variables, log) as process:
        try:
            assert pushing.wait(60), log.read_text()
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            assert process.wait(60) == 0
            assert children
            wait_until(lambda: not any(map(is_running, children)), "git to end")
        finally:
            go_on.set()
    assert "left unfinished" in log.read_text()
    world.start_bot()
    wait_until(lambda: pull.state == "closed", "the landing")

    assert (len(pull.landings()), len(pull.replies("Merged"))) == (1, 1)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
