"""Deletes what is older than the settings keep, once a day."""

import logging
import time
from datetime import datetime, timedelta

from stackland.store import retention
from stackland.store.db import counters
from stackland.store.retention import Period, Rule
from stackland_workers.jobs.context import JobContext

log = logging.getLogger(__name__)

_EVERY = timedelta(days=1)


def prune(job: JobContext) -> datetime | None:
    settings = job.settings
    days: dict[Period, int] = {
        "deliveries": settings.keep_deliveries_days,
        "logs": min(settings.keep_logs_days, settings.keep_results_days),  # a run takes its logs with it
        "results": settings.keep_results_days,
        "history": settings.keep_history_days,
    }
    for rule in retention.RULES:
        if deleted := _apply(job, rule, job.now() - timedelta(days=days[rule.period])):
            log.info("Pruned %d rows of or under %s", deleted, rule.table.name)
    return job.now() if job.stopping else job.now() + _EVERY


def _apply(job: JobContext, rule: Rule, before: datetime) -> int:
    deleted, last = 0, None
    while not job.stopping:
        with job.read() as tx:
            keys = retention.find(tx, rule, before, last)
        if not keys:
            break
        done, last = False, keys[-1]
        while not done and not job.stopping:
            began = time.monotonic()
            with job.write() as tx:
                table, count, done = retention.delete_some(tx, rule, before, keys)
                if count:
                    counters.add(tx, counters.PRUNED.of(table, count))
            deleted += count
            # Other writers get at least half of the time.
            job.runtime.stopping.wait(time.monotonic() - began)
    return deleted
