"""Gathers a fresh snapshot for a request, tries its commits on the trunk, and gets the decision."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from stackland.core.checks.workflows import explain_silence
from stackland.core.config import BotConfig
from stackland.core.config.policy import Policy
from stackland.core.labels.labelling import has_release_label
from stackland.core.merge.decide import AlreadyLanded, Cancel, Decision, Land, decide
from stackland.core.merge.gates.checks import says_nothing_of_the_code
from stackland.core.merge.gates.queue import Needs, needs_of
from stackland.core.merge.gates.reviews import differences
from stackland.core.merge.landing_commits import landing_of, plan_picks
from stackland.core.merge.requests import Landing, Request
from stackland.core.merge.snapshot import PullFacts, Snapshot, Triage
from stackland.core.repos.branch_rules import BranchRules, Kind
from stackland.core.repos.commits import Change
from stackland.core.repos.freezes import BLOCKING_LABEL, SEV_LABEL, Sev
from stackland.core.repos.pulls import Pull, Push
from stackland.core.stacks.layers import Layer
from stackland.git.contributions import upkeep_commits
from stackland.git.mirror import Mirror
from stackland.git.replay import same_change
from stackland.github.repository import RepoClient
from stackland.github.transport import both
from stackland.store import operations, outbox
from stackland.store.triage import reruns, verdicts
from stackland_workers.merge.ciflow import flows_of, missing_labels
from stackland_workers.merge.past import Past
from stackland_workers.merge.policy import people_for, policy_for
from stackland_workers.merge.suites import SuiteNeeds, with_suites
from stackland_workers.merge.trial import try_on_trunk
from stackland_workers.repos.config import config_at, workflow_files
from stackland_workers.repos.former_names import FormerNames
from stackland_workers.repos.git import RepoGit
from stackland_workers.repos.transaction import RepoDatabase
from stackland_workers.repos.workspace import Workspace
from stackland_workers.stacks.parents import MOST_COMMITS, without_parents
from stackland_workers.stacks.reading import Stack, read_stack
from stackland_workers.stacks.targets import other_targets, starting_point


@dataclass(frozen=True)
class Evaluation:
    decision: Decision
    layers: tuple[Layer, ...]
    base: str
    revisions: Mapping[int, int]  # of the verdicts that it went by
    landings: tuple[Landing, ...] = ()  # only when the decision is to land
    suites: SuiteNeeds = field(default_factory=SuiteNeeds)
    labels: tuple[str, ...] = ()  # that `merge` adds, and the top pull request lacks
    sevs: tuple[Sev, ...] = ()
    awaits_rebase: bool = False
    needs: Needs | None = None  # only when it is to land through the queue
    bot: BotConfig = field(default_factory=BotConfig)

    @property
    def pulls(self) -> list[Pull]:
        return [layer.pull for layer in self.layers]


def evaluate(workspace: Workspace, request: Request) -> Evaluation:
    with workspace.db.read() as tx:  # before the stack, which may still be the old one otherwise
        rebase = operations.of_request(tx, tx.repo.id, request.pull, request.id)
    awaits_rebase = request.rebase_onto is not None and not (rebase and rebase.ended_at)
    stack, branch = both(
        partial(read_stack, workspace, request), partial(_read_branch, workspace.github, request.branch)
    )
    rules, rewrites = branch
    config = config_at(workspace.mirror, stack.default_tip)
    stack, suites = with_suites(workspace, stack, () if config.problems else config.bot.suites)
    past = Past(
        workspace.db, workspace.git, workspace.github, workspace.names, stack, request.branch, rewrites
    )
    policy = policy_for(workspace, config, rules, stack)
    request, snapshot = _snapshot(workspace, past, request, policy, awaits_rebase=awaits_rebase)
    evaluation = _evaluate(
        workspace,
        request,
        stack,
        replace(
            snapshot, awaits_rebase=awaits_rebase, suite_blockers=() if awaits_rebase else suites.blockers
        ),
    )
    labels = tuple(missing_labels(config.bot, stack.top.pull))
    return replace(evaluation, suites=suites, labels=labels, sevs=snapshot.sevs, awaits_rebase=awaits_rebase)


def _read_branch(github: RepoClient, branch: str) -> tuple[BranchRules, list[Push]]:
    return both(partial(github.branch_rules.read, branch), partial(github.force_pushes, branch))


def _evaluate(workspace: Workspace, request: Request, stack: Stack, snapshot: Snapshot) -> Evaluation:
    now = workspace.db.now()
    revisions = {entry.number: entry.triage.revision for entry in snapshot.entries}

    # Decided twice, because the commits' messages record what the first decision skips.
    decision = decide(request, snapshot, now)
    if isinstance(decision, Cancel | AlreadyLanded) or not _is_buildable(snapshot):
        assert not isinstance(decision, Land), "a stack that cannot be built always has a blocker"
        return Evaluation(decision, stack.layers, stack.tip, revisions)
    skipped = decision.skipped if isinstance(decision, Land) else {}
    picks = plan_picks(request, snapshot, skipped, workspace.job.committer, now)
    commits, trial = try_on_trunk(workspace, stack.tip, snapshot, picks)
    decision = decide(request, replace(snapshot, trial=trial), now)
    if not isinstance(decision, Land):
        return Evaluation(decision, stack.layers, stack.tip, revisions)
    landings = tuple(
        _with_notes(landing_of(entry, snapshot, decision, pick, sha), entry, snapshot)
        for entry, pick, sha in zip(snapshot.entries, picks, commits, strict=True)
    )
    bot = snapshot.policy.config.bot
    needs = needs_of(snapshot) if bot.landing == "queue" and request.force_reason is None else None
    return Evaluation(decision, stack.layers, stack.tip, revisions, landings, needs=needs, bot=bot)


def _with_notes(landing: Landing, entry: PullFacts, snapshot: Snapshot) -> Landing:
    return replace(landing, notes=differences(entry, landing.approvers, snapshot.repo))


def _snapshot(
    workspace: Workspace, past: Past, request: Request, policy: Policy, *, awaits_rebase: bool
) -> tuple[Request, Snapshot]:
    """Also gives the request its pins, if this is its first evaluation."""
    stack, github = past.stack, workspace.github
    triages = _triages(workspace.db, request, [layer.pull for layer in stack.layers])
    entries = tuple(
        _entry(
            workspace.db,
            workspace.mirror,
            past,
            policy,
            layer,
            layer.change,
            triages[layer.pull.number],
            awaits_rebase=awaits_rebase,
        )
        for layer in stack.layers
        if layer.change and not layer.standing.landed_as
    )
    start = starting_point(stack) if request.pins is None and request.rebase_onto != request.branch else None
    landed, retargeted = stack.landed, frozenset[int]()
    if request.pins is None:
        request = replace(request, pins=past.pins_at_command(request, entries))
        retargeted = past.retargeted_since(request, entries)
        landed |= _landed_elsewhere(workspace, request, stack)

    with ThreadPoolExecutor(thread_name_prefix="github") as pool:  # one round of calls
        frozen_by = pool.submit(github.issues.labelled, [SEV_LABEL, BLOCKING_LABEL])
        unknown = pool.submit(github.branch_rules.unknown_owners, stack.tip) if policy.code_owners else None
        neighbours = pool.submit(github.branches_at, start) if start else None
        pushed = [entry.layer.pull for entry in entries] if policy.branch_rules.of(Kind.LAST_PUSH) else []
        logs = [pool.submit(past.log, pull, pull.created_at) for pull in pushed]
        people = people_for(workspace.github, policy, request.requester, entries)
    if unknown:
        policy = replace(policy, unknown_owners=unknown.result())
    if logs:
        entries = tuple(
            replace(entry, last_pusher=past.last_pusher(entry.layer.pull, entry.change, log.result()))
            for entry, log in zip(entries, logs, strict=True)
        )
    others = (
        other_targets(workspace, policy.config, past.trunk, stack, neighbours.result()) if neighbours else ()
    )
    changed, rewritten = _changed(workspace.git, workspace.names, past, request, entries)
    snapshot = Snapshot(
        repo=workspace.address,
        trunk=request.branch,
        policy=policy,
        people=people,
        top=stack.top,
        layers=stack.layers,
        naming_blockers=stack.naming_blockers,
        entries=entries,
        changed_since_command=changed,
        rewritten_since_command=rewritten,
        retargeted_since_command=retargeted,
        landed_pins=landed,
        sevs=tuple(Sev(issue.number, issue.title, blocking=True) for issue in frozen_by.result()),
        other_targets=others,
    )
    return request, snapshot


def _triages(db: RepoDatabase, request: Request, pulls: Sequence[Pull]) -> dict[int, Triage]:
    """The summaries' verdicts. Reading logs is their work, so that no landing waits behind a download."""
    heads, triages = {pull.number: pull.head for pull in pulls}, {}
    with db.read() as tx:
        for number, judged in verdicts.of_pulls(tx, tx.repo.id, heads).items():
            fresh = judged.is_fresh(request.accepted_at, tx.now)
            asked = reruns.of_commit(tx, tx.repo.id, heads[number]) if judged.by_check else ()
            triages[number] = Triage(judged.by_check, fresh, asked, judged.revision)
    return triages


