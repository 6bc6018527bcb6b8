"""Labels, and what they set off: subscribers, `ciflow/…` tags and a freeze."""

import pytest

from stackland.store.repos import freezes, repos
from stackland_workers.triage.judging import Judging
from tests.support.bot import wait_until
from tests.support.world import CONFIG, PullRequest

PROBOT, LABELER, RULES = ".github/pytorch-probot.yml", ".github/labeler.yml", ".github/label_to_label.yml"
TRUNK_WORKFLOW = {".github/workflows/trunk.yml": "name: trunk\non:\n  push:\n    tags: ['ciflow/trunk/*']\n"}


def create_labels(world, *names):
    for name in names:
        world.api("admin").post("labels", name=name)


def add_labels(world, pull, *names):
    world.tick()
    world.api("reviewer").post(f"issues/{pull.number}/labels", labels=list(names))
    world.settle()


def tags(world):
    world.settle()
    return dict(map(str.split, world.git("tag", "--format=%(refname:strip=2) %(objectname)").splitlines()))


def test_anyone_adds_labels_that_exist_but_only_writers_freeze_or_start_ci(world):
    world.push_to_main({RULES: "- any: [fast]\n  then: [ciflow/perf]\n"})
    create_labels(world, "module: dynamo", "ciflow/trunk", "merge blocking", "fast")
    pull = world.open_pull({"a.py": "1\n"})

    reply = pull.ask('@bot label module: dynamo ciflow/trunk "merge blocking" fast dynamo', by="outsider")

    assert pull.labels == {"module: dynamo"}
    assert reply.count("needs write access") == 3
    assert "There is no label `dynamo`. Did you mean `module: dynamo`?" in reply
    pull.ask("@bot label ciflow/trunk")
    assert "ciflow/trunk" in pull.labels


def test_an_issue_takes_labels_and_their_subscribers_but_starts_no_ci(world):
    admin = world.api("admin")
    tracking = admin.post("issues", title="Subscriptions", body="* oncall @reviewer\n")["number"]
    world.push_to_main({PROBOT: f"tracking_issue: {tracking}\n", RULES: "- any: [bug]\n  then: [oncall]\n"})
    create_labels(world, "bug", "ciflow/trunk")
    issue = PullRequest(world, admin.post("issues", title="It crashes", body="Often.")["number"], None)

    assert "is for pull requests" in issue.ask("@bot label bug ciflow/trunk")

    found = admin.get(f"issues/{issue.number}")
    assert {label["name"] for label in found["labels"]} == {"bug", "oncall"}
    assert found["body"] == "Often.\n\ncc @reviewer"


def test_each_pull_request_of_a_stack_is_labelled_for_its_own_files(world):
    tracking = world.api("admin").post("issues", title="Subscriptions", body="* core @reviewer @admin\n")
    world.push_to_main(
        {LABELER: "core: [core/**]\ndocs: [docs/**]\n", PROBOT: f"tracking_issue: {tracking['number']}\n"}
    )

    lower, top = world.submit_stack({"core/a.py": "1\n"}, {"docs/a.md": "1\n"})
    world.settle()

    assert (lower.labels, top.labels) == ({"core"}, {"docs"})
    assert lower.get()["body"].endswith("cc @admin @reviewer")
    world.api("author").delete(f"issues/{top.number}/labels/docs")
    world.amend(0, {"docs/a.md": "2\n"})
    world.submit()
    world.settle()
    assert top.labels == set()


def test_the_release_label_is_asked_for_on_opening_and_at_the_merge(world):
    world.push_to_main({CONFIG: "require_release_label: true\n"})
    create_labels(world, "topic: not user facing")
    pull = world.ready_pull()
    world.settle()
    assert "needs a label that starts with `release notes:`" in pull.last_reply()
    assert "## Merge failed" in pull.merge()

    pull.ask('@bot label "topic: not user facing"')
    pull.merge()

    assert len(pull.landings()) == 1
    assert pull.replies("Before it can merge") == []


@pytest.mark.also_scaled
def test_tags_follow_the_head_and_go_with_their_label_or_the_pull_request(world):
    pull = world.open_pull({"a.py": "1\n"})
    names = [f"ciflow/{name}" for name in "abcde"]

    add_labels(world, pull, *names)
    pull.push({"a.py": "2\n"})

    assert tags(world) == {f"{name}/{pull.number}": pull.head for name in names}
    announced = [hook.payload for hook in world.sandbox.webhooks.log if hook.event == "push"]
    assert sum(p["ref"].startswith("refs/tags/") and p["after"] == pull.head for p in announced) == 5
    world.api("author").delete(f"issues/{pull.number}/labels/ciflow%2Fa")
    assert len(tags(world)) == 4
    pull.edit(state="closed")
    assert tags(world) == {}


def test_a_forks_commit_is_tagged_only_once_a_writer_has_approved_it(world):
    pull = world.open_pull({"a.py": "1\n"}, fork=True)

    add_labels(world, pull, "ciflow/trunk")
    assert tags(world) == {}
    assert "approved that very commit" in pull.last_reply()

    world.approve(pull)
    assert tags(world) == {f"ciflow/trunk/{pull.number}": pull.head}
    pull.push({"a.py": "2\n"})
    assert tags(world) == {}


