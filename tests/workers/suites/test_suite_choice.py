"""Which commits are tested, and what a merge makes of the runs."""

import pytest

from tests.support.suites import Puppet, check_of, configure


@pytest.fixture
def runner(world):
    return Puppet(world)


def ready(world, runner, **suites):
    configure(world, **(suites or {"unit": {}}))
    runner.work()


def pulls_tested(shards):
    return sorted((shard.assignment.pull, shard.assignment.suite.name) for shard in shards)


def failing(shard, test):
    return "AssertionError: wrong" if test == "test_one" else None


@pytest.mark.live  # so that the bot sees the stack while ghstack is still submitting it
def test_a_stack_is_tested_at_its_top_for_every_path_below(world, runner):
    ready(world, runner, a={"paths": ["a/**"]}, b={"paths": ["b/**"]}, c={"paths": ["c/**"]})

    bottom, middle, top = world.submit_stack(
        {"a/x.py": "1\n"}, {"b/x.py": "1\n"}, {"z.md": "1\n"}, green=False
    )

    assert pulls_tested(runner.work()) == [(top.number, "a"), (top.number, "b")]
    covered = check_of(world, bottom.head, "a")
    assert (covered["conclusion"], covered["output"]["title"]) == ("neutral", f"covered by {top}")
    assert check_of(world, bottom.head, "b") is None
    assert f"covered by {top}" in middle.summary()


def test_a_merge_on_a_covered_pull_request_waits_for_a_run_of_its_own(world, runner):
    ready(world, runner)
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"}, green=False)
    runner.work()
    world.approve(lower)

    assert "stackland / unit" in lower.merge()
    assert lower.landings() == []
    shard = runner.claim()
    assert shard.assignment.sha == lower.head
    shard.play()
    world.settle()

    assert len(lower.landings()) == 1
    assert top.state == "open"


def test_a_suite_can_ask_for_every_pull_request(world, runner):
    ready(world, runner, unit={"every_pull": True})
    lower, top = world.submit_stack({"a.py": "1\n"}, {"b.py": "1\n"}, green=False)
    world.approve(lower, top)

    shards = runner.work(lambda shard, test: shard.assignment.pull == lower.number and failing(shard, test))

    assert pulls_tested(shards) == [(lower.number, "unit"), (top.number, "unit")]
    assert f"`failure` on {lower}" in top.merge()


def test_a_pull_request_added_on_top_takes_the_run_over(world, runner):
    ready(world, runner)
    (lower,) = world.submit_stack({"a.py": "1\n"}, green=False)
    shard = runner.claim()

    world.checkout().commit({"b.py": "1\n"}, "Add b")
    _, top = world.submit(green=False)
    world.settle()

    assert shard.report().stop
    assert check_of(world, lower.head)["output"]["title"] == f"covered by {top}"


def test_a_label_starts_a_suite_that_the_paths_do_not(world, runner):
    ready(world, runner, unit={"paths": ["src/**"]})
    pull = world.open_pull({"notes.md": "1\n"})
    assert runner.work() == []

    world.api("author").post(f"issues/{pull.number}/labels", labels=["ciflow/unit"])

    assert pulls_tested(runner.work()) == [(pull.number, "unit")]


def test_the_command_names_a_suite_or_takes_those_that_are_touched(world, runner):
    ready(world, runner, unit={"paths": ["src/**"]})
    pull = world.open_pull({"notes.md": "1\n"})

    assert "touches no suite's paths" in pull.ask("@bot test")
    assert "there is no suite `unti`. The suites are `unit`" in pull.ask("@bot test unti")
    assert "only the pull request's author" in pull.ask("@bot test unit", by="outsider")
    assert runner.work() == []
    assert f"Testing {pull.head} with `unit`" in pull.ask("@bot test Unit")
    assert pulls_tested(runner.work()) == [(pull.number, "unit")]
    assert "has passed `unit` already" in pull.ask("@bot test unit")


def test_a_new_push_cancels_the_run_unless_the_tree_is_the_same(world, runner):
    ready(world, runner)
    pull = world.open_pull({"a.py": "1\n"}, green=False)
    first, shard = pull.head, runner.claim()

    pull.checkout.git("commit", "-q", "--amend", "-m", "Better words")
    pull.checkout.git("push", "-qf", "origin", f"HEAD:{pull.branch}")
    world.settle()
    second = pull.head
    assert not shard.report().stop
    assert check_of(world, first)["conclusion"] == "cancelled"
    assert check_of(world, second)["status"] == "in_progress"

    pull.push({"a.py": "2\n"})
    world.settle()
    assert shard.report().stop
    assert check_of(world, second)["conclusion"] == "cancelled"


def test_a_tree_that_passed_runs_again_only_if_something_else_changed(world, runner):
    def shards_after_rewording(message):
        pull.checkout.git("commit", "-q", "--amend", "-m", message)
        pull.checkout.git("push", "-qf", "origin", f"HEAD:{pull.branch}")
        shards = runner.work()
        assert check_of(world, pull.head)["conclusion"] == "success"
        return len(shards)

    ready(world, runner)
    pull = world.open_pull({"a.py": "1\n"})
    runner.work()
    assert shards_after_rewording("With nothing new") == 0

    runner.beat(environments={"": "env-2"})
    assert shards_after_rewording("In a new environment") == 1

    ready(world, runner, unit={"env": {"MODE": "strict"}})
    assert shards_after_rewording("Under a new config") == 1


