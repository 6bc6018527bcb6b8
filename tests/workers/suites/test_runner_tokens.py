"""Each runner's own token, as the operator manages it with `stackland runner-token`."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

from stackland.cli import app
from stackland.cli.doctor.machine import check_database
from stackland.core.suites import protocol
from stackland.core.suites.protocol import Task
from stackland.store.schema.runner_token_tables import runner_tokens
from stackland.store.suites import runners
from tests.support.backups import Backup
from tests.support.suites import TOKEN, Puppet, check_of, configure


@pytest.fixture
def operator(world, monkeypatch, tmp_path):
    """Runs the command with the bot's settings and clock. Returns its output, or else its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stackland.clock.system_clock", world.clock)
    variables = {
        **world.sandbox.info["service_env"],
        "STACKLAND_DATABASE_URL": world.runtime.settings.database,
        "STACKLAND_RUNNER_TOKEN": TOKEN,
    }

    def run(*arguments, fails=False):
        world.tick()
        result = CliRunner().invoke(app, ["runner-token", *arguments], env=variables, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        world.advance(seconds=1)
        return (result.stderr if fails else result.stdout).strip()

    return run


def statuses(runner, name, boot, shard):
    """Of every route, when `runner` speaks for the runner `name` and knows all about it."""
    return {
        runner.post("/heartbeat", replace(runner.said, name=name, first=True)).status_code,
        runner.http.post(f"/runners/{name}/drain").status_code,
        runner.http.delete(f"/runners/{name}").status_code,
        runner.post(f"/shards/{shard}/claim", protocol.Claim(name, boot)).status_code,
        runner.post(f"/shards/{shard}/code", protocol.CodeRequest(boot)).status_code,
        runner.post(f"/shards/{shard}/report", protocol.Report(boot, ended=True)).status_code,
    }


def output(world, sha):
    world.settle()
    return check_of(world, sha)["output"]


def test_a_token_speaks_only_for_its_own_runner(world, operator):
    token = operator("create", "box")
    box = Puppet(world, token=token)
    trunk = configure(world, unit={})
    shard = box.claim()
    other, shared = Puppet(world, "other", token=operator("create", "other")), Puppet(world, "old")

    assert statuses(other, "box", box.said.boot, shard.assignment.shard) == {401, 404}
    assert statuses(shared, "box", box.said.boot, shard.assignment.shard) == {401}
    assert "--name other" in other.post("/heartbeat", replace(other.said, name="unused")).text

    assert box.beat() == protocol.Instructions()
    shard.play()
    assert output(world, trunk)["title"] == "2 passed"
    with world.runtime.database.read() as tx:
        assert token[4:] not in str(tx.rows(runner_tokens.select()))

    assert "already has a token" in operator("create", "box", fails=True)
    assert "letters, digits" in operator("create", "a b", fails=True)
    assert "no repository named 'demo/typo'" in operator("create", "new", "--repo", "demo/typo", fails=True)
    assert "no token of its own" in operator("revoke", "old", fails=True)
    assert "--repo or --all" in operator("limit", "box", fails=True)
    assert [line.split()[0] for line in operator("list").splitlines()[1:]] == ["(shared)", "box", "other"]


@pytest.mark.also_scaled
def test_a_limited_runner_gets_only_its_repositories_shards(world, operator):
    theirs = world.another_repo("demo/theirs")
    world.settle()
    box = Puppet(world, token=operator("create", "box", "--repo", "Demo/Theirs"))
    trunk = configure(world, unit={})

    assert box.claim_all() == []
    assert "whose token covers this repository" in str(output(world, trunk))
    findings = check_database(world.runtime.settings, world.clock)
    assert any(f"has a token for {world.repo}" in finding.text for finding in findings)

    configure(theirs, unit={})
    theirs.api("admin").patch("", name="renamed")
    shard = box.claim()
    assert "demo/renamed" in shard.assignment.title
    assert "box       active  demo/renamed" in operator("list")

    operator("limit", "box", "--repo", world.repo)

    request = protocol.CodeRequest(box.said.boot)
    assert box.post(f"/shards/{shard.assignment.shard}/code", request).status_code == 409
    assert shard.report(wants_piece=True).stop
    assert [world.repo in played.assignment.title for played in box.work()] == [True]


def test_a_revoked_token_stops_at_once_and_its_shards_go_elsewhere(world, operator):
    box = Puppet(world, token=operator("create", "box"))
    trunk = configure(world, unit={})
    shard = box.claim()
    while not (shard.piece and shard.piece.task is Task.RUN):
        shard.step()
    shared = Puppet(world, "old")

    operator("revoke", "box")

    assert statuses(box, "box", box.said.boot, shard.assignment.shard) == {401}
    taken_over = shared.claim()
    spare = Puppet(world, "spare", token=operator("create", "spare"))

    assert operator("revoke", "--shared").endswith("retired: old.")

    assert statuses(shared, "old", shared.said.boot, taken_over.assignment.shard) == {401}
    spare.work()
    assert output(world, trunk)["title"] == "2 passed"
    assert "(shared)  revoked on" in operator("list")


def test_a_pass_is_reused_only_on_the_word_of_tokens_that_still_cover_the_repository(world, operator):
    world.another_repo("demo/theirs")
    box = Puppet(world, token=operator("create", "box"))
    configure(world, unit={})
    box.work()
    pull = world.open_pull({"a.py": "1\n"}, green=False)
    box.work()
    Puppet(world, "theirs", token=operator("create", "theirs", "--repo", "demo/theirs"))

    box.beat(environments={"": "env-2"})  # only the other repository's runner still has the old one
    pull.ask("@bot test unit")
    assert box.work()
    pull.ask("@bot test unit")
    assert not box.work()

    box = Puppet(world, token=operator("rotate", "box"), environments={"": "env-2"})
    pull.ask("@bot test unit")
    assert box.work()


def test_rotating_keeps_the_limit_and_the_registration(world, operator):
    old = operator("create", "box", "--repo", world.repo)
    before = Puppet(world, gpus=1, token=old)

    new = operator("rotate", "box")

    with world.runtime.database.read() as tx:
        (box,) = runners.registered(tx)
        assert (box.is_online(tx.now), len(box.repo_ids)) == (False, 1)
    assert "has been revoked" in before.post("/heartbeat", before.said).text
    assert Puppet(world, token=new).beat() == protocol.Instructions()


def heartbeat_status(runner):
    return runner.post("/heartbeat", replace(runner.said, first=True)).status_code


@pytest.mark.also_scaled
def test_a_restore_undoes_no_change_to_a_token(world, operator):
    world.another_repo("demo/theirs")
    narrowed = Puppet(world, "narrowed", token=operator("create", "narrowed"))
    configure(world, unit={})
    shard = narrowed.claim().assignment.shard
    revoked, rotated = (
        Puppet(world, name, token=operator("create", name)) for name in ("revoked", "rotated")
    )
    shared = Puppet(world, "old")
    backup = Backup(world)
    operator("revoke", "revoked")
    operator("revoke", "--shared")
    operator("limit", "narrowed", "--repo", "demo/theirs")
    new = operator("rotate", "rotated")

    backup.put_back()
    world.start_bot(runner_token=TOKEN)

    assert narrowed.post(f"/shards/{shard}/code", protocol.CodeRequest(narrowed.said.boot)).status_code == 409
    assert [heartbeat_status(runner) for runner in (revoked, rotated, shared)] == [401] * 3
    assert narrowed.claim_all() == []
    assert Puppet(world, "rotated", token=new).claim_all()


@pytest.mark.also_scaled
def test_tokens_outlast_a_restart_but_not_a_restore_on_a_new_machine(world, operator):
    box, shared = Puppet(world, token=operator("create", "box")), Puppet(world, "old")
    file, backup = world.runtime.settings.data_dir / "runner-tokens.json", Backup(world)
    world.stop_bot()
    if world.set_up:  # a process of the scaled set-up may start on an empty disk
        file.unlink()
    world.start_bot(runner_token=TOKEN)
    assert [heartbeat_status(runner) for runner in (box, shared)] == [200] * 2

    backup.put_back()
    file.unlink()
    world.start_bot(runner_token=TOKEN)

    assert [heartbeat_status(runner) for runner in (box, shared)] == [401] * 2
    assert heartbeat_status(Puppet(world, token=operator("create", "box"))) == 200

    file.write_text("[{")
    assert "runner-tokens.json is damaged" in operator("list", fails=True)