def test_merge_adds_its_labels_and_waits_for_the_jobs_that_they_start(world):
    world.push_to_main({CONFIG: "merge_labels: [ciflow/trunk]\n", **TRUNK_WORKFLOW})
    pull = world.ready_pull()

    pull.merge()
    assert tags(world) == {f"ciflow/trunk/{pull.number}": pull.head}
    world.advance(minutes=11)
    assert "`trunk`, which `ciflow/trunk` starts, has not started" in pull.last_reply()
    run = world.sandbox.start_workflow_run(world.repo, pull.head, "trunk", event="push")
    world.report(run, {"test": None})
    world.advance(minutes=20)
    assert pull.landings() == []
    world.report(run, {"test": "success"})

    assert tags(world) == {}
    assert len(pull.landings()) == 1


def test_a_forced_merge_starts_no_ci_and_records_that(world):
    world.push_to_main({CONFIG: "merge_labels: [ciflow/trunk]\n", **TRUNK_WORKFLOW})
    pull = world.ready_pull()

    pull.force()

    assert pull.labels == {"Merged"}
    assert "Force-skipped: jobs of ciflow/trunk (not started)" in pull.message()


def freeze(world, labels=("ci: sev", "merge blocking")):
    return world.api("admin").post("issues", title="CI is down", labels=list(labels))["number"]


def test_a_freeze_holds_merges_shows_in_summaries_and_ends_with_its_issue(world):
    held, forced = world.ready_pull(), world.ready_pull()
    freeze(world, ["ci: sev"])
    issue = freeze(world)

    assert f"frozen by #{issue}" in held.merge()
    forced.force()
    world.advance(seconds=20)
    assert (held.landings(), len(forced.landings())) == ([], 1)
    assert f"Force-skipped: freeze by #{issue}" in forced.message()
    assert f"**Merging is frozen** by #{issue}" in held.summary()

    world.api("admin").patch(f"issues/{issue}", state="closed")
    world.advance(seconds=20)

    assert len(held.landings()) == 1
    assert "frozen" not in held.summary()
    assert "CI may be affected" in held.summary()


@pytest.mark.live
def test_a_freeze_that_begins_while_the_first_summary_is_made_gets_into_it(world, monkeypatch):
    findings = Judging.findings

    def is_known():
        with world.runtime.database.read() as tx:
            return freezes.open_sevs(tx, repos.active(tx)[0].id)

    def freeze_meanwhile(*arguments):
        if not is_known():
            freeze(world)
            wait_until(is_known, "the freeze")
        return findings(*arguments)

    pull = world.open_pull({"a.py": "a = 1\n"}, green=False)
    pull.check(conclusion=None)
    monkeypatch.setattr(Judging, "findings", freeze_meanwhile)

    world.advance(seconds=5)
    world.advance(seconds=20)

    assert "**Merging is frozen**" in pull.summary()


@pytest.mark.parametrize("trouble", ["its webhook is lost", "GitHub cannot list issues"])
def test_nothing_lands_through_a_freeze_that_the_bot_has_not_heard_of(world, trouble):
    pull = world.waiting_pull()
    world.sandbox.webhooks.drop("issues")
    freeze(world)
    if "cannot" in trouble:
        world.sandbox.faults.fail("GET", "/issues$", times=100)

    world.finish(pull.running)
    world.settle()

    assert pull.landings() == []


def test_a_merge_sees_the_label_that_was_asked_for_just_before_it(world):
    world.push_to_main({CONFIG: "require_release_label: true\n"})
    world.api("admin").post("labels", name="topic: not user facing")
    pull = world.ready_pull()
    world.settle()
    world.sandbox.faults.fail("POST", "/labels$")  # or the outbox is pacing its writes

    pull.comment('@bot label "topic: not user facing"')
    world.settle()
    pull.comment("@bot merge")
    world.advance(seconds=30)
    world.advance(seconds=30)

    assert pull.replies("Merge failed") == []


def test_the_cc_line_comes_back_when_ghstack_finishes_its_submission(world):
    tracking = world.api("admin").post("issues", title="Subscriptions", body="* core @reviewer\n")["number"]
    world.push_to_main(
        {
            ".github/labeler.yml": "core: [core/**]\n",
            ".github/pytorch-probot.yml": f"tracking_issue: {tracking}\n",
        }
    )
    pull = world.open_pull(
        {"core/a.py": "1\n"}, body="Stack from ghstack (oldest at bottom):\n* (to be filled)\n"
    )
    world.settle()

    pull.edit(body=f"Stack from ghstack (oldest at bottom):\n* __->__ {pull}\n")  # from its own copy
    pull.push({"core/a.py": "2\n"})
    world.advance(minutes=5)

    assert "cc @reviewer" in pull.get()["body"]


def test_a_dismissed_approval_tags_no_fork(world):
    pull = world.open_pull({"a.py": "1\n"}, fork=True)
    review = pull.review("APPROVE")
    world.api("reviewer").post(f"issues/{pull.number}/labels", labels=["ciflow/a"])
    world.settle()
    world.api("admin").put(f"pulls/{pull.number}/reviews/{review['id']}/dismissals", message="It is unsafe.")
    world.tick()
    world.api("reviewer").post(f"issues/{pull.number}/labels", labels=["ciflow/b"])
    world.settle()

    assert "ciflow/b" not in world.git("tag")
