import re

import pytest

from tests.support.world import CONFIG, PullRequest

PICK = "@bot cherry-pick --onto release/2.1 -c regression"
RELEASE = "release/2.1"
LINES = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture(autouse=True)
def _release(world):
    sha = world.push_to_main({CONFIG: "merge_branches: ['release/*']\n", "a.py": LINES})
    world.api("admin").post("git/refs", ref=f"refs/heads/{RELEASE}", sha=sha)


def opened_by(world, reply):
    return PullRequest(world, int(re.search(r"#(\d+) brings this change", reply)[1]), None)


def landed_stack(world, *layers):
    world.push_to_main({"later.py": "1\n"})  # or the stack might be meant for the release
    stack = world.submit_stack(*layers)
    world.approve(*stack)
    stack[-1].merge()
    return stack


def test_it_opens_a_pull_request_tells_the_tracker_and_merge_lands_that(world):
    admin = world.api("admin")
    trackers = [admin.post("issues", title=t, labels=["release tracker"]) for t in ("v2.1.0", "v2.10.0")]
    world.push_to_main({"later.py": "1\n"})
    pull = world.ready_pull({"fix.py": "fixed = True\n"})
    pull.merge()
    (landing,), trunk = pull.landings(), world.main()

    pick = opened_by(world, pull.ask(f"{PICK} --fixes 99", by="reviewer"))

    assert pick.get()["base"]["ref"] == RELEASE
    assert "Fixes #99" in pick.get()["body"]
    assert world.git("log", "-1", "--format=%an %b", pick.head).startswith("author ")
    assert world.git("log", "-1", "--format=%B", pick.head).endswith(f"(cherry picked from commit {landing})")
    told = [admin.get(f"issues/{tracker['number']}/comments") for tracker in trackers]
    assert [len(comments) for comments in told] == [1, 0]
    assert str(pick) in told[0][0]["body"]
    assert f"{pick} is that cherry-pick" in pull.ask(PICK, by="reviewer")

    pick.check()
    world.approve(pick)
    pick.merge(by="reviewer")

    assert set(world.files(RELEASE)) == {"a.py", "fix.py"}
    assert f"(cherry picked from commit {landing})" in world.git("log", "-1", "--format=%B", RELEASE)
    assert (world.main(), pick.state) == (trunk, "closed")
    assert "has the change" in pull.ask(PICK)


def test_it_brings_the_lower_pull_requests_that_the_change_needs_and_no_others(world):
    edited = LINES.replace("line 5", "line five")
    same_lines, helper, unrelated, top = landed_stack(
        world,
        {"a.py": edited},
        {"tools.py": "def clamp(x):\n    return x\n"},
        {"unrelated.py": "other = 1\n"},
        {"a.py": edited.replace("line five", "clamp(5)")},
    )

    reply = top.ask(PICK)

    assert f"brings along {same_lines} and {helper}" in reply
    assert f"leaves out {unrelated}" in reply
    assert set(world.files(opened_by(world, reply).head)) == {"a.py", "tools.py"}


def test_it_waits_for_the_landing(world):
    pull = world.ready_pull()

    assert f"waits for {pull} to land" in pull.ask(PICK)
    pull.merge()

    assert opened_by(world, pull.replies("Cherry-picked")[0]).state == "open"


@pytest.mark.parametrize("end", ["cancel", "close", "deadline"])
def test_a_wait_ends_with_an_answer(world, end):
    pull = world.ready_pull()
    pull.ask(PICK)

    if end == "cancel":
        pull.comment("@bot cancel")
    elif end == "close":
        pull.edit(state="closed")
    world.advance(days=15 if end == "deadline" else 0)

    assert {"cancel": "cancelled", "close": "closed without", "deadline": "deadline"}[
        end
    ] in pull.last_reply()


