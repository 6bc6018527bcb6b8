"""Decides which suites run on a pull request, or on all the ghstack pull requests of one author."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from stackland.core.backoff import backoff
from stackland.core.config import Suite
from stackland.core.outbox.writes import Priority
from stackland.core.repos.commits import Change
from stackland.core.repos.pulls import PullSummary
from stackland.core.stacks.kinds import Ghstack, kind_of
from stackland.core.suites import text
from stackland.core.suites.choice import NO_SUCH_SUITE, CancelRun, Step, asked_for, review
from stackland.core.suites.coverage import Member, tested_at
from stackland.core.suites.runs import SuiteRun, Target
from stackland.core.text.markdown import mention
from stackland.store.merge import requests
from stackland.store.repos import pulls
from stackland.store.suites import suite_runs
from stackland.store.suites.suite_runs import Ask
from stackland_workers.jobs.context import JobContext
from stackland_workers.repos.git import branch_ref
from stackland_workers.repos.transaction import RepoTx
from stackland_workers.repos.workspace import Workspace, open_workspace
from stackland_workers.stacks.fetched import FetchedRefs
from stackland_workers.stacks.half_submitted import half_submitted
from stackland_workers.suites.forks import Forks
from stackland_workers.suites.lifecycle import Lifecycle

# An old pull request is not tested merely because its author pushed another.
_RECENT = timedelta(days=1)
# ghstack pushes a pull request's branches one after another.
_SETTLES_WITHIN = timedelta(seconds=30)
_LOOK_AGAIN_AFTER = timedelta(seconds=5)


@dataclass(frozen=True)
class _Found:
    pull: PullSummary
    target: Target
    paths: frozenset[str]
    orig: str | None = None  # if that and the head hold the same tree
    origs_below: frozenset[str] = frozenset()


def choose_suites(job: JobContext) -> datetime | None:
    repo, scope = job.repo(), job.scope
    if repo is None:
        return None
    with open_workspace(job, repo) as workspace:
        config = workspace.config.current()
        with job.read() as tx:
            asks = suite_runs.asks(tx, repo.id)
            busy = {run.pull for run in suite_runs.live(tx, repo.id) if run.pull}
            since = max(filter(None, (tx.now - _RECENT, repo.commands_since)))  # nor one that was backfilled
            seen = pulls.of_scope(tx, repo.id, scope, since, [*asks, *busy])
        # A broken config may have lost a part of a suite, and blocks every merge anyway.
        suites = () if config.problems else config.bot.suites
        wanted = [pull for pull in seen if pull.open] if suites else []
        found = _locate(workspace, wanted) if wanted else []
        forks = Forks(workspace.db, workspace.github)
        for item in found:
            if item.pull.from_fork:
                forks.look_for_acceptance(item.pull, list(asks.get(item.pull.number, {}).values()))
        with workspace.db.write() as tx:
            choice = _Choice(tx, suites, found, forks)
            for pull in seen:
                if not pull.open or not (suites or config.problems):
                    choice.drop(pull)
            choice.apply()
            unsettled = {pull.number for pull in wanted} - {item.pull.number for item in found}
            for pull in seen:
                if pull.number not in unsettled or tx.now - pull.updated_at > _RECENT:
                    choice.answer(pull, asks.get(pull.number, {}))
    ages = [job.now() - pull.updated_at for pull in wanted if pull.number in unsettled]
    if not ages or min(ages) >= _RECENT:
        return None
    return job.now() + backoff(waited=min(ages), shortest=_LOOK_AGAIN_AFTER, longest=_RECENT)


def _locate(workspace: Workspace, wanted: Sequence[PullSummary]) -> list[_Found]:
    """Leaves out those that are in the middle of a push."""
    mirror, first = workspace.mirror, kind_of(wanted[0])
    stacked = isinstance(first, Ghstack)
    own_branches = [branch_ref(pull.head_branch) for pull in wanted if not stacked and not pull.from_fork]
    trunk = workspace.repo.trunk_for(first.target(wanted[0].base_branch))
    fetched = FetchedRefs.now(workspace, trunk, first.scope_refs, *own_branches)
    tip, refs = fetched.tip, fetched.refs
    recent = [pull for pull in wanted if workspace.db.now() - pull.updated_at < _SETTLES_WITHIN]
    unfinished, found = half_submitted(workspace.db, workspace.github, recent), []
    for pull in wanted:
        # A branch is never behind its webhook, but a pull ref can be.
        head = refs.get(branch_ref(pull.head_branch)) if stacked else pull.head
        if head is None or (head not in refs.values() and workspace.git.fetch_commits([head])):
            continue
        # Only a webhook says that it is no fork's, and that is not enough to run its code.
        branch = refs.get(branch_ref(pull.head_branch))
        if not pull.from_fork and branch != head and not (branch and mirror.merge_base(branch, head) == head):
            continue
        tree, base = mirror.commit(head).tree, mirror.merge_base(tip, head)
        paths = frozenset(mirror.changed_paths(Change(base, head)) if base else ())
        item = _Found(pull, Target(head, tree, pull.number, base, pull.author, pull.from_fork), paths)
        orig = kind_of(pull).commit(fetched)
        is_recent = workspace.db.now() - pull.updated_at < _SETTLES_WITHIN
        if pull.number in unfinished:
            continue  # more pull requests may be about to open on top of it
        if orig and mirror.commit(orig).tree == tree:
            below = {commit.sha for commit in fetched.off_trunk(orig)} - {orig}
            item = replace(item, orig=orig, origs_below=frozenset(below))
        elif stacked and is_recent:
            continue
        found.append(item)
    return found


class _Choice:
    def __init__(self, tx: RepoTx, suites: Sequence[Suite], found: Sequence[_Found], forks: Forks) -> None:
        repo = tx.repo
        self._tx, self._repo_id, self._suites, self._forks = tx, repo.id, suites, forks
        self._lifecycle, self._notifier = Lifecycle(tx), tx.notifier
        self._found = {item.pull.number: item for item in found}
        self._live = suite_runs.live(tx, repo.id)
        asked = requests.active(tx, repo.id, list(self._found))
        named = {request.pull for request in asked if request.force_reason is None}
        self._members = {
            number: Member(
                number,
                item.paths,
                item.pull.labels,
                frozenset(other.pull.number for other in found if other.orig in item.origs_below),
                number in named,
            )
            for number, item in self._found.items()
        }

    def drop(self, pull: PullSummary) -> None:
        why = NO_SUCH_SUITE if pull.open else f"#{pull.number} was closed."
        for run in self._live:
            if run.pull == pull.number:
                self._lifecycle.cancel(run, why)

    def apply(self) -> None:
        members = list(self._members.values())
        for number, item in self._found.items():
            places = {suite.name: tested_at(suite, self._members[number], members) for suite in self._suites}
            for live in self._live:
                if live.pull == number:
                    self._review(live, item.target, places)
            runs = suite_runs.latest(self._tx, self._repo_id, number, item.target.sha)
            for suite in self._suites:
                place, run = places[suite.name], runs.get(suite.name)
                # A change to the suite's config runs it again at the next merge, not on every pull request.
                if place == number and not (run and run.stands):
                    self._lifecycle.ensure(item.target, suite)
                elif place is not None and place != number:
                    self._lifecycle.cover(item.target, suite, place)

    def _review(self, run: SuiteRun, target: Target, places: Mapping[str, int | None]) -> None:
        tx, pushed = self._tx, run.sha != target.sha
        match review(
            run,
            target,
            places,
            named_by_merge=self._members[target.pull or 0].named,
            head_has_run=pushed
            and run.suite.name in suite_runs.latest(tx, run.repo_id, run.pull, target.sha),
            accepted=suite_runs.is_accepted(tx, run.repo_id, run.sha),
        ):
            case CancelRun(reason):
                self._lifecycle.cancel(run, reason)
            case Step.MOVE:
                self._lifecycle.move(run, target.sha)
            case Step.RELEASE:
                self._lifecycle.release(run)

    def answer(self, pull: PullSummary, asks: Mapping[int, Ask]) -> None:
        for ask_id, ask in asks.items():
            suite_runs.drop_ask(self._tx, ask_id)
            body = self._grant(pull, ask)
            if ask.answer_key:
                reply = self._notifier.replies(pull.number).say(body)
                self._notifier.comment(pull.number, ask.answer_key, reply, Priority.REQUEST)

    def _grant(self, pull: PullSummary, ask: Ask) -> str:
        who, item = mention(ask.author), self._found.get(pull.number)
        if not pull.open:
            return f"{who}, nothing was started, because #{pull.number} is closed."
        if not self._suites:
            return f"{who}, nothing was started: the config on the trunk is broken, or defines no suite."
        if item is None:
            return f"{who}, nothing was started, because the head of #{pull.number} could not be fetched."
        if ask in self._forks.overtaken:
            return (
                f"{who}, nothing was started, because {pull.head} may have been pushed after the command. "
                "Look at it, and comment again."
            )
        suites = asked_for(ask.suite, self._suites, self._members[pull.number], list(self._members.values()))
        runs = [self._lifecycle.ensure(item.target, suite, asked=True) for suite in suites]
        return text.answer(ask.author, runs, [suite.name for suite in self._suites])
