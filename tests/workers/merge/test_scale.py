"""What the bot leaves undone, so that a busy repository stays cheap, and what it still has to notice."""

import json
from datetime import timedelta

from stackland.store.jobs import deliveries
from stackland.store.jobs.deliveries import Delivery
from tests.support.ci_logs import pytest_log
from tests.support.world import RULES, rule

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}


def evaluations(world):
    """How often each pull request has been read with its checks."""
    queries = [e.request_body["query"] for e in world.sandbox.exchanges if e.path.endswith("/graphql")]
    return lambda pull: sum("Gates" in query and f"pull{pull.number}:" in query for query in queries)


def test_only_a_trunk_push_that_concerns_a_waiting_request_has_it_read_again(world):
    a, b = world.waiting_pull(A), world.waiting_pull(B)
    before = evaluations(world)

    world.ready_pull({"c.py": "c = 1\n"}).merge()
    world.push_to_main({"a.py": "a = 2\n"})
    world.open_pull({"d.py": "d = 1\n"}).ask("@bot cancel")

    assert "a.py" in a.replies("Merge failed")[0]
    assert evaluations(world)(b) == before(b)

    world.push_to_main({RULES: rule(approved_by=["admin"])})
    world.settle()

    assert "admin" in b.replies("Merge failed")[0]


def test_the_last_pass_ends_a_summary_whichever_job_it_is(world):
    pulls = [world.open_pull(files, green=False) for files in (A, B)]
    runs = [world.ci(pull.head, {"first": None, "second": None, "third": None}) for pull in pulls]
    world.advance(seconds=3)
    # With the workflows' own ends already in, only the jobs' webhooks are left to tell.
    for run in runs:
        world.sandbox.finish_workflow_run(run, "success")
    world.advance(seconds=3)

    for jobs in (("first", "third"), ("second", "second"), ("third", "first")):
        assert all("Pending" in pull.summary() for pull in pulls)
        for run, job in zip(runs, jobs, strict=True):
            world.report(run, {job: "success"}, finish=False)
        world.advance(seconds=3)

    assert all("No Failures\n" in pull.summary() for pull in pulls)


def test_passing_jobs_still_move_the_counts(world):
    pull = world.open_pull(A, green=False)
    run = world.ci(pull.head, {"first": None, "second": None, "third": None})
    world.advance(seconds=3)

    world.report(run, {"first": "success"})
    world.advance(minutes=5)

    assert "No Failures, 2 Pending" in pull.summary()


def test_a_command_behind_a_burst_is_answered_when_the_burst_has_passed(world):
    pull = world.open_pull(A, green=False)
    world.settle()
    webhooks, raised = world.sandbox.webhooks, len(world.sandbox.webhooks.log)
    webhooks.drop()
    world.ci(pull.head, {**{f"job {n}": "success" for n in range(60)}, "last": pytest_log(test_add="Error")})
    pull.comment("@bot help")
    burst = [Delivery(h.id, h.event, json.dumps(h.payload).encode()) for h in webhooks.log[raised:]]

    with world.runtime.database.write() as tx:
        deliveries.add(tx, burst, timedelta(seconds=1))
    world.settle()
    assert pull.replies() == []

    world.advance(seconds=1)
    assert len(pull.replies()) == 1
    assert "1 New Failure" in pull.summary()


def test_a_finished_summary_catches_up_with_its_stack_once_writes_are_to_spare(world_without_bot):
    world = world_without_bot
    world.start_bot(writes_per_hour=10)
    lower, top = world.submit_stack(A, B, green=False)
    run = world.ci(top.head, {"test": None})
    world.ci(lower.head, {"test": "success"})
    for _ in range(3):
        world.advance(seconds=15)
    top.comment("@bot help")
    lower.comment("@bot help")

    world.report(run, {"test": "success"})
    for _ in range(2):
        world.advance(seconds=15)
    row = f"| {top} | :white_check_mark: passing |"
    assert row not in lower.summary()

    world.advance(hours=1)
    assert row in lower.summary()
