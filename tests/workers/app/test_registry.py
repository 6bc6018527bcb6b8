from stackland.core.jobs import JobKind
from stackland_workers.app.registry import JOBS
from stackland_workers.jobs.queues import THREADS


def test_every_stored_kind_of_job_is_declared_on_a_queue_that_has_workers():
    assert JOBS.keys() == set(JobKind) - {JobKind.SHARD}
    assert {spec.queue for spec in JOBS.values()} == THREADS.keys()
