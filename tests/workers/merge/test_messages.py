import re

import pytest

from tests.support.trailers import trailers_of
from tests.support.world import CONFIG, PullRequest

SIGN_OFF = "Signed-off-by: author <author@example.com>"
HELPER = "Co-authored-by: Helper <helper@example.com>"


def message_of(world, rev):
    return world.git("log", "-1", "--format=%B", rev)


def test_sign_offs_stay_trailers_through_a_landing_a_cherry_pick_and_its_landing(world):
    start = world.push_to_main({CONFIG: "merge_branches: ['release/*']\n"})
    world.api("admin").post("git/refs", ref="refs/heads/release/1", sha=start)
    pull = world.open_pull({"a.py": "1\n"}, body="Why.\n\n---\n\nMore.\n\nBug: 17", green=False)
    pull.push({"b.py": "1\n"}, f"Add b\n\n{HELPER}\n{SIGN_OFF}")
    pull.check()
    world.approve(pull)

    pull.merge()
    reply = pull.ask("@bot cherry-pick --onto release/1 -c docs")
    pick = PullRequest(world, int(re.search(r"#(\d+) brings", reply)[1]), None)
    world.approve(pick, by="reviewer")
    pick.force()

    kept = ["Bug: 17", SIGN_OFF, HELPER]
    assert trailers_of(pull.message()) == kept
    assert trailers_of(message_of(world, pick.head)) == kept
    assert trailers_of(message_of(world, "release/1"))[:4] == [*kept, "Forced-by: author"]


def test_a_ghstack_commit_keeps_its_trailers_through_a_revert(world):
    world.at_main().commit({"a.py": "1\n"}, f"Add a\n\nWhy.\n\nChange-Id: I1\n{SIGN_OFF}")
    (pull,) = world.submit()
    pull.edit(body="A new description.")
    world.approve(pull)
    pull.merge()
    world.api("admin").delete(f"git/refs/heads/{pull.branch.replace('head', 'orig')}")

    pull.ask('@bot revert -m "it broke the build" -c nosignal')

    assert trailers_of(pull.message()) == ["Change-Id: I1", SIGN_OFF]
    assert trailers_of(message_of(world, "main")) == ["Revert-class: nosignal"]
    restored = trailers_of(message_of(world, pull.branch.replace("head", "orig")))
    assert (restored[:2], restored[-1]) == (["Change-Id: I1", SIGN_OFF], f"Pull-Request: {pull.url}")


def test_commits_that_a_rebase_makes_into_one_keep_their_trailers_and_authors(world):
    pull = world.open_pull({"a.py": "1\n"})
    pull.push({"b.py": "1\n"}, f"Add b\n\n{SIGN_OFF}")
    admin = world.at_main("admin")
    admin.git("pull", "-q", "origin", pull.branch)
    admin.commit({"c.py": "1\n"}, "Add c")
    admin.git("push", "-q", "origin", f"HEAD:{pull.branch}")
    trunk = world.push_to_main({"one.py": "1\n"})
    admin.git("switch", "-q", "--detach", pull.head)
    admin.git("merge", "-q", "--no-commit", "--no-ff", trunk)
    admin.commit({"a.py": "2\n"}, "Merge main")
    admin.git("push", "-q", "origin", f"HEAD:{pull.branch}")
    world.push_to_main({"two.py": "1\n"})

    assert "became one" in pull.ask("@bot rebase")

    assert trailers_of(message_of(world, pull.head)) == [
        SIGN_OFF,
        "Co-authored-by: admin <admin@example.com>",
    ]


def test_a_landing_closes_only_what_its_page_would_and_skips_no_ci(world):
    admin = world.api("admin")
    meant, titled, quoted, coded, forced = (admin.post("issues", title="Bug")["number"] for _ in range(5))
    body = f"Fixes #{meant}\n\n> fixes #{quoted} [skip ci]\n\n```\ncloses #{coded}\n```\n\nskip-checks: true"
    pull = world.ready_pull(title=f"Prepare to fix #{titled}", body=body)

    pull.force(f"we need it to fix #{forced} [no ci]")

    states = [admin.get(f"issues/{n}")["state"] for n in (meant, titled, quoted, coded, forced)]
    assert states == ["closed", "open", "open", "open", "open"]
    assert not re.search(r"\[skip ci]|\[no ci]|skip-checks:", pull.message())


@pytest.mark.parametrize("direct", [False, True])
def test_someone_who_only_rebased_a_stack_is_no_co_author(world, direct):
    lines = "".join(f"line {n}\n" for n in range(20))
    world.push_to_main({"a.py": lines})
    (pull,) = world.submit_stack({"a.py": f"{lines}last\n"}, direct=direct)
    world.push_to_main({"a.py": f"first\n{lines}"})
    other = world.at_main("admin")
    other.ghstack("checkout", pull.url)
    other.git("rebase", "origin/main")
    world.approve(*world.submit(login="admin"))

    pull.merge()

    assert trailers_of(pull.message()) == []
