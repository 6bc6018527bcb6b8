"""Approvals, change requests, and merge rules."""

import pytest

from tests.support.world import CONFIG, RULES, PullRequest, rule

A, B, C = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"}


def test_one_reply_holds_every_blocker_of_every_pull(world):
    a, b, c = world.submit_stack(A, B, C)
    world.approve(b, c)
    b.review("REQUEST_CHANGES", by="admin")
    b.check("lint", "failure")
    world.api("author").graphql(
        "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }",
        id=c.get()["node_id"],
    )
    trunk = world.push_to_main({"c.py": "c = 2\n"})

    c.merge()

    (reply,) = c.replies()
    for blocker in (f"{a} is not approved", f"changes on {b}", "`lint`", f"{c} is a draft", f"{c} conflicts"):
        assert blocker in reply
    for part in ("Merge failed", "Reason:", "review from `reviewer`"):
        assert part in reply

    forced = c.force(by="admin")

    for blocker in (f"{a} is not approved", f"{c} is a draft", f"{c} conflicts"):
        assert blocker in forced
    assert world.main() == trunk


def test_changes_requested_during_the_wait_stop_the_stack_although_the_webhook_is_lost(world):
    lower, top = world.submit_stack(A, B)
    world.approve(lower, top)
    running = top.check("slow", None)
    top.merge()

    world.sandbox.webhooks.drop("pull_request_review")
    lower.review("REQUEST_CHANGES", by="admin")
    world.finish(running)
    world.settle()

    assert f"`admin` requested changes on {lower}" in top.last_reply()
    assert world.files() == {}


def test_only_each_reviewers_last_verdict_counts(world):
    pull = world.ready_pull(A)
    pull.review("COMMENT")
    objection = pull.review("REQUEST_CHANGES", by="admin")
    pull.review("COMMENT", by="admin")
    pull.review("REQUEST_CHANGES", by="outsider")
    reply = pull.merge()
    assert "`admin` requested changes" in reply
    assert "outsider" not in reply

    world.api("admin").put(f"pulls/{pull.number}/reviews/{objection['id']}/dismissals", message="Addressed")
    pull.merge()

    assert world.files() == A


def test_a_dismissed_approval_ends_a_waiting_request(world):
    pull = world.waiting_pull(A)
    (approval,) = world.api("admin").get(f"pulls/{pull.number}/reviews")

    world.api("admin").put(f"pulls/{pull.number}/reviews/{approval['id']}/dismissals", message="Too soon")
    world.settle()

    assert "is not approved" in pull.last_reply()


def test_an_approver_who_lost_write_access_no_longer_counts(world):
    pull = world.waiting_pull(A)

    world.sandbox.set_permission(world.repo, "reviewer", "triage")
    world.finish(pull.running)
    world.settle()

    assert "write access" in pull.last_reply()
    assert world.files() == {}


def test_a_team_approves_through_its_members_and_a_missing_or_empty_one_approves_nothing(world):
    world.sandbox.set_team("demo/core", ["admin"])
    world.sandbox.set_team("demo/empty", [])
    world.push_to_main({RULES: rule(approved_by=["demo/core", "demo/gone", "demo/empty"])})
    pull = world.ready_pull(A)

    reply = pull.merge()
    assert "`demo/core`" in reply
    assert "would not list `demo/gone`" in reply
    assert world.files() == {}

    world.approve(pull, by="admin")
    assert "differs" not in pull.merge()
    assert world.files() == A


def test_a_rule_has_to_cover_both_paths_of_a_rename(world):
    world.push_to_main({RULES: rule("docs", ["docs/*"]) + rule(approved_by=["admin"]), "core.py": "c = 1\n"})

    reply = world.ready_pull({"core.py": None, "docs/core.py": "c = 1\n"}).merge()

    assert "Ask for a review from `admin`" in reply


def test_a_pull_cannot_change_the_rules_it_is_judged_by(world):
    world.push_to_main({RULES: rule(approved_by=["admin"])})
    trunk = world.main()

    assert "is not approved" in world.ready_pull({RULES: rule(approved_by=["reviewer"])}).merge()
    assert world.main() == trunk


def test_a_forks_approval_lasts_only_while_the_change_is_the_same(world):
    pull = world.ready_pull({"a.py": "if x:\n    a()\n    b()\n"}, fork=True)
    reindented = {"a.py": "if x:\n    a()\nb()\n"}  # which has the same patch id
    pull.push(reindented)
    pull.check()
    assert "was for a different change" in pull.merge(by="reviewer")
    assert "was for a different change" in pull.force(by="reviewer")

    world.approve(pull)
    world.push_to_main(B)
    pull.rebase()
    pull.check()
    pull.merge(by="reviewer")

    assert world.files() == reindented | B


def test_a_fork_cannot_widen_an_approved_change_by_retargeting(world):
    admin = world.at_main("admin")
    unreviewed = admin.commit(B, "Never meant for main")
    admin.git("push", "origin", "HEAD:refs/heads/experiment")
    pull = world.open_pull(A, fork=True, base="experiment")
    pull.checkout.git("pull", "--rebase", world.git_url, "experiment")
    pull.checkout.git("push", "--force", "origin", f"HEAD:{pull.branch}")
    assert pull.checkout.git("rev-parse", "HEAD~") == unreviewed
    world.approve(pull)
    pull.edit(base="main")
    pull.check()

    assert "was for a different change" in pull.merge(by="outsider")
    assert world.files() == {}


@pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])
def test_a_restack_keeps_the_approval_of_an_unchanged_pull(world, direct):
    world.push_to_main({CONFIG: "strict_approvals: true\n"})
    a, b = world.submit_stack(A, B, direct=direct)
    world.approve(a, b)
    world.push_to_main(C)
    world.amend(1, {"a.py": "a = 2\n"})
    world.restack()

    reply = b.merge()
    assert f"{a} is not approved" in reply
    assert f"{b} is not approved" not in reply

    world.approve(a)
    b.merge()
    assert world.files() == {"a.py": "a = 2\n"} | B | C


@pytest.mark.parametrize("rebased", [False, True], ids=["as it was", "rebased past the revert"])
def test_a_reverted_pull_needs_a_fresh_approval(world, rebased):
    pull = world.ready_pull(A)
    pull.merge()
    revert = world.revert(world.main())
    pull.edit(state="open")
    if rebased:
        checkout = world.at_main()
        checkout.commit(A, "Again")
        checkout.git("push", "--force", "origin", f"HEAD:{pull.branch}")
        pull.check()

    assert f"from before the revert {revert}" in pull.merge()
    assert world.files() == {}

    world.approve(pull)
    pull.merge()
    assert world.files() == A
    assert (pull.state, len(pull.landings())) == ("closed", 2)


def test_a_revert_that_the_bot_lands_counts_as_one(world):
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    a.merge()
    world.ready_pull(C, body=f"This reverts commit {world.main()} in part").merge()
    assert "already landed" in a.merge()
    checkout = world.at_main()
    checkout.git("revert", "--no-edit", *a.landings())
    checkout.git("push", "origin", "HEAD:refs/heads/undo")
    made = world.api("author").post(
        "pulls", title="Undo", body="It broke the build.", head="undo", base="main"
    )
    undo = PullRequest(world, made["number"], checkout)
    undo.check()
    world.approve(undo)
    undo.merge()

    assert f"{a} is closed, and {world.main()} reverted it" in b.merge()
    assert (world.files(), a.labels) == (C, set())
