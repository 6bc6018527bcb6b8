"""Which checks a request waits for, and which failures it gets past."""

import pytest

from stackland.core.checks.workflow_jobs import DeclaredJob
from stackland.core.checks.workflows import explain_silence
from stackland.core.config.policy import RequiredCheck
from stackland.core.merge.decide import Land, Refuse, Wait
from stackland.core.merge.snapshot import Triage
from stackland.core.triage.reruns import Rerun
from stackland.core.triage.verdicts import Category, Verdict
from tests.core.builders import (
    CI_APP,
    assert_decision,
    at,
    check,
    decision_on,
    given,
    pin,
    pull,
    status,
    suite_check,
    table,
    workflow_run,
)
from tests.support.world import rule

RED = check("pull / test", "failure")
FAILS = "failing: `pull / test` ended as `failure` on #1."
BROKEN = Verdict(Category.BROKEN_TRUNK, "It fails the same way on trunk1.")
FLAKY = Verdict(Category.FLAKY, "#9 disables it.")
UNSTABLE = Verdict(Category.UNSTABLE, "#9 marks it as unstable.")
RETRYABLE = Verdict(Category.NEW, retryable=True)
NO_EXCUSES = rule() + "  ignore_flaky_failures: false\n"


def having(*checks, **facts):
    return pull(checks=checks, **facts)


def judged(verdict, **facts):
    return having(RED, verdicts={RED.name: verdict}, **facts)


@pytest.mark.parametrize("conclusion", ["success", "skipped", "neutral"])
def test_these_conclusions_pass(conclusion):
    assert_decision(decision_on(having(check(), check("build", conclusion))), Land)


@pytest.mark.parametrize("conclusion", ["failure", "timed_out", "cancelled", "action_required", "unknown"])
def test_every_other_conclusion_fails_and_keeps_the_request_open_for_a_rerun(conclusion):
    stack = having(check("optional", "skipped"), check("advisory", "neutral"), check("build", conclusion))

    assert_decision(decision_on(stack), Wait, f"failing: `build` ended as `{conclusion}` on #1.")


@table(
    {
        "a running check and a pending status": (
            given(having(check("build", None), status("legacy/ci", None))),
            Wait,
            "pending: `build` is still running.",
            "pending: `legacy/ci` is still running.",
        ),
        "a lower pull request's": (given(having(check("slow", None)), pull(2)), Wait, "pending: `slow`"),
        "a check run and a status of one name": (
            given(having(check("test", "failure"), status("test", "success"))),
            Wait,
            "failing: `test` ended as `failure`",
        ),
        "two workflows' jobs of one name": (
            given(having(check("trunk / test", "failure"), check("pull / test"))),
            Wait,
            "failing: `trunk / test` ended as `failure`",
        ),
        "a workflow that could not start": (
            given(having(check(), workflow_run("pull", "startup_failure"))),
            Wait,
            "failing: `pull` ended as `startup_failure` ... start the workflow again ... `merge -i`",
        ),
        "a workflow that needs an approval": (
            given(having(check(), workflow_run("pull", "action_required"))),
            Wait,
            "failing: `pull` ended as `action_required` ... approve the run",
        ),
        "a suite that is running": (
            given(having(suite_check("unit", None))),
            Wait,
            "pending: `stackland / unit` has not finished.",
        ),
        "a suite that waits for a person": (
            given(having(suite_check("unit", None, note="A writer has to approve.", needs_a_person=True))),
            Wait,
            "overdue: `stackland / unit` has not finished. A writer has to approve.",
        ),
    }
)
def test_every_check_that_reported_counts(case, expected):
    assert_decision(case(), *expected)


BUILD_BY_CI = (RequiredCheck("build", exact=True, app_id=CI_APP, app_slug="ci"),)
BUILD_IS_MISSING = "pending: The required check `build` has not started on #1."


