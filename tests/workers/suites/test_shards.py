"""Placing shards, and accounting for every test whatever happens to them."""

from dataclasses import replace

import pytest

from stackland.core.suites import protocol
from stackland.core.suites.protocol import Fault, Outcome, Task
from tests.support.suites import TOKEN, Puppet, check_of, configure

MANY = {"tests/test_long.py": [f"test_{n}" for n in range(120)]}


def until_running(shard, files=None):
    while not (shard.piece and shard.piece.task is Task.RUN):
        shard.step(files=files)
    return shard


def title(world, sha):
    world.settle()
    return check_of(world, sha)["output"]["title"]


@pytest.mark.also_scaled
def test_a_long_file_is_split_and_each_test_runs_once(world):
    runner = Puppet(world, gpus=4)
    trunk = configure(world, unit={"shards": 2, "gpus": 2})
    one, two = runner.claim_all()
    until_running(one, MANY)
    until_running(two, MANY)

    one.play(files=MANY)
    two.play(files=MANY)

    assert sorted(one.assignment.gpus + two.assignment.gpus) == [0, 1, 2, 3]
    assert one.ran
    assert two.ran
    assert sorted(one.ran + two.ran) == sorted(
        f"tests/test_long.py::{name}" for name in MANY["tests/test_long.py"]
    )
    assert title(world, trunk) == "120 passed"


def test_what_failed_last_time_runs_first(world):
    runner, files = Puppet(world), {"tests/test_a.py": ["test_a"], **MANY}
    configure(world, unit={})
    runner.work(files=files)
    pull = world.open_pull({"a.py": "1\n"})
    runner.work(lambda shard, test: test == "test_77" and "AssertionError", files)

    pull.push({"a.py": "2\n"})

    assert until_running(runner.claim(), files).piece.tests == ("tests/test_long.py::test_77",)


@pytest.mark.also_scaled
def test_a_repeated_report_gets_the_same_piece_and_counts_once(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})
    shard = until_running(runner.claim(), MANY)
    done = shard.piece

    first = shard.step(files=MANY).piece
    shard.piece = done
    assert shard.step(lambda shard, test: "AssertionError", MANY).piece == first
    for _ in range(2):
        shard.report(log_line=1, log="one\ntwo\n")
    shard.play(files=MANY)

    assert title(world, trunk) == "120 passed"
    assert world.page(f"/api/v1/repos/{world.repo}/shards/1/log.txt?start=2").text == "two\n"


def test_a_test_that_a_shard_leaves_out_fails_and_one_that_it_invents_is_ignored(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})
    shard = until_running(runner.claim())

    passes = (
        protocol.TestResult(f"tests/test_a.py::{name}", Outcome.PASSED) for name in ("invented", "test_one")
    )
    shard.report(*passes, wants_piece=True)
    shard.play()

    assert title(world, trunk) == "1 crashed, 1 passed"


@pytest.mark.also_scaled
@pytest.mark.parametrize("how", ["silence", "restart", "fault"])
def test_a_lost_runners_unfinished_tests_go_to_another(world, how):
    first = Puppet(world, "first")
    trunk = configure(world, unit={})
    shard = until_running(first.claim(), MANY)
    finished = shard.piece.tests[0]
    shard.report(protocol.TestResult(finished, Outcome.PASSED))

    if how == "silence":
        world.advance(seconds=61)
    second = Puppet(world, "second")
    if how == "restart":
        first.beat(boot="again", first=True)
    elif how == "fault":
        shard.report(fault=Fault("runner", "The disk is full"), ended=True)
    (other,) = second.work(files=MANY)

    assert finished not in other.ran
    assert title(world, trunk) == "120 passed"


def test_a_run_that_keeps_losing_its_shards_fails(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})

    while claimed := runner.claim_all():
        claimed[0].report(fault=Fault("runner", "No such interpreter"), ended=True)

    assert check_of(world, trunk)["conclusion"] == "failure"
    assert "No such interpreter" in check_of(world, trunk)["output"]["summary"]


def test_a_shard_that_runs_out_of_time_leaves_its_tests_as_not_run(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})

    until_running(runner.claim()).report(fault=Fault("limit", "It ran for 180 minutes"), ended=True)

    assert title(world, trunk) == "Timed out"
    assert world.page(f"/api/v1/repos/{world.repo}/runs/1/junit.xml").text.count('message="not run"') == 2


def test_a_restart_of_the_service_loses_no_shard(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})
    shard = until_running(runner.claim())

    world.stop_bot()
    world.advance(minutes=3)
    world.start_bot(runner_token=TOKEN)
    shard.play()

    assert title(world, trunk) == "2 passed"


