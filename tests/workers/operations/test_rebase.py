import pytest

from tests.support.world import CONFIG, PullRequest


def set_viable(world, sha):
    world.api("admin").post("git/refs", ref="refs/heads/viable/strict", sha=sha)


def merge_main_into(world, pull, files=None):
    checkout = pull.checkout
    checkout.git("fetch", "-q", "origin", pull.branch, "main")
    checkout.git("switch", "-q", "--detach", pull.head)
    checkout.git("merge", "-q", "--no-commit", "--no-ff", world.main())
    checkout.commit(files or {}, "Merge main")
    checkout.git("push", "-q", "origin", f"HEAD:{pull.branch}")


def test_a_plain_pull_request_keeps_its_commits_and_their_author(world):
    pull = world.open_pull({"a.py": "1\n"})
    pull.push({"b.py": "1\n"}, "Add b")
    trunk = world.push_to_main({"other.py": "1\n"})

    assert "now on top of `main`" in pull.ask("@bot rebase")

    log = world.git("log", "--format=%an %s", f"{trunk}..{pull.head}").splitlines()
    assert log == ["author Add b", "author Change a.py"]
    assert world.git("rev-parse", f"{pull.head}~2") == trunk
    assert "already" in pull.ask("@bot rebase")


def test_only_its_own_commits_move_onto_an_older_viable_strict(world):
    pull = world.open_pull({"a.py": "1\n"})
    stable = world.push_to_main({"green.py": "1\n"})
    set_viable(world, stable)
    world.push_to_main({"red.py": "1\n"})
    merge_main_into(world, pull)

    pull.ask("@bot rebase")

    assert world.git("rev-parse", f"{pull.head}^@") == stable
    assert set(world.files(pull.head)) == {"a.py", "green.py"}


def test_an_edit_inside_a_merge_commit_is_not_lost(world):
    pull = world.open_pull({"a.py": "1\n"})
    world.push_to_main({"one.py": "1\n"})
    merge_main_into(world, pull, {"a.py": "2\n"})
    world.push_to_main({"two.py": "1\n"})

    assert "became one" in pull.ask("@bot rebase")
    assert world.files(pull.head) == {"a.py": "2\n", "one.py": "1\n", "two.py": "1\n"}


@pytest.mark.parametrize("stacked", [False, True])
def test_an_authors_push_during_the_rebase_stands(world, stacked):
    pull = (
        world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"})[0]
        if stacked
        else world.open_pull({"a.py": "1\n"})
    )
    world.push_to_main({"other.py": "1\n"})
    refs = []

    def author_pushes():
        world.sandbox.faults.on_push(None)
        pull.push({"new.py": "1\n"})
        refs.append(world.git("for-each-ref", "refs/heads"))

    world.sandbox.faults.on_push(author_pushes)

    assert "that push stands" in pull.ask("@bot rebase")
    assert [world.git("for-each-ref", "refs/heads")] == refs


@pytest.mark.parametrize("direct", [False, True])
def test_a_whole_stack_is_rebased_and_ghstack_goes_on_with_it(world, direct):
    stack = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"}, {"c.py": "1\n"}, direct=direct)
    landed, middle, top = stack
    world.approve(*stack)
    landed.merge()
    world.push_to_main({"other.py": "1\n"})

    assert f"{middle} and {top} are now on top of `main`" in middle.ask("@bot rebase")

    shown = [
        [f["filename"] for f in world.api("admin").get(f"pulls/{p.number}/files")] for p in (middle, top)
    ]
    assert shown == [["b.py"], ["c.py"]]
    assert f"git fetch origin\nghstack checkout {top.url}" in middle.last_reply()
    world.checkout().git("fetch", "-q", "origin")
    world.checkout().ghstack("checkout", top.url)
    assert (world.checkout().directory / "other.py").exists()
    world.amend(1, {"b.py": "2\n"})
    assert [pull.number for pull in world.submit()] == [middle.number, top.number]
    top.merge()
    assert world.files() == {"a.py": "1\n", "b.py": "2\n", "c.py": "1\n", "other.py": "1\n"}


