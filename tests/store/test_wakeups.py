"""Which jobs each event wakes, and how many seconds later."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from stackland.core.commands.model import Merge
from stackland.core.config.features import Features
from stackland.core.repos.pulls import Medium, Post, PullSummary
from stackland.core.suites.runs import RunState, SuiteRun
from stackland.store.jobs import events, jobs
from stackland.store.jobs.wakeups import emit
from stackland.store.merge import requests
from stackland.store.schema import tables

THEN = datetime(2025, 1, 1, tzinfo=UTC)
PULL = PullSummary(7, "Title", "ann", "a" * 40, THEN, "gh/ann/1/head", labels=("ciflow/trunk",))
EVALUATION = {"land main": 0}


def table(plain, request_id, now):
    """The repository has one request, which waits to land #7 on main."""
    plain = replace(plain, config_stale=False)
    repo = replace(plain, suite_names=["gpu"], features=Features(("main",), labelling=True))
    about_the_pull = {"suites gh/ann": 0, "tags 7": 0}
    run = SuiteRun("", "", 7, id=5, repo_id=repo.id, suite=None, digest="", created_at=now, waiting_since=now)
    passed = replace(run, state=RunState.PASSED, started_at=now, ended_at=now)
    adopted = {"trunk": 0, "resync": 0, "commands": 0, "marks": 0, "outbox": 0, **EVALUATION}
    return [
        (events.DeliveriesStored(timedelta(seconds=2)), {"ingest": 2}),
        (events.WriteStored(1), {"outbox": 0}),
        (events.InstallationsChanged(), {"installations": 0}),
        (events.RepoAdopted(repo.id, 1, is_new=False), adopted),
        (events.RepoAdopted(repo.id, 1, is_new=True), {**adopted, "take-in": 0}),
        (events.WorkerStarted(repo.id), EVALUATION),
        (events.CommandArrived(repo.id), {"commands": 0}),
        (events.WebhooksDisagreed(repo.id), {"resync": 0, "marks": 0}),
        (events.CiIssueChanged(repo.id), {"marks": 0}),
        (events.BranchPushed(repo, "main"), EVALUATION),
        (events.BranchPushed(repo, "gh/ann/1/orig"), {"suites gh/ann": 0}),
        (events.BranchPushed(plain, "gh/ann/1/orig"), {}),
        (events.TrunkMoved(repo.id), {"trunk": 0}),
        (events.TrunkMovedUnheard(repo.id), {"trunk": 0, **EVALUATION}),
        (events.TrunkMovedUnderRequests(repo.id, [request_id]), EVALUATION),
        (events.TrunkIndexed(repo.id), {"viable": 0}),
        (events.TrunkCheckEnded(repo.id), {"viable": 15}),
        (events.Landed(repo.id, [7], on_default_branch=True), {"trunk": 0, **EVALUATION}),
        (events.Landed(repo.id, [8], on_default_branch=True), {"trunk": 0}),
        (events.Landed(repo.id, [8], on_default_branch=False), EVALUATION),
        (events.Reverted(repo.id), EVALUATION),
        (events.PullChanged(repo, PULL, False, False), {}),
        (events.PullChanged(repo, PULL, False, True), {"summary 7": 3, **about_the_pull, **EVALUATION}),
        (
            events.PullChanged(repo, PULL, True, False),
            {"summary 7": 3, "config-check 7": 0, **about_the_pull},
        ),
        (events.PullResynced(repo, PULL, False, False), {}),
        (events.PullResynced(repo, PULL, False, True), {"labels 7": 0, **about_the_pull}),
        (events.PullResynced(repo, PULL, True, False), {"summary 7": 0, "config-check 7": 0, **EVALUATION}),
        (events.PullSubmitted(repo, PULL), {"suites gh/ann": 0}),
        (events.PullClosed(repo.id, [7]), {}),
        (events.LabelInputsChanged(repo, 7), {"labels 7": 0}),
        (events.LabelInputsChanged(plain, 7), {}),
        (events.TagsPushed(repo.id, [7]), EVALUATION),
        (events.ResultsStored(repo.id, failed=False), {"rollups": 2}),
        (events.ResultsStored(repo.id, failed=True), {"rollups": 0}),
        (events.ChecksChanged(repo.id, [7, 8]), {"summary 7": 3, "summary 8": 3}),
        (events.ChecksChanged(repo.id, [7], urgent=True), {"summary 7": 0}),
        (events.ResultsStored(repo.id, failed=True, red_checks=600), {"rollups": 60}),
        (events.ChecksChanged(repo.id, [7], urgent=True, red_checks=9), {"summary 7": 0}),
        (events.ChecksChanged(repo.id, [7], urgent=True, red_checks=600), {"summary 7": 60}),
        (events.StackChanged(repo.id, range(1, 21)), {f"summary {n}": 20 for n in range(1, 21)}),
        (events.SummariesOutdated(repo.id, [7]), {"summary 7": 0}),
        (events.SummariesAsked(repo.id, [7]), {"summary 7": 0}),
        (events.StackChanged(repo.id, [7]), {"summary 7": 3}),
        (events.FreezeChanged(repo.id, [8]), {"summary 8": 0, **EVALUATION}),
        (events.RequestCreated(repo.id, "release"), {"land release": 0}),
        (events.RequestWaits(repo, PULL), {"tags 7": 0}),
        (events.RequestWaits(repo, replace(PULL, labels=())), {}),
        (events.GatesChanged(repo.id, [request_id]), EVALUATION),
        (events.StopAsked(repo.id, [request_id]), EVALUATION),
        (events.CancelRead(repo.id, [7]), EVALUATION),
        (events.OperationCreated(repo.id, 7, None, now + timedelta(seconds=9)), {"errands 7": 9}),
        (events.OperationCreated(repo.id, 7, "release", now), {"land release": 0}),
        (events.QueueChanged(repo.id, "release"), {"land release": 0}),
        (events.LeftQueue(repo.id, [request_id]), EVALUATION),
        (events.CandidatesChanged(repo.id, [4]), {"candidate 4": 0}),
        (events.CandidatesChanged(repo.id, [4], urgent=False), {"candidate 4": 3}),
        (events.SuiteAsked(plain, PULL), {"suites gh/ann": 0}),
        (events.SuiteHeld(repo, PULL), {"suites gh/ann": 0}),
        (events.SuiteWorkAdded(), {"dispatch": 0}),
        (events.SuiteRunChanged(run, run), {"summary 7": 3}),
        (events.SuiteRunChanged(run, passed), {"summary 7": 0, **EVALUATION}),
        (events.SuiteRunChanged(run, replace(passed, candidate=4)), {"candidate 4": 0}),
        (events.SuiteRunEnded(passed), {"dispatch": 0, "durations 5": 0}),
        (events.SuiteRunEnded(replace(passed, started_at=None)), {}),
        (events.RunnersChanged(), {"dispatch": 0}),
        (events.ShardAssigned(3, "box"), {}),
    ]


