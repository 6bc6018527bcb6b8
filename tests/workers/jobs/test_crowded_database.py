"""A worker keeps its leases while its writers wait for their turn."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from stackland.clock import system_clock
from stackland.core.jobs import Job, JobKind
from stackland.store.db.database import Database
from stackland.store.jobs import jobs
from stackland_workers.app import worker
from stackland_workers.app.registry import JOBS, JobSpec
from stackland_workers.jobs.queues import SLOW
from tests.support.servers import fresh_database


def test_writers_that_wait_leave_connections_for_readers_and_renewals(postgres):
    crowd = 40  # more than the pool has connections
    arrived = threading.Barrier(crowd + 1)
    with closing(Database(fresh_database(postgres), system_clock)) as database:
        database.migrate()

        def write(subject):
            arrived.wait()
            with database.write() as tx:
                jobs.schedule(tx, Job(JobKind.RESYNC, subject))

        with ThreadPoolExecutor(crowd) as pool, database.write():
            pool.map(write, range(crowd))
            arrived.wait()
            with database.write(exclusive=False):
                assert database.engine.pool.checkedout() == 2

        with database.read() as tx:
            assert len(jobs.ready(tx)) == crowd


@pytest.mark.live
def test_leases_are_renewed_while_the_sweep_is_held_up(world, monkeypatch):
    held_up, renewed, over = threading.Event(), threading.Event(), threading.Event()

    def sweep(_):
        held_up.set()
        over.wait(30)

    world.stop_bot()
    world.start_bot(lease_seconds=1)
    monkeypatch.setitem(JOBS, JobKind.PRUNE, JobSpec(lambda _: over.wait(30) and None, SLOW))
    monkeypatch.setattr(worker.Worker, "sweep", sweep)
    try:
        assert held_up.wait(20)
        monkeypatch.setattr(jobs, "renew", lambda *_: renewed.set())
        with world.runtime.database.write() as tx:
            jobs.schedule(tx, Job(JobKind.PRUNE))
        assert renewed.wait(20)
    finally:
        over.set()
