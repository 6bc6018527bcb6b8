"""A request lands the changes that it was asked for, and no others."""

import pytest

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}
OTHER_A = {"a.py": "a = 'unasked'\n"}
both_modes = pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])


def waiting_stack(world, direct=False):
    a, b = world.submit_stack(A, B, direct=direct)
    world.approve(a, b)
    b.running = b.check("slow", None)
    assert "Merge started" in b.merge()
    return a, b


def late_merge(world, pull):
    world.settle()
    world.sandbox.webhooks.hold()
    pull.comment("@bot merge", by=pull.checkout.login)


def catch_up(world):
    world.sandbox.webhooks.release()
    world.settle()


def test_a_different_change_cancels_the_request(world):
    pull = world.waiting_pull(A)

    pull.push(OTHER_A)
    world.settle()
    assert f"A different change was pushed to {pull}" in pull.last_reply()
    assert pull.labels == set()

    pull.check()
    world.settle()
    assert world.files() == {}


@pytest.mark.parametrize("depth", [0, 1], ids=["top", "lower"])
def test_a_push_whose_webhook_is_lost_does_not_land(world, depth):
    a, b = waiting_stack(world)
    world.sandbox.webhooks.drop("pull_request")
    world.sandbox.webhooks.drop("push")

    world.amend(depth, {"extra.py": "e = 1\n"})
    world.submit()
    world.finish(b.running)
    world.settle()

    assert f"A different change was pushed to {[b, a][depth]}" in b.last_reply()
    assert world.files() == {}


def test_a_plain_rebase_keeps_the_request_and_waits_for_the_new_checks(world):
    pull = world.waiting_pull(A)
    world.push_to_main(B)

    pull.rebase()
    world.finish(pull.running)
    world.settle()
    assert (world.files(), pull.labels) == (B, {"merging"})

    pull.check()
    world.settle()
    assert world.files() == A | B


@both_modes
def test_a_restack_keeps_the_request(world, direct):
    _, b = waiting_stack(world, direct)
    world.push_to_main(C)

    world.restack()
    world.advance(seconds=5)

    assert world.files() == A | B | C
    assert b.replies("cancelled") == []


@both_modes
@pytest.mark.live
def test_a_request_outlives_the_landing_of_its_lower_pull(world, direct):
    a, b = waiting_stack(world, direct)
    a.merge()
    world.push_to_main(C)

    # In direct mode the bot then sees the new head against the old base.
    world.sandbox.faults.latency = 0.3
    world.restack(green=False)
    world.sandbox.faults.reset()
    world.advance(seconds=5)
    b.check()
    world.settle()

    assert world.files() == A | B | C
    assert len(a.landings()) == 1


def test_a_new_target_cancels_the_request(world):
    world.api("admin").post("git/refs", ref="refs/heads/release", sha=world.main())
    pull = world.waiting_pull(A)

    pull.edit(base="release")
    world.settle()

    assert "Merge cancelled" in pull.last_reply()
    assert "`release`" in pull.last_reply()


def test_closing_a_lower_pull_cancels_the_request(world):
    a, b = waiting_stack(world)

    a.edit(state="closed")
    world.settle()

    assert f"{a} was closed" in b.last_reply()


def test_dropping_a_lower_pull_cancels_the_request(world):
    a, b = waiting_stack(world)

    world.checkout().git("rebase", "--onto", "HEAD~2", "HEAD~1")
    world.submit()
    world.settle()

    assert f"{a} left the stack" in b.last_reply()
    assert world.files() == {}


@pytest.mark.parametrize("late", [False, True], ids=["while waiting", "before the command is found"])
def test_a_pull_that_is_put_underneath_does_not_land(world, late):
    (other,) = world.submit_stack(C)
    under = world.checkout().git("rev-parse", "HEAD")
    (pull,) = world.submit_stack(A, green=False)
    world.approve(other, pull)
    if late:
        late_merge(world, pull)
    else:
        pull.merge()

    world.checkout().git("rebase", under)
    world.submit()
    catch_up(world)

    assert f"{other} joined the stack" in pull.last_reply()
    assert world.files() == {}


@pytest.mark.parametrize("fork", [False, True], ids=["branch", "fork"])
def test_a_command_found_late_does_not_land_a_later_push(world, fork):
    pull = world.ready_pull(A, fork=fork)
    late_merge(world, pull)

    # A commit's dates are whatever its author says.
    world.tick()
    pull.checkout.env["GIT_COMMITTER_DATE"] = pull.checkout.env["GIT_AUTHOR_DATE"] = "2020-01-01T00:00:00Z"
    pull.checkout.commit(OTHER_A, "Backdated")
    pull.checkout.git("push", "origin", f"HEAD:{pull.branch}")
    pull.check()
    world.approve(pull)
    catch_up(world)

    assert "A different change was pushed" in pull.last_reply()
    assert world.files() == {}


def test_a_command_found_late_does_not_land_a_later_push_to_a_lower_pull(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    late_merge(world, b)

    world.amend(1, OTHER_A)
    world.submit()
    catch_up(world)

    assert f"A different change was pushed to {a} " in b.last_reply()
    assert world.files() == {}


def test_a_command_found_late_survives_a_restack(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    late_merge(world, b)

    world.push_to_main(C)
    world.restack()
    catch_up(world)

    assert world.files() == A | B | C


def test_a_push_in_the_commands_own_second_goes_to_the_command(world):
    pull = world.ready_pull(A)
    late_merge(world, pull)
    pull.checkout.commit(B, "Just in time")
    pull.checkout.git("push", "origin", f"HEAD:{pull.branch}")
    pull.check()
    pull.comment("Thanks!", by="reviewer")

    catch_up(world)

    assert world.files() == A | B


def test_a_command_found_late_does_not_follow_a_new_target(world):
    world.api("admin").post("git/refs", ref="refs/heads/release", sha=world.main())
    pull = world.ready_pull(A, base="release")
    late_merge(world, pull)

    pull.edit(base="main")
    catch_up(world)

    assert "target" in pull.last_reply()
    assert world.files() == {}


def test_a_push_that_cannot_be_dated_needs_a_new_command(world):
    pull = world.ready_pull(A, fork=True)
    fork = pull.get()["head"]["repo"]["full_name"]
    world.sandbox.faults.fail("GET", f"/{fork}/activity$", status=404, times=100)
    late_merge(world, pull)
    pull.push(B)
    pull.check()
    world.approve(pull)
    catch_up(world)
    assert "does not say whether" in pull.last_reply()
    assert world.files() == {}

    late_merge(world, pull)
    pull.comment("Still waiting.")
    catch_up(world)

    assert world.files() == A | B


@pytest.mark.parametrize("fork", [False, True], ids=["branch", "fork"])
def test_a_lagging_head_is_never_landed(world, fork):
    pull = world.ready_pull(A, fork=fork)
    world.sandbox.faults.lag_pull_refs(world.repo, True)
    pull.push(B)

    pull.comment("@bot merge", by="reviewer")
    world.advance(seconds=20)
    assert world.files() == {}

    world.sandbox.webhooks.hold()
    world.sandbox.faults.lag_pull_refs(world.repo, False)
    world.api("reviewer").post(f"pulls/{pull.number}/reviews", event="APPROVE")
    pull.check()
    catch_up(world)
    assert world.files() == A | B
