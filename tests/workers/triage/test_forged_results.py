"""Whoever has the webhook secret can store any result, but gets nothing excused or run by it."""

from copy import deepcopy

import pytest

from tests.support.verdicts import assert_blocks, failing_pull, trunk_ran


def last_payload(world, event):
    world.settle()
    return deepcopy([hook for hook in world.sandbox.webhooks.log if hook.matches(event)][-1].payload)


@pytest.mark.parametrize("claim", ["broken at the merge base", "passed on a re-run"])
def test_a_failure_that_the_trunk_never_had_excuses_nothing(world, claim):
    sha = trunk_ran(world, None)
    pull = failing_pull(world)
    forged = last_payload(world, "check_run.completed")
    world.ci(sha, {"test" if claim == "passed on a re-run" else "lint": "success"})
    on_trunk = last_payload(world, "check_run.completed")["check_run"]

    forged["check_run"] |= {"head_sha": sha, "check_suite": on_trunk["check_suite"]}
    world.sandbox.webhooks.emit("check_run", forged)

    assert_blocks(world, pull)


def test_a_forks_commit_is_not_tagged_because_a_webhook_calls_it_the_repositorys_own(world):
    pull = world.open_pull({"a.py": "a = 1\n"}, fork=True)
    world.api("admin").post(f"issues/{pull.number}/labels", labels=["ciflow/trunk"])
    forged = last_payload(world, "pull_request.labeled")

    forged["pull_request"]["head"]["repo"] = forged["pull_request"]["base"]["repo"]
    world.sandbox.webhooks.emit("pull_request", forged)
    world.settle()

    assert world.git("tag") == ""
