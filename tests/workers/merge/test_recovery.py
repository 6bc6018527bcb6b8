"""Lost webhooks, restarts and a GitHub that misbehaves."""

import shutil
import threading

import pytest

from stackland.store.jobs import jobs
from tests.support.bot import wait_until
from tests.support.world import NO_SUMMARIES

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}


def delete_mirrors(world):
    shutil.rmtree(world.runtime.settings.data_dir / "mirrors")


def on_next_push(world, action):
    def once(*_):
        world.sandbox.faults.on_push(None)
        action()

    world.settle()
    world.sandbox.faults.on_push(once)


def test_a_lost_command_is_found_by_the_resync_and_runs_once(world):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.webhooks.drop("issue_comment", times=1)
    pull.comment("@bot merge")
    lost = world.sandbox.webhooks.log[-1]
    world.settle()
    assert world.files() == {}

    world.advance(minutes=1)
    assert world.files() == A

    world.sandbox.webhooks.redeliver(lost)
    world.sandbox.webhooks.redeliver(lost)
    world.advance(minutes=1)
    assert len(pull.replies()) == 2


def test_the_bot_works_with_no_webhooks_at_all(world):
    world.sandbox.webhooks.drop()
    pull = world.open_pull(A, green=False)
    running = pull.check(conclusion=None)
    pull.review("APPROVE", body="@bot merge")
    for number in range(25):
        pull.comment(f"Remark {number}")

    world.advance(minutes=1)
    assert "Merge started" in pull.last_reply()
    world.finish(running)
    world.advance(minutes=2)

    assert world.files() == A


def test_a_lost_command_in_the_second_of_the_last_resync_is_found(world):
    pull = world.ready_pull(A)
    world.sandbox.webhooks.drop()
    world.clock.advance(minutes=1)
    pull.comment("A first remark")
    world.advance(seconds=0)

    world.api("author").post(f"issues/{pull.number}/comments", body="@bot merge")
    world.advance(minutes=1)

    assert world.files() == A


def test_an_idle_resync_costs_one_free_call_however_many_pulls_are_open(world):
    world.push_to_main(NO_SUMMARIES)
    first = world.open_pull(A)
    for number in range(35):
        world.api("author").post("git/refs", ref=f"refs/heads/copy-{number}", sha=first.head)
        world.api("author").post("pulls", title="A copy", head=f"copy-{number}", base="main")
    world.advance(minutes=6)
    calls = len(world.calls_by_bot())

    world.advance(minutes=1)

    assert [(call.path.rpartition("/")[2], call.status) for call in world.calls_by_bot()[calls:]] == [
        ("pulls", 304)
    ]


@pytest.mark.also_scaled
def test_ci_that_finishes_while_the_bot_is_down_lands_once(world):
    pull = world.waiting_pull(A)
    world.stop_bot()
    world.finish(pull.running)
    world.settle()

    world.start_bot()
    world.advance(minutes=5)

    assert len(pull.landings()) == 1
    assert (len(pull.replies("Merged")), pull.labels) == (1, {"Merged"})


def test_a_command_given_while_the_bot_is_down_is_answered(world):
    recent, old = world.ready_pull(A), world.ready_pull(B)
    world.stop_bot()
    old.comment("@bot merge")
    world.advance(days=2)
    recent.comment("@bot merge")
    world.settle()

    world.start_bot()

    assert world.files() == A
    assert "timed out" in old.last_reply()


@pytest.mark.live
def test_repeated_and_form_encoded_webhooks_act_once(world):
    world.sandbox.webhooks.form_encoded = True
    world.sandbox.webhooks.repeat(times=2)
    pull = world.ready_pull(A)

    pull.ask("@bot merge -f 100% sure + tested & ready")

    assert "Force-reason: 100% sure + tested & ready" in pull.message()
    assert len(pull.replies()) == 2


def test_a_rejected_push_is_reported_and_other_requests_survive(world):
    waiting, pull = world.waiting_pull(A), world.ready_pull(B)
    world.sandbox.faults.reject_pushes("Commits must have verified signatures.")

    reply = pull.merge()
    assert "Merge failed" in reply
    assert "verified signatures" in reply
    assert (pull.state, pull.labels, waiting.labels) == ("open", set(), {"merging"})

    world.sandbox.faults.reject_pushes(None)
    world.finish(waiting.running)
    world.settle()
    assert world.files() == A


