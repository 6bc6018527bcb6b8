"""What the merge queue tests, lands and refuses."""

import pytest

from tests.support.merge_queue import Queue, numbers, trunk_tips
from tests.support.world import CONFIG


@pytest.mark.also_scaled
def test_a_stack_costs_one_run_and_lands_as_the_very_commit_that_was_tested(world):
    queue = Queue(world)
    lower, top = world.submit_stack({"a.py": "x = 1\n"}, {"b.py": "y = 1\n"})
    world.approve(lower, top)
    moved = world.push_to_main({"c.py": "z = 1\n"})

    assert "Merge started" in top.merge()
    (candidate,) = queue.candidates()
    queue.report(candidate, "failure", name="not required")
    queue.report(candidate, None)
    assert (candidate.pulls, world.main()) == (numbers(lower, top), moved)
    assert f"number 1 of 1 in the merge queue. It is being tested as {candidate.sha}" in top.ask(
        "@bot status"
    )
    queue.report(candidate)

    assert trunk_tips(world, moved) == [candidate.sha]
    assert world.files().keys() == {"a.py", "b.py", "c.py"}
    assert queue.candidates() == []
    assert all("Merged" in pull.last_reply() and pull.state == "closed" for pull in (lower, top))


@pytest.mark.also_scaled
def test_two_changes_that_are_green_alone_and_red_together(world):
    queue = Queue(world, files={"lib.py": "def old(): ...\n"})
    renames, calls = world.ready_pull({"lib.py": "def new(): ...\n"}), world.ready_pull({"use.py": "old()\n"})
    bystander = world.ready_pull()
    queue.join(renames, calls, bystander)
    assert queue.contents() == [numbers(renames), numbers(renames, calls), numbers(renames, calls, bystander)]

    green = queue.drain(lambda files: "use.py" not in files or "old" in files["lib.py"])

    assert renames.landings()
    assert bystander.landings()
    assert not calls.landings()
    assert set(trunk_tips(world, queue.start)) <= set(green)
    for words in ("Merge failed", "Reason", "`ci`", "`failure`", f"with {renames}"):
        assert words in calls.last_reply()
    assert (calls.state, calls.labels) == ("open", set())


def test_a_green_candidate_lands_those_ahead_of_it_and_their_runs_are_cancelled(world):
    queue = Queue(world)
    first, second = world.ready_pull(), world.ready_pull()
    queue.join(first, second)
    short, long = queue.candidates()
    run = queue.run(short.sha, {"test": None})

    queue.report(long)

    assert world.commits_since(queue.start) == [short.sha, long.sha]
    assert trunk_tips(world, queue.start) == [long.sha]
    assert queue.candidates() == []
    assert world.api("admin").get(f"actions/runs/{run}")["conclusion"] == "cancelled"


@pytest.mark.also_scaled
@pytest.mark.parametrize("breaking", [{2}, {1, 3}], ids=["one fails", "two fail only together"])
def test_four_of_a_batch_of_five_land_in_a_bounded_number_of_runs(world, breaking):
    queue = Queue(world, slots=1)
    first, pulls = world.ready_pull(), [world.ready_pull({f"p{n}.py": "x = 1\n"}) for n in range(5)]
    queue.join(first, *pulls)
    queue.report(queue.holding(first))
    assert queue.contents() == [numbers(*pulls)]
    before = world.main()

    green = queue.drain(lambda files: not all(f"p{n}.py" in files for n in breaking), most=10)

    (refused,) = [pull for pull in pulls if not pull.landings()]
    assert pulls.index(refused) in breaking
    assert "Merge failed" in refused.last_reply()
    assert not any(pull.replies("Merge failed") for pull in pulls if pull is not refused)
    assert set(trunk_tips(world, before)) <= set(green)


def test_a_request_that_is_cancelled_while_its_batch_is_split_leaves_every_candidate(world):
    queue = Queue(world, slots=2)
    ahead = [world.ready_pull(), world.ready_pull()]
    pulls = [world.ready_pull({f"p{n}.py": "x = 1\n"}) for n in range(4)]
    queue.join(*ahead, *pulls)
    queue.report(queue.holding(*ahead))
    queue.report(queue.candidates()[-1], "failure")
    leaving = next(pull for pull in pulls if pull.number in queue.contents()[0])

    assert "Merge cancelled" in leaving.ask("@bot cancel")

    assert queue.contents()
    assert not any(leaving.number in content for content in queue.contents())
    queue.drain()
    assert [pull for pull in pulls if not pull.landings()] == [leaving]


def test_a_stack_whose_top_fails_does_not_land_in_part(world):
    queue = Queue(world)
    lower, top = world.submit_stack({"a.py": "x = 1\n"}, {"bad.py": "y = 1\n"})
    world.approve(lower, top)
    behind = world.ready_pull({"c.py": "z = 1\n"})
    queue.join(top, behind)

    queue.drain(lambda files: "bad.py" not in files)

    assert world.files().keys() == {"c.py"}
    assert "alone" in top.replies("Merge failed")[0]


