"""Streams of updates. The changes come through another `Database`, as a worker process's do."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from bench.site_data import populate, sha_of
from stackland.core.checks.results import CheckResult
from stackland.core.repos.freezes import Sev
from stackland.store.checks import checks
from stackland.store.db.database import Database
from stackland.store.repos import freezes, repos
from stackland.store.suites import shards
from stackland.web.views import pulls
from tests.support.site import NOON, SIZE, filled_site

TINY = replace(SIZE, pulls=20, commits=8, waiting=1, stack=2, tests=30, log_lines=100)


@pytest.fixture
def site(migrated_database, tmp_path):
    with filled_site(migrated_database, tmp_path, TINY) as site:
        yield site


@pytest.fixture
def worker(site):
    with closing(Database(str(site.database.engine.url), lambda: NOON)) as database:
        yield database


def next_with(events, text):
    return next(event for event in events if text in event)


def test_a_change_is_rendered_once_for_all_viewers_and_only_for_its_own_page(site, worker, monkeypatch):
    rendered, real = [], pulls.pull_view
    monkeypatch.setattr(pulls, "pull_view", lambda scope, n: rendered.append(n) or real(scope, n))
    number = site.sample.failing
    with ExitStack() as stack:
        other, *same = [
            stack.enter_context(site.updates(f"/demo/project/pull/{n}")) for n in (3, number, number)
        ]
        for events in (other, *same):
            assert "<html" not in next_with(events, "</main>")
        rendered.clear()

        with worker.write() as tx:
            checks.add(tx, 1, [CheckResult(sha_of("head", number), "news\r\revent: gone", "failure")])

        for events in same:
            assert "\nevent:" not in next_with(events, "news"), "a name cannot end a line of the stream"
        assert rendered == [number]


def test_a_freeze_and_a_logs_new_lines_reach_open_pages(site, worker):
    with site.updates("/") as home, site.updates(f"/demo/project/shards/{site.sample.live_shard}") as log:
        next_with(home, "</main>"), next_with(log, "</main>")

        with worker.write() as tx:
            freezes.set_sevs(tx, 1, {5: Sev(5, "<b>Disks</b>", True)})
            shard = shards.get(tx, site.sample.live_shard)
            shards.update(tx, shard.id, log_lines=shards.append_log(tx, shard, 601, "<b>more</b>\n"))

        assert "&lt;b&gt;Disks" in next_with(home, "Merging is frozen")
        assert "&lt;b&gt;more" in next_with(log, 'id="L601"')


def test_a_repository_that_turns_private_ends_its_streams_and_leaves_no_trace(site, worker):
    with ExitStack() as stack:
        streams = [
            stack.enter_context(site.updates(path)) for path in ("/", "/runners", "/demo/project/trunk")
        ]
        for events in streams:
            next_with(events, "</main>")

        with worker.write() as tx:
            repos.update(tx, 1, private=True)
            freezes.set_sevs(tx, 1, {5: Sev(5, "Secret", True)})

        for events in streams:
            assert [event for event in events if "alive" not in event] == ["event: gone\ndata:\n"]
    assert site.http.get("/api/v1/runners").json()["items"] == []


def test_shared_pages_show_nothing_of_a_private_repository(site, worker):
    other = populate(worker, TINY, 2, "demo/secret")
    choice = site.http.get("/pr/7").text
    assert all(f'href="/demo/{name}/pull/7"' in choice for name in ("project", "secret"))
    assert site.http.get("/api/v1/repos?per_page=1").links["next"]["url"] == "/api/v1/repos?page=2&per_page=1"

    with worker.write() as tx:
        repos.update(tx, 2, private=True)

    for path in ("/", "/runners", "/api/v1/repos", "/api/v1/runners"):
        assert "secret" not in site.http.get(path).text
    fleet = site.http.get("/api/v1/runners").json()
    assert (fleet["waiting"], len(fleet["items"][0]["work"])) == (1, 4)
    assert site.http.get("/pr/7").headers["location"] == "/demo/project/pull/7"
    for path in (f"runs/{other.run}", f"runs/{other.run}/junit.xml", f"shards/{other.shard}/log.txt"):
        assert site.http.get(f"/api/v1/repos/demo/project/{path}").status_code == 404
    assert other.run not in [item["run"] for item in site.api(f"/tests/{other.test}")["items"]]


def test_stopping_the_server_ends_open_streams_cleanly(migrated_database, tmp_path, caplog):
    with ExitStack() as client:
        with filled_site(migrated_database, tmp_path, TINY) as site:
            site.http = client.enter_context(
                type(site.http)(base_url=site.url, trust_env=False, verify=False)
            )
            events = client.enter_context(site.updates("/"))
            next_with(events, "</main>")

        assert list(events) == []
    assert "graceful shutdown exceeded" not in caplog.text