def test_a_pull_request_cannot_change_the_suite_that_judges_it_and_closing_it_frees_its_runner(world, runner):
    ready(world, runner)
    pull = world.open_pull({".github/stackland.yml": "suites: {unit: {tests: [easy]}}\n"})
    shard = runner.claim()
    assert shard.assignment.suite.driver.tests == ("tests",)

    pull.edit(state="closed")
    world.settle()

    assert shard.report().stop


def test_a_check_of_the_same_name_from_another_app_passes_no_suite(world, runner):
    ready(world, runner)
    pull = world.ready_pull()
    pull.check("stackland / unit")

    assert "Merge started" in pull.merge()
    assert pull.landings() == []


def test_retry_and_githubs_rerun_button_run_a_failed_suite_again_and_the_request_lands(world, runner):
    ready(world, runner)
    pull = world.ready_pull(green=False)
    pull.merge()
    runner.work(failing)
    assert "Merge failed" in pull.last_reply()

    assert "stackland / unit" in pull.ask("@bot retry")
    assert runner.work(failing)
    assert pull.landings() == []

    world.api("author").post(f"check-runs/{check_of(world, pull.head)['id']}/rerequest")
    runner.work()

    assert check_of(world, pull.head)["conclusion"] == "success"
    assert len(pull.landings()) == 1


def test_a_writer_can_waive_a_failed_suite(world, runner):
    ready(world, runner)
    pull = world.ready_pull(green=False)
    runner.work(failing)

    pull.ask("@bot merge -i")

    assert "check stackland / unit (failure)" in pull.replies("### Merged")[0]


def test_a_push_whose_webhook_is_lost_is_tested_after_the_resync(world, runner):
    ready(world, runner)
    world.sandbox.webhooks.drop()
    pull = world.open_pull({"a.py": "1\n"})
    assert runner.claim_all() == []

    world.advance(seconds=45)
    runner.beat()
    world.advance(seconds=20)

    assert runner.claim().assignment.sha == pull.head


def test_the_trunk_is_tested_when_a_suites_paths_change_and_a_queued_run_is_superseded(world, runner):
    ready(world, runner, unit={"paths": ["src/**"]})
    started = world.push_to_main({"src/a.py": "1\n"})
    shard = runner.claim()
    queued = world.push_to_main({"src/a.py": "2\n"})
    world.settle()
    last = world.push_to_main({"src/a.py": "3\n"})
    world.settle()
    untouched = world.push_to_main({"notes.md": "1\n"})

    shard.play()
    runner.work()

    conclusions = [check_of(world, sha)["conclusion"] for sha in (started, queued, last)]
    assert conclusions == ["success", "cancelled", "success"]
    assert check_of(world, untouched) is None


class TestForks:
    @pytest.fixture
    def pull(self, world, runner):
        ready(world, runner)
        return world.open_pull({"a.py": "1\n"}, fork=True, green=False)

    def test_nothing_runs_until_a_writer_approves_that_commit(self, world, runner, pull):
        world.add_user("passerby", "read")
        pull.review("APPROVE", by="passerby")
        assert "someone with write access" in pull.ask("@bot test", by="outsider")
        assert runner.work() == []
        assert "Waiting for a writer" in check_of(world, pull.head)["output"]["title"]

        world.approve(pull)
        (shard,) = runner.work()
        assert shard.assignment.from_fork

        pull.push({"a.py": "2\n"})
        assert runner.work() == []

    def test_a_writers_command_accepts_the_commit_but_not_a_later_push(self, world, runner, pull):
        assert "Testing" in pull.ask("@bot test", by="reviewer")
        assert len(runner.work()) == 1

        world.sandbox.webhooks.drop()
        pull.comment("@bot test", by="reviewer")
        pull.push({"a.py": "unseen\n"})

        world.advance(seconds=61)

        assert "pushed after the command" in pull.last_reply()
        assert runner.work() == []

    def test_a_merge_after_a_rebase_says_whom_it_waits_for(self, world, runner, pull):
        world.approve(pull)
        runner.work()
        world.push_to_main({"b.py": "1\n"})
        runner.work()
        pull.rebase()

        assert "approves this commit" in pull.merge(by="outsider")
        assert runner.work() == []

    def test_a_runner_without_isolation_never_gets_it(self, world, runner, pull):
        runner.beat(isolated=False, allows_unisolated=True)

        world.approve(pull)

        assert runner.work() == []
        assert "refused" in check_of(world, pull.head)["output"]["summary"]


def test_a_stack_does_not_land_on_a_pass_of_a_top_that_lacks_the_lower_change(world, runner):
    configure(world, unit={})
    runner.work()
    lower, top = world.submit_stack({"a.py": "good\n"}, {"b.py": "1\n"}, green=False)
    runner.work()
    checkout = world.checkout()
    world.amend(1, {"a.py": "bad\n"})
    upper = checkout.git("rev-parse", "HEAD")
    checkout.git("switch", "-q", "--detach", "HEAD~1")
    world.submit(green=False)
    checkout.git("cherry-pick", upper)
    checkout.git("push", "-qf", "origin", f"HEAD:refs/heads/{top.branch.removesuffix('head')}orig")
    world.approve(lower, top)
    world.settle()
    runner.beat()

    assert "no run tests them together" in top.merge()
