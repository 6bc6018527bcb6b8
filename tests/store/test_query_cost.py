"""What a landing asks about one request costs the same however many others wait."""

from contextlib import closing
from datetime import timedelta

import pytest

from stackland.core.commands.model import Merge
from stackland.core.merge.requests import Stop
from stackland.core.repos.pulls import Medium, Post, RepoFacts
from stackland.store.db.database import Database
from stackland.store.merge import requests
from stackland.store.repos import repos

QUESTIONS = {
    "of a pull request": lambda tx: requests.active(tx, 1, [1]),
    "stopping": lambda tx: requests.stopping(tx, 1),
    "next due": lambda tx: requests.next_due(tx, 1, "main"),
    "due": lambda tx: requests.take_due(tx, 1, "main"),
}


@pytest.fixture
def tx(tmp_path, clock):
    with closing(Database(f"sqlite:///{tmp_path / 'test.db'}", clock)) as database:
        database.migrate()
        with database.write() as tx:
            repos.add(tx, RepoFacts(1, "demo/project", 1, False, "main"))
            yield tx


def waiting(tx, number):
    post, later = Post(Medium.COMMENT, number, "", number, "ann", "", "", tx.now), tx.now + timedelta(hours=1)
    request = requests.create(tx, 1, "main", post, ghstack_folder=None, command=Merge(), deadline=later)
    requests.wait(tx, requests.take(tx, request.id), (), later)
    return request


def steps(tx, ask):
    taken, sqlite = [], tx.connection.connection.driver_connection
    sqlite.set_progress_handler(lambda: taken.append(None), 1)
    assert ask(tx)
    sqlite.set_progress_handler(None, 1)
    return len(taken)


def test_other_waiting_requests_are_not_read(tx):
    first, costs = waiting(tx, 1), []
    for others in ((), range(2, 4), range(4, 50)):  # the first round prepares the statements
        for number in others:
            waiting(tx, number)
        requests.ask_to_stop(tx, 1, first, Stop("ann"))
        costs.append({name: steps(tx, ask) for name, ask in QUESTIONS.items()})

    assert costs[2] == costs[1]
