"""Flakes and a red trunk get the same verdicts and re-runs in the merge queue as on a pull request."""

from tests.support.ci_logs import COMPILE_ERROR, NO_DISK
from tests.support.merge_queue import Queue, numbers
from tests.support.verdicts import ADD, BOTH, failing_pull, trunk_ran
from tests.support.world import CONFIG, RULES, rule


def test_a_fault_of_the_machine_is_run_again_and_blames_nobody(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)
    candidate = queue.holding(pull)

    run = queue.run(candidate.sha, {"build": "success", "test": NO_DISK})
    assert (world.sandbox.attempt(run), queue.candidates()) == (2, [candidate])
    world.report(run, {"test": "success"})
    world.settle()

    assert (world.main(), pull.replies("Merge failed")) == (candidate.sha, [])


def test_a_red_trunk_excuses_its_own_failure_and_no_other_and_its_fix_lands(world):
    queue = Queue(world)
    queue.run(queue.start, {"test": ADD})
    innocent, worse, fix = world.ready_pull(), world.ready_pull(), world.ready_pull()

    queue.join(innocent)
    queue.run(queue.holding(innocent).sha, {"test": ADD})
    assert "In the queue" in innocent.replies("Merged")[0]
    assert "BROKEN TRUNK" in innocent.replies("Merged")[0]

    queue.join(worse, fix)
    queue.run(queue.holding(worse).sha, {"test": BOTH})
    assert "test_mul` failed with `" in worse.replies("Merge failed")[0]
    queue.run(queue.holding(fix).sha, {"test": "success"})

    assert world.commits_since(queue.start) == innocent.landings() + fix.landings()


def test_a_failure_waits_for_the_trunks_own_run_before_anyone_is_blamed(world):
    queue = Queue(world)
    on_trunk, pull = queue.run(queue.start, {"test": None}), world.ready_pull()
    queue.join(pull)

    queue.run(queue.holding(pull).sha, {"test": ADD})
    assert queue.contents() == [numbers(pull)]
    world.report(on_trunk, {"test": ADD})
    world.settle()

    assert len(pull.landings()) == 1


def test_a_failure_that_an_earlier_request_has_mended_is_not_excused_by_the_old_trunk(world):
    queue = Queue(world)
    queue.run(queue.start, {"test": ADD})
    fix, breaks_again = world.ready_pull(), world.ready_pull()
    queue.join(fix, breaks_again)
    short, long = queue.candidates()
    run = queue.run(long.sha, {"test": ADD, "slow": None})

    queue.run(short.sha, {"test": "success"})
    world.report(run, {"slow": "success"})
    world.settle()

    assert world.main() == short.sha
    assert "Merge failed" in breaks_again.last_reply()


def test_a_request_whose_own_excuse_has_grown_old_in_the_queue_keeps_its_run(world):
    queue = Queue(world)
    trunk_ran(world, ADD)
    pull = failing_pull(world)
    queue.join(pull)
    queue.report(candidate := queue.holding(pull), None)

    world.advance(minutes=8)
    world.advance(minutes=30)
    queue.report(candidate)

    assert world.main() == candidate.sha
    assert "BROKEN TRUNK" in pull.replies("Merged")[0]


def test_a_machines_fault_in_a_job_that_the_required_one_needs_is_run_again(world):
    queue = Queue(world)
    world.push_to_main({CONFIG: "landing: queue\nqueue: {required_checks: [test]}\n"})
    pull = world.ready_pull()
    queue.join(pull)

    run = queue.run(queue.holding(pull).sha, {"build": NO_DISK, "test": "skipped"})

    assert (world.sandbox.attempt(run), pull.replies("Merge failed")) == (2, [])
    world.report(run, {"build": COMPILE_ERROR, "test": "skipped"})
    world.settle()
    for part in ("ci / build", "was skipped"):
        assert part in pull.replies("Merge failed")[0]
    assert pull.landings() == []


def test_a_second_merge_on_a_pull_with_an_excused_failure_restarts_nothing(world):
    queue = Queue(world)
    trunk_ran(world, ADD)
    pull, behind = failing_pull(world), world.ready_pull()
    queue.join(pull, behind)
    before = queue.candidates()

    pull.merge()
    world.advance(seconds=5)

    assert queue.candidates() == before


def test_the_strict_rule_of_one_request_does_not_refuse_the_one_behind_it(world):
    rules = rule("strict", ("strict/*",)) + "  ignore_flaky_failures: false\n" + rule("lax", ("lax/*",))
    queue = Queue(world, files={RULES: rules})
    world.api("admin").post("issues", title="DISABLED test_add (__main__.TestOps)")
    queue.run(queue.start, {"test": ADD})
    strict, lax = world.ready_pull({"strict/a.py": "x = 1\n"}), world.ready_pull({"lax/b.py": "x = 1\n"})
    queue.join(strict, lax)
    short, long = queue.candidates()

    queue.run(long.sha, {"test": ADD})
    queue.run(short.sha, {"test": "success"})

    assert (queue.contents(), lax.replies("Merge failed")) == ([numbers(lax)], [])
