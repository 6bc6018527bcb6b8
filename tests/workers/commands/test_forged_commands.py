"""A command is what GitHub says it is, whatever a rightly signed webhook says."""

import copy

import pytest

from stackland.github.pulls import PullReader
from tests.support.world import BOT, NO_SUMMARIES

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
FORCE = '@bot merge -f "trunk is on fire"'
REVERT = '@bot revert -m "it broke the build" -c nosignal'


@pytest.fixture
def bot_settings():
    return {"commands_per_hour": 2}


def last_hook(world, event="issue_comment"):
    return next(
        h
        for h in reversed(world.sandbox.webhooks.log)
        if h.event == event and h.payload["sender"]["login"] != BOT
    )


def forge(world, hook, body, *, by="reviewer", on=None, **fields):
    """Sends a copy of a comment's or a review's webhook that says something else."""
    payload = copy.deepcopy(hook.payload)
    post = payload.get("comment") or payload["review"]
    post |= {"body": body, "user": post["user"] | {"login": by}, **fields}
    if on:
        payload["issue"]["number"] = on
    world.sandbox.webhooks.emit(hook.event, payload)
    world.settle()


def writes(world):
    return [
        call.path
        for call in world.calls_by_bot()
        if call.kind != "git"
        and call.method != "GET"
        and not call.path.endswith(("/graphql", "/access_tokens"))
    ]


def test_a_forged_command_does_nothing(world):
    world.push_to_main(NO_SUMMARIES)
    landed, pull, other = world.ready_pull(A), world.ready_pull(B, green=False), world.open_pull({"c": ""})
    landed.merge()
    issue = world.api("author").post("issues", title="A bug")["number"]
    world.api("author").post(f"issues/{issue}/comments", body="It is a bug.")
    on_issue = last_hook(world)
    pull.review("COMMENT")
    review = last_hook(world, "pull_request_review")
    pull.comment("Looks fine.", by="reviewer")
    comment = last_hook(world)
    world.settle()
    before = world.main(), writes(world)

    forge(world, comment, FORCE, id=900)
    forge(world, comment, REVERT, id=901, on=landed.number)
    forge(world, comment, "@bot help", id=902, on=999)
    forge(world, review, FORCE, id=903)
    forge(world, on_issue, "@bot label bug", id=904)
    forge(world, review, FORCE)
    forge(world, on_issue, "@bot help", by="author")
    forge(world, comment, FORCE, on=other.number)
    world.advance(minutes=20)
    forge(world, comment, FORCE)
    for number in range(910, 914):
        forge(world, comment, "@bot help", id=number, by="outsider")
    world.advance(minutes=20)

    assert (world.main(), writes(world)) == before
    assert "on fire" not in world.page(f"/{world.repo}/pull/{pull.number}").text
    assert "### Commands" in pull.ask("@bot help", by="outsider")


def test_a_command_is_judged_by_its_real_author(world):
    pull = world.ready_pull(A, green=False)
    world.settle()
    world.sandbox.webhooks.drop("issue_comment", times=1)
    pull.comment(FORCE, by="outsider")

    forge(world, last_hook(world), FORCE, by="admin")

    assert ("needs write access" in pull.last_reply(), world.files()) == (True, {})


@pytest.mark.parametrize(
    ("body", "elsewhere"),
    [("@bot help", False), ("@bot help", True), ("@someone merge", False)],
    ids=["another command", "on another pull request", "a mention that is ignored"],
)
def test_a_forgery_that_takes_a_future_id_does_not_hide_the_real_command(world, body, elsewhere):
    pull, other = world.ready_pull(A), world.open_pull(B)
    world.settle()
    world.sandbox.webhooks.drop("issue_comment", times=1)
    real = pull.comment("@bot merge")
    hook = last_hook(world)

    forge(world, hook, body, on=other.number if elsewhere else None)
    world.sandbox.webhooks.redeliver(hook)
    world.settle()

    assert hook.payload["comment"]["id"] == real["id"]
    assert (world.files(), other.replies(), pull.replies("Commands")) == (A, [], [])


def test_a_command_that_github_shows_late_is_carried_out(world, monkeypatch):
    pull = world.ready_pull(A)
    world.settle()
    complete = PullReader._complete

    def without_comments(self, nodes, since):
        complete(self, nodes, since)
        for node in nodes:
            node["comments"]["nodes"] = []

    with monkeypatch.context() as lagging:
        lagging.setattr(PullReader, "_complete", without_comments)
        pull.comment("@bot merge")
        world.advance(minutes=2)
    assert pull.replies() == []

    world.advance(minutes=1)
    assert world.files() == A


def test_a_command_that_was_edited_or_deleted_before_it_was_read_does_not_act(world):
    edited, deleted = world.ready_pull(A), world.ready_pull(B)
    world.settle()
    world.sandbox.webhooks.hold()
    first, second = edited.comment("@bot merge"), deleted.comment("@bot merge")
    world.api("author").patch(f"issues/comments/{first['id']}", body="Not yet.")
    world.api("author").delete(f"issues/comments/{second['id']}")

    world.sandbox.webhooks.release()
    world.advance(minutes=20)

    (answer,) = edited.replies()
    assert "Merge failed" in answer
    assert "was edited" in answer
    assert (deleted.replies(), world.files()) == ([], {})


@pytest.mark.parametrize(
    ("text", "lands"),
    [("@bot cancel\nI found a typo.", False), ("Go on.", True), (None, True)],
    ids=["still a cancel", "edited away", "deleted"],
)
def test_a_cancel_that_changed_before_it_was_read_counts_if_it_is_still_there(world, text, lands):
    pull = world.waiting_pull(A)
    world.sandbox.webhooks.hold()
    path = f"issues/comments/{pull.comment('@bot cancel')['id']}"
    if text:
        world.api("author").patch(path, body=text)
    else:
        world.api("author").delete(path)
    world.finish(pull.running)

    world.sandbox.webhooks.release()
    world.settle()
    if text is None:  # GitHub may only be slow to show it
        assert world.files() == {}
    world.advance(minutes=2)

    assert world.files() == (A if lands else {})
    assert bool(pull.replies("was edited")) == (text == "Go on.")


def test_only_a_real_command_is_told_that_its_pull_request_could_not_be_read_for_a_day(world, caplog):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.faults.fail("POST", "/graphql$", times=1000)
    pull.comment("@bot merge")
    forge(world, last_hook(world), FORCE, id=900)

    world.advance(hours=25)

    (answer,) = pull.replies()
    assert answer.startswith("@author, nothing was started")
    assert "Giving up on the command" in caplog.text
    caplog.clear()
