"""Runs of suites, with their shards, failures and tests."""

from collections.abc import Sequence
from datetime import datetime

from fastapi import HTTPException
from pydantic import BaseModel, Field

from stackland.core.suites.findings import reproduction, worst_first
from stackland.core.suites.proof import ABSENT, PASSED, UNKNOWN, Proof, Side
from stackland.core.suites.runs import RunState, SuiteRun
from stackland.core.triage.verdicts import Category
from stackland.store.db import changes
from stackland.store.status import listings
from stackland.store.suites import known_tests, results, shards, suite_runs
from stackland.store.suites.shards import Shard, ShardState
from stackland.web.views.scope import LARGEST_ID, Paged, Paging, Scope

_MOST_FAILURES = 50


class RunBrief(BaseModel):
    id: int
    suite: str
    sha: str
    pull: int | None = Field(description="Null for the trunk, and for a candidate")
    candidate: int | None = Field(description="Of the merge queue")
    searching: bool = Field(description="It runs only a candidate's failed tests, to find the culprit")
    title: str | None = Field(description="Of the pull request")
    state: RunState
    failing: bool = Field(description="A failure has been proved new, though the run may go on")
    note: str = Field(description="Markdown: what it waits for, or why it ended without a verdict")
    gpus: int = Field(description="For each shard")
    on_cpu: bool
    reused_from: int | None = Field(description="The run that passed on the same tree")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class ShardView(BaseModel):
    id: int
    run: int
    side: Side = Field(description="`base` runs failed tests again on the merge base")
    runner: str
    gpus: tuple[int, ...]
    state: ShardState
    note: str
    log_lines: int
    created_at: datetime
    first_test_at: datetime | None
    ended_at: datetime | None


class TestFailure(BaseModel):
    test: str
    key: str = Field(description="Names the test's history")
    outcome: str
    error: str
    detail: str
    category: Category | None = Field(description="Null while it is being run again")
    why: str = Field(description="Markdown")
    on_head: list[str] = Field(description="Each attempt with the change: passed, failed, absent or unknown")
    on_base: list[str]
    reproduce: str = Field(description="A shell command")
    shard: int
    log_line: int | None


class RunView(RunBrief):
    shards: list[ShardView]
    counts: dict[str, int] = Field(description="Tests, by outcome")
    failure_count: int
    failures: list[TestFailure] = Field(description=f"Of the first {_MOST_FAILURES}, new ones first")


class TestResultView(BaseModel):
    test: str
    key: str
    outcome: str
    seconds: float
    shard: int | None


def find_run(scope: Scope, run_id: int) -> SuiteRun:
    run = suite_runs.get(scope.tx, run_id) if 0 < run_id <= LARGEST_ID else None
    if run is None or run.repo_id != scope.repo.id:
        raise HTTPException(404, "This repository has no such run or shard")
    return run


def find_shard(scope: Scope, shard_id: int) -> tuple[Shard, SuiteRun]:
    found = shards.by_ids(scope.tx, [shard_id] if 0 < shard_id <= LARGEST_ID else [])
    run = find_run(scope, found[0].run_id if found else 0)
    return found[0], run


def run_view(scope: Scope, run_id: int) -> RunView:
    tx, run = scope.tx, find_run(scope, run_id)
    proofs = results.proofs_by_run(tx, [run.id], _MOST_FAILURES)[run.id]
    return RunView(
        **dict(run_briefs(scope, [run])[0]),
        shards=shard_views(scope, [run]),
        counts=results.counts(tx, run.reused_from or run.id),
        failure_count=results.count_failures(tx, run.id),
        failures=[failure_view(run, proof) for proof in worst_first(proofs)],
    )


def run_tests(scope: Scope, run_id: int, search: str, paging: Paging) -> Paged[TestResultView]:
    run = find_run(scope, run_id)
    found, more = paging.cut(known_tests.of_run(scope.tx, run.reused_from or run.id, search, *paging.window))
    items = [
        TestResultView(
            test=one.test,
            key=results.key_of(one.test),
            outcome=one.outcome,
            seconds=one.seconds,
            shard=one.shard_id,
        )
        for one in found
    ]
    return Paged(items=items, page=paging.page, next_page=more)


def run_briefs(scope: Scope, runs: Sequence[SuiteRun]) -> list[RunBrief]:
    titles = listings.titles(scope.tx, scope.repo.id, {run.pull for run in runs if run.pull})
    return [run_brief(run, titles.get(run.pull or 0)) for run in runs]


def run_brief(run: SuiteRun, title: str | None) -> RunBrief:
    return RunBrief(
        id=run.id,
        suite=run.suite.name,
        sha=run.sha,
        pull=run.pull,
        candidate=run.candidate,
        searching=bool(run.only),
        title=title,
        state=run.state,
        failing=run.failed_at is not None,
        note=run.note,
        gpus=run.suite.scheduling.gpus,
        on_cpu=bool(run.on_cpu),
        reused_from=run.reused_from,
        created_at=run.created_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
    )


def shard_views(scope: Scope, runs: Sequence[SuiteRun]) -> list[ShardView]:
    found = shards.of_runs(scope.tx, [run.id for run in runs])
    scope.topics.update(changes.run(run.id) for run in runs)
    scope.topics.update(changes.shard(shard.id) for shard in found)
    return [shard_view(shard) for shard in found]


def shard_view(shard: Shard) -> ShardView:
    return ShardView(
        id=shard.id,
        run=shard.run_id,
        side=shard.side,
        runner=shard.runner,
        gpus=shard.gpus,
        state=shard.state,
        note=shard.note,
        log_lines=shard.log_lines,
        created_at=shard.created_at,
        first_test_at=shard.first_test_at,
        ended_at=shard.ended_at,
    )


def failure_view(run: SuiteRun, proof: Proof) -> TestFailure:
    def words(samples: Sequence[str]) -> list[str]:
        return [sample if sample in (PASSED, ABSENT, UNKNOWN) else "failed" for sample in samples]

    result, ruling = proof.result, proof.ruling
    return TestFailure(
        test=result.test,
        key=results.key_of(result.test),
        outcome=result.outcome,
        error=result.error,
        detail=result.detail,
        category=ruling.category if ruling else None,
        why=ruling.why if ruling else "",
        on_head=["failed", *words(proof.head)],
        on_base=words(proof.base),
        reproduce=reproduction(run.suite, proof),
        shard=proof.shard,
        log_line=result.log_line,
    )
