"""What lands, and what it looks like afterwards."""

import pytest

from tests.support.world import PullRequest

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}
both_modes = pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])


def numbered(**changed):
    return "".join(f"{changed.get(f'line{n}', n)}\n" for n in range(1, 31))


@pytest.mark.live
@both_modes
def test_a_green_stack_lands_whole_in_one_push(world, direct):
    stack = world.submit_stack(A, B, C, direct=direct)
    world.approve(*stack)
    trunk = world.push_to_main({"other.py": "o = 1\n"})

    command = stack[-1].comment("@bot merge")
    world.settle()

    commits = world.commits_since(trunk)
    assert commits == [pull.landings()[0] for pull in stack]
    assert [world.git("diff-tree", "-r", "--name-only", "--no-commit-id", c) for c in commits] == [*A, *B, *C]
    assert world.files() == A | B | C | {"other.py": "o = 1\n"}
    newest = world.api("admin").get("activity", ref="refs/heads/main")[0]
    assert (newest["before"], newest["after"], newest["activity_type"]) == (trunk, commits[-1], "push")
    for pull, commit in zip(stack, commits, strict=True):
        assert (pull.state, pull.labels) == ("closed", {"Merged"})
        assert commit in pull.last_reply()
    assert len(stack[-1].replies("Merge started")) == 1
    reactions = world.api("admin").get(f"issues/comments/{command['id']}/reactions")
    assert [reaction["content"] for reaction in reactions] == ["+1"]


@pytest.mark.also_scaled
def test_messages_have_pytorchs_format_and_authors_are_kept(world):
    lower, top = world.submit_stack(A, B)
    body = top.get()["body"] + "\n\nWhy it matters.\n<!-- Describe your change -->\n\ncc @reviewer\n"
    top.edit(title="Add b", body=body)
    world.approve(lower, top)
    world.approve(top, by="admin")

    top.merge(by="reviewer")

    site = world.sandbox.info["web_url"]
    assert top.message() == (
        f"Add b ({top})\n\nWhy it matters.\n\nPull Request resolved: {top.url}\n"
        f"Approved by: {site}/admin, {site}/reviewer\nghstack dependencies: {lower}"
    )
    assert "ghstack" not in lower.message()
    assert (
        world.git("log", "-1", "--format=%an <%ae>|%cn", "main")
        == "author <author@example.com>|stackland[bot]"
    )


@both_modes
def test_the_rest_of_a_stack_can_be_resubmitted_and_landed(world, direct):
    a, b, c = world.submit_stack(A, B, C, direct=direct)
    world.approve(a, b, c)

    b.merge()
    assert world.files() == A | B
    assert (c.state, c.replies()) == ("open", [])

    trunk = world.main()
    assert [pull.number for pull in world.restack()] == [c.number]
    c.merge()

    assert world.commits_since(trunk) == c.landings()
    assert world.files() == A | B | C


@both_modes
def test_landing_the_upper_one_without_a_restack_adds_only_its_change(world, direct):
    a, b = world.submit_stack({"f.txt": numbered()}, {"f.txt": numbered(line30="b")}, direct=direct)
    world.approve(a, b)
    a.merge()
    trunk = world.push_to_main({"f.txt": numbered(line1="main")})

    b.merge()

    assert world.commits_since(trunk) == b.landings()
    assert world.files() == {"f.txt": numbered(line1="main", line30="b")}
    assert f"ghstack dependencies: {a}" in b.message()


@pytest.mark.also_scaled
@pytest.mark.live
@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["lower first", "top first"])
def test_merges_on_two_pulls_of_a_stack_at_once_give_two_commits(world, order):
    stack = world.submit_stack(A, B)
    world.approve(*stack)
    trunk = world.main()

    world.sandbox.webhooks.hold()
    for index in order:
        stack[index].comment("@bot merge")
    world.sandbox.webhooks.release()
    world.settle()

    assert world.commits_since(trunk) == stack[0].landings() + stack[1].landings()
    assert world.files() == A | B
    for pull in stack:
        assert pull.landings()[0] in pull.last_reply()
        assert world.page(f"/api/v1/repos/{world.repo}/pulls/{pull.number}").json()["state"] == "landed"
        assert pull.labels == {"Merged"}


def test_pulls_from_an_old_commit_keep_what_landed_since(world):
    world.push_to_main({"f.txt": numbered()})
    first, second, third = (world.ready_pull({"f.txt": numbered(**{f"line{n}": "new"})}) for n in (1, 15, 30))
    third.merge()

    first.comment("@bot merge")
    second.comment("@bot merge")
    world.settle()

    assert world.files() == {"f.txt": numbered(line1="new", line15="new", line30="new")}


def test_a_change_follows_a_rename_on_the_trunk(world):
    world.push_to_main({"old.txt": numbered()})
    pull = world.ready_pull({"old.txt": numbered(line2="mine")})
    world.push_to_main({"old.txt": None, "new.txt": numbered()})

    pull.merge()

    assert world.files() == {"new.txt": numbered(line2="mine")}


@pytest.mark.parametrize("fork", [False, True], ids=["branch", "fork"])
def test_a_plain_pull_lands_as_one_commit(world, fork):
    pull = world.open_pull(A, title="Add a and b", body="Both are needed.", fork=fork, green=False)
    pull.push(B, "Add b\n\nCo-authored-by: Helper <helper@example.com>")
    pull.check()
    world.approve(pull)
    trunk = world.main()

    pull.merge(by=pull.checkout.login)

    assert world.commits_since(trunk) == pull.landings()
    assert world.files() == A | B
    assert pull.message().startswith(f"Add a and b ({pull})\n\nBoth are needed.\n")
    credit = world.git("log", "-1", "--format=%an|%(trailers:key=Co-authored-by,valueonly)", "main")
    assert credit == f"{pull.checkout.login}|Helper <helper@example.com>"
    assert pull.state == "closed"


