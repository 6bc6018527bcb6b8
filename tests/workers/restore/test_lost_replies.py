"""The bot has acted, but the database is lost before its replies are out."""

import pytest

from tests.support.backups import Backup, NoBackup, block_writes, headings
from tests.support.merge_queue import Queue
from tests.support.suites import Puppet, check_of, configure
from tests.support.world import NO_SUMMARIES

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}
REVERT = '@bot revert -m "it broke the build" -c nosignal'


@pytest.mark.parametrize("silent", ["/", "/issues/1/"], ids=["no reply", "none on the lower pull request"])
def test_a_landing_whose_replies_were_lost_is_announced_once(world, silent):
    stack = world.submit_stack(A, B)
    world.approve(*stack)
    backup = Backup(world)
    world.sandbox.faults.spared = {"author"}
    world.sandbox.faults.fail("POST", f"{silent}(comments|labels)$", times=1000)
    stack[-1].comment("@bot merge")
    world.settle()
    trunk = world.main()
    assert (world.files(), stack[0].replies()) == (A | B, [])

    backup.restore()

    assert world.main() == trunk
    for pull in stack:
        assert (headings(pull).count("### Merged"), pull.labels, pull.state) == (1, {"Merged"}, "closed")
    assert stack[-1].replies("already landed") == []


def test_each_request_of_a_batch_whose_replies_were_lost_gets_one_answer(world):
    queue, lower, upper = Queue(world), world.ready_pull(A), world.ready_pull(B)
    queue.join(upper)
    backup = Backup(world)
    assert "merge queue" in lower.ask("@bot merge --priority", by="admin")
    block_writes(world)
    queue.report(queue.holding(lower, upper))
    assert world.files() == A | B

    backup.restore()

    assert [headings(pull) for pull in (lower, upper)] == [["### Merge started", "### Merged"]] * 2
    assert "landed issuecomment-" in lower.last_reply()  # which records the command that it answers


def test_a_landing_that_was_never_announced_is_not_repeated_after_a_revert(world):
    pull = world.ready_pull(A)
    backup = Backup(world)
    block_writes(world)
    pull.comment("@bot merge")
    world.settle()
    world.revert(world.main())
    backup.put_back()
    pull.edit(state="open")
    world.approve(pull)

    world.start_bot()

    assert world.files() == {}
    assert "has reverted it since" in pull.last_reply()


def test_a_lower_pull_request_hears_of_its_landing_and_its_revert_if_both_replies_were_lost(world):
    lower, top = world.submit_stack(A, B)
    world.approve(lower, top)
    backup = Backup(world)
    world.sandbox.faults.spared = {"author", "reviewer", "admin"}
    world.sandbox.faults.fail("POST", f"/issues/{lower.number}/(comments|labels)$", times=1000)
    assert "Merged" in top.merge()
    lower.comment(REVERT, by="reviewer")
    world.settle()
    assert (world.files(), lower.replies()) == ({}, [])

    backup.restore()

    assert headings(lower) == ["### Merged", "### Reverted"]
    assert f"{lower.landings()[0]} with {top}. {world.main()} has reverted it since." in lower.replies()[0]
    assert (world.files(), lower.state, lower.labels) == ({}, "open", {"Reverted", "ci-no-td"})
    assert headings(top)[-2:] == ["### Merged", "### Reverted"]


def test_a_revert_whose_reply_was_lost_is_finished(world):
    pull = world.ready_pull(A)
    pull.merge()
    backup = Backup(world)
    block_writes(world)
    pull.comment(REVERT, by="reviewer")
    world.settle()
    trunk = world.main()

    backup.restore()

    assert (world.main(), world.files(), headings(pull)[-1]) == (trunk, {}, "### Reverted")
    assert (pull.state, pull.labels) == ("open", {"Reverted", "ci-no-td"})


def test_commands_that_got_only_a_reaction_get_their_answers(world):
    world.push_to_main(NO_SUMMARIES)
    cancelled, turned_down = world.waiting_pull(A), world.ready_pull(B)
    database = NoBackup(world)
    block_writes(world)
    cancelled.comment("@bot cancel")
    turned_down.comment("@bot merge", by="outsider")
    world.settle()
    world.finish(cancelled.running)
    world.sandbox.set_permission(world.repo, "outsider", "write")

    database.restore()

    assert (headings(cancelled), cancelled.labels) == (["### Merge started", "### Merge cancelled"], set())
    assert (headings(turned_down), world.files()) == (["## Merge failed"], {})


@pytest.mark.parametrize(
    ("command", "stacked", "loss"),
    [("@bot merge -r", False, Backup), ("@bot rebase", False, NoBackup), ("@bot rebase", True, Backup)],
)
def test_a_rebase_that_was_pushed_but_never_announced_is_not_repeated(world, command, stacked, loss):
    pull = world.submit_stack(A, {"d.py": ""})[-1] if stacked else world.open_pull(A)
    world.approve(pull)
    world.push_to_main(B)
    database, before = loss(world), pull.head
    block_writes(world)
    pull.comment(command)
    world.settle()
    rebased = pull.head
    world.push_to_main(C)

    database.restore()

    assert before != rebased == pull.head
    (reply,) = pull.replies("### Rebased")
    assert rebased in reply
    pull.ask("@bot rebase")
    assert world.files(pull.head).items() >= C.items()


def test_a_merging_label_that_outlasted_the_answer_is_removed(world):
    pull = world.ready_pull(A, green=False)
    running = pull.check(conclusion=None)
    backup = Backup(world)
    pull.merge()
    world.finish(running)
    backup.put_back()
    # As when a restore had put its removal behind the reply, and another has lost that removal.
    world.api("admin").post(f"issues/{pull.number}/labels", labels=["merging"])

    world.start_bot()
    world.advance(minutes=2)

    assert pull.labels == {"Merged"}


def test_a_cancel_that_came_too_late_does_not_hide_a_landing_whose_replies_were_lost(world):
    pull = world.ready_pull(A)
    backup = Backup(world)
    block_writes(world)
    pull.comment("@bot merge")
    world.settle()
    pull.comment("@bot cancel")

    backup.restore()

    assert (world.files(), headings(pull), pull.labels, pull.state) == (
        A,
        ["### Merged"],
        {"Merged"},
        "closed",
    )


def test_a_revert_is_answered_only_once_the_pull_requests_above_have_been_told(world):
    lower, upper = world.submit_stack(A, B)
    world.approve(lower, upper)
    upper.merge()
    backup = Backup(world)
    world.sandbox.faults.spared = {"reviewer"}
    world.sandbox.faults.fail("POST", f"/issues/{upper.number}/labels$", times=1000)
    lower.comment(REVERT, by="reviewer")

    backup.restore()

    for pull in (lower, upper):
        assert (len(pull.replies("### Reverted")), pull.state) == (1, "open")
        assert pull.labels == {"Reverted", "ci-no-td"}


@pytest.mark.parametrize("announced", [True, False])
def test_a_suites_check_does_not_stay_in_progress_on_a_landing_that_the_database_forgot(world, announced):
    box = Puppet(world)
    configure(world, unit={})
    box.work()
    backup = Backup(world)
    pull = world.ready_pull(A)
    box.claim()
    world.settle()
    if not announced:
        block_writes(world)
    world.sandbox.faults.fail("PATCH", "/check-runs/", status=422, times=1000)
    pull.comment('@bot merge -f "the release is today"')
    world.settle()
    assert (world.files()["a.py"], check_of(world, pull.head)["status"]) == (A["a.py"], "in_progress")

    backup.restore()

    assert check_of(world, pull.head)["conclusion"] == "cancelled"
