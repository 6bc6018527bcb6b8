"""Whose fault a failure is, and what a merge makes of that."""

import pytest

from tests.support.ci_logs import GENERIC, TIMED_OUT, pytest_log
from tests.support.verdicts import (
    ADD,
    BOTH,
    DISABLED,
    MUL,
    A,
    B,
    assert_blocks,
    assert_excused,
    failing_pull,
    section,
    trunk_ran,
)
from tests.support.world import CONFIG, RULES, rule


def test_one_command_lands_a_stack_past_a_broken_trunk_a_timeout_and_a_conflict(world):
    world.ci(world.push_to_main({"b.py": "b = 0\n"}), {"test (default, 1, 3, gpu)": ADD, "build": "success"})
    a, b = world.submit_stack(A, B, green=False)
    world.approve(a, b)
    for pull in (a, b):
        world.ci(pull.head, {"test (default, 1, 3, gpu)": None, "build": None})
    culprit = world.push_to_main({"b.py": "b = 2\n"})
    world.ci(culprit, {"test (default, 2, 4, gpu)": ADD, "build": "success"})

    conflict = b.merge()
    assert "`b.py`" in conflict
    assert culprit in conflict

    world.checkout().git("pull", "--rebase", "--strategy-option=theirs", "origin", "main")
    world.submit(green=False)
    runs = [world.ci(pull.head, {"test (default, 3, 4, gpu)": None, "build": None}) for pull in (a, b)]
    assert "Merge started" in b.merge()
    world.report(runs[0], {"test (default, 3, 4, gpu)": ADD, "build": "success"})
    world.sandbox.set_job(runs[1], "build", conclusion="cancelled", log=TIMED_OUT)
    world.advance(seconds=3)
    assert world.sandbox.attempt(runs[1]) == 1  # its workflow is still running
    world.report(runs[1], {"test (default, 3, 4, gpu)": ADD})
    world.advance(seconds=3)
    assert [world.sandbox.attempt(run) for run in runs] == [1, 2]
    world.report(runs[1], {"build": "success"})
    world.advance(seconds=3)

    assert world.files() == A | B
    assert "Forced-by" not in b.message()
    assert b.replies("Merge failed") == [conflict]
    for pull in (a, b):
        assert f"BROKEN TRUNK: It fails the same way on {culprit}" in pull.last_reply()


def test_the_nearest_earlier_commit_that_ran_the_job_stands_for_the_base(world):
    broken = trunk_ran(world, ADD)
    trunk_ran(world, None, "skipped")

    assert_excused(world, failing_pull(world), "BROKEN TRUNK", broken)


def test_a_base_whose_webhooks_were_all_lost_is_looked_up(world):
    world.sandbox.webhooks.drop()
    base = trunk_ran(world, ADD)
    world.sandbox.webhooks.reset()

    assert_excused(world, failing_pull(world), "BROKEN TRUNK", base)


def test_a_pass_at_the_base_whose_webhooks_were_lost_still_counts(world):
    trunk_ran(world, ADD)
    world.sandbox.webhooks.drop()
    trunk_ran(world, "success")
    world.sandbox.webhooks.reset()

    assert_blocks(world, failing_pull(world))


def test_a_job_with_one_known_failure_and_one_new_one_blocks(world):
    trunk_ran(world, ADD)

    assert_blocks(world, failing_pull(world, BOTH), "but not `test/test_ops.py::TestOps::test_mul`")


def test_the_same_test_with_another_error_is_new(world):
    trunk_ran(world, ADD)

    assert_blocks(world, failing_pull(world, pytest_log(test_add="NameError: name 'x' is not defined")))


def test_a_failure_that_the_trunk_got_after_the_base_is_new(world):
    trunk_ran(world, "success")
    pull = failing_pull(world)
    trunk_ran(world, ADD)

    assert_blocks(world, pull)


@pytest.mark.parametrize(
    "on_base", ["success", GENERIC], ids=["passes on the base", "as generic on the base"]
)
def test_a_generic_line_proves_nothing(world, on_base):
    trunk_ran(world, on_base)
    world.ci(world.open_pull(B, green=False).head, {"test": GENERIC})

    assert_blocks(world, failing_pull(world, GENERIC), "no specific failure")


def test_another_pulls_failure_excuses_nothing(world):
    trunk_ran(world, "success")
    world.ci(world.open_pull(B, green=False).head, {"test": ADD})

    assert_blocks(world, failing_pull(world))


