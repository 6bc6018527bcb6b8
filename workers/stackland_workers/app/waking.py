"""Sends the message that tells a worker or a runner of a job."""

import time

from celery import Celery

from stackland.core.jobs import Job, JobKind
from stackland_workers.app.registry import JOBS
from stackland_workers.jobs import queues

_REST_SECONDS = 2


class Waker:
    """After a failure it leaves the broker alone for a while, so that callers do not each wait for it."""

    def __init__(self, celery: Celery) -> None:
        self._celery = celery
        self._rests_until = 0.0

    def __call__(self, job: Job) -> None:
        if (began := time.monotonic()) < self._rests_until:
            return  # the sweeper sends it
        try:
            wake(self._celery, job)
        except Exception:
            now = time.monotonic()
            self._rests_until = now + max(_REST_SECONDS, 10 * (now - began))
            raise


def wake(celery: Celery, job: Job) -> None:
    if job.kind is JobKind.SHARD:
        queues.hand_over(celery, job.scope, job.subject)
    else:
        celery.send_task(queues.TASK, (job.kind.value, job.subject, job.scope), queue=JOBS[job.kind].queue)