def _entry(
    db: RepoDatabase,
    mirror: Mirror,
    past: Past,
    policy: Policy,
    layer: Layer,
    change: Change,
    triage: Triage,
    *,
    awaits_rebase: bool,
) -> PullFacts:
    pull = layer.pull
    paths = tuple(mirror.changed_paths(change))
    commits = mirror.commits_between(change.base, change.head, MOST_COMMITS) or [mirror.commit(change.head)]
    silent = says_nothing_of_the_code(pull.checks, policy.config.bot)
    return PullFacts(
        layer,
        change,
        paths,
        tuple(commits),
        past.outdated_reviews(pull, change, awaits_rebase=awaits_rebase) | past.own_approvals(pull, change),
        explain_silence(workflow_files(mirror, past.stack.tip), pull.base_branch, paths) if silent else None,
        triage,
        flows_of(db, mirror, policy.config.bot, pull, is_top=layer is past.stack.top),
        policy.config.bot.require_release_label and _labels_coming(db, pull.number),
        upkeep=upkeep_commits(mirror, layer.orig, commits, paths),
    )


def _labels_coming(db: RepoDatabase, number: int) -> bool:
    """GitHub was read first, so a label that was sent since then counts too."""
    with db.read() as tx:
        asked = any(
            operation.task.kind == "label" for operation in operations.open_on(tx, tx.repo.id, number)
        )
        return asked or has_release_label(outbox.labels_under_way(tx, tx.repo.id, number))


