"""Nobody is left waiting: after a dry run, a lost webhook on an issue, or a stalled worker."""

import threading

import pytest

from stackland.core.jobs import JobKind
from stackland.github.ci import CiClient
from stackland.store.schema import tables
from tests.support.suites import Puppet, configure
from tests.support.world import BOT


def restart(world, **settings):
    world.stop_bot()
    world.tick()
    world.start_bot(**settings)


def test_requests_that_a_dry_run_interrupted_are_answered_when_it_ends(world):
    waiting, passed = world.waiting_pull(), world.waiting_pull()
    tried, trunk = world.ready_pull(green=False), world.main()
    tried.check(conclusion=None)
    restart(world, dry_run=True)
    tried.comment("@bot merge")
    world.finish(passed.running)
    world.settle()
    assert waiting.labels == passed.labels == {"merging"}

    restart(world)
    restart(world, dry_run=True)
    restart(world)

    for pull in (waiting, passed):
        (reply,) = pull.replies("Merge cancelled")
        assert "dry run" in reply
        assert pull.labels == set()
    assert (tried.replies(), world.main()) == ([], trunk)
    assert "Merged" in passed.merge()


def test_a_command_on_an_issue_is_answered_once_although_its_webhook_was_lost(world):
    admin = world.api("admin")
    admin.post("labels", name="bug")
    asked, edited = (admin.post("issues", title=title)["number"] for title in ("A crash", "A hang"))
    world.advance(minutes=1)
    world.sandbox.webhooks.drop()
    admin.post(f"issues/{asked}/comments", body="@bot label bug")
    admin.post(f"issues/{asked}/comments", body="@bot help")
    comment = admin.post(f"issues/{edited}/comments", body="I see it too.")
    world.tick()
    admin.patch(f"issues/comments/{comment['id']}", body="@bot label bug")

    for _ in range(2):
        world.advance(minutes=15)

    said = [c["body"] for c in admin.get_all(f"issues/{asked}/comments") if c["user"]["login"] == BOT]
    assert sum("### Commands" in body for body in said) == 1
    assert [label["name"] for label in admin.get(f"issues/{asked}")["labels"]] == ["bug"]
    assert admin.get(f"issues/{edited}")["labels"] == []


@pytest.mark.live
def test_both_copies_of_a_check_run_that_a_stalled_worker_doubled_get_the_result(world, monkeypatch):
    runner = Puppet(world)
    configure(world, unit={})
    runner.work()
    stalled, reached, resumed, write = [], threading.Event(), threading.Event(), CiClient.write_check_run

    def stall_once(*arguments):
        if not stalled:
            stalled.append(threading.current_thread())
            reached.set()
            resumed.wait(60)
        return write(*arguments)

    monkeypatch.setattr(CiClient, "write_check_run", stall_once)
    pull = world.open_pull({"a.py": "a = 1\n"})
    while not reached.wait(0.2):
        world.tick()
    with world.runtime.database.write() as tx:
        sending = tables.jobs.update().where(tables.jobs.c.kind == JobKind.OUTBOX)
        tx.run(sending.values(lease=None, lease_until=None, due_at=tx.now))
    world.settle()
    resumed.set()
    stalled[0].join(60)

    runner.beat()
    runner.work()

    runs = world.api("admin").get(f"commits/{pull.head}/check-runs?filter=all")["check_runs"]
    assert [run["conclusion"] for run in runs if run["name"] == "stackland / unit"] == ["success"] * 2