def test_a_job_without_a_log_is_not_excused(world):
    trunk_ran(world, "failure")

    assert_blocks(world, failing_pull(world, "failure"), "no log")


def test_a_base_whose_log_has_expired_excuses_nothing(world):
    run = world.ci(world.main(), {"test": ADD})
    world.sandbox.expire_log(world.sandbox.jobs(run)[0].id)

    assert_blocks(world, failing_pull(world))


def test_a_base_that_cannot_be_looked_up_excuses_nothing_until_it_can(world):
    trunk_ran(world, ADD)
    pull = world.ready_pull(A, green=False)
    run = world.ci(pull.head, {"test": None, "slow": None})
    world.advance(minutes=3)
    world.sandbox.faults.fail("POST", "/graphql$", times=1000)

    world.report(run, {"test": ADD})
    world.settle()
    assert "could not be looked up" in pull.summary()
    assert "NEW FAILURES" in pull.summary()

    world.sandbox.faults.reset()
    world.advance(minutes=2)
    assert "BROKEN TRUNK" in pull.summary()


def test_a_request_lands_when_the_base_turns_out_to_be_broken_too(world):
    trunk_ran(world, ADD)
    base = world.ci(trunk_ran(world, None), {"test": None})
    pull = failing_pull(world)
    assert_blocks(world, pull, "has not finished on the trunk")

    world.report(base, {"test": ADD})
    world.advance(seconds=3)

    assert world.files() == A


def test_a_reverted_pull_that_fails_as_its_own_landing_did_is_new(world):
    trunk_ran(world, "success")
    pull = world.ready_pull(A)
    pull.merge()
    world.ci(world.main(), {"test": ADD})
    trunk_ran(world, "success")  # the change brought in a race, so its failure comes and goes
    world.revert(*pull.landings())
    pull.edit(state="open")
    checkout = world.at_main()
    checkout.commit(A, "Again")
    checkout.git("push", "--force", "origin", f"HEAD:{pull.branch}")
    trunk_ran(world, "success")
    world.approve(pull)

    world.ci(pull.head, {"test": ADD})

    assert_blocks(world, pull)


def test_a_failure_that_came_and_went_on_the_trunk_is_flaky(world):
    blip = trunk_ran(world, "success", ADD)
    trunk_ran(world, "success")

    assert_excused(world, failing_pull(world), "FLAKY", blip)


def test_a_failure_that_passed_on_a_trunk_rerun_is_flaky(world):
    run = world.ci(world.main(), {"test": ADD})
    world.sandbox.set_job(run, "test", rerun=True)
    world.sandbox.finish_workflow_run(run, "success")

    assert_excused(world, failing_pull(world), "FLAKY", world.main())


@pytest.mark.parametrize(
    ("history", "days"),
    [
        (["success", ADD, ADD, "success"], 0),
        (["success", MUL, "success"], 0),
        (["success", ADD, "success"], 8),
    ],
    ids=["a breakage and its fix", "another failure", "too long ago"],
)
def test_other_histories_are_not_flakes(world, history, days):
    trunk_ran(world, *history)
    world.advance(days=days)

    assert_blocks(world, failing_pull(world))


def test_a_writers_disabled_issue_excuses_its_test(world):
    issue = world.api("reviewer").post("issues", title=DISABLED)["number"]

    assert_excused(world, failing_pull(world), "FLAKY", f"#{issue} disables")


@pytest.mark.parametrize("case", ["outsider", "closed", "other platform", "claimed fixed", "other test too"])
def test_other_disabled_issues_excuse_nothing(world, case):
    api = world.api("outsider" if case == "outsider" else "reviewer")
    issue = api.post("issues", title=DISABLED, body="Platforms: rocm" if case == "other platform" else "")[
        "number"
    ]
    world.settle()
    if case == "closed":
        api.patch(f"issues/{issue}", state="closed")

    body = f"Fixes #{issue}" if case == "claimed fixed" else ""
    assert_blocks(world, failing_pull(world, BOTH if case == "other test too" else ADD, body=body))