def test_a_trunk_that_moves_during_the_push_is_never_overwritten(world):
    pull = world.ready_pull(A)
    on_next_push(world, lambda: world.push_to_main(B))

    pull.merge()

    assert world.files() == A | B
    assert (len(pull.landings()), len(pull.replies())) == (1, 2)


@pytest.mark.also_scaled
def test_a_push_that_worked_but_seemed_to_fail_lands_once(world):
    pull = world.ready_pull(A)
    world.sandbox.faults.fail_pushes(after_acting=True)

    pull.merge()

    assert pull.landings() == [world.main()]
    assert (len(pull.replies("Merged")), pull.replies("Merge failed")) == (1, [])


def test_an_old_candidate_whose_pushes_all_failed_is_judged_again(world):
    pull, other = world.ready_pull(A), world.waiting_pull(B)
    world.sandbox.faults.fail_pushes(times=1000)
    pull.merge()
    assert "Merge cancelled" in other.ask("@bot cancel")
    world.advance(minutes=4)
    world.advance(minutes=2)
    assert "keeps failing" in pull.last_reply()

    pull.review("REQUEST_CHANGES", by="admin")
    world.sandbox.faults.reset()
    world.advance(minutes=5)

    assert "`admin` requested changes" in pull.last_reply()
    assert world.files() == {}


def test_commands_are_answered_while_git_is_down(world):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.faults.fail_fetches(times=1000)
    pull.comment("@reviewer could you look?")

    assert "Commands" in pull.ask("@bot help")


def test_a_query_that_github_cannot_finish_is_made_smaller(world):
    pull = world.waiting_pull(A)
    for number in range(12):
        world.ci(pull.head, {"job": "success"}, f"workflow {number}")
    last = world.ci(pull.head, {"job": None}, "the last workflow")
    world.settle()
    world.finish(pull.running)
    world.settle()
    assert world.files() == {}

    world.sandbox.faults.fail("POST", "/graphql$")
    world.report(last, {"job": "success"})
    world.settle()

    assert world.files() == A
    assert any(
        e.request_body["variables"].get("suites") for e in world.sandbox.exchanges if "graphql" in e.path
    )


def test_a_recorded_push_is_finished_and_never_reported_as_cancelled(world):
    pull = world.ready_pull(A)
    world.sandbox.faults.fail_pushes(times=1000)
    pull.merge()
    pull.comment("@bot cancel")
    world.advance(minutes=3)
    assert "keeps failing" in pull.last_reply()

    delete_mirrors(world)
    world.sandbox.faults.reset()
    world.advance(minutes=1)

    assert world.files() == A
    assert pull.replies("cancelled") == []
    assert "too late" in pull.last_reply()
    # A fresh build would carry a later commit date.
    assert world.clock().timestamp() - int(world.git("log", "-1", "--format=%ct", "main")) >= 240


def test_pushes_that_always_fail_end_at_the_deadline(world):
    pull = world.ready_pull(A)
    world.sandbox.faults.fail_pushes(times=1000)
    pull.merge()

    for _ in range(3):
        world.advance(hours=9)

    assert "timed out" in pull.last_reply()
    assert (world.files(), pull.labels) == ({}, set())


@pytest.mark.also_scaled
@pytest.mark.live
def test_a_lander_that_stalls_past_its_lease_lands_nothing_twice(world):
    pull = world.ready_pull(A)
    stalled, resume = threading.Event(), threading.Event()
    on_next_push(world, lambda: (stalled.set(), resume.wait(60)))
    pull.comment("@bot merge")
    assert stalled.wait(60)

    wait_until(lambda: pull.replies("Merge started"), "the outbox to empty")
    with world.runtime.database.write() as tx:
        jobs.expire_leases(tx)
    wait_until(lambda: pull.replies("Merged"), "another worker to land it")
    resume.set()
    world.stop_bot()
    world.start_bot()

    assert (len(pull.landings()), len(pull.replies("Merged"))) == (1, 1)


