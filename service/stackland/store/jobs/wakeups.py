"""The table of which jobs each event wakes. They are due when the event's own transaction commits."""

import re
from collections.abc import Iterable
from datetime import timedelta

from stackland.core.jobs import Job, JobKind
from stackland.core.labels.labelling import is_ciflow
from stackland.core.repos.pulls import PullSummary
from stackland.core.stacks.kinds import kind_of
from stackland.core.suites.runs import RunState
from stackland.store.db.database import Tx
from stackland.store.jobs import events, jobs, waiters
from stackland.store.repos import pulls, tags
from stackland.store.repos.repos import StoredRepo

_NOW = timedelta()
# Results come in bursts, and a job need not look at each.
_GATHERING = timedelta(seconds=3)
_GATHERING_FOR_ROLLUPS = timedelta(seconds=2)
_GATHERING_ON_TRUNK = timedelta(seconds=15)
_ORIG = re.compile(r"((gh/[^/]+)/[0-9]+)/orig")


def emit(tx: Tx, event: events.Event) -> None:
    match event:
        # The service and its repositories
        case events.DeliveriesStored(read_after):
            _wake(tx, JobKind.INGEST, after=read_after)
        case events.WriteStored(installation_id):
            _wake(tx, JobKind.OUTBOX, installation_id)
        case events.InstallationsChanged():
            _wake(tx, JobKind.INSTALLATIONS)
        case events.RepoAdopted(repo_id, installation_id, is_new):
            for kind in (JobKind.TRUNK, JobKind.RESYNC, JobKind.COMMANDS, JobKind.CI_ISSUES):
                _wake(tx, kind, repo_id)
            if is_new:
                _wake(tx, JobKind.BACKFILL, repo_id)
            _wake(tx, JobKind.OUTBOX, installation_id)
            waiters.wake_all_requests(tx, repo_id)
            waiters.wake_operations(tx, repo_id)
        case events.CommandArrived(repo_id):
            _wake(tx, JobKind.COMMANDS, repo_id)
        case events.WebhooksDisagreed(repo_id):  # these find what GitHub has
            _wake(tx, JobKind.RESYNC, repo_id)
            _wake(tx, JobKind.CI_ISSUES, repo_id)
        case events.CiIssueChanged(repo_id):
            _wake(tx, JobKind.CI_ISSUES, repo_id)

        # Branches
        case events.BranchPushed(repo, branch):
            if repo.features.allows(branch):
                waiters.wake_requests_on_branch(tx, repo.id, branch)
            if stacked := _ORIG.fullmatch(branch):
                _wake_suites(tx, repo, stacked[2])
                numbers = pulls.with_branch(tx, repo.id, f"{stacked[1]}/head")
                _wake_each(tx, JobKind.SUMMARY, repo.id, numbers, _GATHERING)
        case events.TrunkMoved(repo_id):
            _wake(tx, JobKind.TRUNK, repo_id)
        case events.TrunkMovedUnheard(repo_id):
            _wake(tx, JobKind.TRUNK, repo_id)
            waiters.wake_all_requests(tx, repo_id)
        case events.TrunkMovedUnderRequests(repo_id, ids):
            waiters.wake_requests(tx, repo_id, ids, urgent=False)
        case events.TrunkIndexed(repo_id):
            _wake(tx, JobKind.VIABLE, repo_id)
        case events.TrunkCheckEnded(repo_id):
            _wake(tx, JobKind.VIABLE, repo_id, after=_GATHERING_ON_TRUNK)
        case events.Landed(repo_id, numbers, on_default_branch=True):
            _wake(tx, JobKind.TRUNK, repo_id)
            waiters.wake_requests_of_pulls(tx, repo_id, numbers)
        case events.Landed(repo_id) | events.Reverted(repo_id) | events.WorkerStarted(repo_id):
            waiters.wake_all_requests(tx, repo_id)

        # Pull requests
        case events.PullChanged(repo, pull, pushed, gates_may_differ):
            if gates_may_differ:
                waiters.wake_requests_of_pulls(tx, repo.id, [pull.number])
            if pushed:
                _wake(tx, JobKind.CONFIG_CHECK, repo.id, pull.number)
            if pushed or gates_may_differ:
                _wake(tx, JobKind.SUMMARY, repo.id, pull.number, _GATHERING)
                _wake_suites(tx, repo, kind_of(pull).scope)
                _wake_tags(tx, repo, pull)
        case events.PullResynced(repo, pull, pushed, differs):
            if pushed:
                waiters.wake_requests_of_pulls(tx, repo.id, [pull.number])
                _wake(tx, JobKind.CONFIG_CHECK, repo.id, pull.number)
                _wake(tx, JobKind.SUMMARY, repo.id, pull.number)
            if differs or pull.from_fork:  # which an approval may have let run
                _wake_suites(tx, repo, kind_of(pull).scope)
                _wake_tags(tx, repo, pull)
            if differs:
                _wake_labeller(tx, repo, pull.number)
                waiters.wake_cherry_picks(tx, repo.id, [pull.number])
        case events.PullClosed(repo_id, numbers):
            waiters.wake_cherry_picks(tx, repo_id, numbers)
        case events.LabelInputsChanged(repo, number):
            _wake_labeller(tx, repo, number)

        # Checks and summaries
        case events.ResultsStored(repo_id, failed, red_checks):
            gathering = _NOW if failed else _GATHERING_FOR_ROLLUPS
            _wake(tx, JobKind.ROLLUPS, repo_id, after=max(gathering, _spacing(red_checks)))
        case events.ChecksChanged(repo_id, numbers, urgent, red_checks):
            gathering = _NOW if urgent else _GATHERING
            _wake_each(tx, JobKind.SUMMARY, repo_id, numbers, max(gathering, _spacing(red_checks)))
        case events.StackChanged(repo_id, numbers):  # together they cost one job a second at most
            gathering = max(_GATHERING, timedelta(seconds=len(numbers)))
            _wake_each(tx, JobKind.SUMMARY, repo_id, numbers, gathering)
        case events.SummariesOutdated(repo_id, numbers) | events.SummariesAsked(repo_id, numbers):
            _wake_each(tx, JobKind.SUMMARY, repo_id, numbers)
        case events.FreezeChanged(repo_id, numbers):
            waiters.wake_all_requests(tx, repo_id)
            _wake_each(tx, JobKind.SUMMARY, repo_id, numbers)

        # Requests, operations and the queue
        case events.RequestCreated(repo_id, branch) | events.QueueChanged(repo_id, branch):
            _wake(tx, JobKind.LAND, repo_id, branch)
        case events.RequestWaits(repo, pull):
            _wake_tags(tx, repo, pull)
        case events.GatesChanged() | events.StopAsked() | events.LeftQueue():
            waiters.wake_requests(tx, event.repo_id, event.ids)
        case events.CancelRead(repo_id, numbers) | events.TagsPushed(repo_id, numbers):
            waiters.wake_requests_of_pulls(tx, repo_id, numbers)
        case events.OperationCreated(repo_id, number, onto, due_at):
            jobs.schedule(tx, waiters.operation_job(repo_id, number, onto), due_at)
        case events.CandidatesChanged(repo_id, ids, urgent):
            _wake_each(tx, JobKind.CANDIDATE, repo_id, ids, _NOW if urgent else _GATHERING)

        # Suites
        case events.SuiteAsked(repo, pull):  # it gets an answer even where there are no suites
            _wake(tx, JobKind.SUITES, repo.id, kind_of(pull).scope)
        case events.PullSubmitted(repo, pull) | events.SuiteHeld(repo, pull):
            _wake_suites(tx, repo, kind_of(pull).scope)
        case events.SuiteWorkAdded() | events.RunnersChanged():
            _wake(tx, JobKind.DISPATCH)
        case events.SuiteRunChanged(before, run):
            if run.candidate is not None:
                _wake(tx, JobKind.CANDIDATE, run.repo_id, run.candidate)
            elif run.pull is not None:
                settled = run.failed_at or run.ended_at
                _wake(tx, JobKind.SUMMARY, run.repo_id, run.pull, _NOW if settled else _GATHERING)
                # An evaluation costs API calls, so a run that merely starts does not ask for one.
                if settled or run.unfit_since or before.unfit_since or before.state is RunState.HELD:
                    waiters.wake_requests_of_pulls(tx, run.repo_id, [run.pull])
        case events.SuiteRunEnded(run):
            if run.started_at:
                _wake(tx, JobKind.DISPATCH)
                if run.state in (RunState.PASSED, RunState.FAILED) and not run.note and not run.only:
                    _wake(tx, JobKind.DURATIONS, run.repo_id, run.id)
        case events.ShardAssigned(shard_id, runner):  # only a message: the runner's heartbeat makes up for it
            tx.to_wake.add(Job(JobKind.SHARD, shard_id, runner))

        case _:
            raise TypeError(f"{type(event).__name__} has no row in the table of wake-ups")