def test_an_excuse_that_lapses_during_the_wait_blocks(world):
    issue = world.api("reviewer").post("issues", title=DISABLED)["number"]
    pull = failing_pull(world)
    running = pull.check("slow", None)
    assert "Merge started" in pull.merge()

    world.api("reviewer").patch(f"issues/{issue}", state="closed")
    world.settle()
    world.finish(running)
    world.settle()

    assert (world.files(), len(pull.replies("Merge failed"))) == ({}, 1)


@pytest.mark.parametrize("result", [GENERIC, None], ids=["failed", "running"])
@pytest.mark.parametrize("marked_by", ["config", "issue", "name"])
def test_an_unstable_job_neither_blocks_nor_is_waited_for(world, marked_by, result):
    job = "gpu (new, 1, 2, a100, unstable)" if marked_by == "name" else "gpu (new, 1, 2, a100)"
    if marked_by == "config":
        world.push_to_main({CONFIG: 'unstable_jobs: ["pull / gpu*"]\n'})
    elif marked_by == "issue":
        world.api("reviewer").post("issues", title="UNSTABLE pull / gpu (new)")
    else:
        trunk_ran(world, "success", job=job)

    assert_excused(world, failing_pull(world, result, job), "UNSTABLE", "unstable")


def test_a_pull_cannot_call_its_own_job_unstable(world):
    trunk_ran(world, "success", job="test (default, 1, 2, gpu)")
    world.api("outsider").post("issues", title="UNSTABLE pull / test (default)")

    assert_blocks(world, failing_pull(world, job="test (default, 1, 2, gpu, unstable)"))


@pytest.mark.parametrize(
    ("files", "objection"),
    [
        ({RULES: rule() + "  ignore_flaky_failures: false\n"}, "ignore_flaky_failures"),
        ({CONFIG: "max_excused: 1\n"}, "at most 1"),
        ({CONFIG: "force: {hard_checks: [two]}\n"}, "A forced merge does not skip it"),
    ],
    ids=["by the rule", "by the cap", "a hard check"],
)
def test_excuses_can_be_ruled_out(world, files, objection):
    world.ci(world.push_to_main(files), {"one": ADD, "two": ADD})
    pull = world.ready_pull(A, green=False)
    world.ci(pull.head, {"one": ADD, "two": ADD})

    pull.merge()

    assert objection in pull.replies("Merge failed")[0]
    assert world.files() == {}


def test_another_platforms_failure_excuses_nothing(world):
    world.ci(world.main(), {"test (1, 2, windows)": ADD, "test (1, 2, ubuntu)": "success"})

    assert_blocks(world, failing_pull(world, job="test (2, 2, ubuntu)"))


def test_a_new_command_gets_new_verdicts(world):
    pull = failing_pull(world)
    assert section(world, pull) == ["NEW FAILURES"]
    trunk_ran(world, "success", ADD, "success")

    assert "FLAKY" in pull.merge()
    assert world.files() == A


def test_a_base_whose_end_went_unheard_is_read_again(world):
    base = world.ci(world.main(), {"test": None})
    pull = failing_pull(world)
    assert section(world, pull) == ["NEW FAILURES"]
    world.sandbox.webhooks.drop()
    world.report(base, {"test": ADD})

    world.advance(minutes=15)

    assert section(world, pull) == ["BROKEN TRUNK"]


def test_a_running_unstable_job_does_not_hide_the_jobs_that_are_about_to_start(world):
    world.push_to_main({CONFIG: "unstable_jobs: ['* / gpu']\nsummary: {comment: false}\n"})
    pull = world.ready_pull(A, green=False)
    run = world.ci(pull.head, {"gpu": None, "build": None})
    pull.merge()

    world.report(run, {"build": "success"})
    world.settle()
    world.report(run, {"test": None})
    world.advance(minutes=2)
    assert world.files() == {}

    world.report(run, {"test": "success"})
    world.advance(minutes=2)
    assert world.files() == A


def test_a_check_run_that_a_workflow_posted_is_judged_by_its_output(world):
    world.sandbox.faults.fail("GET", r"/actions/jobs/\d+$", status=404, times=100)

    def report(sha):
        run = world.sandbox.start_workflow_run(world.repo, sha, "pull")
        world.sandbox.set_job(run, "report", conclusion="failure", annotations=["undefined name 'frob'"])
        world.sandbox.finish_workflow_run(run, "failure")

    report(world.main())
    pull = world.ready_pull(A, green=False)
    report(pull.head)

    assert_excused(world, pull, "BROKEN TRUNK", world.main())
