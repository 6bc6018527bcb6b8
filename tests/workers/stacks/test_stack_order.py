"""A stack that is out of order is refused, and the commands in the refusal really repair it."""

import re
import subprocess
import sys
import textwrap

import pytest

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
NEW_A = {"a.py": "a = 2\n"}


def run_repair(world, reply, option=0):
    """Pastes the reply's commands into the author's shell. Options are separated by a blank line."""
    block = textwrap.dedent(re.search(r"```sh\n(.*?)```", reply, re.DOTALL)[1])
    script = f'ghstack() {{ "{sys.executable}" -m ghstack "$@"; }}\n' + block.split("\n\n")[option]
    world.tick()
    checkout = world.checkout()
    done = subprocess.run(
        ["sh", "-ec", script], cwd=checkout.directory, env=checkout.env, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])
@pytest.mark.parametrize(("option", "kept"), [(0, NEW_A), (1, A)], ids=["keep the edit", "keep the stack"])
def test_a_commit_added_to_a_lower_head_only(world, direct, option, kept):
    a, b = world.submit_stack(A, B, direct=direct)
    a.push(NEW_A)
    a.check()
    world.approve(a, b)
    trunk = world.main()

    assert f"{a} shows a different change" in b.force()
    reply = b.merge()
    assert "Merge failed" in reply
    assert f"{a} shows a different change" in reply
    assert world.main() == trunk

    run_repair(world, reply, option)
    a.check()
    b.check()
    b.merge()
    assert world.files() == kept | B


def test_a_lower_pull_that_was_updated_alone(world):
    a, b = world.submit_stack(A, B)
    checkout = world.checkout()
    checkout.git("switch", "--detach", "HEAD~")
    world.amend(0, NEW_A)
    world.submit()
    world.approve(a, b)

    reply = b.merge()
    assert f"{a} shows a different change" in reply
    assert world.files() == {}

    run_repair(world, reply)
    a.check()
    b.check()
    b.merge()
    assert world.files() == NEW_A | B


def test_a_lower_commit_that_its_pull_never_showed(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    world.amend(1, NEW_A)
    world.submit("--no-stack")

    assert f"{a} shows a different change" in b.merge()
    assert world.files() == {}


def test_a_pull_that_githubs_button_merged_into_its_base(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    world.api("admin").put(f"pulls/{a.number}/merge", merge_method="merge")

    reply = b.merge()
    assert f"GitHub merged {a} into `gh/author/1/base`" in reply
    assert world.files() == {}

    run_repair(world, reply)
    new_a, same_b = world.submit()
    assert (new_a.number != a.number, same_b.number) == (True, b.number)
    world.approve(new_a)
    b.merge()
    assert world.files() == A | B


def test_a_lower_pull_stays_in_the_stack_when_it_is_struck_from_the_description_or_closed(world):
    a, b = world.submit_stack(A, B)
    b.edit(body=f"Stack from ghstack (oldest at bottom):\n* __->__ {b}\n")
    world.approve(b)
    assert f"{a} is not approved" in b.merge()

    world.approve(a)
    a.edit(state="closed")

    assert f"{a} is closed, and has not landed" in b.merge()
    assert world.files() == {}


def rewrite_lower_message(world, top, message):
    checkout = world.checkout()
    lower = checkout.git("commit-tree", "HEAD~^{tree}", "-p", "HEAD~2", "-m", message)
    tip = checkout.git(
        "commit-tree", "HEAD^{tree}", "-p", lower, "-m", checkout.git("log", "-1", "--format=%B")
    )
    checkout.git("push", "--force", "origin", f"{tip}:refs/heads/{top.branch.replace('/head', '/orig')}")
    return lower


def test_an_orig_commit_has_to_name_exactly_one_ghstack_pull(world):
    plain = world.ready_pull({"c.py": "c = 1\n"})
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    issue = world.api("author").post("issues", title="Not a pull request")["number"]
    faults = {
        "Nothing here": "names no pull request",
        f"Quoted\n\n> Pull-Request: {a.url}": "names no pull request",
        f"Two\n\nPull-Request: {a.url}\nPull Request resolved: {plain.url}": "names several",
        f"Plain\n\nPull-Request: {plain.url}": "not a ghstack pull request",
        f"Issue\n\nPull-Request: {a.url.rpartition('/')[0]}/{issue}": "not a pull request",
    }
    for message, fault in faults.items():
        commit = rewrite_lower_message(world, b, message)

        reply = b.merge()

        assert commit in reply
        assert fault in reply
    assert world.files() == {}
    assert (a.state, b.state, plain.state) == ("open", "open", "open")


def test_a_stack_with_ghstacks_oldest_trailer_lands(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    rewrite_lower_message(world, b, f"Add a\n\ngh-metadata: demo project {a.number} gh/author/1/head")

    b.merge()

    assert len(a.landings()) == len(b.landings()) == 1


def test_a_stack_that_holds_an_old_version_of_a_landed_pull(world):
    a, b = world.submit_stack(A, B)
    world.checkout().git("switch", "--detach", "HEAD~")
    world.amend(0, NEW_A)
    world.submit()
    world.approve(a, b)
    a.merge()

    assert "the stack holds a different version" in b.merge()
    assert world.files() == NEW_A


def test_a_missing_orig_branch(world):
    (a,) = world.submit_stack(A)
    world.approve(a)
    world.checkout().git("push", "origin", ":gh/author/1/orig")

    assert "`orig` branch" in a.merge()
    assert world.files() == {}


def test_a_fork_cannot_borrow_a_stack_by_naming_its_branch(world):
    world.api("outsider").post("forks")
    (stacked,) = world.submit_stack(A)
    fork = world.ready_pull(B, fork=True, branch=stacked.branch)

    fork.merge(by="outsider")

    assert world.files() == B
    assert stacked.state == "open"
