"""What lands is what was approved, on the branch that it was meant for."""

import pytest

from tests.support.merge_queue import Queue
from tests.support.world import CONFIG, PullRequest

A, B, SECRET = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"secret.txt": "hunter2\n"}


def rewrite_main(world, sha):
    world.tick()
    world.checkout("admin").git("push", "-q", "--force", "origin", f"{sha}:refs/heads/main")


def child_of(world, parent, files):
    """A plain pull request into the branch of another."""
    checkout = world.checkout()
    checkout.git("switch", "-q", "--detach", parent.head)
    checkout.commit(files, "Follow up")
    checkout.git("push", "-q", "origin", "HEAD:refs/heads/child")
    made = world.api("author").post("pulls", title="Follow up", head="child", base=parent.branch)
    child = PullRequest(world, made["number"], checkout)
    child.check()
    world.tick()
    world.approve(child)
    return child


def merge_with_rebase(world, pull):
    pull.ask("@bot merge -r")
    pull.check()
    world.settle()


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed, so with no event in its timeline"])
def test_a_commit_that_was_pushed_off_the_trunk_does_not_return_under_an_old_approval(world, closed):
    clean = world.main()
    unaffected = world.ready_pull(B)
    leak = world.push_to_main(SECRET)
    pull = world.ready_pull(A)
    if closed:
        pull.edit(state="closed")
    else:
        world.settle()  # so that only in this case the bot has seen the commit on the trunk
    rewrite_main(world, clean)
    pull.edit(state="open")

    assert "has since been rewritten" in pull.force()
    merge_with_rebase(world, pull)
    unaffected.merge()
    assert world.files() == B

    pull.checkout.git("rebase", "-q", "--onto", clean, leak, pull.checkout.git("rev-parse", "HEAD"))
    pull.checkout.git("push", "-q", "--force", "origin", f"HEAD:refs/heads/{pull.branch}")
    pull.check()
    pull.merge()
    assert world.files() == A | B


def test_nor_does_one_that_a_rebase_brought_in_after_the_approval(world):
    clean = world.main()
    rebased, plain = world.ready_pull(A), world.ready_pull(B)
    leak = world.push_to_main(SECRET)
    world.checkout("admin").git("push", "-q", "origin", f"{leak}:refs/heads/viable/strict")
    rebased.rebase()
    rewrite_main(world, clean)
    world.push_to_main({"c.py": "c = 1\n"})
    rebased.rebase()

    assert "has since been rewritten" in rebased.force()
    assert "on top of `main`" in plain.ask("@bot rebase")
    plain.force()
    assert world.files() == B | {"c.py": "c = 1\n"}


def test_a_rewrite_of_the_trunk_ends_a_waiting_request_with_that_reason(world):
    clean = world.main()
    world.push_to_main(SECRET)
    pull = world.waiting_pull(A)

    rewrite_main(world, clean)
    world.settle()

    assert "`main` was rewritten" in pull.last_reply()
    world.finish(pull.running)
    world.settle()
    assert world.main() == clean


def test_a_new_target_does_not_bring_an_unlanded_parent_in_under_the_childs_approval(world):
    parent = world.open_pull(A)
    child = child_of(world, parent, B)
    child.edit(base="main")
    world.push_to_main({"README.md": "More.\n"})
    parent.rebase()

    assert "rewritten or replaced" in child.merge()
    assert world.files() == {}


def test_a_child_keeps_its_approval_when_its_parent_lands_and_its_branch_goes(world):
    parent = world.ready_pull(A)
    child = child_of(world, parent, B)
    parent.merge()
    child.edit(base="main")
    world.checkout().git("push", "-q", "origin", f":refs/heads/{parent.branch}")

    child.merge()

    assert world.files() == A | B


def test_a_childs_deletion_of_its_squashed_parents_file_is_not_lost(world):
    parent = world.ready_pull(A | SECRET)
    child = child_of(world, parent, B | {"secret.txt": None})
    parent.merge()
    child.edit(base="main")

    reply = child.force()
    assert "`secret.txt`" in reply
    assert "merge -r" in reply

    merge_with_rebase(world, child)
    assert world.files() == A | B


def test_nor_is_it_when_the_child_has_merged_its_parents_update(world):
    parent = world.open_pull(A | SECRET)
    child = child_of(world, parent, {"secret.txt": None})
    parent.push(B)
    world.approve(parent)
    child.checkout.git("switch", "-q", "--detach", child.head)
    child.checkout.git("merge", "-q", "--no-edit", parent.head)
    child.checkout.git("push", "-q", "origin", "HEAD:refs/heads/child")
    parent.force()
    child.edit(base="main")

    merge_with_rebase(world, child)

    assert world.files() == A | B


