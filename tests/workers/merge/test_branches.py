"""The branches that the bot looks after: `viable/strict`, and those of landed stacks."""

import pytest

from tests.support.world import CONFIG


def viable(world):
    world.advance(seconds=20)
    return world.git("for-each-ref", "--format=%(objectname)", "refs/heads/viable/strict")


def stack_branches(world):
    names = world.git("for-each-ref", "--format=%(refname:strip=4)", "refs/heads/gh").split()
    return sorted({name.partition("/")[0] for name in names})


@pytest.fixture
def green(world):
    sha = world.push_to_main({CONFIG: "viable_strict: {checks: [pull, Lint]}\n"})
    world.settle()
    world.ci(sha, {"test": "success", "test (unstable)": "failure"})
    world.ci(sha, {"ruff": "success"}, "lint")
    return sha


def test_viable_strict_follows_the_newest_commit_that_is_green(world, green):
    red, partial, newest = (world.push_to_main({"a.py": f"{n}\n"}) for n in range(3))
    world.ci(red, {"test": "failure"})
    world.ci(red, {"ruff": "success"}, "lint")
    world.ci(partial, {"test": "success"})
    running = world.ci(newest, {"test": None})
    world.ci(newest, {"ruff": "success"}, "lint")
    assert viable(world) == green

    world.report(running, {"test": "success"})
    assert viable(world) == newest
    world.ci(partial, {"ruff": "success"}, "lint")
    assert viable(world) == newest


def test_lost_webhooks_neither_stop_viable_strict_nor_move_it_onto_a_failure(world, green):
    assert viable(world) == green
    unheard, red = (world.push_to_main({"a.py": f"{n}\n"}) for n in range(2))
    world.ci(red, {"test": "success"})
    world.ci(red, {"ruff": "success"}, "lint")
    world.sandbox.webhooks.drop()
    world.ci(red, {"ruff": "failure"}, "lint")
    world.ci(unheard, {"test": "success"})
    world.ci(unheard, {"ruff": "success"}, "lint")

    assert viable(world) == green
    world.advance(minutes=31)
    assert viable(world) == unheard


def test_a_viable_strict_that_has_left_the_trunk_is_not_overwritten(world):
    theirs = world.open_pull({"a.py": "1\n"}, branch="viable/strict").head
    sha = world.push_to_main({CONFIG: "viable_strict: {checks: [pull]}\n"})
    world.ci(sha, {"test": "success"})

    assert viable(world) == theirs


@pytest.mark.parametrize("direct", [False, True])
def test_landed_branches_are_deleted_after_the_delay_once_nothing_open_uses_them(world, direct):
    world.push_to_main({CONFIG: "delete_branches_after_hours: 2\n"})
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"}, direct=direct)
    world.approve(lower)
    lower.merge()

    world.advance(hours=3)
    assert stack_branches(world) == ["1", "2"]
    world.restack()
    world.advance(days=1)

    assert stack_branches(world) == ["2"]
    assert top.state == "open"


@pytest.mark.parametrize("why", ["not yet", "reverted", "not asked for"])
def test_branches_are_kept(world, why):
    world.push_to_main({CONFIG: "{}\n" if why == "not asked for" else "delete_branches_after_hours: 2\n"})
    (pull,) = world.submit_stack({"a.py": "1\n"})
    world.approve(pull)
    pull.merge()
    if why == "reverted":
        world.revert(world.main())

    world.advance(hours=1 if why == "not yet" else 3)

    assert stack_branches(world) == ["1"]


@pytest.mark.parametrize("name", ["pull", "pull / *"])
def test_viable_strict_waits_for_the_later_jobs_of_a_running_workflow(world, name):
    sha = world.push_to_main({CONFIG: f"viable_strict: {{checks: ['{name}']}}\n"})
    world.settle()
    world.ci(sha, {"build": "success"}, finish=False)
    world.advance(seconds=20)

    assert world.git("for-each-ref", "refs/heads/viable") == ""
