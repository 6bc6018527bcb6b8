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

    world.report(running, {"test": "success"}, finish=False)
    assert viable(world) == green  # its workflow may start more jobs

    world.sandbox.finish_workflow_run(running, "success")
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


def test_branches_are_kept_by_default_and_before_the_delay_and_after_a_revert(world):
    def land(files):
        (pull,) = world.submit_stack(files)
        world.approve(pull)
        pull.merge()

    land({"a.py": "1\n"})
    world.advance(hours=3)
    assert stack_branches(world) == ["1"]

    world.push_to_main({CONFIG: "delete_branches_after_hours: 2\n"})
    land({"b.py": "1\n"})
    world.advance(hours=1)
    assert "2" in stack_branches(world)

    world.revert(world.main())
    world.advance(hours=3)
    assert "2" in stack_branches(world)