@pytest.mark.parametrize("how", ["rebased first", "GitHub's button", "by hand"])
def test_a_landed_parent_is_known_however_it_was_squashed(world, how):
    text = "@skip\ndef test_a(): ...\n\n\n{}def test_b(): ...\n"
    world.push_to_main({"t.py": text.format("")})
    parent = world.ready_pull({"t.py": text.format("@skip\n")})
    child = child_of(world, parent, B | {"t.py": text.format("")})
    if how == "by hand":
        world.push_to_main({"t.py": text.format("@skip\n")})
    else:
        world.push_to_main(A)
        parent.push({"c.py": "c = 1\n"})
        parent.rebase()
        if how == "rebased first":
            parent.force()
        else:
            world.api("admin").put(f"pulls/{parent.number}/merge", merge_method="squash")
    child.edit(base="main")

    assert "their work in `t.py`" in child.merge()


def test_a_line_that_a_pull_only_tried_is_no_sign_of_a_parent(world):
    world.push_to_main({"m.py": "x = 1\n"})
    pull = world.open_pull({"m.py": "import os\nx = 1\n"})
    pull.push({"m.py": "x = 1\n"} | A)
    world.approve(pull)
    theirs = {"m.py": "import os\nx = 1\nos.getcwd()\n"}
    world.ready_pull(theirs, title="Use os").merge()

    pull.force()

    assert world.files() == theirs | A


def test_the_queue_never_lands_such_a_child_together_with_its_parent(world):
    queue = Queue(world)
    parent = world.ready_pull(A | SECRET)
    child = child_of(world, parent, B | {"secret.txt": None})
    child.edit(base="main")
    world.tick()
    world.approve(child)
    queue.join(parent, child)

    assert (parent.number, child.number) not in queue.contents()
    queue.drain()
    assert "their work in `secret.txt`" in child.last_reply()


def test_merge_with_a_rebase_lands_a_child_that_edits_its_squashed_parents_line(world):
    world.push_to_main({CONFIG: "strict_approvals: true\n"})
    parent = world.open_pull({"a.py": "a = 0\n"})
    parent.push(A)
    parent.check()
    world.approve(parent)
    child = child_of(world, parent, {"a.py": "a = 2\n"})
    parent.merge()
    child.edit(base="main")

    merge_with_rebase(world, child)

    assert world.files() == {"a.py": "a = 2\n"}


@pytest.mark.parametrize("branch", ["release/1.0", "v1.0", "staging"])
def test_a_stack_for_a_branch_behind_the_trunk_lands_there_only_when_that_is_asked_for(world, branch):
    admin = world.at_main("admin")
    admin.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
    trunk = world.push_to_main(B)
    author = world.checkout()
    author.git("fetch", "-q", "origin")
    author.git("switch", "-q", "--detach", f"origin/{branch}")
    author.commit(A, "A backport")
    (pull,) = world.submit("--base", branch)
    world.approve(pull)
    if branch == "release/1.0":  # a release may move on afterwards, along the trunk or away from it
        world.tick()
        admin.git("push", "-q", "origin", f"{trunk}:refs/heads/{branch}")
    elif branch == "v1.0":
        admin.git("switch", "-q", "--detach", "HEAD~")
        admin.commit({"VERSION": "1.0\n"}, "Set the version")
        admin.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")

    assert f"starts where `{branch}` does" in pull.force()
    assert f"starts where `{branch}` does" in pull.ask("@bot merge -r")
    assert f"starts where `{branch}` does" in pull.ask("@bot rebase")
    assert world.main() == trunk

    pull.ask("@bot merge -r main")
    pull.check()
    world.settle()
    assert world.files() == A | B


def test_a_release_that_is_cut_under_an_open_stack_does_not_hold_it_up(world):
    (pull,) = world.submit_stack(A)
    world.approve(pull)
    world.at_main("admin").git("push", "-q", "origin", "HEAD:refs/heads/release/1.0")

    pull.merge()

    assert world.files() == A


def test_the_reply_and_the_page_link_to_what_was_pushed_after_the_approval(world):
    pull = world.ready_pull(A)
    approved = pull.head
    pull.push(B)
    pull.check()

    reply = pull.merge()

    assert world.files() == A | B
    for text in (reply, world.page(f"/{world.repo}/pull/{pull.number}").text):
        assert "differs from what" in text
        assert f"/compare/{approved}..{pull.head}" in text