@table(
    {
        "a part of a name is enough": (
            given(having(check("Lint (python)")), rules=rule(checks=["Lint"])),
            Land,
        ),
        "names match by case": (
            given(having(check("lint")), rules=rule(checks=["Lint"]), minutes=9),
            Wait,
            "pending: The required check `Lint` has not started on #1.",
        ),
        "it is overdue after the grace period": (
            given(rules=rule(checks=["Lint"]), minutes=10),
            Wait,
            "overdue: The required check `Lint` has not started ... Check that its workflow runs",
        ),
        "one approved rule with its checks is enough": (
            given(rules=rule("gpu", checks=["cuda"]) + rule("cpu", checks=["test"])),
            Land,
        ),
        "but not a rule that is not approved": (
            given(rules=rule("gpu", checks=["cuda"]) + rule("cpu", approved_by=["admin"], checks=["test"])),
            Wait,
            "pending: The required check `cuda`",
        ),
        "the branch's check, from its App": (
            given(having(check("build")), required_checks=BUILD_BY_CI),
            Land,
        ),
        "the branch's check, as its App's status": (
            given(having(status("build", "success", posted_by_app="ci")), required_checks=BUILD_BY_CI),
            Land,
        ),
        "the branch's check, as a person's status": (
            given(having(status("build", "success")), required_checks=BUILD_BY_CI),
            Wait,
            BUILD_IS_MISSING,
        ),
        "the branch's check, from another App": (
            given(having(check("build", app_id=99)), required_checks=BUILD_BY_CI, minutes=10),
            Wait,
            f"overdue: The required check `build` has reported ... the App with the id {CI_APP}.",
        ),
        "the branch's check needs its whole name": (
            given(having(check("build docs")), required_checks=BUILD_BY_CI),
            Wait,
            BUILD_IS_MISSING,
        ),
        "the branch's check holds without a rules file": (
            given(rules=None, required_checks=BUILD_BY_CI),
            Wait,
            BUILD_IS_MISSING,
        ),
    }
)
def test_a_required_check_has_to_report(case, expected):
    assert_decision(case(), *expected)


UNIT = "suites: {unit: {tests: [tests], paths: ['src/**']}}"
NEEDS_UNIT = rule(checks=["stackland / unit"])


@table(
    {
        "beside other CI": (given(config=UNIT, rules=NEEDS_UNIT), Land),
        "with no other CI": (given(having(), config=UNIT, rules=NEEDS_UNIT), Land),
        "required by the branch": (
            given(config=UNIT, required_checks=(RequiredCheck("stackland / unit", exact=True),)),
            Land,
        ),
        "unless the change does touch it": (
            given(having(check(), suite_check("unit", None)), config=UNIT, rules=NEEDS_UNIT),
            Wait,
            "pending: `stackland / unit` has not finished.",
        ),
        "its bare name may at first mean a job": (
            given(config=UNIT, rules=rule(checks=["unit"])),
            Wait,
            "pending: The required check `unit` has not started",
        ),
        "but not after the grace period": (given(config=UNIT, rules=rule(checks=["unit"]), minutes=30), Land),
        "a part of its name always means a job": (
            given(
                having(), config=UNIT.replace("unit", "gpu-tests"), rules=rule(checks=["test"]), minutes=30
            ),
            Refuse,
            "overdue: The required check `test` has not started",
            "refuses: No check reported on #1 ... the command `test SUITE` runs one anyway.",
        ),
    }
)
def test_a_required_suite_does_not_hold_up_a_change_outside_its_paths(case, expected):
    assert_decision(case(), *expected)


def silent(trigger, *checks, base_branch="main", paths=("a.py",)):
    """A pull request on which the one workflow, with this `pull_request` trigger, has not reported."""
    files = {"ci.yml": f"on: {{pull_request: {trigger}}}\njobs: {{}}\n".encode()}
    ghstack = {"head_branch": "gh/author/1/head", "base_branch": base_branch}
    return having(*checks, silence=explain_silence(files, base_branch, paths), paths=paths, **ghstack)


FILTERED_OUT = {"trigger": "{branches: [main]}", "base_branch": "gh/author/1/base"}
NONE_ALLOWED = "allow_no_checks: true"


