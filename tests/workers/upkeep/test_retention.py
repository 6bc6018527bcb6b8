"""A year later: what is old has gone, and the bot behaves as if it had not."""

import subprocess

import pytest
import sqlalchemy as sa

from stackland.store import retention
from stackland.store.schema.tables import metadata
from stackland_workers.upkeep.mirrors import tend_mirrors
from tests.support.suites import PASSING, Puppet, configure

FOR_EVER = ("requests", "request_pulls", "candidates", "landings", "audit", "commands")
PRUNED = (
    *("deliveries", "outbox", "errands", "timeline", "check_results", "check_reads", "evidence"),
    *("suite_runs", "shards", "shard_logs", "test_results", "test_failures", "rollup_checks", "changes"),
)


def sizes(world):
    with world.runtime.database.read() as tx:
        return {
            name: tx.run(sa.select(sa.func.count()).select_from(table)).scalar()
            for name, table in metadata.tables.items()
        }


def fail_one(shard, test):
    shard.report(log=f"running {test}\n", log_line=len(shard.ran) + 1)
    return "assert 1 == 2" if test == "test_two" and shard.assignment.pull else None


@pytest.mark.also_scaled
def test_old_rows_go_and_nothing_is_said_or_done_twice(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 7)
    runner = Puppet(world)
    configure(world, {"tests/test_a.py": PASSING}, unit={})
    landed, still_open = world.ready_pull(), world.ready_pull()
    world.ci(landed.head, {"lint": "error: it is wrong\n"})
    runner.work(fail_one)
    landed.force()
    command = next(
        hook
        for hook in world.sandbox.webhooks.log
        if hook.event == "issue_comment" and "-f" in hook.payload["comment"]["body"]
    )
    for _ in range(2):
        landed.ask("@bot label none-such")
    runner.work()
    world.advance(days=2)
    before, said = sizes(world), (landed.replies(), still_open.summary())

    monkeypatch.setattr(retention, "_SERIALS_KEPT", 3)
    world.advance(days=400)

    after = sizes(world)
    assert {name for name in PRUNED if after[name] >= before[name]} == set()
    assert [after[name] for name in FOR_EVER] == [before[name] for name in FOR_EVER]
    assert (after["deliveries"], after["shard_logs"], after["audit"]) == (1, 0, 1)
    world.sandbox.webhooks.redeliver(command)
    landed.edit(state="open")
    for pull in (landed, still_open):
        pull.comment("@bot drci")
    world.advance(minutes=1)
    assert (landed.replies(), len(landed.landings())) == (said[0], 1)
    assert landed.summary()  # there is still only one
    assert "test_two" in said[1]
    assert "test_two" in still_open.summary()


def refs_of(mirror):
    command = ["git", "--git-dir", mirror, "for-each-ref", "--format=%(refname:lstrip=2)"]
    return set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())


def test_mirrors_lose_closed_pull_requests_and_removed_repositories(world):
    other = world.another_repo("demo/other")
    closed, kept = world.open_pull({"a.py": "a = 1\n"}), world.ready_pull()
    (stacked,) = world.submit_stack({"b.py": "b = 1\n"})
    world.advance(seconds=20)
    closed.edit(state="closed")
    world.sandbox.uninstall(other.repo)
    world.settle()
    mirror, removed = (
        world.runtime.settings.mirror_of(each.api("admin").get(f"/repos/{each.repo}")["id"])
        for each in (world, other)
    )
    (broken := mirror / "objects/pack/tmp_pack_a1b2c3").touch()
    before = refs_of(mirror)

    tend_mirrors(world.runtime)
    assert (refs_of(mirror), removed.exists(), broken.exists()) == (before, True, True)
    world.advance(days=8)
    tend_mirrors(world.runtime)

    assert before - refs_of(mirror) == {f"pull/{closed.number}/head"}
    assert {"heads/main", f"pull/{kept.number}/head", f"heads/{stacked.branch}"} <= refs_of(mirror)
    assert (removed.exists(), broken.exists()) == (False, False)
    assert "Merged" in kept.merge()
