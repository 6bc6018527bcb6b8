"""How many times summaries are made. bench/linearity.py measures the CPU time that this stands for."""

from dataclasses import replace

import pytest

from stackland.core.jobs import JobKind
from stackland_workers.app.registry import JOBS
from tests.support.world import CONFIG


@pytest.fixture
def summary_jobs(monkeypatch):
    """The pull request of each that has run."""
    ran, spec = [], JOBS[JobKind.SUMMARY]

    def counted(job):
        ran.append(int(job.scope))
        return spec.handler(job)

    monkeypatch.setitem(JOBS, JobKind.SUMMARY, replace(spec, handler=counted))
    return ran


def test_a_stacks_summaries_are_not_all_made_again_for_each_members_result(world, summary_jobs):
    world.push_to_main({CONFIG: "summary: {comment: true}\n"})
    stack = world.submit_stack(*({f"file{n}.py": "x = 1\n"} for n in range(12)), green=False)
    for _ in range(3):
        world.advance(seconds=15)
    assert len(summary_jobs) <= 3 * len(stack)

    summary_jobs.clear()
    for pull in stack:
        pull.check()
        world.advance(seconds=1)
    for _ in range(10):
        world.advance(seconds=3)

    assert [pull.summary().count(" passing |") for pull in stack] == [len(stack)] * len(stack)
    assert len(summary_jobs) <= 5 * len(stack)


def test_a_summary_is_made_less_often_as_red_checks_pile_up(world, summary_jobs):
    world.push_to_main({CONFIG: "summary: {comment: true}\n"})
    pull = world.open_pull({"a.py": "a = 1\n"}, green=False)
    run = world.ci(pull.head, {f"job{n}": None for n in range(130)})
    world.report(run, {f"job{n}": "failure" for n in range(100)})
    world.advance(seconds=30)
    world.advance(seconds=30)

    summary_jobs.clear()
    for n in range(100, 130):
        world.report(run, {f"job{n}": "failure"})
        world.advance(seconds=1)
    for _ in range(2):
        world.advance(seconds=15)

    assert "130 New Failures" in pull.summary()
    assert len(summary_jobs) <= 10
