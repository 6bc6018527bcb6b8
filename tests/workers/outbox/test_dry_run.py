"""Beside another bot, it decides and shows everything, and GitHub sees no write."""

from contextlib import closing

import pytest

from stackland.core.merge.requests import RequestState
from stackland.core.replies.dry_run import Withheld
from stackland.github import queries
from stackland.github.transport import Transport
from stackland.store.commands import dry_runs
from stackland.store.merge import candidates, requests
from stackland.store.repos import repos, timeline
from tests.support.suites import TOKEN, Puppet, configure


@pytest.fixture
def bot_settings():
    return {"runner_token": TOKEN, "dry_run": True}


def writes(world):
    def is_read(call):
        return call.method == "GET" or call.path.endswith(("/access_tokens", "/git-upload-pack", "/graphql"))

    queried = [e.request_body["query"] for e in world.sandbox.exchanges if e.path.endswith("/graphql")]
    return [c.path for c in world.calls_by_bot() if not is_read(c)] + [
        q for q in queried if "addReaction" in q
    ]


def shown(world, pull):
    with world.runtime.database.read() as tx:
        (repo,) = repos.active(tx)
        return "\n".join(event.text for event in timeline.of_pull(tx, repo.id, pull.number, 200))


def latest(world, pull):
    with world.runtime.database.read() as tx:
        (repo,) = repos.active(tx)
        assert candidates.landed(tx, repo.id, {pull.number}) == []
        return requests.for_pull(tx, repo.id, pull.number, 1)[0]


def say(world, pull, *commands):
    for command in commands:
        pull.comment(f"@bot {command}")
        world.settle()


def land_as_the_other_bot(world, pull, files):
    world.push_to_main(files, f"Land it ({pull})\n\nPull Request resolved: {pull.url}")
    world.settle()


def test_every_command_is_decided_and_shown_and_nothing_is_written(world, caplog):
    admin = world.api("admin")
    configure(world, top="viable_strict: {checks: [test]}\n", unit={"paths": ["lib/**"]})
    admin.post("git/refs", ref="refs/heads/release", sha=world.main())
    admin.post("labels", name="bug")
    pull, theirs = world.ready_pull({"a.py": "1\n"}), world.ready_pull({"b.py": "1\n"}, green=False)
    world.ci(theirs.head, {"test": "FAILED test_b.py::test_b\n"})
    say(world, theirs, "retry", "merge")
    land_as_the_other_bot(world, theirs, {"b.py": "1\n"})
    assert "already landed" in latest(world, theirs).outcome
    world.api("ci").post(
        "check-runs", name="test", head_sha=world.main(), status="completed", conclusion="success"
    )
    refs = world.git("for-each-ref")

    say(world, theirs, 'revert -m "it broke the trunk" -c nosignal', "cherry-pick --onto release -c docs")
    say(
        world,
        pull,
        "help",
        "status",
        "drci",
        "cancel",
        "nonsense",
        "label bug",
        "rebase",
        "merge -r",
        "merge",
    )
    assert latest(world, pull).state is RequestState.CANCELLED
    assert "would have landed #1 on `main`" in latest(world, pull).outcome
    pull.review("COMMENT", body='@bot merge -f "the trunk is on fire"')
    say(world, pull, "test unit")
    admin.post(f"issues/{pull.number}/labels", labels=["ciflow/trunk"])
    Puppet(world).work()

    assert writes(world) == []
    assert world.git("for-each-ref") == refs
    for deed in (
        "landed #1",
        "reacted with",
        "added the label `bug`",
        "commented: Merge started",
        "No Failures",
        "reported `stackland / unit` as `success`",
        f"moved `refs/heads/{pull.branch}`",
        "moved `refs/tags/ciflow/trunk/1`",
    ):
        assert deed in shown(world, pull)
    for deed in ("would have re-run", "moved `refs/heads/main`", "cherry-pick-"):
        assert deed in shown(world, theirs)
    assert "would have moved `refs/heads/viable/strict`" in caplog.text
    assert "would have landed #1" in caplog.text
    assert "Nothing is written to GitHub" in world.page(f"/{world.repo}/pull/{pull.number}").text


def test_nothing_from_a_dry_run_is_carried_out_once_it_is_turned_off(world):
    world.stop_bot()
    world.start_bot(dry_run=True, writes_per_minute=1)  # so that writes are left unsent
    pull = world.ready_pull(green=False)
    running, trunk = pull.check(conclusion=None), world.main()
    say(world, pull, "merge", "cherry-pick --onto release -c docs")
    assert latest(world, pull).state is RequestState.WAITING
    world.sandbox.webhooks.hold("issue_comment")
    pull.comment('@bot merge -f "its webhook is late"')
    world.stop_bot()
    world.tick()

    world.start_bot()
    world.sandbox.webhooks.release()
    world.advance(minutes=2)
    assert writes(world) == []

    world.finish(running)
    world.advance(minutes=2)
    assert (world.main(), pull.replies(), pull.labels) == (trunk, [], set())
    assert "Merged" in pull.merge()


def test_the_session_and_its_token_refuse_writes_and_a_stale_worker_stands_still(world):
    pull, settings = world.ready_pull(), world.runtime.settings
    world.settle()
    with world.runtime.database.read() as tx:
        (repo,) = repos.active(tx)
    session, url = world.runtime.github.session(repo.installation_id), f"/repos/{repo.name}/issues/1/comments"

    with pytest.raises(Withheld):
        session.call("POST", url, body={"body": "Hello"})
    with pytest.raises(Withheld):
        session.graphql(queries.ADD_REACTION, id="1", content="CONFUSED")
    transport = world.closing(closing(Transport(settings.api_url, settings.github_ca_file)))
    assert transport.send("POST", url, session.token(), body={"body": "Hello"}).status == 403

    with world.runtime.database.write() as tx:  # as a live worker does when it starts elsewhere
        dry_runs.end(tx, dry_runs.began_at(tx))
    say(world, pull, "merge")
    assert "@bot merge" not in shown(world, pull)
    world.stop_bot()
    world.start_bot()
    world.advance(minutes=1)
    assert pull.landings()
