"""Waiting for checks."""

import pytest

from tests.support.world import CONFIG, RULES, rule

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
WORKFLOW = ".github/workflows/ci.yml"


def workflow_run(world, pull, conclusion, workflow="pull", jobs=("test",)):
    run = world.sandbox.start_workflow_run(world.repo, pull.head, workflow)
    for job in jobs:
        world.sandbox.set_job(run, job, conclusion=conclusion)
    world.sandbox.finish_workflow_run(run, conclusion)
    return run


def test_a_request_lands_on_the_event_that_makes_it_green(world):
    pull = world.ready_pull(A, green=False)
    running = pull.check("build", None)
    pull.status("legacy/ci", "pending")

    reply = pull.merge()
    assert "Merge started" in reply
    assert "`build`" in reply
    assert "`legacy/ci`" in reply
    assert pull.labels == {"merging"}

    world.finish(running)
    world.settle()
    assert world.files() == {}

    pull.status("legacy/ci", "success")
    world.settle()
    assert world.files() == A
    assert pull.labels == {"Merged"}
    assert len(pull.replies("Merge started")) == 1


def test_a_lower_pulls_checks_are_waited_for(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    running = a.check("slow", None)
    b.merge()
    assert world.files() == {}

    world.finish(running)
    world.settle()

    assert world.files() == A | B


def test_passing_jobs_cost_no_call_until_the_last(world):
    pull = world.ready_pull(A, green=False)
    runs = [pull.check(f"job {n}", None) for n in range(120)]  # more than one page
    pull.merge()
    calls = len(world.calls_by_bot())

    for run in runs[:-1]:
        world.finish(run)
    world.settle()
    assert len(world.calls_by_bot()) == calls
    world.advance(minutes=3)
    assert world.files() == {}

    world.finish(runs[-1])
    world.settle()
    assert world.files() == A


def test_a_failure_is_reported_once_and_a_passing_rerun_lands(world):
    pull = world.waiting_pull(A)
    other = pull.check("lint", None)

    world.finish(pull.running, "failure")
    world.settle()
    world.finish(other, "timed_out")
    world.advance(hours=5)

    (failure,) = pull.replies("Merge failed")
    for part in ("Reason:", "@author", "`test`", "`lint`"):
        assert part in failure
    assert pull.labels == {"merging"}

    pull.check("test")
    pull.check("lint")
    world.settle()
    assert world.files() == A


def test_a_rerun_after_the_deadline_lands_nothing(world):
    world.push_to_main({CONFIG: "merge_deadline_hours: 2\n"})
    pull = world.waiting_pull(A)
    world.finish(pull.running, "failure")

    world.advance(hours=2)
    pull.check()
    world.settle()

    assert "timed out" in pull.last_reply()
    assert (world.files(), pull.labels) == ({}, set())


def test_a_stuck_request_times_out_and_holds_up_no_other(world):
    stuck = world.waiting_pull(A)
    world.ready_pull(B).merge()
    assert world.files() == B

    world.advance(hours=23)
    assert stuck.labels == {"merging"}
    world.advance(hours=1)

    for part in ("Merge failed", "24 hours", "`test`"):
        assert part in stuck.last_reply()
    assert stuck.labels == set()


@pytest.mark.parametrize("conclusion", ["cancelled", "action_required"])
def test_only_success_skipped_and_neutral_pass(world, conclusion):
    pull = world.ready_pull(A)
    pull.check("optional", "skipped")
    pull.check("advisory", "neutral")
    pull.check("build", conclusion)

    reply = pull.merge()

    assert f"ended as `{conclusion}`" in reply
    assert "optional" not in reply
    assert "advisory" not in reply
    assert world.files() == {}


def test_a_check_run_and_a_status_of_one_name_must_both_pass(world):
    pull = world.ready_pull(A, green=False)
    pull.check("test", "failure")
    pull.status("test", "success", by="author")

    assert "Merge failed" in pull.merge()


@pytest.mark.parametrize("reverse", [False, True], ids=["in order", "reversed"])
def test_a_green_new_run_replaces_a_cancelled_old_one(world, reverse):
    pull = world.ready_pull(A, green=False)
    old = world.sandbox.start_workflow_run(world.repo, pull.head, "pull")
    pull.merge()

    world.sandbox.webhooks.hold()
    world.sandbox.set_job(old, "test (${{ matrix.shard }})", conclusion="cancelled")
    world.sandbox.finish_workflow_run(old, "cancelled")
    workflow_run(world, pull, "success", jobs=["test (1)", "test (2)"])
    world.sandbox.webhooks.release(reverse=reverse)
    world.settle()

    assert world.files() == A
    assert pull.replies("Merge failed") == []


def test_workflows_that_share_a_job_name_both_count(world):
    pull = world.ready_pull(A, green=False)
    workflow_run(world, pull, "failure", "trunk")
    workflow_run(world, pull, "success", "pull")

    assert "`trunk / test`" in pull.merge()
    assert world.files() == {}


def test_a_workflow_is_waited_for_until_its_later_jobs_exist_and_pass(world):
    pull = world.ready_pull(A, green=False)
    run = world.sandbox.start_workflow_run(world.repo, pull.head, "pull")
    world.sandbox.set_job(run, "build")
    pull.merge()
    world.sandbox.set_job(run, "test")
    world.settle()
    assert world.files() == {}

    world.sandbox.finish_workflow_run(run, "success")
    world.settle()

    assert world.files() == A


def test_a_workflow_that_fails_to_start_blocks(world):
    pull = world.ready_pull(A)
    workflow_run(world, pull, "startup_failure", jobs=())

    assert "`startup_failure`" in pull.merge()


def test_a_required_check_that_fails_vanishes_and_comes_back_is_waited_for(world):
    world.push_to_main({RULES: rule(checks=["pull / test"])})
    pull = world.ready_pull(A)
    workflow_run(world, pull, "failure")
    assert "Merge failed" in pull.merge()

    again = world.sandbox.start_workflow_run(world.repo, pull.head, "pull")
    world.advance(minutes=3)
    world.sandbox.set_job(again, "test", status="queued", conclusion=None)
    world.advance(minutes=3)
    assert (world.files(), pull.labels) == ({}, {"merging"})

    world.sandbox.set_job(again, "test")
    world.sandbox.finish_workflow_run(again, "success")
    world.settle()
    assert world.files() == A


def test_a_required_check_that_never_starts_is_named_early(world):
    world.push_to_main({RULES: rule(checks=["Lint"])})
    pull = world.ready_pull(A)
    pull.check("lint")  # names match by case

    assert "`Lint` has not started" in pull.merge()
    world.advance(minutes=10)
    world.advance(minutes=10)

    (notice,) = pull.replies("Merge is waiting")
    assert "`Lint`" in notice
    assert "@author" in notice
    pull.check("Lint (python)")
    world.settle()
    assert world.files() == A


def test_one_approved_rule_with_its_checks_is_enough(world):
    world.push_to_main({RULES: rule("gpu", checks=["cuda"]) + rule("cpu", checks=["test"])})

    world.ready_pull(A).merge()

    assert world.files() == A


def test_a_commit_without_checks_is_refused_with_the_likely_filter(world):
    world.push_to_main({WORKFLOW: "on:\n  pull_request:\n    branches: [main]\njobs: {}\n"})
    (pull,) = world.submit_stack(A, green=False)
    world.approve(pull)

    assert "No check has reported" in pull.merge()
    world.advance(minutes=9)
    assert pull.replies("Merge failed") == []
    world.advance(minutes=1)

    for part in ("Merge failed", "`branches`", WORKFLOW, "gh/author/1/base", "gh/**"):
        assert part in pull.last_reply()
    assert world.files() == {}


def test_the_config_can_allow_no_checks(world):
    workflow = "on:\n  pull_request:\n    paths: ['**.py']\njobs: {}\n"
    world.push_to_main({CONFIG: "allow_no_checks: true\n", WORKFLOW: workflow})
    docs, source = world.ready_pull({"notes.md": "n\n"}, green=False), world.ready_pull(A, green=False)

    docs.merge()
    source.merge()
    assert world.files() == {"notes.md": "n\n"}

    world.advance(minutes=10)
    assert "a.py" in world.files()


def test_a_fast_check_after_a_rebase_does_not_stand_in_for_ci(world):
    pull = world.ready_pull(A)
    workflow_run(world, pull, "failure")
    pull.merge()
    world.push_to_main(B)

    pull.rebase()
    pull.check()
    world.settle()
    assert world.files() == B

    workflow_run(world, pull, "success")
    world.settle()
    assert world.files() == A | B


def test_a_cla_alone_is_not_green_where_there_are_workflows(world):
    world.push_to_main({WORKFLOW: "on:\n  pull_request:\n    branches: [main]\njobs: {}\n"})
    (pull,) = world.submit_stack(A, green=False)
    world.approve(pull)
    pull.status("EasyCLA", "success")

    pull.merge()
    world.advance(minutes=10)

    assert "`branches`" in pull.last_reply()
    assert world.files() == {}


def test_a_failure_is_not_reported_again_when_a_lower_pull_lands(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    b.check("slow", "failure")
    b.merge()

    a.merge()

    assert (world.files(), len(b.replies("Merge failed"))) == (A, 1)
