import pytest

REVERT = '@bot revert -m "it broke the build" -c nosignal'


def land(world, *pulls):
    world.approve(*pulls)
    pulls[-1].merge()
    assert all(pull.state == "closed" for pull in pulls)


def delete_stack_branches(world):
    for ref in world.git("for-each-ref", "--format=%(refname)", "refs/heads/gh").split():
        world.api("admin").delete(f"git/{ref}")


def pushes_to_main(world):
    return len(world.api("admin").get("activity", ref="refs/heads/main"))


@pytest.mark.also_scaled
def test_a_revert_reopens_the_pull_request_which_lands_again_after_a_fresh_approval(world):
    pull = world.ready_pull({"a.py": "a = 1\n"})
    pull.merge()
    (landing,) = pull.landings()

    reply = pull.ask(REVERT, by="reviewer")

    assert f"{world.main()} reverts {landing}" in reply
    assert (world.files(), pull.state, pull.labels) == ({}, "open", {"Reverted", "ci-no-td"})
    message = world.git("log", "-1", "--format=%B", "main")
    assert message.startswith(f'Revert "Change a.py ({pull})"\n\nThis reverts commit {landing}.')
    assert f"Reverted {pull.url} on behalf of" in message
    assert "due to it broke the build" in message
    assert "has reverted" in pull.ask(REVERT)
    assert "fresh approval" in pull.merge()
    pull.ask("@bot rebase")
    pull.check()
    land(world, pull)
    assert world.files() == {"a.py": "a = 1\n"}
    assert "Merged" in pull.labels


@pytest.mark.parametrize("direct", [False, True])
def test_a_restacked_pull_request_above_is_reverted_first_though_the_branches_are_gone(world, direct):
    lower, upper = world.submit_stack({"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, direct=direct)
    land(world, lower)
    world.push_to_main({"other.py": "1\n"})
    world.restack()
    land(world, upper)
    (unrelated,) = world.submit_stack({"c.py": "c = 1\n"}, direct=direct)
    land(world, unrelated)
    lower.edit(body="The list is gone too.")
    delete_stack_branches(world)
    before, pushes = world.main(), pushes_to_main(world)

    lower.ask(REVERT)

    subjects = world.git("log", "--reverse", "--format=%s", f"{before}..main").splitlines()
    assert subjects == [f'Revert "Change b.py ({upper})"', f'Revert "Change a.py ({lower})"']
    assert pushes_to_main(world) == pushes + 1
    assert set(world.files()) == {"other.py", "c.py"}
    assert [pull.state for pull in (lower, upper, unrelated)] == ["open", "open", "closed"]
    assert f"along with {lower}" in upper.last_reply()
    assert "Reverted" in upper.labels


@pytest.mark.parametrize("direct", [False, True])
def test_ghstack_goes_on_with_a_reverted_stack_whose_branches_were_deleted(world, direct):
    lower, upper = world.submit_stack({"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, direct=direct)
    land(world, lower, upper)
    delete_stack_branches(world)
    lower.ask(REVERT)

    world.checkout().git("fetch", "-q", "origin")
    world.checkout().ghstack("checkout", upper.url)
    world.amend(1, {"a.py": "a = 2\n"})
    assert [pull.number for pull in world.restack()] == [lower.number, upper.number]
    land(world, lower, upper)

    assert world.files() == {"a.py": "a = 2\n", "b.py": "b = 1\n"}


def test_a_stack_that_starts_right_after_the_landing_is_not_above_it(world):
    (first,) = world.submit_stack({"a.py": "a = 1\n"})
    land(world, first)
    (second,) = world.submit_stack({"b.py": "b = 1\n"})
    land(world, second)

    first.ask(REVERT)

    assert set(world.files()) == {"b.py"}


def test_a_landing_by_an_earlier_bot_is_found_exactly(world):
    pull = world.open_pull({"a.py": "a = 1\n"})
    world.push_to_main({"a.py": "a = 1\n"}, f"Add a\n\nPull Request resolved: {pull.url}")
    world.push_to_main({"b.py": "b = 1\n"}, f"Add b\n\nPull Request resolved: {pull.url}23")

    pull.ask(REVERT)

    assert set(world.files()) == {"b.py"}


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_what_githubs_button_merged_is_reverted_whole(world, method):
    pull = world.open_pull({"a.py": "a = 1\n"})
    pull.push({"b.py": "b = 1\n"})
    world.push_to_main({"other.py": "1\n"})
    world.api("admin").put(f"pulls/{pull.number}/merge", merge_method=method)

    assert "cannot be reopened, since GitHub itself merged it" in pull.ask(REVERT)
    assert set(world.files()) == {"other.py"}


def test_a_conflict_pushes_nothing_and_names_the_obstacle(world):
    lower, upper = world.submit_stack({"a.py": "a = 1\n"}, {"b.py": "b = 1\n"})
    land(world, lower, upper)
    obstacle = world.push_to_main({"a.py": "a = 2\n"})

    reply = lower.ask(REVERT)

    assert "## Revert failed" in reply
    assert f"conflicts in `a.py`. The obstacle is {obstacle}" in reply
    assert (world.main(), upper.state) == (obstacle, "closed")


def test_it_needs_write_access_and_a_landing(world):
    pull = world.ready_pull()
    assert "has not landed" in pull.ask(REVERT)
    pull.merge()
    trunk = world.main()

    assert "needs write access" in pull.ask(REVERT, by="outsider")
    assert world.main() == trunk


def test_a_push_whose_answer_is_lost_reverts_once_across_a_restart(world):
    pull = world.ready_pull()
    pull.merge()
    before = world.main()
    world.sandbox.faults.fail_pushes(after_acting=True)
    world.sandbox.webhooks.repeat("issue_comment")

    pull.comment(REVERT)
    world.settle()
    world.stop_bot()
    world.start_bot()
    world.advance(seconds=5)

    assert len(world.commits_since(before)) == 1
    assert len(pull.replies("### Reverted")) == 1
    assert pull.state == "open"


def test_a_push_to_the_trunk_during_the_revert_is_kept(world):
    pull = world.ready_pull()
    pull.merge()

    def someone_pushes():
        world.sandbox.faults.on_push(None)
        world.push_to_main({"other.py": "1\n"})

    world.sandbox.faults.on_push(someone_pushes)
    pull.ask(REVERT)

    assert set(world.files()) == {"other.py"}


def test_a_reason_for_a_revert_closes_nothing(world):
    issue = world.api("admin").post("issues", title="It crashes")["number"]
    pull = world.ready_pull()
    pull.merge()

    pull.ask(f'@bot revert -m "we have to fix #{issue} first" -c nosignal')

    assert world.api("admin").get(f"issues/{issue}")["state"] == "open"


def test_a_revert_does_not_claim_a_reopening_that_github_refuses(world):
    pull = world.ready_pull({"a.py": "1\n"}, branch="work")
    pull.merge()
    pull.push({"b.py": "1\n"})
    world.api("author").post("pulls", title="Next", head="work", base="main")

    reply = pull.ask(REVERT)

    assert (pull.state == "open") == ("open again" in reply)