def _spacing(red_checks: int) -> timedelta:
    """A job that goes over all of them runs less often as they pile up, which keeps its total work linear."""
    return timedelta(seconds=red_checks // 10)


def _wake(tx: Tx, kind: JobKind, subject: int = 0, scope: str | int = "", after: timedelta = _NOW) -> None:
    jobs.schedule(tx, Job(kind, subject, str(scope)), tx.now + after)


def _wake_each(tx: Tx, kind: JobKind, repo_id: int, scopes: Iterable[int], after: timedelta = _NOW) -> None:
    jobs.schedule_all(tx, [Job(kind, repo_id, str(scope)) for scope in scopes], tx.now + after)


def _wake_suites(tx: Tx, repo: StoredRepo, scope: str) -> None:
    if repo.suite_names or repo.config_stale:
        _wake(tx, JobKind.SUITES, repo.id, scope)


def _wake_labeller(tx: Tx, repo: StoredRepo, number: int) -> None:
    if repo.features.labelling or repo.config_stale:
        _wake(tx, JobKind.LABELS, repo.id, number)


def _wake_tags(tx: Tx, repo: StoredRepo, pull: PullSummary) -> None:
    if any(map(is_ciflow, pull.labels)) or tags.of_pull(tx, repo.id, pull.number):
        _wake(tx, JobKind.TAGS, repo.id, pull.number)
