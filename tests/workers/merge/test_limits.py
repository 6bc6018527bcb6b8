"""Each limit of docs/reference/limits.md ends in a quick, clear refusal."""

import pygit2
import pytest

from stackland.core.stacks.layers import MAX_CHANGED_FILES, MAX_STACK
from stackland.core.text.yaml_tree import MAX_BYTES
from stackland_workers.stacks import reading
from tests.support.world import CONFIG

A = {"a.py": "a = 1\n"}
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.fixture
def bot_settings():
    return {"commands_per_hour": 2}


def test_a_stack_that_is_too_deep_is_refused(world):
    (pull,) = world.submit_stack(A)
    git, who = pygit2.Repository(pull.checkout.directory), pygit2.Signature("author", "author@example.com")
    tip = git.head.peel(pygit2.Commit)
    for _ in range(MAX_STACK):
        tip = git[git.create_commit(None, who, who, "One more\n", tip.tree_id, [tip.id])]
    pull.checkout.git("push", "origin", f"{tip.id}:refs/heads/{pull.branch.replace('/head', '/orig')}")

    assert f"more than {MAX_STACK} commits" in pull.merge()


def test_a_change_with_too_many_files_is_refused_even_if_forced(world, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CHANGED_FILES", 3)
    most = world.ready_pull({f"a/{n}.py": "" for n in range(3)})
    over = world.ready_pull({f"b/{n}.py": "" for n in range(4)})

    assert f"changes more than {MAX_CHANGED_FILES:,} files" in over.force()
    assert "Merged" in most.merge()


@pytest.mark.parametrize(
    ("text", "reason"),
    [("#" * (MAX_BYTES + 1), "larger than the limit of 1 MiB"), (ALIAS_BOMB, "with aliases expanded")],
    ids=["size", "aliases"],
)
def test_a_config_over_a_limit_cannot_land(world, text, reason):
    assert reason in world.ready_pull({CONFIG: text}).merge()
    assert world.files() == {}


def test_a_flood_gets_one_refusal_then_an_hour_of_silence_that_costs_nothing(world):
    pull, other = world.open_pull(A), world.open_pull({"b.py": ""})
    for _ in range(4):
        pull.comment("@bot help", by="outsider")
    world.advance(minutes=30)
    assert (len(pull.replies("### Commands")), len(pull.replies("is the limit")), len(pull.replies())) == (
        2,
        1,
        3,
    )

    calls = len(world.calls_by_bot())
    for _ in range(3):
        other.comment("@bot merge", by="outsider")
    world.settle()
    assert other.replies() == []
    assert {call.status for call in world.calls_by_bot()[calls:]} == {304}
    assert "### Commands" in other.ask("@bot help", by="reviewer")

    world.advance(minutes=30)
    assert "### Commands" in other.ask("@bot help", by="outsider")


def test_someone_who_is_over_the_limit_can_still_cancel_their_merge(world):
    pull = world.ready_pull(A, green=False)
    pull.check(conclusion=None)
    world.sandbox.set_permission(world.repo, "author", "read")
    for command in ("merge", "status", "status", "cancel", "cancel"):
        pull.comment(f"@bot {command}", by="author")
        world.advance(seconds=2)

    assert (len(pull.replies("is the limit")), len(pull.replies("cancelled it"))) == (1, 1)
    assert pull.replies("othing to cancel") == []


def test_an_author_who_is_silenced_can_still_cancel_someone_elses_merge(world):
    pull = world.ready_pull(A, green=False)
    pull.check(conclusion=None)
    world.sandbox.set_permission(world.repo, "author", "read")
    for _ in range(3):
        pull.ask("@bot status")
    pull.merge(by="reviewer")

    assert "`author` cancelled it" in pull.ask("@bot cancel")


def test_a_writer_who_is_over_the_limit_can_still_merge(world):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.webhooks.drop("issue_comment")  # so that the bot finds them all at once
    for _ in range(10):
        pull.comment("@bot status")
    world.advance(minutes=1)
    assert (len(pull.replies("### Status")), len(pull.replies("`revert` still work"))) == (8, 1)

    pull.comment("@bot merge")
    world.advance(minutes=1)

    assert world.files() == A
