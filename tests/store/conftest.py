from contextlib import closing

import pytest

from stackland.core.repos.pulls import RepoFacts
from stackland.store.db.database import Database
from stackland.store.repos import repos


@pytest.fixture
def database(database_url, clock):
    with closing(Database(database_url, clock)) as database:
        database.migrate()
        yield database


@pytest.fixture
def repo(database):
    with database.write() as tx:
        return repos.add(tx, RepoFacts(2**33, "demo/project", 2**34, False, "main"))