def test_a_conflict_names_the_files_and_the_commits_that_the_branch_lacks(world):
    lacking = world.push_to_main({"a.py": LINES.replace("line 5", "line five")}, "Spell it out")
    innocent = world.push_to_main({"other.py": "1\n"})
    pull = world.ready_pull({"a.py": LINES.replace("line 5", "line V")})
    pull.merge()

    reply = pull.ask(PICK)

    assert "## Cherry-pick failed" in reply
    assert f"in `a.py`. The branch probably lacks {lacking}" in reply
    assert innocent not in reply
    assert world.git("for-each-ref", "refs/heads/cherry-pick-*") == ""


def test_a_reverted_pull_request_is_refused_with_its_revert(world):
    pull = world.ready_pull()
    pull.merge()
    revert = world.revert(world.main())

    assert f"{revert} has reverted {pull}" in pull.ask(PICK)


def test_it_needs_write_access_and_a_branch(world):
    pull = world.ready_pull()

    assert "needs write access" in pull.ask(PICK, by="outsider")
    assert "no branch `release/9`" in pull.ask("@bot cherry-pick --onto release/9 -c docs")


def test_lost_answers_open_one_pull_request(world):
    pull = world.ready_pull()
    pull.merge()
    world.sandbox.faults.fail_pushes(after_acting=True)
    world.sandbox.faults.fail("POST", "/pulls$", after_acting=True)

    pull.comment(PICK)
    for _ in range(3):
        world.advance(seconds=5)

    assert len(world.api("admin").get("pulls")) == 1
    assert len(pull.replies("Cherry-picked")) == 1


def test_a_release_branch_is_judged_by_the_default_branchs_config(world):
    admin = world.checkout("admin")
    admin.commit({".github/merge_rules.yaml": None, CONFIG: "allow_no_checks: true\n"}, "Loosen the rules")
    admin.git("push", "-q", "origin", f"HEAD:{RELEASE}")
    pull = world.ready_pull(base=RELEASE, green=False)
    release = world.git("rev-parse", RELEASE)
    assert "No check has reported" in pull.merge()

    world.push_to_main({CONFIG: "{}\n"})
    pull.check()
    world.settle()

    assert "one that the config allows" in pull.last_reply()
    assert world.git("rev-parse", RELEASE) == release


def test_a_second_pick_brings_the_lower_pull_request_that_the_release_branch_reverted(world):
    _, top = landed_stack(world, {"tools.py": "def clamp(x):\n    return x\n"}, {"b.py": "clamp(5)\n"})
    pick = opened_by(world, top.ask(PICK))
    pick.check()
    world.approve(pick)
    pick.merge(by="reviewer")
    assert "Reverted" in pick.ask('@bot revert -m "too soon" -c weird')
    pick.edit(state="closed")

    reply = top.ask(PICK)

    assert set(world.files(opened_by(world, reply).head)) == {"a.py", "b.py", "tools.py"}


def test_whoever_asks_for_a_pick_cannot_approve_their_own_additions_to_it(world):
    pull = world.ready_pull()
    pull.merge()
    pick = opened_by(world, pull.ask(PICK, by="reviewer"))
    pick.checkout = world.checkout("reviewer")
    pick.push({"mine.py": "1\n"})
    pick.check()
    world.approve(pick)

    pick.merge(by="reviewer")

    assert "mine.py" not in world.files(RELEASE)


def test_a_pick_that_github_keeps_failing_gives_up_after_an_hour(world):
    pull = world.ready_pull()
    pull.merge()
    world.sandbox.faults.fail("POST", "/pulls$", times=1000)

    pull.comment(PICK)
    for _ in range(3):
        world.advance(hours=1)

    assert pull.replies("Cherry-pick failed")


def test_cancel_stops_a_waiting_pick_along_with_the_merge(world):
    pull = world.waiting_pull()
    pull.ask(PICK)
    pull.ask("@bot cancel")
    world.finish(pull.running)

    pull.merge()

    assert pull.replies("Cherry-picked") == []