@pytest.fixture
def rows(database, repo):
    with database.write() as tx:
        post = Post(Medium.COMMENT, 1, "", 7, "ann", "", "", tx.now)
        request = requests.create(
            tx, repo.id, "main", post, ghstack_folder=None, command=Merge(), deadline=tx.now
        )
        return table(repo, request.id, tx.now)


def woken_by(database, event):
    with database.write() as tx:
        tx.run(tables.jobs.delete())
        emit(tx, event)
        due = tx.rows(tables.jobs.select())
    return {f"{job.kind} {job.scope}".strip(): round((job.due_at - tx.now).total_seconds()) for job in due}


def test_each_event_wakes_its_jobs(database, rows):

    for event, expected in rows:
        assert woken_by(database, event) == expected, event


def test_the_table_above_has_every_event(rows):
    kinds = {kind for name, kind in vars(events).items() if isinstance(kind, type) and name[0] != "_"}

    assert {type(event) for event, _ in rows} == {
        kind for kind in kinds if issubclass(kind, events.Event)
    } - {events.Event}


def test_an_event_that_is_repeated_in_a_transaction_wakes_once(database):
    woken, statements = [], []
    database.wake = woken.append
    with database.write() as tx:
        emit(tx, events.ResultsStored(1, failed=False))
        sa.event.listen(tx.connection, "before_execute", lambda *call: statements.append(call))
        for failed in (False, True, True, False):
            emit(tx, events.ResultsStored(1, failed))

        assert len(statements) == 1
    with database.read() as tx:
        assert woken == jobs.ready(tx) != []
