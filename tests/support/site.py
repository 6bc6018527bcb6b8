"""The status site alone, on a database that the benchmark's generator has filled. It has no workers."""

import shutil
import socket
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx

from bench.site_data import APP_ID, Sample, Size, addresses, populate
from stackland.settings import Settings
from stackland.store.db.database import Database
from stackland.web.app import create_app
from tests.support.bot import serving

SIZE = Size(pulls=120, results=500, jobs=16, commits=12, waiting=2, stack=3, tests=60, log_lines=2500)
NOON = datetime(2030, 6, 15, 12, tzinfo=UTC)
SETTINGS = Settings(webhook_secret="unused", app_id=APP_ID, private_key="unused", _env_file=None)


@dataclass
class Site:
    database: Database
    sample: Sample
    url: str
    http: httpx.Client

    @property
    def pages(self):
        return {name: path for name, path in addresses(self.sample).items() if not name.startswith("API")}

    def page(self, path=""):
        return self.http.get(f"/{self.sample.name}{path}").raise_for_status().text

    def api(self, path="", **params):
        address = f"/api/v1/repos/{self.sample.name}{path}"
        return self.http.get(address, params=params).raise_for_status().json()

    @contextmanager
    def updates(self, path):
        """Gives each event of a page's stream as one text."""

        def events(response):
            lines = []
            for line in response.iter_lines():
                lines.append(line)
                if not line:
                    yield "\n".join(lines)
                    lines = []

        with self.http.stream("GET", path, headers={"Accept": "text/event-stream"}) as response:
            yield events(response.raise_for_status())


@contextmanager
def serve(database, sample, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            httpx.Client(base_url=url, trust_env=False, verify=False, timeout=45) as http,
            serving(create_app(SETTINGS, database), listener),
        ):
            yield Site(database, sample, url, http)


@contextmanager
def filled_site(migrated_database, folder, size=SIZE):
    path = shutil.copy(migrated_database, folder)
    with (
        closing(Database(f"sqlite:///{path}", lambda: NOON)) as database,
        serve(database, populate(database, size)) as site,
    ):
        yield site
