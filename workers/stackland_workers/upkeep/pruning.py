"""Deletes what is older than the settings keep, once a day."""

import logging
import time
from datetime import datetime, timedelta

from stackland.store import retention
from stackland.store.db import counters
from stackland.store.retention import Period, Rule
from stackland_workers.jobs.context import JobContext

log = logging.getLogger(__name__)

FIRST_AFTER = timedelta(hours=1)
_EVERY = timedelta(days=1)


def prune(run: JobContext) -> datetime | None:
    settings = run.runtime.settings
    days: dict[Period, int] = {
        "deliveries": settings.keep_deliveries_days,
        "logs": min(settings.keep_logs_days, settings.keep_results_days),  # a run takes its logs with it
        "results": settings.keep_results_days,
        "history": settings.keep_history_days,
    }
    for rule in retention.RULES:
        if deleted := _apply(run, rule, run.now() - timedelta(days=days[rule.period])):
            log.info("Pruned %d rows of or under %s", deleted, rule.table.name)
    return run.now() if run.stopping else run.now() + _EVERY


def _apply(run: JobContext, rule: Rule, before: datetime) -> int:
    deleted, last = 0, None
    while not run.stopping:
        with run.read() as tx:
            keys = retention.find(tx, rule, before, last)
        if not keys:
            break
        done, last = False, keys[-1]
        while not done and not run.stopping:
            began = time.monotonic()
            with run.write() as tx:
                table, count, done = retention.delete_some(tx, rule, before, keys)
                if count:
                    counters.add(tx, counters.PRUNED.of(table, count))
            deleted += count
            # Other writers get at least half of the time.
            run.runtime.stopping.wait(time.monotonic() - began)
    return deleted
