"""Life goes on around the merge queue: the trunk moves, requests change, and the bot restarts."""

import shutil

import pytest

from tests.support.merge_queue import Queue, numbers, trunk_tips
from tests.support.world import CONFIG


def test_whatever_else_moves_the_trunk_is_built_on_and_never_overwritten(world):
    queue = Queue(world)
    waiting, urgent = world.ready_pull({"a.py": "x = 1\n"}), world.ready_pull({"b.py": "y = 1\n"})
    queue.join(waiting)
    tested = [queue.holding(waiting)]

    urgent.force()
    assert "Force-skipped: the merge queue" in urgent.message()
    tested.append(queue.holding(waiting))
    urgent.ask('@bot revert -m "it made things worse" -c nosignal')
    tested.append(queue.holding(waiting))
    world.sandbox.webhooks.drop("push", times=1)
    pushed = world.push_to_main({"c.py": "z = 1\n"})
    for outdated in tested:
        queue.report(outdated)
    assert world.main() == pushed

    queue.report(last := queue.holding(waiting))
    assert len({candidate.sha for candidate in (*tested, last)}) == 4
    assert trunk_tips(world, pushed) == [last.sha]
    assert world.files().keys() == {"a.py", "c.py"}


def dismiss_approval(pull):
    admin = pull.world.api("admin")
    (review,) = admin.get(f"pulls/{pull.number}/reviews")
    admin.put(f"pulls/{pull.number}/reviews/{review['id']}/dismissals", message="Too soon.")


CHANGES = {
    "a new push": lambda pull: pull.push({"other.py": "x = 2\n"}),
    "a dismissed approval": dismiss_approval,
    "a failed check": lambda pull: pull.check("lint", "failure"),
}


def test_a_request_that_no_longer_passes_its_gates_leaves_every_candidate(world):
    queue = Queue(world)
    changed, behind = [world.ready_pull() for _ in CHANGES], world.ready_pull()
    queue.join(*changed, behind)

    for pull, change in zip(changed, CHANGES.values(), strict=True):
        change(pull)
        world.advance(seconds=5)
        assert not any(pull.number in content for content in queue.contents())

    queue.drain()
    assert world.commits_since(queue.start) == behind.landings() != []


@pytest.mark.parametrize("change", CHANGES)
def test_a_green_candidate_does_not_land_on_a_change_whose_webhook_was_lost(world, change):
    queue = Queue(world)
    changed, behind = world.ready_pull(), world.ready_pull()
    queue.join(changed, behind)
    both = queue.holding(changed, behind)
    for event in ("pull_request", "pull_request_review", "check_run"):
        world.sandbox.webhooks.drop(event, times=None)

    CHANGES[change](changed)
    world.settle()
    queue.report(both)
    world.advance(minutes=3)
    world.advance(seconds=5)

    assert world.main() == queue.start
    assert queue.contents() == [numbers(behind)]


def test_a_check_that_failed_unheard_after_it_had_passed_stops_the_landing(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)
    candidate, again = queue.holding(pull), pull.check("slow", None)
    world.advance(minutes=17)
    queue.report(candidate)
    world.sandbox.webhooks.drop("check_run", times=2)
    queue.report(candidate, "failure")

    world.finish(again)
    world.settle()

    assert world.main() == queue.start
    assert "Merge failed" in pull.last_reply()


def test_a_request_whose_own_check_runs_again_holds_a_green_candidate_only_for_a_while(world):
    queue = Queue(world)
    stuck, behind = world.ready_pull(), world.ready_pull()
    queue.join(stuck, behind)
    stuck.check("slow", None)

    queue.report(queue.holding(stuck, behind))
    assert world.main() == queue.start
    world.advance(minutes=6)
    queue.report(queue.holding(behind))

    assert world.commits_since(queue.start) == behind.landings()


def test_a_freeze_empties_the_queue_and_everyone_keeps_their_place(world):
    queue = Queue(world)
    later, earlier = world.ready_pull(), world.waiting_pull()
    queue.join(later)
    world.tick()
    world.finish(earlier.running)
    assert queue.contents() == [numbers(later), numbers(later, earlier)]

    sev = world.api("admin").post("issues", title="CI is down", labels=["ci: sev", "merge blocking"])
    assert queue.contents() == []
    world.api("admin").patch(f"issues/{sev['number']}", state="closed")

    assert queue.contents() == [numbers(later), numbers(later, earlier)]


def test_another_approval_or_a_second_merge_does_not_start_ci_again(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)
    candidate = queue.holding(pull)

    world.approve(pull, by="admin")
    pull.merge()

    assert queue.candidates() == [candidate]
    queue.report(candidate)
    assert world.main() == candidate.sha


def test_priority_goes_first_and_needs_write_access(world):
    queue = Queue(world, slots=1)
    ordinary, urgent, outsiders = world.ready_pull(), world.ready_pull(), world.ready_pull(fork=True)
    queue.join(ordinary)

    assert "needs write access" in outsiders.ask("@bot merge --priority", by="outsider")
    assert "at the front" in urgent.ask("@bot merge —priority")
    queue.drain()

    assert world.commits_since(queue.start) == urgent.landings() + ordinary.landings()


@pytest.mark.also_scaled
def test_a_restart_resumes_the_runs_under_way_even_without_the_mirror(world):
    queue = Queue(world)
    first, second, third = world.ready_pull(), world.ready_pull(), world.ready_pull()
    queue.join(first, second)
    short, long = queue.candidates()
    mirrors = world.runtime.settings.data_dir / "mirrors"
    world.stop_bot()
    shutil.rmtree(mirrors)
    queue.report(short)

    world.start_bot()
    assert world.main() == short.sha
    queue.join(third)
    queue.report(queue.holding(second, third))

    assert world.commits_since(queue.start)[:2] == [short.sha, long.sha]
    assert len(first.replies("Merged")) == 1


def test_turning_the_queue_off_lands_what_was_in_it_and_deletes_its_branches(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)

    world.push_to_main({CONFIG: "landing: direct\n"})

    assert queue.candidates() == []
    assert len(pull.landings()) == 1


def test_a_check_that_an_earlier_request_makes_required_holds_the_candidate_behind_it(world):
    queue = Queue(world)
    stricter = world.ready_pull({CONFIG: "landing: queue\nqueue: {required_checks: [ci, lint]}\n"})
    behind = world.ready_pull()
    queue.join(stricter, behind)
    short, long = queue.candidates()

    queue.report(short)
    queue.report(long)
    assert world.main() == short.sha

    queue.report(long, name="lint")
    assert world.main() == long.sha


def test_an_outage_of_the_api_does_not_throw_a_green_candidate_away(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)
    candidate = queue.holding(pull)
    world.sandbox.faults.fail("GET", "/permission$|/issues$", status=502, times=100000)
    queue.report(candidate)
    assert world.main() == queue.start
    for _ in range(3):
        world.advance(minutes=2)
    world.sandbox.faults.disarm()
    world.advance(minutes=2)

    assert world.main() == candidate.sha


def test_a_held_candidate_does_not_stop_the_rest_of_the_queue(world):
    queue = Queue(world)
    first, stuck, newcomer = world.ready_pull(), world.ready_pull(), world.ready_pull()
    queue.join(first, stuck)
    short, long = queue.candidates()
    stuck.check("slow", None)
    queue.report(long)
    queue.report(short)
    queue.join(newcomer)
    world.advance(minutes=2)

    started = any(newcomer.number in content for content in queue.contents())
    assert (bool(first.landings()), started) == (True, True)