def test_merges_on_two_levels_of_one_stack_are_tested_at_once_and_land_once(world):
    queue = Queue(world)
    lower, top = world.submit_stack({"a.py": "x = 1\n"}, {"b.py": "y = 1\n"})
    world.approve(lower, top)
    queue.join(lower, top)
    short, long = queue.candidates()

    queue.report(short)
    queue.report(long)

    assert (short.pulls, long.pulls) == (numbers(lower), numbers(lower, top))
    assert trunk_tips(world, queue.start) == world.commits_since(queue.start) == [short.sha, long.sha]
    assert [len(pull.replies("Merged")) for pull in (lower, top)] == [1, 1]


def test_changes_that_conflict_never_share_a_candidate_and_the_loser_is_told_the_file(world):
    queue = Queue(world)
    winner, loser = world.ready_pull({"same.py": "x = 1\n"}), world.ready_pull({"same.py": "x = 2\n"})
    behind = world.ready_pull()
    queue.join(winner, loser, behind)

    queue.report(queue.holding(winner, behind))

    assert world.files()["same.py"] == "x = 1\n"
    assert "same.py" in loser.replies("Merge failed")[0]
    assert queue.candidates() == []


def test_a_request_to_which_no_check_applies_is_refused_at_once(world):
    suite = "suites: {unit: {tests: [tests], paths: [src]}}\n"
    start = world.push_to_main({CONFIG: f"landing: queue\nallow_no_checks: true\n{suite}"})
    docs = world.ready_pull({"docs.md": "Words.\n"})

    assert "No check applies" in docs.merge()
    assert "Merge failed" in docs.last_reply()
    assert world.main() == start


def test_ci_that_ignores_the_queues_branches_is_named_as_the_cause(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)

    world.advance(minutes=11)

    assert "stackland/queue/**" in pull.replies("Merge failed")[0]
    assert (world.main(), queue.candidates()) == (queue.start, [])


def test_a_required_check_that_never_starts_is_named_early_and_the_candidate_times_out(world):
    queue = Queue(world)
    pull = world.ready_pull()
    queue.join(pull)
    queue.report(queue.holding(pull), name="cl")

    world.advance(minutes=11)
    assert "Merge is waiting" in pull.last_reply()
    assert "`ci` has not started" in pull.last_reply()
    world.advance(hours=6)

    assert "did not finish in 360 minutes" in pull.replies("Merge failed")[0]
    assert world.main() == queue.start


def test_a_branch_that_cannot_be_created_is_reported_and_nothing_lands_untested(world):
    queue = Queue(world)
    pull = world.ready_pull()
    world.at_main("admin").git("push", "-q", "origin", "HEAD:refs/heads/stackland")

    pull.merge()

    assert "A branch named `stackland`" in pull.replies("Merge failed")[0]
    assert world.main() == queue.start


def test_a_trunk_that_rejects_the_push_is_reported_to_every_request(world):
    queue = Queue(world)
    pulls = world.ready_pull(), world.ready_pull()
    queue.join(*pulls)
    world.sandbox.faults.reject_pushes("main is locked")

    queue.report(queue.holding(*pulls))

    assert all("main is locked" in pull.last_reply() and pull.state == "open" for pull in pulls)
    assert world.main() == queue.start


def test_a_dry_run_pushes_no_candidate(world):
    queue = Queue(world)
    pull = world.ready_pull()
    world.stop_bot()
    world.start_bot(dry_run=True)

    pull.comment("@bot merge")

    assert queue.candidates() == []
    assert "in the merge queue" in world.page(f"/{world.repo}/pull/{pull.number}").text


def test_a_description_cannot_switch_ci_off_and_a_deadline_names_the_queue(world):
    queue = Queue(world, more="merge_deadline_hours: 1\n")
    pull = world.ready_pull(body="Bumps a package.\n\n- Update the changelog [Skip CI]\n")
    queue.join(pull)
    queue.report(candidate := queue.holding(pull), None)
    assert "changelog (Skip CI)" in world.git("log", "-1", "--format=%B", candidate.sha)

    world.advance(minutes=121)

    assert f"being tested as {candidate.sha}" in pull.replies("within 2 hours")[0]


def test_a_deadline_ends_a_request_that_waits_for_a_slot_but_spares_a_run(world):
    queue = Queue(world, slots=1, more="merge_deadline_hours: 1\n")
    tested, waiting = world.ready_pull(), world.ready_pull()
    queue.join(tested, waiting)
    queue.report(candidate := queue.holding(tested), None)

    world.advance(minutes=61)
    queue.report(candidate)

    assert "waits for a free slot" in waiting.replies("within 1 hour of")[0]
    assert (world.main(), queue.candidates()) == (candidate.sha, [])


def test_a_forks_change_goes_through_the_queue_of_a_release_branch(world):
    queue = Queue(world, more="merge_branches: [release]\n")
    world.at_main("admin").git("push", "-q", "origin", "HEAD:refs/heads/release")
    pull = world.ready_pull(fork=True, base="release")

    pull.merge(by="outsider")
    (candidate,) = queue.candidates()
    queue.report(candidate)

    assert (world.git("rev-parse", "release"), world.main()) == (candidate.sha, queue.start)
