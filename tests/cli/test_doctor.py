import shutil
import sqlite3
from contextlib import closing

import pytest
import redis
from typer.testing import CliRunner

from stackland.cli import app
from stackland.cli.doctor.machine import check_database
from stackland.cli.doctor.report import examine
from stackland.core.doctor.diagnosis import Level
from stackland.core.doctor.push_rules import Classic, Ruleset, judge
from stackland.settings import Settings
from stackland_workers.jobs import queues
from stackland_workers.jobs.consumer import QueueConsumer
from stackland_workers.jobs.probe import probe_workers
from tests.support.bot import settings_from
from tests.support.servers import free_port, redis_server
from tests.support.suites import Puppet, configure
from tests.support.world import CONFIG


def faults(world, **changes):
    settings = settings_from(world.sandbox.info["service_env"], **changes)
    found = [f for f in examine(settings, world.clock, probe_workers) if f.level is Level.FAULT]
    assert all(finding.fix for finding in found)
    return "\n".join(f"{f.subject}: {f.text} {f.fix}" for f in found)


def test_a_running_bot_is_examined_and_each_fault_gets_its_fix(world):
    sandbox, admin = world.sandbox, world.api("admin")
    configure(world, top="bypass_rules: [update]\n", unit={})
    runner = Puppet(world)
    trunk = {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": []}}
    admins = [{"actor_type": "RepositoryRole", "actor_id": 5}]
    ruleset = {"conditions": trunk, "rules": [{"type": "update"}], "bypass_actors": admins}
    admin.post("rulesets", name="trunk", enforcement="active", **ruleset)
    world.settle()
    calls = len(sandbox.calls)
    assert faults(world) == ""
    assert {c.path.rpartition("/")[2] for c in sandbox.calls[calls:] if c.method != "GET"} <= {
        "access_tokens",
        "git-upload-pack",
        "graphql",
    }
    assert "STACKLAND_APP_ID" in faults(world, app_id=7)

    runner.beat(isolated=False)
    sandbox.webhooks.drop()
    world.push_to_main({CONFIG: "landing: [\n"})
    sandbox.set_bypass(world.repo, False)
    sandbox.set_app_permission("workflows", None)
    reviews = {"required_approving_review_count": 1}
    nothing = dict.fromkeys(("required_status_checks", "enforce_admins", "restrictions"))
    admin.put("branches/main/protection", required_pull_request_reviews=reviews, **nothing)

    found = faults(world)
    for words in (
        "It lacks workflows: write",
        "failed to connect",
        "The ruleset 'trunk' binds main",
        "requires a pull request",
        ".github/stackland.yml:",
        "refuses every shard",
    ):
        assert words in found


def test_a_queue_needs_to_create_and_delete_its_branches(world):
    everything = {"ref_name": {"include": ["~ALL"], "exclude": []}}
    ruleset = {"conditions": everything, "rules": [{"type": "deletion"}]}
    world.api("admin").post("rulesets", name="keep", enforcement="active", **ruleset)
    world.sandbox.set_bypass(world.repo, False)
    assert "'keep'" not in faults(world)

    world.push_to_main({CONFIG: "landing: queue\nqueue: {required_checks: [ci]}\n"})
    world.settle()

    assert "'keep' binds stackland/queue/main/* (deletion)" in faults(world)


def test_the_command_fails_before_the_first_start_and_creates_nothing(
    world_without_bot, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    unset = CliRunner().invoke(app, ["doctor"])
    assert (unset.exit_code, "stackland setup" in unset.output) == (1, True)

    variables = {**world_without_bot.sandbox.info["service_env"], "STACKLAND_DATA_DIR": "data"}
    result = CliRunner().invoke(app, ["doctor"], env=variables)

    assert result.exit_code == 1
    assert "stackland.db does not exist" in result.output
    assert "Nothing healthy answers" in result.output
    assert "Its config is valid" in result.output
    assert not (tmp_path / "data").exists()


def local_settings(**values):
    return Settings(webhook_secret="s", app_id=1, private_key="unused", **values)


@pytest.mark.parametrize(("revision", "words"), [("0001", "this version needs"), ("9999", "newer Stackland")])
def test_a_database_at_another_migration_is_a_fault(migrated_database, tmp_path, clock, revision, words):
    with closing(sqlite3.connect(shutil.copy(migrated_database, tmp_path))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])

    (finding,) = check_database(local_settings(data_dir=tmp_path), clock)

    assert (finding.level, words in finding.text) == (Level.FAULT, True)


def test_the_probe_tells_which_queues_have_a_worker_and_leaves_no_message():
    with pytest.raises(ConnectionError):
        probe_workers(local_settings(broker_url=f"redis://127.0.0.1:{free_port()}"))
    with redis_server() as url, closing(redis.Redis.from_url(url)) as client:
        settings = local_settings(broker_url=url)
        with closing(queues.make_celery(settings)) as celery:
            assert not any(probe_workers(settings, patience=0).values())
            assert [client.llen(name) for name in queues.THREADS] == [0] * len(queues.THREADS)
            consumers = [QueueConsumer(celery, name, 1, {}) for name in queues.THREADS]
            try:
                for consumer in consumers:
                    consumer.start()
                assert all(probe_workers(settings, patience=45).values())
            finally:
                for consumer in consumers:
                    consumer.ask_to_stop()
                for consumer in consumers:
                    consumer.stop()


@pytest.mark.parametrize(
    ("rulesets", "classic", "level"),
    [
        ([Ruleset("r", ("deletion", "non_fast_forward"), False)], Classic(), Level.OK),
        ([Ruleset("r", ("pull_request",), None)], None, Level.UNKNOWN),
        ([Ruleset("r", ("commit_message_pattern",), False)], None, Level.UNKNOWN),
        ([], Classic(needs_pull=True, app_skips_pull=True), Level.OK),
        ([], Classic(needs_pull=True, app_skips_pull=True, needs_checks=True), Level.UNKNOWN),
        ([], Classic(needs_checks=True), Level.FAULT),
        ([], Classic(keeps_app_out=True), Level.FAULT),
        ([], Classic(needs_signatures=True), Level.FAULT),
        ([], Classic(locked=True), Level.FAULT),
    ],
)
def test_branch_rules(rulesets, classic, level):
    assert [finding.level for finding in judge("a/b", "main", rulesets, classic)] == [level]
