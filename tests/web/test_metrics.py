from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from stackland.process import listen
from stackland.store.db.database import Database
from stackland.web.app import create_app
from tests.support.bot import serving, wait_until
from tests.support.suites import Puppet


def samples(text):
    return {
        (sample.name.removeprefix("stackland_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.parametrize("set_up", ["scaled"], indirect=True)
def test_every_web_process_tells_the_same_story_and_names_no_repository(world):
    Puppet(world, gpus=2)
    pull = world.waiting_pull()
    world.clock.advance(seconds=20)
    world.sandbox.faults.fail("POST", "/issues/.*/labels", times=1000)
    world.sandbox.faults.fail("GET", "/pulls$", times=1000)
    world.finish(pull.running)
    world.settle()
    world.advance(seconds=35)
    world.advance(seconds=5)
    url = world.sandbox.info["service_url"] + "/webhook"
    assert httpx.post(url, content=b"{}", trust_env=False, verify=False).status_code == 401
    wait_until(lambda: "stackland_github_calls_left{" in world.page("/metrics").text, "the worker's report")
    settings = world.runtime.settings
    world.stop_bot()

    with (
        closing(Database(settings.database, world.clock)) as database,
        listen(settings) as listener,
        serving(create_app(settings, database), listener),
    ):
        text = world.page("/metrics").text
        assert world.page("/readyz").status_code == 200
        with database.write() as tx:
            tx.run(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        assert world.page("/readyz").json() == {"status": "the database's schema is another release's"}

    found = samples(text)
    stored = sum(hook.status == 202 for hook in world.sandbox.webhooks.log)
    assert (found["webhooks_total", "202"], found["webhooks_total", "401"]) == (stored, 1)
    assert found[("webhook_seconds_count",)] == stored + 1
    assert (found[("landings_total",)], found["requests", "landed"], found["requests", "waiting"]) == (
        1,
        1,
        0,
    )
    assert (found["time_to_land_seconds_bucket", "15.0"], found["time_to_land_seconds_bucket", "60.0"]) == (
        0,
        1,
    )
    assert found["backlog", "outbox"] > 0
    assert found["backlog_age_seconds", "outbox"] == pytest.approx(40, abs=1)
    assert (found["jobs_failing", "resync"], found["jobs_failing", "land"]) == (1, 0)
    assert found["job_failures_total", "resync"] > 0
    assert (found["runners", "offline"], found["runners", "online"]) == (1, 0)
    (left,) = [value for key, value in found.items() if key[0] == "github_calls_left" and "core" in key]
    assert 0 < left < 5000
    assert "demo" not in text