def test_a_stack_that_was_edited_on_the_web_is_not_rebased(world):
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"})
    lower.push({"web.py": "1\n"})
    world.push_to_main({"other.py": "1\n"})
    head = lower.head

    assert "shows a different change" in top.ask("@bot rebase")
    assert lower.head == head


@pytest.mark.parametrize("stacked", [False, True])
def test_merge_r_rebases_waits_for_the_new_checks_and_lands(world, stacked):
    pulls = (
        world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"})
        if stacked
        else [world.open_pull({"a.py": "1\n"})]
    )
    world.approve(*pulls)
    pulls[-1].check(conclusion="failure")
    trunk = world.push_to_main({"other.py": "1\n"})

    pulls[-1].ask("@bot merge -r")
    assert world.git("merge-base", "main", pulls[-1].head) == world.main() == trunk
    for pull in pulls:
        pull.check()
    world.settle()

    assert len(world.commits_since(trunk)) == len(pulls)
    assert pulls[-1].replies("Merge failed") == []


@pytest.mark.parametrize("conflict_with", ["main", "viable/strict"])
def test_merge_r_that_meets_a_conflict_pushes_and_merges_nothing(world, conflict_with):
    pull = world.ready_pull({"a.py": "1\n"})
    trunk, head = world.push_to_main({"a.py": "2\n"}), pull.head
    if conflict_with == "viable/strict":
        set_viable(world, trunk)
        trunk = world.revert(trunk)

    reply = pull.ask("@bot merge -r")

    assert "## Merge failed" in reply
    assert f"conflicts with `{conflict_with}` in `a.py`" in reply
    assert (world.main(), pull.head) == (trunk, head)


def test_merge_r_with_nothing_to_rebase_lands(world):
    pull = world.ready_pull()

    pull.ask("@bot merge -r main")

    assert len(pull.landings()) == 1


def test_a_fork_without_maintainers_edits_gets_instructions_unless_the_app_is_installed_on_it(world):
    pull = world.open_pull({"a.py": "1\n"}, fork=True, maintainer_can_modify=False)
    trunk = world.push_to_main({"other.py": "1\n"})

    reply = pull.ask("@bot rebase", by="outsider")
    assert "Allow edits by maintainers" in reply
    assert f"git pull --rebase {world.git_url} main" in reply
    world.sandbox.install(pull.get()["head"]["repo"]["full_name"])
    world.settle()
    pull.ask("@bot rebase", by="outsider")

    assert world.git("rev-parse", f"{pull.head}^") == trunk


def test_a_stranger_cannot_rebase(world):
    pull = world.open_pull({"a.py": "1\n"})

    assert "Only its author" in pull.ask("@bot rebase", by="outsider")


def test_a_push_whose_answer_is_lost_is_reported_once(world):
    pull = world.open_pull({"a.py": "1\n"})
    world.push_to_main({"other.py": "1\n"})
    world.sandbox.faults.fail_pushes(after_acting=True)

    pull.comment("@bot rebase")
    world.advance(seconds=5)

    assert ["now on top" in reply for reply in pull.replies()] == [True]


def test_rebase_never_rewrites_the_trunk(world):
    unapproved = world.open_pull({"unapproved.py": "1\n"})
    trunk = world.push_to_main({"a.py": "1\n"})
    sync = world.api("author").post("pulls", title="Sync", head="main", base=unapproved.branch)

    reply = PullRequest(world, sync["number"], None).ask("@bot rebase")

    assert world.main() == trunk, (reply, world.files())


def test_rebase_never_rewrites_a_release_branch(world):
    world.push_to_main({CONFIG: "merge_branches: ['release/*']\n"})
    admin = world.checkout("admin")
    tip = admin.commit({"version.txt": "2.1\n"}, "Set the version")
    admin.git("push", "-q", "origin", "HEAD:refs/heads/release/2.1")
    world.push_to_main({"next.py": "1\n"})
    back = world.api("author").post("pulls", title="Merge back", head="release/2.1", base="main")

    reply = PullRequest(world, back["number"], None).ask("@bot rebase")

    assert world.git("rev-parse", "release/2.1") == tip, reply


