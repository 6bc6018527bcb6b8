"""A worker that stops at the worst moment, or loses its mirror then."""

import shutil
import threading
from contextlib import closing
from functools import partial

import pytest
from sqlalchemy.exc import DBAPIError

from stackland.clock import system_clock
from stackland.core.jobs import Job, JobKind
from stackland.github.repository import RepoClient
from stackland.store.db.database import Database
from stackland.store.jobs import jobs
from stackland.store.schema import tables
from stackland_workers.repos.git import RepoGit
from stackland_workers.trunk import lander
from tests.support.servers import fresh_database

A = {"a.py": "a = 1\n"}


class Stall:
    """Holds up the first call of a method that `when` picks, as SIGSTOP would."""

    def __init__(self, world, monkeypatch, method, when=lambda *_, **__: True, *, after=False):
        self._world, self._reached, self._resumed = world, threading.Event(), threading.Event()
        real = getattr(RepoClient, method)

        def stalling(*args, **options):
            if self._reached.is_set() or not when(*args[1:], **options):
                return real(*args, **options)
            self._thread = threading.current_thread()
            result = real(*args, **options) if after else None
            self._reached.set()
            self._resumed.wait(60)
            return result if after else real(*args, **options)

        monkeypatch.setattr(RepoClient, method, stalling)

    def outlast_the_lease(self):
        assert self._reached.wait(60)
        self._world.clock.advance(seconds=31)
        # Its process lives on and would renew the lease, which a stopped one cannot.
        with self._world.runtime.database.write() as tx:
            sending = tables.jobs.update().where(tables.jobs.c.kind == JobKind.OUTBOX)
            tx.run(sending.values(lease=None, lease_until=None, due_at=tx.now))
        self._world.settle()

    def resume(self):
        self._resumed.set()
        self._thread.join(60)
        self._world.settle()


@pytest.mark.also_scaled
@pytest.mark.live
def test_a_comment_posted_by_a_worker_that_was_replaced_is_deleted(world, monkeypatch):
    pull = world.open_pull(A)
    world.settle()
    stall = Stall(world, monkeypatch, "post_comment", lambda _, body: "### Commands" in body)
    pull.comment("@bot help")
    stall.outlast_the_lease()
    assert len(pull.replies()) == 1

    stall.resume()

    assert len(pull.replies()) == 1
    assert [call.method for call in world.calls_by_bot() if "/issues/comments/" in call.path][-1] == "DELETE"


@pytest.mark.live
def test_a_worker_that_stalls_after_its_look_up_does_not_post(world, monkeypatch):
    pull = world.open_pull(A)
    world.advance(minutes=1)
    stall = Stall(world, monkeypatch, "find_own_comment", after=True)
    world.sandbox.faults.spared = {"author"}
    world.sandbox.faults.fail("POST", r"/issues/\d+/comments$")
    pull.comment("@bot help")
    world.settle()
    world.clock.advance(seconds=3)
    stall.outlast_the_lease()

    stall.resume()

    assert len(pull.replies()) == 1
    assert not [call for call in world.calls_by_bot() if call.method == "DELETE"]


@pytest.mark.also_scaled
@pytest.mark.live
def test_a_label_added_by_a_worker_that_was_replaced_is_put_right(world, monkeypatch):
    pull = world.ready_pull(A, green=False)
    running = pull.check(conclusion=None)
    world.settle()
    stall = Stall(world, monkeypatch, "set_label", lambda _, name, present: name == "merging")
    pull.comment("@bot merge")
    stall.outlast_the_lease()
    world.finish(running)
    world.settle()
    assert pull.labels == {"Merged"}

    stall.resume()

    assert pull.labels == {"Merged"}


@pytest.mark.live
def test_a_mirror_deleted_while_a_doubtful_push_is_looked_into_hides_no_landing(world, monkeypatch):
    pull = world.ready_pull(A)
    world.settle()
    world.sandbox.webhooks.drop("push")
    world.sandbox.faults.fail_pushes(after_acting=True)
    trunk, push, deleted = world.main(), lander.push, []

    def fetch_and_lose(git, refs):
        found = RepoGit.fetch(git, refs)
        if world.main() != trunk and not deleted:
            shutil.rmtree(git.mirror.path)
            deleted.append(True)
        return found

    def push_with_such_fetches(workspace, candidate, *, resumed):
        workspace.git.fetch = partial(fetch_and_lose, workspace.git)
        return push(workspace, candidate, resumed=resumed)

    monkeypatch.setattr(lander, "push", push_with_such_fetches)
    pull.merge()
    world.advance(seconds=5)

    assert deleted
    assert (len(pull.landings()), pull.labels, pull.state) == (1, {"Merged"}, "closed")


def test_a_lease_is_renewed_while_others_wait_to_write(postgres, clock):
    with closing(Database(fresh_database(postgres), clock)) as database:
        database.migrate()
        with database.write() as tx:
            for kind in (JobKind.LAND, JobKind.OUTBOX):
                jobs.schedule(tx, Job(kind))
            leases = [jobs.claim(tx, job) for job in jobs.ready(tx)]
        clock.advance(seconds=31)

        with database.write() as slow:
            jobs.schedule(slow, Job(JobKind.OUTBOX))
            with database.write(exclusive=False) as tx:
                jobs.renew(tx, leases)

        with database.read() as tx:
            assert jobs.ready(tx) == [Job(JobKind.OUTBOX)]


def test_a_process_that_stalls_in_a_transaction_does_not_stop_the_others(postgres):
    url = fresh_database(postgres)
    with closing(Database(url, system_clock)) as stalled, closing(Database(url, system_clock)) as other:
        stalled.migrate()
        stalled.end_stalled_transactions(0.5)

        def write_while_the_other_does():
            with stalled.write() as tx:
                jobs.schedule(tx, Job(JobKind.RESYNC))
                with other.write() as second:
                    jobs.schedule(second, Job(JobKind.INGEST))

        with pytest.raises(DBAPIError):
            write_while_the_other_does()

        with other.read() as tx:
            assert jobs.ready(tx) == [Job(JobKind.INGEST)]
