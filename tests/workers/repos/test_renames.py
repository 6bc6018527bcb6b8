import pytest

from tests.support.world import PullRequest, World

REVERT = '@bot revert -m "it broke the build" -c nosignal'
A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}


def under_new_name(world, name, *pulls):
    renamed = World(world.sandbox, world.clock, world.folder, name)
    renamed.runtime = world.runtime
    world._others.append(renamed)
    renamed.advance(minutes=6)
    return renamed, *(PullRequest(renamed, pull.number, None) for pull in pulls)


@pytest.mark.parametrize("how", ["renamed", "renamed, and the name reused", "moved"])
def test_an_open_stack_lands_and_an_old_landing_is_reverted(world, how):
    lower, upper = world.submit_stack(A, B)
    world.approve(lower, upper)
    lower.merge()
    if how == "moved":
        world.sandbox.add_repo("elsewhere/other")
        world.api("admin").post("transfer", new_owner="elsewhere")
        world.sandbox.install(name := "elsewhere/project")
    else:
        name = world.api("admin").patch("", name="renamed")["full_name"]
    if "reused" in how:
        world.sandbox.add_repo(world.repo)
    world, lower, upper = under_new_name(world, name, lower, upper)

    upper.merge()
    assert world.files() == A | B
    lower.ask(REVERT)
    assert world.files() == {}


def test_a_rename_before_the_installation_is_found_by_githubs_redirect(world_without_bot):
    world = world_without_bot
    world.sandbox.add_repo("demo/other")
    old, mistaken = world.open_pull(A), world.open_pull({"c.py": "1\n"})
    world.push_to_main(A, f"Add a\n\nPull Request resolved: {old.url}")
    for name in ("other", "absent"):
        world.push_to_main({name: "1\n"}, f"Copy\n\nPull-Request: {mistaken.url.replace('project', name)}")
    (stacked,) = world.submit_stack(B)
    world.approve(stacked)
    world.api("admin").patch("", name="renamed")
    world.start_bot()
    world, old, mistaken, stacked = under_new_name(world, "demo/renamed", old, mistaken, stacked)

    stacked.merge()
    old.ask(REVERT)

    assert "has not landed" in mistaken.ask(REVERT)
    assert set(world.files()) == {"b.py", "other", "absent"}


def test_a_trailer_of_the_repository_that_took_the_old_name_is_not_ours(world):
    pull = world.ready_pull(A)
    old_name, theirs = world.repo, pull.url
    world.api("admin").patch("", name="renamed")
    world.sandbox.add_repo(old_name)
    world, pull = under_new_name(world, "demo/renamed", pull)
    world.push_to_main(B, f"Copied from there\n\nPull Request resolved: {theirs}")

    pull.merge()

    assert world.files() == A | B