@table(
    {
        "at first": (given(silent(**FILTERED_OUT), minutes=9), Wait, "pending: No check has reported on #1"),
        "after the grace period": (
            given(silent(**FILTERED_OUT), minutes=10),
            Refuse,
            "refuses: No check ... `branches` (`main`) in `ci.yml` ... `gh/author/1/base` ... `gh/**`",
        ),
        "with only a CLA": (
            given(
                silent("{branches: [main]}", status("EasyCLA", "success"), base_branch="gh/author/1/base"),
                minutes=10,
            ),
            Refuse,
            "refuses: No other check reported on #1 ... `branches`",
        ),
        "where a workflow should have run": (
            given(silent("{}"), minutes=10),
            Refuse,
            "refuses: No check reported ... `ci.yml` should have run",
        ),
        "where there is no workflow": (
            given(having(), minutes=10),
            Refuse,
            "refuses: No check reported ... No workflow in `.github/workflows` runs on pull requests",
        ),
        "allowed, where no workflow would run": (
            given(silent("{paths: ['**.py']}", paths=("notes.md",)), config=NONE_ALLOWED),
            Land,
        ),
        "allowed, where one may yet start": (
            given(silent("{paths: ['**.py']}"), config=NONE_ALLOWED),
            Wait,
            "pending: No check has reported",
        ),
        "allowed, where one has not started in time": (
            given(silent("{paths: ['**.py']}"), config=NONE_ALLOWED, minutes=10),
            Land,
        ),
        "from a workflow that reported before a rebase": (
            given(pins=[pin(sources=("pull",))]),
            Wait,
            "pending: `pull` reported before #1 was rebased, but not yet since.",
        ),
        "from that workflow after the grace period": (given(pins=[pin(sources=("pull",))], minutes=10), Land),
        "from an optional one": (given(pins=[pin(sources=("pull",))], config="unstable_jobs: [pull]"), Land),
    }
)
def test_silence_is_not_a_pass(case, expected):
    assert_decision(case(), *expected)


def two_broken():
    names = "pull / one", "pull / two"
    return having(*(check(name, "failure") for name in names), verdicts=dict.fromkeys(names, BROKEN))


@table(
    {
        "a broken trunk": (
            given(judged(BROKEN)),
            Land,
            f"excused: `pull / test` ... BROKEN TRUNK: {BROKEN.why}",
        ),
        "a flake": (given(judged(FLAKY)), Land, f"excused: `pull / test` ... FLAKY: {FLAKY.why}"),
        "an unstable job": (
            given(judged(UNSTABLE)),
            Land,
            f"excused: `pull / test` ... UNSTABLE: {UNSTABLE.why}",
        ),
        "a new failure": (
            given(judged(Verdict(Category.NEW, "It left no log."))),
            Wait,
            f"{FAILS} It left no log.",
        ),
        "a cancelled job": (given(judged(Verdict(Category.CANCELLED))), Wait, FAILS),
        "an excuse under the job's present name": (
            given(judged(Verdict(Category.UNSTABLE, judged_as="pull / test"))),
            Land,
            "excused",
        ),
        "an excuse under another name": (
            given(judged(Verdict(Category.UNSTABLE, judged_as="pull / rocm"))),
            Wait,
            "pending: `pull / test` ... being compared with the trunk",
        ),
        "an excuse that is no longer fresh": (
            given(having(RED, triage=Triage({RED.key: BROKEN}, is_fresh=False))),
            Wait,
            "pending: `pull / test` ... being compared with the trunk",
        ),
        "no verdict yet": (
            given(having(RED, triage=Triage()), minutes=4),
            Wait,
            "pending: `pull / test` ... being compared with the trunk",
        ),
        "no verdict in five minutes": (given(having(RED, triage=Triage()), minutes=5), Wait, FAILS),
        "a rule that takes no excuse": (
            given(judged(BROKEN), rules=NO_EXCUSES),
            Wait,
            f"{FAILS} It is BROKEN TRUNK, but its merge rule sets `ignore_flaky_failures: false`.",
        ),
        "that rule and an unstable job": (given(judged(UNSTABLE), rules=NO_EXCUSES), Land, "excused"),
        "as many excuses as are allowed": (
            given(two_broken(), config="max_excused: 2"),
            Land,
            "excused",
            "excused",
        ),
        "more than that": (
            given(two_broken(), config="max_excused: 1"),
            Wait,
            "failing: `pull / one` ... at most 1 jobs can be excused",
            "failing: `pull / two` ... at most 1 jobs can be excused",
        ),
        "a hard check": (
            given(two_broken(), config="force: {hard_checks: [two]}"),
            Wait,
            "failing: `pull / two` ... A forced merge does not skip it.",
        ),
        "a required job that the excused one kept from running": (
            given(
                having(RED, check("pull / deploy", "skipped"), verdicts={RED.name: BROKEN}),
                rules=rule(checks=["pull / deploy"]),
            ),
            Wait,
            "failing: The required check `pull / deploy` was skipped ... where `pull / test` failed.",
        ),
    }
)
def test_which_failures_are_excused(case, expected):
    assert_decision(case(), *expected)


