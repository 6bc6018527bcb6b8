"""A bot that has just started cannot tell a restart from a restore, and must not get stuck on that."""

from stackland.store.schema.queue_tables import queue_entries
from tests.support.merge_queue import Queue

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}


def test_a_request_still_ends_at_its_deadline_if_nothing_can_be_read_after_a_restart(world):
    pull = world.waiting_pull(A)
    world.stop_bot()
    world.sandbox.faults.fail("POST", "/graphql$", times=10_000)

    world.start_bot()
    world.advance(hours=25)

    assert "timed out" in pull.last_reply()


def restart(world):
    world.advance(seconds=2)
    world.stop_bot()
    world.start_bot()
    world.settle()


def test_a_cancel_after_a_restart_ends_a_request_that_cannot_be_evaluated(world):
    pull = world.ready_pull(A)
    world.sandbox.faults.lag_pull_refs(world.repo, True)
    pull.push(B)
    pull.comment("@bot merge", by="reviewer")
    restart(world)

    pull.comment("@bot cancel")
    world.settle()

    assert ("cancelled it" in pull.last_reply(), pull.labels) == (True, set())


def test_a_second_merge_after_a_restart_keeps_its_place_in_the_queue_though_a_read_fails(world):
    queue = Queue(world)
    pull, behind = world.ready_pull(A), world.ready_pull(B)
    queue.join(pull, behind)
    before = queue.candidates()
    restart(world)
    world.sandbox.faults.fail_fetches()

    pull.comment("@bot merge")
    world.advance(seconds=5)

    with world.runtime.database.read() as tx:
        entries = tx.rows(queue_entries.select().where(queue_entries.c.ended_at.is_(None)))
    assert (len(entries), queue.candidates()) == (2, before)
