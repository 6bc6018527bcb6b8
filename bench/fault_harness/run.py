"""One run: stories under faults until there are enough landings, a calm, and then the checker."""

import itertools
import math
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from stackland.clock import system_clock
from stackland.core.merge.requests import ACTIVE
from stackland.store.db.database import Database
from stackland.store.schema import tables
from stackland_sandbox.server import Sandbox

from .chaos import Chaos
from .checker import check
from .ci import Ci
from .cluster import Cluster, open_cluster
from .dealing import deal, kinds_for
from .disk import open_disk
from .events import following
from .evidence import Timeline, write_case_files
from .notifications import Notifications
from .processes import wait_for
from .project import QUEUE_BRANCHES, Project
from .record import Record
from .scene import AUTHORS, CONTRIBUTORS, Scene, Unanswered
from .totals import NEEDED, totals
from .witness import Witness

MODES = {"direct": ("direct",), "queue": ("queue",), "both": ("direct", "queue")}
# With the slots of its queue, if it gets one. Each installation has an outbox, and both ways of landing.
REPOSITORIES = {"demo/project": 4, "other/two": 2, "other/three": 1, "demo/four": 3}
# Work then moves on to new repositories. No branch is deleted, so each push would cost more than the last.
_LANDINGS_PER_SET = 750
# A spent candidate's branch is looked for once more, this long after its push.
_SECOND_SWEEP_SECONDS = 120
_PROGRESS_SECONDS = 15


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    landings: int = 1000
    landing: str = "both"
    repositories: int = len(REPOSITORIES)
    workers: int = 2
    runners: int = 2
    at_once: int = 12  # stories
    only: tuple[str, ...] = ()  # these kinds of story, instead of all
    without: tuple[str, ...] = ()  # these faults
    tallest: int = 12  # stack
    lease_seconds: float = 5
    resync_seconds: float = 20
    rest: float | None = 20  # landings between two faults of processes; with None, each fault strikes once
    patience: float = 600  # for one answer, and for a fault that has yet to strike
    seconds: float = math.inf  # after which no story begins, however few have landed


@dataclass
class Results:
    """Of one way of landing."""

    stories: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    violations: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Outcome:
    struck: dict[str, int] = field(default_factory=dict)
    modes: dict[str, Results] = field(default_factory=dict)
    kinds: list[str] = field(default_factory=list)  # of story, which were to be told
    crashes: list[str] = field(default_factory=list)  # of the sandbox or of a story

    @property
    def stories(self) -> Counter[str]:
        return sum((results.stories for results in self.modes.values()), Counter())

    def failures(self, plan: Plan) -> list[str]:
        found = [f"{kind}: {text}" for results in self.modes.values() for kind, text in results.violations]
        found += [f"the harness crashed: {crash}" for crash in self.crashes]
        found += [f"never told: {name}" for name in self.kinds if not self.stories[name]]
        found += [f"never struck: {name}" for name, count in self.struck.items() if not count]
        landings = {mode: results.totals["landings"] for mode, results in self.modes.items()}
        found += [f"no landing in {mode} mode" for mode, count in landings.items() if not count]
        done = sum((results.totals for results in self.modes.values()), Counter())
        found += [f"no {name}" for name in NEEDED if not done[name] and not plan.only]
        if sum(landings.values()) < plan.landings:
            found.append(f"only {sum(landings.values())} landings")
        return found


