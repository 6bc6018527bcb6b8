"""What the pages and the API say of a merge queue."""

import re
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa

from stackland.core.queue.model import Result
from stackland.core.queue.records import Ending
from stackland.core.repos.pulls import RepoFacts
from stackland.store.db.database import Database
from stackland.store.queue import queue_candidates
from stackland.store.repos import repos
from tests.support.queue_site import RUN_MINUTES, add_queue, add_repo
from tests.support.servers import fresh_database
from tests.support.site import NOON, serve
from tests.support.suites import Puppet, configure


@pytest.fixture(scope="module")
def site(migrated_database, tmp_path_factory):
    path = shutil.copy(migrated_database, tmp_path_factory.mktemp("queue"))
    with (
        closing(Database(f"sqlite:///{path}", lambda: NOON)) as database,
        serve(database, add_queue(database, 1, "demo/project")) as site,
    ):
        yield site


def words(html):
    return " ".join(re.sub(r"<[^>]*>", "", html).split())


def minutes_to(moment):
    return moment and (datetime.fromisoformat(moment) - NOON) / timedelta(minutes=1)


def test_the_queue_shows_what_each_candidate_holds_assumes_and_splits(site):
    queue, ids, pulls = site.api("/queue"), site.sample.candidates, site.sample.pulls
    found = dict(
        zip(
            ("head", "second", "last", "red", "half", "quarter", "searching"),
            queue["candidates"],
            strict=True,
        )
    )
    last, red, half = found["last"], found["red"], found["half"]

    assert [one["id"] for one in found.values()] == [ids[name] for name in found]
    assert (queue["slots_in_use"], queue["slots"], queue["run_seconds"]) == (6, 6, RUN_MINUTES * 60)
    assert (last["ahead"], last["own_count"], minutes_to(last["eta"])) == (ids["second"], 2, RUN_MINUTES - 7)
    assumed = [(part["pull"], len(part["pulls"]), part["priority"]) for part in last["assumed"]]
    assert assumed == [(pulls["priority"], 1, True), (pulls["stack"], 3, False)]
    assert [check["name"] for check in last["check_list"]] == ["stackland / dtensor", "ci"]
    assert (half["splits"], half["apart"], half["ahead"]) == (ids["red"], True, None)
    assert (red["split_by"], red["can_land"], red["eta"]) == ([ids["half"], ids["quarter"]], False, None)
    assert [probe["status"] for probe in found["searching"]["search"]] == ["passed", "running"]
    assert [one["pull"] for one in queue["waiting"]["items"][:2]] == [pulls["suspect"], pulls["waiting"]]
    assert [(one["ending"], one["culprit"]) for one in queue["ended"]] == [
        ("rejected", pulls["refused"]),
        ("landed", None),
    ]
    page = words(site.page("/queue"))
    for text in ("6 of 6", "Splits candidate", "Tested apart", "Finding the culprit", "At least 32 min"):
        assert text in page


def test_a_queued_request_has_its_place_and_estimate_on_every_list(site):
    waiting, pulls = site.api()["waiting"], site.sample.pulls
    by_pull = {request["pull"]: request for request in waiting}

    assert [request["position"] for request in waiting] == list(range(1, 16))
    assert waiting[0]["pull"] == pulls["priority"]
    etas = [minutes_to(by_pull[pulls[name]]["eta"]) for name in ("priority", "stack", "apart", "waiting")]
    assert etas == [8, 13, None, RUN_MINUTES]
    for page in (site.http.get("/").text, site.page(), site.page("/requests")):
        assert "About 8 min to go" in words(page)
    lower = site.api(f"/pulls/{pulls['stack'] - 1}")
    assert (
        f"9 of 15 in the merge queue, where it is being tested with #{pulls['priority']},"
        in lower["headline"]["text"]
    )
    assert lower["candidate"]["id"] == site.sample.candidates["second"]
    metrics = site.http.get("/metrics").text
    assert "stackland_queue_entries 15.0" in metrics
    assert "stackland_queue_candidates_running 6.0" in metrics


def test_only_a_repository_that_has_or_had_a_queue_links_to_it_and_each_shows_only_its_own(site):
    with site.database.write() as tx:
        repos.add(tx, RepoFacts(2, "demo/direct", 1, False, "main"))
        add_repo(tx, 3, "demo/empty")
    others = f"/queue?candidate={site.sample.candidates['bad']}"

    assert "/queue" not in site.http.get("/demo/direct").text
    assert 'href="/demo/empty/queue" >Queue' in site.http.get("/demo/empty/trunk").text
    assert "The queue is off" in site.http.get("/demo/direct/queue").text
    assert "The queue is empty" in site.http.get(f"/demo/empty{others}").text
    assert site.http.get(f"/api/v1/repos/demo/empty{others}").json()["ended"] == []
    assert site.http.get("/demo/project/queue?branch=%00").status_code == 404


