"""Who may give a command, where, and how often it acts."""

import pytest

from tests.support.world import BOT, CONFIG

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}


def reactions(world, comment):
    found = world.api("admin").get(f"issues/comments/{comment['id']}/reactions")
    return [(reaction["user"]["login"], reaction["content"]) for reaction in found]


def test_only_a_command_that_is_spelt_right_and_not_quoted_starts_a_merge(world):
    pull = world.ready_pull(A)

    for body in ("> @bot merge", "```\n@bot merge\n```", "Try `@bot merge`", "@reviewer merge this?"):
        pull.comment(body)
    listed = pull.ask("@stackland help", by="outsider")
    near_miss = pull.comment("@bot mrege")
    world.advance(minutes=2)

    for command in ("merge", 'merge -f "reason"', "cancel", "status", "help"):
        assert f"`@bot {command}`" in listed
    assert "Did you mean `@bot merge`?" in pull.last_reply()
    assert reactions(world, near_miss) == [(BOT, "confused")]
    assert (len(pull.replies()), world.files()) == (2, {})

    pull.ask("Thanks!\r\n\r\n@Bot\u00a0Merge. \r\n")  # as a phone types it
    assert world.files() == A


def test_a_command_in_a_review_runs_once_as_the_reviewer(world):
    pull = world.open_pull(A)
    world.sandbox.webhooks.repeat("pull_request_review")

    review = pull.review("APPROVE", body='Looks good.\n@bot merge -f "needed for tonight"')
    world.advance(minutes=2)

    assert "Forced-by: reviewer" in pull.message()
    assert len(pull.replies("Merge started")) == 1
    assert pull.replies("already landed") == []
    reacted = [e for e in world.sandbox.exchanges if "addReaction" in str(e.request_body)]
    assert [e.request_body["variables"]["id"] for e in reacted] == [review["node_id"]]
    assert reacted[0].response_body["data"]["addReaction"]["reaction"]["content"] == "THUMBS_UP"


def test_an_edit_starts_nothing(world):
    pull = world.ready_pull(A)
    comment, review = pull.comment("Hello"), pull.review("COMMENT")

    world.tick()
    world.api("author").patch(f"issues/comments/{comment['id']}", body="@bot merge")
    world.api("reviewer").put(f"pulls/{pull.number}/reviews/{review['id']}", body="@bot merge")
    world.advance(minutes=2)
    assert pull.replies() == []

    assert "No merge has been requested" in pull.ask("@bot status")
    assert world.files() == {}


def test_comments_from_before_the_installation_start_nothing(world):
    other = world.another_repo("demo/later", install=False)
    pull = other.open_pull(A, green=False)
    pull.status("ci", "success")
    other.approve(pull)
    pull.comment("@bot merge")

    world.tick()
    world.sandbox.install("demo/later")
    pull.comment("Is the bot here now?")
    world.advance(minutes=2)
    assert (pull.replies(), other.files()) == ([], {})

    pull.merge()
    assert other.files() == A


def test_only_the_author_or_a_writer_may_merge_or_cancel_but_anyone_may_ask_for_the_status(world):
    ready, waiting = world.ready_pull(A), world.waiting_pull(B)

    refusal = ready.merge(by="outsider")
    assert "Merge failed" in refusal
    assert "Reason:" in refusal
    assert "can cancel" in waiting.ask("@bot cancel", by="outsider")
    assert "`test`" in waiting.ask("@bot status", by="outsider")

    world.finish(waiting.running)
    world.settle()
    assert world.files() == B
    assert world.main() in waiting.ask("@bot status")


def test_a_request_that_its_author_or_a_writer_cancelled_does_not_land(world):
    pull = world.waiting_pull(A, fork=True)
    assert "`outsider` cancelled it" in pull.ask("@bot cancel", by="outsider")
    assert "no merge to cancel" in pull.ask("@bot cancel", by="outsider")
    assert "Merge started" in pull.merge(by="outsider")

    assert "`reviewer` cancelled it" in pull.ask("@bot cancel", by="reviewer")
    world.finish(pull.running)
    world.settle()

    assert (world.files(), pull.labels) == ({}, set())
    assert "no merge to cancel" in pull.ask("@bot cancel", by="reviewer")


def test_a_cancel_on_a_lower_pull_stops_its_stack(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    running = b.check("slow", None)
    b.merge()

    assert str(b) in a.ask("@bot cancel", by="reviewer")
    world.finish(running)
    world.settle()

    assert "Merge cancelled" in b.last_reply()
    assert world.files() == {}


@pytest.mark.parametrize(
    ("commands", "lands"),
    [(("merge", "cancel"), False), (("cancel", "merge"), True)],
    ids=["cancel last", "merge last"],
)
def test_commands_act_in_githubs_order_whatever_the_webhooks_do(world, commands, lands):
    pull = world.ready_pull(A)
    world.settle()

    world.sandbox.webhooks.drop("issue_comment", times=2)
    for command in commands:
        pull.comment(f"@bot {command}")
    for hook in reversed(world.sandbox.webhooks.log[-2:]):
        world.sandbox.webhooks.redeliver(hook)
        world.settle()  # so that the bot acts on the later one before it hears of the earlier

    assert world.files() == (A if lands else {})


def test_a_cancel_whose_webhook_is_lost_still_stops_the_landing(world):
    pull = world.waiting_pull(A)
    world.sandbox.webhooks.drop("issue_comment")

    pull.comment("@bot cancel")
    world.finish(pull.running)
    world.settle()

    assert "Merge cancelled" in pull.last_reply()
    assert world.files() == {}


def test_an_outsiders_unseen_cancel_does_not_stop_the_landing(world):
    pull = world.waiting_pull(A)
    world.sandbox.webhooks.drop("issue_comment")

    pull.comment("@bot cancel", by="outsider")
    world.finish(pull.running)
    world.settle()

    assert world.files() == A


def test_a_deleted_merge_that_arrives_after_its_cancel_starts_nothing(world):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.webhooks.drop("issue_comment", times=1)
    comment = pull.comment("@bot merge")
    world.api("author").delete(f"issues/comments/{comment['id']}")
    pull.ask("@bot cancel")

    world.sandbox.webhooks.redeliver(
        next(w for w in world.sandbox.webhooks.log if w.event == "issue_comment")
    )
    world.settle()

    assert "no merge to cancel" in pull.last_reply()
    assert world.files() == {}


def test_a_command_on_an_issue_gets_an_answer(world):
    number = world.api("author").post("issues", title="A bug")["number"]

    world.api("author").post(f"issues/{number}/comments", body="@bot merge")
    world.settle()

    assert "work on pull requests" in world.api("author").get(f"issues/{number}/comments")[-1]["body"]


def test_a_new_bot_name_works_even_if_its_push_went_unheard(world):
    pull = world.ready_pull(A)
    pull.comment("@pytorchbot merge")
    world.settle()
    assert pull.replies() == []

    world.sandbox.webhooks.drop("push")
    world.push_to_main({CONFIG: "bot_names: [pytorchbot]\n"})
    pull.ask("@pytorchbot merge")

    assert world.files() == A