def run(plan: Plan, folder: Path, progress: Callable[[str], None] = lambda _: None) -> Outcome:
    outcome = Outcome(modes={mode: Results() for mode in MODES[plan.landing]})
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(folder / "sandbox"))
        sets = _sets_of_projects(stack, sandbox, plan)
        projects = [project for each in sets for project in each]
        variables, timeline = _variables(sandbox, plan), Timeline(folder / "timeline.log")
        disk = stack.enter_context(open_disk(Path(variables["STACKLAND_DATA_DIR"])))
        cluster = stack.enter_context(
            open_cluster(folder, variables, plan.workers, runners=plan.runners, disk=disk)
        )
        notifications, witness = Notifications(), Witness()
        ci = Ci({each.name: each for each in projects}, plan.seed)

        def in_use() -> list[Project]:
            return sets[min(notifications.merged // _LANDINGS_PER_SET, len(sets) - 1)]

        chaos = Chaos(
            sandbox,
            cluster,
            disk,
            notifications,
            timeline,
            in_use,
            lease_seconds=plan.lease_seconds,
            backup=folder / "backup.dump",
            queue="queue" in outcome.modes,
            without=plan.without,
        )
        with following(sandbox, notifications.follow, ci.follow, witness.follow):
            _play(plan, in_use, notifications, ci, chaos, timeline, outcome, progress)
            outcome.struck = chaos.struck
            progress("waiting for the bot to rest")
            # A story that was given up may have left a request that waits for ever.
            gave_up = outcome.crashes or any(each.violations for each in outcome.modes.values())
            _await_rest(sandbox, cluster, plan, plan.patience / (10 if gave_up else 1))
            _await_sweeps(projects, plan)
        cluster.postgres.dump(folder / "final.dump")
        witness.read_runner_logs(runner.log for runner in cluster.runners)
        for project in projects:
            progress(f"checking {project.name}")
            record = Record(project.apis["admin"], sandbox.git_dir(project.name), witness.uses[project.name])
            results = outcome.modes[project.landing]
            results.violations += [(kind, f"{project.name}: {text}") for kind, text in check(record)]
            found = (
                f"{kind}: {text}" for kind, text in results.violations if text.startswith(f"{project.name}:")
            )
            write_case_files(folder / "violations" / project.name, record, found)
            results.totals.update(totals(record))
            results.totals["workers killed or paused in a push to a trunk"] += chaos.at_a_trunk[project.name]
            deleted = witness.deleted_comments[project.name]
            results.totals["second copies of a comment, deleted by the bot"] += deleted
        outcome.crashes += [repr(error) for error in sandbox.crashes]
    return outcome


def _sets_of_projects(stack: ExitStack, sandbox: Sandbox, plan: Plan) -> list[list[Project]]:
    tokens = {
        **sandbox.info["tokens"],
        **{login: sandbox.add_user(login) for login in (*AUTHORS, *CONTRIBUTORS)},
    }
    sandbox.faults.spared = {*tokens, "ci[bot]"}
    sandbox.faults.hourly_limit = 10**7
    suffixes = ["", *(f"-{n + 1}" for n in range(1, math.ceil(plan.landings / _LANDINGS_PER_SET)))]
    return [_projects(stack, sandbox, plan, tokens, suffix) for suffix in suffixes]


def _projects(
    stack: ExitStack, sandbox: Sandbox, plan: Plan, tokens: dict[str, str], suffix: str
) -> list[Project]:
    projects, modes = list[Project](), itertools.cycle(MODES[plan.landing])
    for stem, slots in list(REPOSITORIES.items())[: plan.repositories]:
        name = stem + suffix
        if name != sandbox.info["repo"]:
            sandbox.add_repo(name)
        for login in AUTHORS:
            sandbox.set_permission(name, login, "write")
        projects.append(stack.enter_context(closing(Project(sandbox, name, tokens, next(modes)))))
        projects[-1].seed(slots=slots, summaries=len(projects) == 1, suite=len(projects) <= 2)
        for login in CONTRIBUTORS:
            projects[-1].fork(login)
    return projects


def _variables(sandbox: Sandbox, plan: Plan) -> dict[str, str]:
    """Days of work pass in minutes, so the timers are short and nothing is paced."""
    settings = {
        "LEASE_SECONDS": plan.lease_seconds,
        "RESYNC_SECONDS": plan.resync_seconds,
        "RECHECK_SECONDS": plan.resync_seconds,
        "WRITES_PER_MINUTE": 10**6,
        "WRITES_PER_HOUR": 10**6,
        "COMMANDS_PER_HOUR": 10**6,
    }
    return {**sandbox.info["service_env"], **{f"STACKLAND_{k}": str(v) for k, v in settings.items()}}


def _play(
    plan: Plan,
    in_use: Callable[[], list[Project]],
    notifications: Notifications,
    ci: Ci,
    chaos: Chaos,
    timeline: Timeline,
    outcome: Outcome,
    progress: Callable[[str], None],
) -> None:
    indices, enough, tally = itertools.count(), threading.Event(), threading.Lock()
    kinds, deadline = kinds_for(in_use(), plan.only), time.monotonic() + plan.seconds
    outcome.kinds = [kind.__name__ for kind in kinds]

    def person() -> None:
        while not enough.is_set():
            index = next(indices)
            story, project, chance = deal(kinds, in_use(), plan.seed, index)
            name, results = f"{story.__name__}-{index}", outcome.modes[project.landing]
            timeline.note(f"story begins: {name} in {project.name}")
            try:
                story(Scene(project, name, chance, notifications, ci, plan.tallest, plan.patience))
            except Unanswered as error:
                results.violations.append(("unanswered", f"{project.name}: {error}"))
                return
            except Exception:  # which must not cost a long run its result
                outcome.crashes.append(f"{name} in {project.name}: {traceback.format_exc()}")
                return
            timeline.note(f"story ends: {name}")
            with tally:
                results.stories[story.__name__] += 1

    with ThreadPoolExecutor(plan.at_once, "person") as pool, closing(notifications):
        people: list[Future[None]] = [pool.submit(person) for _ in range(plan.at_once)]
        looks = itertools.count()

        def landed() -> bool:
            with tally:
                told = outcome.stories
            if next(looks) % _PROGRESS_SECONDS == 0:
                progress(f"{notifications.merged} landings, {told.total()} stories, {chaos.count} faults")
            return notifications.merged >= plan.landings and len(told) == len(kinds)

        def cut_short() -> bool:
            return time.monotonic() > deadline or chaos.broken or any(each.done() for each in people)

        with chaos.raging(plan.seed, plan.rest):
            try:
                while not cut_short() and not landed():
                    time.sleep(1)
                wait_for(lambda: cut_short() or all(chaos.struck.values()), plan.patience)
            finally:
                enough.set()
        for each in people:
            each.result()


def _await_rest(sandbox: Sandbox, cluster: Cluster, plan: Plan, seconds: float) -> None:
    """The database says only when to look. If the bot never rests, the checker says what is left undone."""
    sandbox.faults.reset()
    sandbox.faults.hourly_limit = 10**7
    active, unsent = tables.requests.c.state.in_(ACTIVE), tables.outbox.c.done_at.is_(None)
    unread, open_operation = tables.commands.c.handled_at.is_(None), tables.operations.c.ended_at.is_(None)
    unfinished = sa.select(
        sa.or_(*(sa.exists().where(it) for it in (active, unsent, unread, open_operation)))
    )
    with closing(Database(cluster.database_url, system_clock)) as database:
        busy_at = time.monotonic()

        def rested() -> bool:
            nonlocal busy_at
            with database.read() as tx:
                if tx.run(unfinished).scalar() or not sandbox.webhooks.idle():
                    busy_at = time.monotonic()
            # Long enough for a resync to find a last command, and for a dead worker's lease to end.
            return time.monotonic() - busy_at > plan.resync_seconds + plan.lease_seconds

        wait_for(rested, seconds, pause=0.5)


def _await_sweeps(projects: list[Project], plan: Plan) -> None:
    """There is nothing to wait for, unless a dead worker's push brought back a branch that was swept."""

    def swept() -> bool:
        return not any(ref.startswith(QUEUE_BRANCHES) for each in projects for ref in each.git.references)

    wait_for(swept, _SECOND_SWEEP_SECONDS + plan.resync_seconds + plan.lease_seconds, pause=1)
