from datetime import UTC, datetime, timedelta

import pytest

from stackland.core.checks.reports import CheckSuite, Run, WorkflowRun, current_checks
from stackland.core.config import BotConfig
from stackland.core.config.bot import QueueConfig
from stackland.core.merge.gates.queue import Needs
from stackland.core.merge.required_names import candidate_workflows
from stackland.core.merge.snapshot import Triage
from stackland.core.queue import checks
from stackland.core.queue.model import Result

PUSHED = datetime(2026, 1, 1, tzinfo=UTC)
GREEN, RUNNING, RED = Result.GREEN, Result.RUNNING, Result.RED
NEEDS = "{build: {}, test: {needs: build}}"
MATRIX = "{lint: {}, test: {strategy: {matrix: {py: [1, 2]}}}}"
CALL = "{lint: {}, call: {uses: ./.github/workflows/called.yml}}"


def result(jobs, run, *, on="push", required="test", minutes=6, unstable=()):
    """`cpu / test` has passed. `gpu` declares `jobs`, and its `run` is a conclusion and its jobs'."""
    files = {".github/workflows/called.yml": b"on: workflow_call\njobs: {test: {}}"}
    files |= {".github/workflows/gpu.yml": f"name: gpu\non: {on}\njobs: {jobs}".encode()} if jobs else {}
    suites = [CheckSuite(1, 15, "success", (Run(1, "test", "success"),), WorkflowRun(1, "cpu", "push", id=1))]
    if run:
        runs = tuple(Run(2 + n, *job) for n, job in enumerate(run[1].items()))
        suites.append(CheckSuite(2, 15, run[0], runs, WorkflowRun(2, "gpu", "push", id=2)))
    bot = BotConfig(queue=QueueConfig((required,)), unstable_jobs=unstable, check_grace_minutes=10)
    workflows = candidate_workflows(files, "stackland/queue/main/pr-1-abc", ["a.py"])
    now, reported = PUSHED + timedelta(minutes=minutes), current_checks(suites, [])
    testing = checks.Testing("a" * 40, reported, Triage(), Needs(), bot, PUSHED, now, workflows=workflows)
    return checks.result_of(testing.blockers())


@pytest.mark.parametrize(
    ("jobs", "run", "expected"),
    [
        (None, (None, {}), RUNNING),
        (None, (None, {"build": None}), RUNNING),
        (None, (None, {"test": "success", "lint": None}), GREEN),
        (None, ("success", {"build": "success"}), GREEN),
        (None, ("failure", {"build": "failure"}), GREEN),
        (None, ("failure", {"build": "failure", "test": "skipped"}), RED),
        (NEEDS, (None, {"build": None}), RUNNING),
        (NEEDS, (None, {"build": "success"}), RUNNING),
        (NEEDS, ("success", {"build": "success", "test": "success"}), GREEN),
        (NEEDS, ("success", {"build": "success", "test": "skipped"}), GREEN),
        (NEEDS, ("failure", {"build": "failure", "test": "skipped"}), RED),
        (NEEDS, ("startup_failure", {}), RED),
        (NEEDS, ("cancelled", {"build": "cancelled"}), RED),
        ("{lint: {}, test: {if: false}}", ("failure", {"lint": "failure", "test": "skipped"}), GREEN),
        ("{docs: {}}", (None, {}), GREEN),
        ("{docs: {}}", ("startup_failure", {}), GREEN),
        ("{test: {name: docs}}", (None, {}), GREEN),
        ("{unit: {name: test}}", (None, {}), RUNNING),
        ("{a: {name: '${{ matrix.name }}'}}", (None, {"lint": "success"}), RUNNING),
        ("{a: {name: 'docs ${{ matrix.name }}'}}", (None, {}), GREEN),
        ("{test: {}, b: {name: test (big), needs: test}}", (None, {"test": "success"}), RUNNING),
        (MATRIX, (None, {"test (1)": "success", "lint": None}), RUNNING),
        (MATRIX, (None, {"test (1)": "success", "test (2)": "success", "lint": None}), GREEN),
        ("{test: {strategy: {matrix: '${{ fromJSON(x) }}'}}}", (None, {"test (1)": "success"}), RUNNING),
        (CALL, (None, {"lint": None}), RUNNING),
        (CALL, (None, {"lint": None, "call / test": "success"}), GREEN),
        (CALL, ("failure", {"call / test": "failure"}), RED),
        ("{test: {uses: org/ci/x.yml@v1}}", (None, {"test / one": "success"}), RUNNING),
        ("{loop: {uses: ./.github/workflows/gpu.yml}}", (None, {}), RUNNING),
    ],
)
def test_a_name_that_another_workflow_may_share(jobs, run, expected):
    assert result(jobs, run) is expected


@pytest.mark.parametrize(
    ("on", "at_first", "after_the_grace"),
    [
        ("push", RUNNING, RUNNING),
        ("{push: {branches: [main, 'stackland/queue/**']}}", RUNNING, RUNNING),
        ("{push: {branches-ignore: [wip]}}", RUNNING, RUNNING),
        ("{push: {paths: ['*.py']}}", RUNNING, GREEN),
        ("{push: {paths: ['docs/**']}}", GREEN, GREEN),
        ("{push: {branches: [main]}}", GREEN, GREEN),
        ("{push: {tags: ['**']}}", GREEN, GREEN),
        ("[pull_request, schedule]", GREEN, GREEN),
    ],
)
def test_a_workflow_with_no_run_yet_is_awaited_if_the_push_starts_it(on, at_first, after_the_grace):
    assert (result(NEEDS, None, on=on), result(NEEDS, None, on=on, minutes=11)) == (at_first, after_the_grace)


def test_a_workflow_that_never_starts_is_red_at_the_timeout():
    assert result(NEEDS, None, minutes=361) is RED


@pytest.mark.parametrize("jobs", [None, NEEDS, "{a: {name: '${{ matrix.name }}'}}"])
def test_a_full_name_or_an_optional_workflow_needs_no_wait(jobs):
    assert result(jobs, (None, {}), required="cpu / test") is GREEN
    assert result(jobs, (None, {}), unstable=("gpu / *",)) is GREEN


def test_a_wildcard_waits_only_for_workflows_that_can_match_it():
    assert result("{test-big: {}}", None, required="test*") is RUNNING
    assert result("{docs: {}}", (None, {}), required="test*") is GREEN
