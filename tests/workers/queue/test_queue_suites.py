"""Our own suites on the merge queue's candidates."""

import pytest

from tests.support.merge_queue import candidates_of, trunk_tips
from tests.support.suites import Puppet, check_of, configure

FILES = {"tests/test_a.py": ("test_one", "test_two"), "tests/test_b.py": ("test_three",)}
EVERY_TEST = sorted(f"{file}::{name}" for file, names in FILES.items() for name in names)


def set_up_queue(world, slots):
    top = f"landing: queue\nqueue: {{max_parallel: {slots}}}\nsummary: {{comment: false}}\n"
    return configure(world, top=top, unit={}), Puppet(world, cpu_slots=1)


@pytest.mark.also_scaled
def test_the_search_runs_only_the_failed_test_and_the_rest_land_after_a_whole_green_run(world):
    _, runner = set_up_queue(world, slots=1)
    first, pulls = world.ready_pull(), [world.ready_pull({f"p{n}.py": "x = 1\n"}) for n in range(4)]
    runner.work(files=FILES)
    start = world.push_to_main({"moved.py": "x = 1\n"})
    runner.work(files=FILES)
    for pull in (first, *pulls):
        pull.merge()

    def fails_with_p2(shard, test):
        return (
            "AssertionError" if test == "test_two" and "p2.py" in world.files(shard.assignment.sha) else None
        )

    played = runner.work(fails_with_p2, FILES)

    assert [pull for pull in (first, *pulls) if not pull.landings()] == [pulls[2]]
    assert "test_two` failed with `AssertionError`" in pulls[2].replies("Merge failed")[0]
    assert f"with {pulls[0]} and {pulls[1]}" in pulls[2].replies("Merge failed")[0]
    ran = {}
    for shard in played:
        ran.setdefault((shard.assignment.candidate, shard.assignment.sha), set()).update(shard.ran)
    whole = {sha for (candidate, sha), tests in ran.items() if candidate and sorted(tests) == EVERY_TEST}
    narrow = [tests for (candidate, sha), tests in ran.items() if candidate and sha not in whole]
    assert narrow == [{"tests/test_a.py::test_two"}] * 2
    assert len(whole) <= 3
    for tip in trunk_tips(world, start):
        assert tip in whole
        assert check_of(world, tip)["conclusion"] == "success"


def test_a_spent_candidates_shard_is_stopped(world):
    _, runner = set_up_queue(world, slots=2)
    pull = world.ready_pull()
    world.push_to_main({"moved.py": "x = 1\n"})
    runner.work()
    pull.merge()
    shard, (candidate,) = runner.claim(), candidates_of(world)
    shard.step()

    pull.ask("@bot cancel")

    assert (shard.assignment.sha, shard.assignment.pull) == (candidate.sha, None)
    assert shard.assignment.candidate
    assert shard.step().stop
    assert list(candidates_of(world)) == []


def test_a_suite_failure_that_the_queue_has_mended_is_not_excused_by_the_old_trunk(world):
    top = "landing: queue\nqueue: {max_parallel: 2}\nsummary: {comment: false}\n"
    configure(world, top=top, unit={})
    runner = Puppet(world, cpu_slots=4)

    def script(shard, test):
        files = world.files(shard.assignment.sha)
        broken = "fix.py" not in files or "again.py" in files
        return "AssertionError" if test == "test_two" and broken else None

    fix, again = world.ready_pull({"fix.py": "x = 1\n"}), world.ready_pull({"again.py": "x = 1\n"})
    runner.work(script)
    world.push_to_main({"moved.py": "x = 1\n"})
    runner.work(script)
    fix.merge()
    again.merge()
    world.advance(seconds=5)
    short, _ = sorted(candidates_of(world), key=lambda c: len(c.pulls))
    shards = runner.claim_all()
    for shard in shards:
        if shard.assignment.sha == short.sha:
            shard.play(script)
    world.settle()
    assert world.main() == short.sha
    for shard in shards:
        if shard.assignment.sha != short.sha:
            shard.play(script)
    runner.work(script)

    assert not again.landings()
    assert "test_two" in again.replies("Merge failed")[0]


def test_a_request_is_not_blamed_for_the_one_ahead_which_never_ran_that_suite(world):
    top = "landing: queue\nqueue: {required_checks: [ci]}\nsummary: {comment: false}\n"
    configure(world, top=top, unit={"paths": ["src"]})
    runner = Puppet(world, cpu_slots=4)

    def script(shard, test):
        return (
            "AssertionError"
            if test == "test_two" and "util.py" in world.files(shard.assignment.sha)
            else None
        )

    breaks, innocent = world.ready_pull({"util.py": "x = 1\n"}), world.ready_pull({"src/b.py": "x = 1\n"})
    runner.work(script)
    breaks.merge()
    innocent.merge()
    short, _ = sorted(candidates_of(world), key=lambda c: len(c.pulls))
    world.api("ci").post(
        "check-runs", name="ci", head_sha=short.sha, status="completed", conclusion="success"
    )
    runner.work(script)

    (retest,) = candidates_of(world)
    assert (retest.pulls, innocent.replies("Merge failed")) == ((innocent.number,), [])
