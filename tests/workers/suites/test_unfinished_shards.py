"""What a shard reported counts only once its sessions have ended and its GPUs have passed their probe."""

from dataclasses import replace

import pytest

from stackland.core.suites import protocol
from stackland.core.suites.protocol import Fault, Outcome, Task
from tests.support.suites import Puppet, check_of, configure

BOTH = ["tests/test_a.py::test_one", "tests/test_a.py::test_two"]


def until_stopped(shard, script=lambda shard, test: None, files=None):
    while shard.step(script, files).piece:
        pass
    return shard


def break_its_gpu(shard, **end):
    runner = shard.runner
    gpus = (replace(g, fault="lost") if g.index in shard.assignment.gpus else g for g in runner.said.gpus)
    runner.beat(gpus=tuple(gpus))
    shard.report(ended=True, **end)


def test_a_run_waits_for_its_last_shard_to_end(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})

    shard = until_stopped(runner.claim())
    world.advance(seconds=20)
    assert check_of(world, trunk)["status"] == "in_progress"

    shard.report(ended=True)
    world.settle()
    assert check_of(world, trunk)["conclusion"] == "success"


@pytest.mark.parametrize(
    ("outcome", "fault"), [("CUDA error", Fault("runner", "GPU 0 is lost")), (Outcome.SKIPPED, None)]
)
def test_what_did_not_pass_on_a_gpu_that_broke_runs_again(world, outcome, fault):
    runner = Puppet(world, gpus=2)
    trunk = configure(world, unit={"gpus": 1})
    first = until_stopped(runner.claim(), lambda shard, test: test == "test_two" and outcome)

    break_its_gpu(first, fault=fault)
    (second,) = runner.work()

    assert second.assignment.gpus != first.assignment.gpus
    assert second.ran == ["tests/test_a.py::test_two"]
    assert check_of(world, trunk)["output"]["title"] == "2 passed"


def test_tests_that_a_broken_gpu_hid_from_collection_are_found(world):
    runner = Puppet(world, gpus=2)
    trunk = configure(world, unit={"gpus": 1})

    break_its_gpu(until_stopped(runner.claim(), files={"tests/test_a.py": ["test_one"]}))
    runner.work()

    assert check_of(world, trunk)["output"]["title"] == "2 passed"


def test_a_failure_on_a_merge_bases_broken_gpu_excuses_nothing(world):
    runner = Puppet(world, gpus=2)
    configure(world, unit={"gpus": 1, "paths": ["*.txt"]})
    runner.work()
    world.push_to_main({"calc.py": "1\n"})
    pull = world.ready_pull({"notes.txt": "Hello\n"}, green=False)
    pull.merge()

    def fails(shard, test):
        return test == "test_one" and "CUDA error"

    runner.claim().play(fails)
    break_its_gpu(until_stopped(runner.claim(), fails), fault=Fault("runner", "GPU 0 is lost"))
    runner.work()

    assert "passes on the merge base" in pull.summary()
    assert pull.landings() == []


def test_tests_whose_session_never_ended_run_again(world):
    first = Puppet(world, "first")
    trunk = configure(world, unit={})
    shard = first.claim()
    while not (shard.piece and shard.piece.task is Task.RUN):
        shard.step()
    ended, cut_short = (
        protocol.TestResult(test, Outcome.PASSED, session=n) for n, test in enumerate(BOTH, 1)
    )
    shard.report(ended, protocol.SessionEnded(1), cut_short)

    world.advance(seconds=61)
    (other,) = Puppet(world, "second").work()

    assert other.ran == [cut_short.test]
    assert check_of(world, trunk)["output"]["title"] == "2 passed"
