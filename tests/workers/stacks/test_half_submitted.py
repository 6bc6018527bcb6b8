from tests.support.suites import Puppet, configure

FILES = {".github/labeler.yml": "core: [core/**]\n"}


def test_in_direct_mode_suites_and_the_cc_line_wait_for_the_list_in_ghstacks_comment(world):
    tracking = world.api("admin").post("issues", title="Subscriptions", body="* core @reviewer\n")["number"]
    (pull,) = world.submit_stack({"core/a.py": "1\n"}, direct=True, green=False)
    author, runner = world.api("author"), Puppet(world)
    (listed,) = [c for c in author.get(f"issues/{pull.number}/comments") if "__->__" in c["body"]]
    author.patch(f"issues/comments/{listed['id']}", body="Stack from ghstack:\n* (to be filled)")
    configure(world, FILES | {".github/pytorch-probot.yml": f"tracking_issue: {tracking}\n"}, unit={})
    runner.work()

    pull.edit(state="closed")
    pull.edit(state="open")

    assert runner.work() == []
    assert (pull.labels, "cc @" in (pull.get()["body"] or "")) == ({"core"}, False)

    author.patch(f"issues/comments/{listed['id']}", body=listed["body"])

    assert [shard.assignment.pull for shard in runner.work()] == [pull.number]
    assert "cc @reviewer" in pull.get()["body"]


def test_in_classic_mode_suites_wait_for_the_list_in_the_description(world):
    runner = Puppet(world)
    configure(world, unit={})
    runner.work()
    (pull,) = world.submit_stack({"a.py": "1\n"}, green=False)
    listed = pull.get()["body"]
    pull.edit(body="Stack from ghstack:\n* (to be filled)")
    assert runner.work() == []

    pull.edit(body=listed)

    assert [shard.assignment.pull for shard in runner.work()] == [pull.number]