def test_a_long_queue_costs_no_more_queries_and_is_cut_short(site):
    long, statements = add_queue(site.database, 4, "demo/long", waiting=90, batch=30), []

    def note(*call):
        statements.append(call)

    def queries(drawn):
        paths = ("", "/queue", *(f"/pull/{drawn.pulls[name]}" for name in ("stack", "refused")))
        statements.clear()
        return [
            site.http.get(f"/{drawn.name}{path}").raise_for_status() and len(statements) for path in paths
        ]

    sa.event.listen(site.database.engine, "before_cursor_execute", note)
    assert queries(long) == queries(site.sample)
    sa.event.remove(site.database.engine, "before_cursor_execute", note)

    other = replace(site, sample=long)
    queue, repo = other.api("/queue"), other.api()
    assert (len(queue["waiting"]["items"]), queue["waiting_count"]) == (50, 91)
    assert (len(repo["waiting"]), repo["waiting_count"]) == (100, queue["requests"])
    assert len(queue["candidates"][2]["own"]) == 8
    assert len(other.api("/queue", candidate=long.candidates["last"])["candidates"][2]["own"]) == 30


def test_an_open_page_hears_of_a_culprit_and_of_candidates_that_cannot_land(site):
    drawn = add_queue(site.database, 5, "demo/live", waiting=1)

    with site.updates("/demo/live/queue") as events:
        next(event for event in events if "Next to land" in event)
        with site.database.write() as tx:
            last, half, found = (
                queue_candidates.get(tx, drawn.candidates[n]) for n in ("last", "half", "searching")
            )
            queue_candidates.save(tx, 5, last, replace(last, ending=Ending.TRUNK_MOVED))
            queue_candidates.save(tx, 5, half, replace(half, current=False))
            queue_candidates.save(
                tx, 5, found, replace(found, result=Result.RED, culprit=found.parts[1].entry)
            )
        page = words(next(events))

    for text in ("The trunk moved", "Can no longer land", f"#{found.pulls[1]}, the culprit"):
        assert text in page


def test_postgresql_gives_the_same_answers(site, postgres):
    with closing(Database(fresh_database(postgres), lambda: NOON)) as database:
        database.migrate()
        with serve(database, add_queue(database, 1, "demo/project")) as other:
            for path in ("", "/queue", f"/pulls/{site.sample.pulls['refused']}"):
                assert other.api(path) == site.api(path), path


def test_a_rejected_request_shows_the_failure_although_its_own_checks_are_green(world):
    configure(world, top="landing: queue\nqueue: {max_parallel: 2}\nsummary: {comment: false}\n", unit={})
    runner, files = Puppet(world, cpu_slots=1), {"tests/test_a.py": ("test_one",)}
    ahead, pull = world.ready_pull({"a.py": "x = 1\n"}), world.ready_pull({"b.py": "x = 1\n"}, title="<i>")
    world.push_to_main({"moved.py": "x = 1\n"})
    runner.work(files=files)
    ahead.merge()
    pull.merge()
    base = f"/{world.repo}"
    queued = world.page(f"{base}/queue").text
    assert "Slots in use 2 of 2" in words(queued)
    assert "<bdi>&lt;i&gt;</bdi>" in queued

    def fails_together(shard, test):
        return "NameError: old" if {"a.py", "b.py"} <= world.files(shard.assignment.sha).keys() else None

    runner.work(fails_together, files)

    view = world.page(f"/api/v1/repos{base}/pulls/{pull.number}").json()
    assert (view["checks"]["status"], view["failures"]) == ("passed", [])
    assert f"fails in the merge queue, together with {ahead}," in view["headline"]["text"]
    assert "NameError: old" in world.page(f"{base}/pull/{pull.number}").text
    (failure,) = view["candidate_failures"]
    (proof,) = failure["proofs"]
    for path in (f"/runs/{failure['check']['run']}", f"/shards/{proof['shard']}", f"/tests/{proof['key']}"):
        page = words(world.page(base + path).text)
        assert f"candidate {view['candidate']['id']}" in page
        assert "On the trunk" not in page
