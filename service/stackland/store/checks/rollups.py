"""Each commit's checks in brief, and how long workflows take.

A result only marks its commit as stale. A job catches up two seconds later, or at once for early failures.
A reader that comes before it does the same sum for itself, as far as it can afford.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from stackland.core.checks.reports import WorkflowRun
from stackland.core.checks.results import CheckResult
from stackland.core.status.rollup import Brief, Rollup, Tally, roll_up
from stackland.store.db import changes
from stackland.store.db.database import Tx
from stackland.store.schema.site_tables import rollup_checks, rollups, spans
from stackland.store.schema.tables import check_results

_MOST_REDONE = 400  # results, by one reader
_SPANS_KEPT = 20
_LONGEST_SOURCE = 300  # an index has a limit
_TALLY, _BRIEFS = TypeAdapter(Tally), TypeAdapter(list[Brief])
_column = rollups.c


@dataclass(frozen=True, slots=True)
class Reading:
    tallies: Mapping[str, Tally]  # of every commit that was asked for
    checks: Mapping[str, Sequence[Brief]]  # of those that were stale; `briefs` has the others'


def mark_stale(tx: Tx, repo_id: int, added: Sequence[CheckResult]) -> None:
    counts, insert = Counter(result.sha for result in added), tx.upsert(rollups)
    again = {"stale": True, "version": _column.version + insert.excluded.version}
    tx.run(
        insert.on_conflict_do_update(index_elements=rollups.primary_key, set_=again),
        [{"repo_id": repo_id, "sha": sha, "version": count, "stale": True} for sha, count in counts.items()],
    )
    tx.changed.update(changes.commit(repo_id, sha) for sha in counts)


def stale(tx: Tx, repo_id: int, limit: int) -> dict[str, int]:
    """Commits, with their versions."""
    query = sa.select(_column.sha, _column.version).where(_column.repo_id == repo_id, _column.stale)
    return {row.sha: row.version for row in tx.run(query.limit(limit))}


def compute(tx: Tx, repo_id: int, shas: Collection[str], app_id: int) -> dict[str, Rollup]:
    # Without pydantic, which would take most of a page's time.
    log = check_results.c
    facts = log["sha", "job", "conclusion", "app_id", "suite_id", "run_id", "url", "at"]
    query = sa.select(*facts, log.workflow_run, log.read_afresh, log.received_at)
    found: dict[str, list[tuple[CheckResult, datetime]]] = {sha: [] for sha in shas}
    rows = tx.rows(query.where(log.repo_id == repo_id, log.sha.in_(shas)).order_by(log.sha, log.id))
    for sha, job, conclusion, app, suite, run, url, at, workflow, afresh, arrived in rows:
        whole = WorkflowRun(**workflow) if workflow else None
        result = CheckResult(sha, job, conclusion, app, suite, run, url, at, whole, read_afresh=afresh)
        found[sha].append((result, arrived))
    return {sha: roll_up(results, app_id) for sha, results in found.items()}


def save(tx: Tx, repo_id: int, sha: str, version: int, rollup: Rollup) -> None:
    """It stays stale if a result has come since `version`."""
    this = _column.repo_id == repo_id, _column.sha == sha
    learned = set(tx.run(sa.select(_column.learned).where(*this)).scalar() or ())
    record_spans(tx, repo_id, {name: took for name, took in rollup.spans.items() if name not in learned})
    values = {
        "stale": _column.version != version,
        "status": rollup.tally.status,
        "tally": _TALLY.dump_python(rollup.tally, mode="json"),
        "learned": sorted({*learned, *rollup.spans}),
    }
    tx.run(rollups.update().where(*this).values(values))
    insert = tx.upsert(rollup_checks).values(repo_id=repo_id, sha=sha, checks=rollup.checks)
    newer = {"checks": insert.excluded.checks}
    tx.run(insert.on_conflict_do_update(index_elements=rollup_checks.primary_key, set_=newer))
    tx.changed.add(changes.commit(repo_id, sha))


def read(tx: Tx, repo_id: int, shas: Sequence[str], app_id: int, *, exact: str | None = None) -> Reading:
    """The commits that matter most come first. `exact` is brought up to date whatever it costs."""
    query = sa.select(_column.sha, _column.stale, _column.version, _column.tally)
    rows = tx.rows(query.where(_column.repo_id == repo_id, _column.sha.in_(shas)))
    tallies = dict.fromkeys(shas, Tally())
    tallies |= {row.sha: _TALLY.validate_python(row.tally) for row in rows if row.tally}
    behind, room, redo = {row.sha: row.version for row in rows if row.stale}, _MOST_REDONE, []
    for sha in (sha for sha in tallies if sha in behind):
        if sha == exact or behind[sha] <= room:
            redo.append(sha)
            room -= behind[sha]
    redone = compute(tx, repo_id, redo, app_id) if redo else {}
    tallies |= {sha: rollup.tally for sha, rollup in redone.items()}
    return Reading(tallies, {sha: rollup.checks for sha, rollup in redone.items()})


def briefs(tx: Tx, repo_id: int, shas: Collection[str]) -> dict[str, Sequence[Brief]]:
    kept = rollup_checks.c
    query = sa.select(kept.sha, kept.checks)
    rows = tx.rows(query.where(kept.repo_id == repo_id, kept.sha.in_(shas)))
    return {sha: _BRIEFS.validate_python(checks) for sha, checks in rows}


def record_spans(tx: Tx, repo_id: int, took: Mapping[str, float]) -> None:
    took = {source: seconds for source, seconds in took.items() if len(source) <= _LONGEST_SOURCE}
    if not took:
        return
    known, insert = recorded_spans(tx, repo_id, took), tx.upsert(spans)
    rows = [
        {"repo_id": repo_id, "source": source, "seconds": [*known.get(source, ()), seconds][-_SPANS_KEPT:]}
        for source, seconds in took.items()
    ]
    newer = {"seconds": insert.excluded.seconds}
    tx.run(insert.on_conflict_do_update(index_elements=spans.primary_key, set_=newer), rows)


def recorded_spans(tx: Tx, repo_id: int, sources: Collection[str]) -> dict[str, list[float]]:
    rows = tx.run(spans.select().where(spans.c.repo_id == repo_id, spans.c.source.in_(list(sources))))
    return {row.source: row.seconds for row in rows}