def test_a_deleted_mirror_loses_nothing(world):
    pull = world.waiting_pull(A)
    world.push_to_main(B)
    world.settle()
    world.sandbox.webhooks.drop("pull_request")
    pull.rebase()
    delete_mirrors(world)

    pull.check()
    world.advance(minutes=2)

    assert world.files() == A | B


@pytest.mark.also_scaled
@pytest.mark.parametrize("after_acting", [False, True], ids=["refused", "done but reported as failed"])
def test_failed_writes_are_finished_in_order_and_never_doubled(world, after_acting):
    pull = world.ready_pull(A)
    world.sandbox.webhooks.hold()
    pull.comment("@bot merge")
    for method, path in (("POST", "/comments$"), ("POST", "/labels$"), ("PATCH", r"/pulls/\d+$")):
        world.sandbox.faults.fail(method, path, times=2, after_acting=after_acting)
    world.sandbox.webhooks.release()

    for _ in range(8):
        world.advance(seconds=10)

    assert [reply.partition("\n")[0] for reply in pull.replies()] == ["### Merge started", "### Merged"]
    assert (len(pull.landings()), pull.state, pull.labels) == (1, "closed", {"Merged"})


def test_a_pull_that_github_leaves_open_is_closed_and_not_landed_again(world):
    pull = world.ready_pull(A)
    world.sandbox.faults.fail("PATCH", r"/pulls/\d+$", times=1)
    pull.merge()
    pull.edit(state="open")

    pull.comment("@bot merge")
    world.advance(seconds=5)

    assert (len(pull.landings()), len(pull.replies("Merged")), pull.state) == (1, 1, "closed")


def test_a_failed_look_up_blocks_until_it_works(world):
    pull = world.waiting_pull(A)
    world.sandbox.faults.fail("GET", "/reviewer/permission$", times=1000)

    world.finish(pull.running)
    world.advance(minutes=3)
    assert "GitHub could not be read" in pull.last_reply()
    assert world.files() == {}

    world.sandbox.faults.reset()
    world.advance(minutes=1)
    assert world.files() == A


@pytest.mark.parametrize("status", [403, 429])
def test_a_rate_limit_is_waited_out(world, status):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.faults.rate_limit("POST", "/graphql$", status=status, retry_after=300)

    pull.comment("@bot merge")
    world.advance(minutes=4)
    assert [call.status for call in world.calls_by_bot() if call.kind == "graphql"][-1] == status
    assert world.files() == {}

    world.advance(minutes=1)
    assert world.files() == A


def test_expired_tokens_are_replaced(world):
    pull = world.waiting_pull(A)
    world.sandbox.expire_tokens()
    on_next_push(world, world.sandbox.expire_tokens)

    world.finish(pull.running)
    world.advance(seconds=5)

    assert (world.files(), pull.labels) == (A, {"Merged"})


@pytest.mark.also_scaled
def test_writes_are_paced_and_landings_go_first(world_without_bot):
    world = world_without_bot
    world.push_to_main(NO_SUMMARIES)
    world.start_bot(writes_per_minute=5)
    chatty, ready = world.open_pull(A), world.ready_pull(B)
    for _ in range(5):
        chatty.comment("@bot help")
    world.settle()
    assert len(chatty.replies()) == 1  # help leaves some of each minute's writes to commands

    ready.comment("@bot merge")
    world.settle()
    assert world.files() == B
    world.advance(minutes=1)
    assert (len(chatty.replies()), len(ready.replies())) == (1, 2)

    for _ in range(3):
        world.advance(minutes=1)
    assert len(chatty.replies()) == 5


def test_removing_the_app_ends_its_requests(world):
    pull = world.waiting_pull(A)
    world.sandbox.uninstall(world.repo)
    world.settle()
    world.finish(pull.running)

    world.tick()
    world.sandbox.install(world.repo)
    world.advance(minutes=5)

    assert (world.files(), pull.labels) == ({}, set())
    assert "removed" in pull.ask("@bot status")


def test_a_renamed_repository_keeps_its_requests(world):
    pull = world.waiting_pull(A)

    world.api("admin").patch("", name="renamed")
    world.settle()
    world.api("ci").patch(f"/repos/demo/renamed/check-runs/{pull.running}", conclusion="success")
    world.settle()

    assert world.api("admin").get("/repos/demo/renamed/contents/a.py")["name"] == "a.py"
