"""The runs of our own suites that a request needs, as checks of its pull requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from stackland.core.blockers import Blocker, Gate
from stackland.core.checks.reports import Check
from stackland.core.config import Suite
from stackland.core.repos.pulls import Repo
from stackland.core.stacks.layers import Layer
from stackland.core.suites.coverage import Member, tested_at
from stackland.core.suites.runs import RunState, SuiteRun, Target, check_name, with_own_checks
from stackland.core.suites.selection import config_digest
from stackland.git.mirror import Mirror
from stackland.store.merge import requests
from stackland.store.suites import suite_runs
from stackland_workers.repos.transaction import RepoTx
from stackland_workers.repos.workspace import Workspace
from stackland_workers.stacks.reading import Stack
from stackland_workers.suites.lifecycle import Lifecycle


@dataclass(frozen=True)
class SuiteNeeds:
    missing: Sequence[tuple[Target, Suite]] = ()
    seen: Sequence[SuiteRun] = ()
    blockers: tuple[Blocker, ...] = ()

    def start(self, tx: RepoTx, workspace: Workspace, request_id: int, layers: Sequence[Layer]) -> None:
        """Only for a request that waits: one that is refused or forced spends no GPU time."""
        repo = tx.repo
        life = Lifecycle(tx, repo, tx.settings)
        made = [life.ensure(target, suite) for target, suite in self.missing]
        if any(run.state is RunState.HELD for run in (*made, *self.seen)):
            suite_runs.wake(tx, repo, [layer.pull.summary for layer in layers])
        # Until now the request was not known to hold the lower pull requests, so their news passed it by.
        now = suite_runs.by_ids(tx, [run.id for run in self.seen])
        if any(
            (run.ended_at, run.failed_at) != (now[run.id].ended_at, now[run.id].failed_at)
            for run in self.seen
        ):
            requests.wake(tx, repo.id, [request_id])


def with_suites(workspace: Workspace, stack: Stack, suites: Sequence[Suite]) -> tuple[Stack, SuiteNeeds]:
    app_id = workspace.settings.app_id
    unlanded = [layer for layer in stack.layers if layer.change and not layer.standing.landed_as]
    members: list[Member] = []
    for layer in unlanded if suites else ():
        assert layer.change is not None
        paths, below = workspace.mirror.changed_paths(layer.change), frozenset(m.number for m in members)
        members.append(Member(layer.pull.number, frozenset(paths), layer.pull.labels, below))

    own: dict[int, list[Check]] = {}
    missing, seen = [], []
    for layer, member in zip(unlanded, members, strict=False):
        with workspace.db.read() as tx:
            life = Lifecycle(tx, tx.repo, tx.settings)
            runs = suite_runs.latest(tx, tx.repo.id, member.number, layer.pull.head)
        for suite in suites:
            blank = Check(check_name(suite.name), None, app_id=app_id, suite_run=0)
            if run := _standing(runs, suite):
                seen.append(run)
                check = life.check(run)
            elif tested_at(suite, member, members) == member.number:
                missing.append((_target(workspace.mirror, stack, layer), suite))
                check = blank
            elif tested_at(suite, members[-1], members):
                check = replace(blank, conclusion="neutral")
            else:
                continue
            own.setdefault(member.number, []).append(check)

    stale = (
        _stale(workspace.mirror, workspace.address, unlanded)
        if members and unlanded[-1].pull.number in own
        else ()
    )
    layers = tuple(
        replace(
            layer,
            pull=replace(
                layer.pull, checks=with_own_checks(layer.pull.checks, own.get(layer.pull.number, ()), app_id)
            ),
        )
        for layer in stack.layers
    )
    return replace(stack, layers=layers, top=layers[-1]), SuiteNeeds(missing, seen, stale)


def _stale(mirror: Mirror, address: Repo, layers: Sequence[Layer]) -> tuple[Blocker, ...]:
    """The top's run speaks for those below it only if its head holds them as they are now."""
    top = layers[-1].pull
    for lower, upper in pairwise(layers) if all(layer.in_step for layer in layers) else ():
        if upper.change and mirror.commit(upper.change.base).tree != mirror.commit(lower.pull.head).tree:
            above, below = upper.pull.number, lower.pull.number
            reason = f"#{above} is not on top of the present #{below}, so no run tests them together."
            commands = (f"ghstack checkout {address.pull_url(top.number)}", "ghstack submit")
            skipped = "suites (not run on the whole stack)"
            return (
                Blocker(
                    Gate.STACK,
                    top.number,
                    reason,
                    "Submit the stack again.",
                    commands=commands,
                    skipped_as=skipped,
                ),
            )
    return ()


def _standing(runs: Mapping[str, SuiteRun], suite: Suite) -> SuiteRun | None:
    run = runs.get(suite.name)
    return run if run and run.stands and run.digest == config_digest(suite) else None


def _target(mirror: Mirror, stack: Stack, layer: Layer) -> Target:
    pull = layer.pull
    base = mirror.merge_base(stack.tip, pull.head)
    return Target(pull.head, mirror.commit(pull.head).tree, pull.number, base, pull.author, pull.from_fork)