def _landed_elsewhere(workspace: Workspace, request: Request, stack: Stack) -> set[int]:
    """Of the pull requests that were in the stack at the command and are not now, those that landed."""
    gone = set(request.pulls) - {layer.pull.number for layer in stack.layers}
    if not gone:
        return set()
    pulls = workspace.github.pulls.read(gone, posts_since=workspace.db.now()).pulls
    standings = workspace.history(request.branch).standings(stack.tip, list(pulls.values()))
    return {number for number, standing in standings.items() if standing.landed_as}


def _changed(
    git: RepoGit, names: FormerNames, past: Past, request: Request, entries: Sequence[PullFacts]
) -> tuple[frozenset[int], frozenset[int]]:
    """Those that differ from their pins, and among them those that a rewrite of the trunk has changed."""
    pinned = {pin.pull: pin.change for pin in request.pins or ()}
    moved = [(e, pinned[e.number]) for e in entries if e.number in pinned and pinned[e.number] != e.change]
    lost = git.fetch_commits({old.head for _, old in moved})

    def is_same(entry: PullFacts, old: Change) -> bool:
        """A rebase also drops the commits of a parent that has landed."""
        return same_change(git.mirror, old, entry.change) or same_change(
            git.mirror, without_parents(git, names, entry.change.base, entry.number, old), entry.change
        )

    changed = [(entry, old) for entry, old in moved if old.head in lost or not is_same(entry, old)]
    rewritten = (
        entry.number
        for entry, old in changed
        if old.head == entry.change.head
        and entry.layer.pull.base_branch == past.trunk
        and not git.mirror.is_ancestor(old.base, past.stack.tip)
    )
    return frozenset(entry.number for entry, _ in changed), frozenset(rewritten)


def _is_buildable(snapshot: Snapshot) -> bool:
    """Building part of a stack, or one that is out of order, would report conflicts that are not there."""
    return not snapshot.naming_blockers and all(
        layer.in_step and (layer.change or layer.standing.landed_as) for layer in snapshot.layers
    )