def test_rebase_keeps_a_reverted_commit_when_viable_strict_lacks_the_revert(world):
    pull = world.ready_pull({"a.py": "1\n"})
    pull.merge()
    set_viable(world, world.main())
    pull.ask('@bot revert -m "it broke" -c weird')
    pull.push({"fix.py": "1\n"}, "Fix it")

    reply = pull.ask("@bot rebase")

    shown = {f["filename"] for f in world.api("admin").get(f"pulls/{pull.number}/files")}
    assert shown == {"a.py", "fix.py"}, reply


@pytest.mark.parametrize("direct", [False, True])
def test_a_pull_request_above_moves_too_after_the_lower_one_was_reworded_alone(world, direct):
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"}, direct=direct)
    checkout = world.checkout()
    checkout.git("switch", "-q", "--detach", "HEAD^")
    checkout.git("commit", "-q", "--amend", "-m", "Reworded " + checkout.git("log", "-1", "--format=%B"))
    world.submit()
    world.push_to_main({"other.py": "1\n"})

    reply = lower.ask("@bot rebase")

    assert "other.py" in world.files(top.head), reply


def test_ghstack_goes_on_after_a_rebase_onto_an_older_viable_strict(world):
    set_viable(world, world.main())
    world.push_to_main({"red.py": "1\n"})
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"})
    top.ask("@bot rebase")
    world.checkout().git("fetch", "-q", "origin")
    world.checkout().ghstack("checkout", top.url)
    world.amend(1, {"a.py": "2\n"})
    world.submit()
    world.approve(lower, top)
    top.merge()

    assert world.files() == {"a.py": "2\n", "b.py": "1\n", "red.py": "1\n"}


def test_merge_r_on_a_fork_with_merge_labels_lands(world):
    workflow = "name: trunk\non:\n  push:\n    tags: ['ciflow/trunk/*']\n"
    world.push_to_main({CONFIG: "merge_labels: [ciflow/trunk]\n", ".github/workflows/trunk.yml": workflow})
    pull = world.ready_pull({"a.py": "1\n"}, fork=True)
    world.sandbox.install(pull.get()["head"]["repo"]["full_name"])
    world.push_to_main({"other.py": "1\n"})
    world.settle()

    pull.ask("@bot merge -r", by="outsider")
    world.advance(minutes=11)

    assert world.git("tag"), pull.last_reply()


def test_a_protected_branch_is_not_rewritten(world):
    pull = world.open_pull({"a.py": "1\n"})
    world.push_to_main({"other.py": "1\n"})
    rules = dict.fromkeys(("required_status_checks", "required_pull_request_reviews", "restrictions"))
    world.api("admin").put(f"branches/{pull.branch}/protection", enforce_admins=False, **rules)

    assert "never rewrites" in pull.ask("@bot rebase")


def test_a_fork_is_rebased_through_maintainers_edits(world):
    pull = world.ready_pull({"a.py": "1\n"}, fork=True, branch="main")
    trunk = world.push_to_main({"other.py": "1\n"})
    world.sandbox.faults.fail_pushes(after_acting=True)

    pull.comment("@bot rebase", by="reviewer")
    world.advance(seconds=5)

    assert ["now on top" in reply for reply in pull.replies()] == [True]
    assert world.git("rev-parse", f"{pull.head}^") == trunk


def test_a_fork_that_lacks_a_workflow_gets_githubs_reason_and_instructions(world):
    pull = world.open_pull({"a.py": "1\n"}, fork=True)
    head = pull.head
    world.push_to_main({".github/workflows/new.yml": "on: push\n"})

    reply = pull.ask("@bot rebase", by="outsider")

    assert "without `workflows` permission" in reply
    assert f"git pull --rebase {world.git_url} main" in reply
    assert pull.head == head