def beside_unstable(*checks, **verdict):
    running = check("pull / gpu", None)
    return having(running, *checks, verdicts={running.name: Verdict(Category.UNSTABLE, **verdict)})


JUST_BUILT = check("pull / build", finished_at=at(seconds=-1))
AFTER_GPU = (DeclaredJob("test", has_needs=True),)
MORE_JOBS = "pending: `pull` may start more jobs."


@table(
    {
        "alone": (given(beside_unstable()), Land, "excused: `pull / gpu` is still running. UNSTABLE"),
        "just after another job's end": (given(beside_unstable(JUST_BUILT)), Wait, MORE_JOBS),
        "a minute after it": (given(beside_unstable(JUST_BUILT), minutes=1), Land, "excused"),
        "in a workflow that is all unstable": (
            given(beside_unstable(JUST_BUILT, whole_workflow=True)),
            Land,
            "excused",
        ),
        "before a job that may need it": (given(beside_unstable(later_jobs=AFTER_GPU)), Wait, MORE_JOBS),
        "after that job": (
            given(beside_unstable(check("pull / test"), later_jobs=AFTER_GPU)),
            Land,
            "excused",
        ),
    }
)
def test_a_running_unstable_job_is_not_waited_for_but_hides_no_later_job(case, expected):
    assert_decision(case(), *expected)


def earlier_reruns(count):
    return [Rerun(run_id, RED.name, automatic=True, sent_at=at(hours=-1)) for run_id in range(count)]


SENT = [Rerun(RED.run_id, RED.name, automatic=True, sent_at=at(minutes=0))]


@pytest.mark.parametrize(
    ("reruns", "minutes", "said", "asks_for_a_rerun"),
    [
        pytest.param([], 0, "pending: `pull / test` ... so it will run again.", True, id="the first time"),
        pytest.param(earlier_reruns(1), 0, "pending", True, id="the second time"),
        pytest.param(earlier_reruns(2), 0, FAILS, False, id="the third time"),
        pytest.param(SENT, 4, "pending: `pull / test` ... It is being run again.", False, id="under way"),
        pytest.param(SENT, 5, FAILS, False, id="a re-run that never started"),
    ],
)
def test_a_fault_of_the_machine_is_run_again_within_a_budget(reruns, minutes, said, asks_for_a_rerun):
    decision = decision_on(judged(RETRYABLE, reruns=reruns), minutes=minutes)

    assert_decision(decision, Wait, said)
    assert decision.blockers[0].rerun == (RED.run_id if asks_for_a_rerun else None)


@table(
    {
        "a failure from before the command": (given(having(RED), waive=True), Land, "waived: `pull / test`"),
        "a failed suite": (given(having(suite_check("unit", "failure")), waive=True), Land, "waived"),
        "a failure after the command": (
            given(having(check(RED.name, "failure", finished_at=at(seconds=1))), waive=True, minutes=1),
            Wait,
            FAILS,
        ),
        "the same job, failing later on another pull request": (
            given(
                having(RED),
                pull(2, checks=[check(RED.name, "failure", finished_at=at(seconds=1))]),
                waive=True,
                minutes=1,
            ),
            Wait,
            "failing: `pull / test` ended as `failure` on #2.",
        ),
        "the same job, running for another event": (
            given(
                having(check(RED.name, "failure", event="push", run_id=1), check(RED.name, None)), waive=True
            ),
            Wait,
            "pending: `pull / test` is still running.",
        ),
        "the CLA": (
            given(having(check(), status("EasyCLA", "failure")), waive=True),
            Wait,
            "failing: `EasyCLA` ended as `failure`",
        ),
        "a workflow that could not start, with its required job": (
            given(having(workflow_run("pull", "startup_failure")), rules=rule(checks=[RED.name]), waive=True),
            Land,
            "waived: `pull` ended as `startup_failure`",
        ),
        "that workflow, once it runs again": (
            given(having(workflow_run("pull", None)), pins=[pin(waived=("pull",))]),
            Wait,
            "pending: `pull` is still running.",
        ),
        "a failure that kept a required job from running": (
            given(
                having(RED, check("pull / deploy", "skipped"), verdicts={RED.name: BROKEN}),
                rules=rule(checks=["pull / deploy"]),
                waive=True,
            ),
            Land,
            "waived: `pull / test`",
        ),
    }
)
def test_what_merge_i_waives(case, expected):
    assert_decision(case(), *expected)
