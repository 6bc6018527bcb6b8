"""Workflows that have no job to speak for them, and checks that cannot be taken at their word."""

import pytest

from tests.support.merge_queue import Queue
from tests.support.world import CONFIG, RULES, rule


def start(world, sha, workflow, conclusion=None, event="pull_request"):
    run = world.sandbox.start_workflow_run(world.repo, sha, workflow, event=event)
    if conclusion:
        world.sandbox.finish_workflow_run(run, conclusion)
    return run


def test_the_queue_waits_for_both_workflows_that_share_a_required_name(world):
    gpu = "name: gpu\non: push\njobs: {build: {}, ci: {needs: build}}\n"
    queue = Queue(world, files={".github/workflows/gpu.yml": gpu})
    pull = world.ready_pull()
    queue.join(pull)
    sha = queue.holding(pull).sha

    world.report(start(world, sha, "cpu", event="push"), {"ci": "success"})
    world.advance(seconds=5)
    assert world.main() == queue.start

    run = start(world, sha, "gpu", event="push")
    world.report(run, {"build": "success"}, finish=False)
    world.advance(seconds=5)
    assert world.main() == queue.start

    world.report(run, {"ci": "success"})
    world.advance(seconds=5)
    assert world.main() == sha


def test_workflows_that_ended_without_a_job_can_be_waived(world):
    world.push_to_main({RULES: rule(checks=["startup_failure / build"])})
    pull = world.ready_pull()
    conclusions = "startup_failure", "failure", "action_required", "stale", "cancelled"
    for conclusion in conclusions:
        start(world, pull.head, conclusion, conclusion)
    assert "waive it with `merge -i`" in pull.merge()

    reply = pull.ask("@bot merge -i")

    assert pull.landings()
    assert all(conclusion in reply for conclusion in conclusions)


def test_an_optional_workflow_blocks_in_no_state(world):
    world.push_to_main(
        {
            CONFIG: "unstable_jobs: ['nightly*', 'rocm / test']\n",
            ".github/workflows/rocm.yml": "name: rocm\non: pull_request\njobs: {test: {}}\n",
        }
    )
    world.report(start(world, world.main(), "unstable", event="push"), {"test": "success"})
    pull = world.ready_pull()
    for workflow in ("nightly-queued", "rocm", "unstable"):
        start(world, pull.head, workflow)
    start(world, pull.head, "nightly-broken", "startup_failure")
    world.ci(pull.head, {"build": "success", "test": None}, "nightly-running")

    pull.merge()

    assert pull.landings()


def test_a_running_optional_job_does_not_hide_the_job_that_needs_it(world):
    pull_yml = "name: pull\non: pull_request\njobs: {rocm: {}, test: {needs: rocm}}\n"
    world.push_to_main({CONFIG: "unstable_jobs: ['pull / rocm']\n", ".github/workflows/pull.yml": pull_yml})
    pull = world.ready_pull()
    run = world.ci(pull.head, {"rocm": None})

    pull.merge()
    assert "`pull` may start more jobs" in pull.ask("@bot status")

    world.report(run, {"rocm": "success", "test": "success"})
    world.settle()
    assert pull.landings()


@pytest.mark.parametrize("pinned_to", ["the hidden App", "another App"])
def test_a_hidden_apps_check_meets_only_its_own_pin(world, pinned_to):
    world.push_to_main({RULES: None})
    ci = world.sandbox._hub.ci
    ci.hidden = True
    check = {
        "context": "test",
        "app_id": ci.id if pinned_to == "the hidden App" else world.runtime.settings.app_id,
    }
    world.api("admin").put(
        "branches/main/protection",
        required_status_checks={"strict": False, "contexts": [], "checks": [check]},
        enforce_admins=False,
        required_pull_request_reviews=None,
        restrictions=None,
    )
    pull = world.ready_pull()

    pull.merge()

    assert bool(pull.landings()) == (pinned_to == "the hidden App")


def test_the_queue_does_not_wait_for_a_disabled_workflow(world):
    queue = Queue(world, files={".github/workflows/old.yml": "name: old\non: push\njobs: {ci: {}}\n"})
    world.api("admin").put("actions/workflows/old.yml/disable")
    pull = world.ready_pull()
    queue.join(pull)

    queue.report(queue.holding(pull))

    assert pull.landings()