def test_a_stack_that_a_second_person_updated_credits_both(world):
    (pull,) = world.submit_stack(A)
    world.push_to_main(C)
    other = world.at_main("admin")
    other.ghstack("checkout", pull.url)
    other.git("rebase", "origin/main")
    (other.directory / "a.py").write_text("a = 2\n")
    other.git("commit", "--all", "--amend", "--no-edit")
    other.commit(B, "Add b")
    lower, top = world.submit(login="admin")
    world.approve(lower, top)

    top.merge(by="admin")

    assert (lower.branch, top.branch) == ("gh/author/1/head", "gh/admin/1/head")
    credit = world.git(
        "log", "-1", "--format=%an|%(trailers:key=Co-authored-by,valueonly)", *lower.landings()
    )
    assert credit == "author|admin <admin@example.com>"
    assert world.files() == {"a.py": "a = 2\n"} | B | C


def test_a_pull_that_targets_a_landed_branch_stays_open(world):
    (a,) = world.submit_stack(A)
    checkout = world.checkout()
    checkout.git("switch", "--detach", f"origin/{a.branch}")
    checkout.commit(B, "Build on a")
    checkout.git("push", "origin", "HEAD:refs/heads/on-top")
    number = world.api("author").post("pulls", title="On top", head="on-top", base=a.branch)["number"]
    on_top = PullRequest(world, number, checkout)
    world.approve(a, on_top)
    on_top.check()

    a.merge()

    assert (a.state, on_top.state) == ("closed", "open")
    assert f"targets `{a.branch}`" in on_top.merge()
    assert world.files() == A


def test_a_landing_by_ghstack_land_counts(world):
    a, b = world.submit_stack(A, B)
    world.approve(b)
    world.at_main("admin").ghstack("land", a.url)
    trunk = world.main()
    assert world.files() == A

    assert "already landed" in a.merge()
    b.merge()

    assert world.commits_since(trunk) == b.landings()
    assert world.files() == A | B


def test_a_merge_by_githubs_button_counts(world):
    pull = world.ready_pull(A)
    sha = world.api("admin").put(f"pulls/{pull.number}/merge", merge_method="squash")["sha"]

    assert f"already landed on `main` as {sha}" in pull.merge()
    assert world.main() == sha


def test_a_landed_pull_that_is_reopened_never_lands_again(world):
    pull = world.ready_pull(A)
    pull.merge()
    trunk = world.main()
    pull.edit(state="open")
    assert "already landed" in pull.merge()

    pull.push(B)
    pull.check()

    assert "new pull request" in pull.merge()
    assert world.main() == trunk


def test_a_description_cannot_mark_another_pull_as_landed(world):
    victim = world.ready_pull(A)
    world.ready_pull(B, body=f"Pull Request resolved: {victim.url}").merge()
    victim.edit(state="open")  # GitHub takes that line as a closing keyword

    victim.merge()

    assert world.files() == A | B


def test_a_conflict_is_reported_before_any_check_finishes(world):
    lower, top = world.submit_stack(A, B, green=False)
    world.approve(lower, top)
    lower.check(conclusion=None)
    top.check(conclusion=None)
    world.push_to_main(C)
    culprit = world.push_to_main({"b.py": "b = 2\n"}, "Add another b")
    trunk = world.push_to_main({"d.py": "d = 1\n"})

    reply = top.merge()

    assert "Merge failed" in reply
    assert f"{top} conflicts with `main` in `b.py`" in reply
    assert culprit in reply
    assert world.main() == trunk
    assert (lower.state, top.labels) == ("open", set())


def test_a_conflict_is_reported_when_the_trunk_moves(world):
    pull = world.waiting_pull(A)

    culprit = world.push_to_main({"a.py": "a = 2\n"})
    world.settle()

    assert "Merge failed" in pull.last_reply()
    assert "`a.py`" in pull.last_reply()
    assert culprit in pull.last_reply()
    assert pull.labels == set()


def test_a_change_that_the_trunk_already_has_is_refused(world):
    pull = world.ready_pull(A)
    trunk = world.push_to_main(A)

    assert "would change nothing" in pull.merge()
    assert world.main() == trunk


def test_one_bot_serves_several_repositories(world):
    other = world.another_repo("elsewhere/library", private=True)
    here, there = world.ready_pull(A), other.open_pull(B, green=False)
    other.approve(there)
    there.status("ci", "success")

    here.comment("@bot merge")
    there.comment("@bot merge")
    world.settle()

    assert (world.files(), other.files()) == (A, B)


def test_a_stack_lands_on_postgresql_too(world_without_bot, database_url):
    world = world_without_bot
    world.start_bot(database_url=database_url)
    lower, top = world.submit_stack(A, B)
    world.approve(lower, top)
    running = top.check("slow", None)
    assert "Merge started" in top.merge()

    world.finish(running)
    world.settle()

    assert world.files() == A | B
    assert top.labels == {"Merged"}
    just_landed = world.page(f"/{world.repo}").text.partition("Just landed")[2].partition("</section>")[0]
    assert world.main() in just_landed
