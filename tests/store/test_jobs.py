from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from stackland.core.jobs import Job, JobKind
from stackland.store.jobs import jobs

JOB = Job(JobKind.LAND, 2**33, "main")


def claim(database):
    with database.write() as tx:
        return jobs.claim(tx, JOB)


def test_only_one_of_many_workers_gets_the_lease(database):
    with database.write() as tx:
        jobs.schedule(tx, JOB)

    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(claim, [database] * 6))

    assert sum(lease is not None for lease in leases) == 1


def test_a_wake_up_for_a_job_that_is_not_due_does_nothing(database, clock):
    assert claim(database) is None
    with database.write() as tx:
        jobs.schedule(tx, JOB, tx.now + timedelta(seconds=10))
        jobs.schedule(tx, JOB, tx.now + timedelta(seconds=99))
    assert claim(database) is None

    clock.advance(seconds=10)

    assert claim(database) is not None


def test_a_job_that_is_woken_while_it_runs_runs_again(database):
    with database.write() as tx:
        jobs.schedule(tx, JOB)
        lease = jobs.claim(tx, JOB)
        jobs.schedule(tx, JOB)
        assert jobs.ready(tx) == []

    with database.write() as tx:
        jobs.release(tx, lease, tx.now + timedelta(hours=1))
        assert tx.to_wake == {JOB}
        jobs.release(tx, jobs.claim(tx, JOB), None)
        assert jobs.busy(tx) == 0


def test_a_lapsed_lease_goes_to_another_worker_and_its_holder_is_shut_out(database, clock):
    with database.write() as tx:
        jobs.schedule(tx, JOB)
    old = claim(database)
    clock.advance(seconds=20)
    with database.write() as tx:
        jobs.renew(tx, [old])
    clock.advance(seconds=20)
    assert claim(database) is None

    clock.advance(seconds=10)
    new = claim(database)

    with database.write() as tx:
        jobs.release(tx, old, None)
        assert (jobs.holds(tx, old), jobs.holds(tx, new)) == (False, True)