def test_the_cpu_is_used_only_when_no_gpu_runner_is_registered(world):
    Puppet(world, "gpu", gpus=2).beat(leaving=True)
    cpu = Puppet(world, "cpu")
    trunk = configure(world, unit={"gpus": 2, "cpu_fallback": True})
    assert cpu.claim_all() == []
    assert "2 GPUs" in check_of(world, trunk)["output"]["summary"]

    assert cpu.http.delete("/runners/cpu").status_code == 409
    assert cpu.http.delete("/runners/gpu").status_code == 204
    (shard,) = cpu.work()

    assert shard.assignment.gpus == ()
    assert title(world, trunk) == "2 passed (on the CPU)"


def test_with_no_fit_runner_the_merge_says_so_and_ends_at_the_deadline(world):
    configure(world, unit={"gpus": 8, "wait_minutes": 30})
    pull = world.ready_pull(green=False)
    world.settle()

    assert "a runner with 8 GPUs" in pull.merge()
    assert check_of(world, pull.head)["status"] == "queued"
    world.advance(minutes=31)

    assert check_of(world, pull.head)["conclusion"] == "timed_out"
    assert "No runner took it in time" in pull.replies("Merge failed")[0]


def test_a_merge_takes_the_runner_from_an_ordinary_push(world):
    runner = Puppet(world)
    configure(world, unit={"shards": 2})  # one shard would get all of these quick tests in one piece
    runner.work(files=MANY)
    ordinary = world.open_pull({"a.py": "1\n"})
    shard = until_running(runner.claim(), MANY)
    urgent = world.ready_pull()

    urgent.merge()
    world.advance(seconds=11)
    assert shard.step(files=MANY).stop
    shard.report(ended=True)

    assert runner.claim().assignment.pull == urgent.number
    assert check_of(world, ordinary.head)["status"] == "in_progress"


def test_a_draining_runner_gets_no_more_work(world):
    runner = Puppet(world)

    assert runner.http.post("/runners/box/drain").status_code == 204
    configure(world, unit={})

    assert runner.beat() == protocol.Instructions(drain=True)


def test_only_the_assigned_runner_with_the_token_can_touch_a_shard(world):
    runner = Puppet(world)
    configure(world, unit={})
    other = Puppet(world, "other")
    (shard,) = runner.beat().start
    claim = protocol.Claim("box", runner.said.boot)

    assert other.post(f"/shards/{shard}/claim", protocol.Claim("other", other.said.boot)).status_code == 404
    assert other.post("/heartbeat", replace(other.said, name="box")).status_code == 409
    assert runner.post(f"/shards/{shard}/code", protocol.CodeRequest(claim.boot)).status_code == 409
    assert "boot" in runner.http.post(f"/shards/{shard}/report", json={}).json()["detail"]
    runner.http.headers["Authorization"] = "Bearer a-guess"
    assert runner.post(f"/shards/{shard}/claim", claim).status_code == 401


def test_a_runner_of_another_release_gets_no_work_and_is_told_what_to_upgrade(world):
    runner = Puppet(world)
    configure(world, unit={})
    (shard,) = runner.beat().start
    released = {"name": "box", "boot": runner.said.boot, "first": False, "cpu_slots": 1}
    later = released | {"version": protocol.VERSION + 1}

    for path in ("/heartbeat", f"/shards/{shard}/claim"):
        for said, advice in ((released, "Upgrade the runner"), (later, "Upgrade the service")):
            answer = runner.http.post(path, json=said)
            assert (answer.status_code, advice in answer.text) == (426, True)
    assert runner.claim().assignment.shard == shard


def test_a_check_run_whose_answer_was_lost_is_not_made_twice(world):
    world.sandbox.faults.fail("POST", "/check-runs$", after_acting=True)

    trunk = configure(world, unit={})
    world.advance(seconds=5)

    listed = world.api("admin").get(f"commits/{trunk}/check-runs?filter=all")
    assert listed["total_count"] == 1


def test_a_run_ends_when_its_last_results_come_with_a_runner_fault(world):
    runner = Puppet(world)
    trunk = configure(world, unit={})
    shard = runner.claim()
    files = {"tests/test_a.py": ("test_one",)}
    while not (shard.piece and shard.piece.task is Task.RUN):
        shard.step(files=files)
    done = [protocol.TestResult(test, Outcome.PASSED, 1) for test in shard.piece.tests]
    shard.report(*done, fault=Fault("runner", "the runner could not go on: disk full"), ended=True)
    runner.work(files=files)
    world.advance(hours=30)

    assert check_of(world, trunk)["status"] == "completed"


def test_a_pass_on_the_cpu_can_be_repeated_once_a_gpu_runner_is_there(world):
    cpu = Puppet(world)
    configure(world, unit={"gpus": 1, "cpu_fallback": True})
    cpu.work()
    pull = world.ready_pull(green=False)
    cpu.work()
    gpu = Puppet(world, "gpu", gpus=1, environments={"": "env-gpu"})

    reply = pull.ask("@bot test unit")

    assert gpu.work(), reply
