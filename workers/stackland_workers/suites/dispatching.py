"""Places shards on runners, takes back the work of silent ones, and ends the runs that wait too long."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from stackland.core.suites.dispatch import (
    Busy,
    Demand,
    Machine,
    Obstacle,
    Start,
    dispatch,
    explain,
    falls_back,
)
from stackland.core.suites.plan import FileWork, useful_shards
from stackland.core.suites.proof import Side
from stackland.core.suites.runs import RunState, SuiteRun
from stackland.settings import Settings
from stackland.store.db.database import Tx
from stackland.store.merge import requests
from stackland.store.repos import repos
from stackland.store.suites import results, runners, shards, suite_runs, suite_work
from stackland.store.suites.shards import Shard
from stackland_workers.jobs.context import JobContext
from stackland_workers.repos.transaction import RepoTx
from stackland_workers.suites.lifecycle import Lifecycle
from stackland_workers.suites.shard_reports import lose

_EVERY = timedelta(seconds=10)
_LONGEST_WAIT = timedelta(hours=24)  # behind other runs


def dispatch_shards(job: JobContext) -> datetime | None:
    with job.write() as tx:
        settings = job.runtime.settings
        for shard in shards.live(tx):
            if tx.now - shard.heard_at >= runners.SILENT_AFTER:
                lose(tx, settings, shard.id, "Its runner went silent.")
        runs, live = suite_runs.queued(tx), shards.live(tx)
        if runs:
            _Round(tx, settings, runs, live).play()
        return tx.now + _EVERY if runs or live else None


class _Round:
    def __init__(self, tx: Tx, settings: Settings, runs: Sequence[SuiteRun], live: Sequence[Shard]) -> None:
        self._tx, self._settings, self._runs, self._live = tx, settings, runs, live
        self._runners = {runner.said.name: runner for runner in runners.registered(tx)}
        self._machines: list[Machine] = [runner.machine(tx.now) for runner in self._runners.values()]
        self._merging = {
            (repo_id, number)
            for repo_id in {run.repo_id for run in runs}
            for request in requests.active(tx, repo_id)
            for number in request.pulls
        }

    def play(self) -> None:
        tx = self._tx
        owners = suite_runs.by_ids(tx, {shard.run_id for shard in self._live})
        busy = [self._busy(shard, owners[shard.run_id]) for shard in self._live]
        decided = dispatch(
            self._machines, busy, [d for run in self._runs for d in self._demands(run)], tx.now
        )
        for shard in self._live:
            if shard.takes_work and shard.yielding != (shard.id in decided.yields):
                shards.update(tx, shard.id, yielding=not shard.yielding)
        for run in self._runs:
            starts = {
                side: [start for start in decided.starts if start.key == (run.id, side)] for side in Side
            }
            obstacles = [found for side in Side if (found := decided.obstacles.get((run.id, side)))]
            self._apply(run, starts, next(iter(obstacles), None))

    def _busy(self, shard: Shard, run: SuiteRun) -> Busy:
        leaving = shard.yielding or not shard.takes_work or run.ended_at is not None
        fresh = not shard.has_tested and not leaving
        return Busy(
            shard.id, shard.runner, shard.gpus, run.id, run.author, self._for_merge(run), leaving, fresh
        )

    def _for_merge(self, run: SuiteRun) -> bool:
        return run.candidate is not None or (run.repo_id, run.pull) in self._merging

    def _demands(self, run: SuiteRun) -> list[Demand]:
        listed, scheduling, demands = suite_work.listed(self._tx, run.id), run.suite.scheduling, []
        for side in Side:
            files = [item.file for item in listed if item.side is side]
            useful = useful_shards(files, scheduling.shards)
            if not run.discovered and side is Side.HEAD:
                useful = self._first_shards(run)
            working = sum(s.run_id == run.id and s.side is side and s.takes_work for s in self._live)
            if useful > working:
                demands.append(
                    Demand(
                        (run.id, side),
                        run.id,
                        useful - working,
                        scheduling.gpus,
                        scheduling.cpu_fallback,
                        run.on_cpu,
                        run.from_fork,
                        run.author,
                        self._for_merge(run),
                        run.waiting_since,
                        frozenset(run.avoid),
                        run.repo_id,
                    )
                )
        return demands

    def _first_shards(self, run: SuiteRun) -> int:
        """They start before the files are known, so that their imports overlap."""
        if run.only:
            return 1
        learned = results.file_seconds(self._tx, run)
        # On the CPU an idle shard costs little, and the first test's start-up is not in the durations.
        if not learned or not run.suite.scheduling.gpus:
            return run.suite.scheduling.shards
        return useful_shards(
            [FileWork(path, seconds, False) for path, seconds in learned.items()], run.suite.scheduling.shards
        )

    def _apply(
        self, run: SuiteRun, starts: Mapping[Side, Sequence[Start]], obstacle: Obstacle | None
    ) -> None:
        tx = self._tx
        repo = repos.get(tx, run.repo_id)
        assert repo is not None
        lifecycle = Lifecycle(RepoTx.of(tx, repo, self._settings))
        if not repo.active:
            lifecycle.cancel(run, "The App was removed from the repository.")
            return
        for side, found in starts.items():
            for start in found:
                shards.assign(
                    tx, run.id, side, start.machine, self._runners[start.machine].said.boot, start.gpus
                )
        if first := next((start for found in starts.values() for start in found), None):
            if run.state is not RunState.RUNNING or run.note:
                started = {
                    "on_cpu": first.on_cpu,
                    "started_at": run.started_at or tx.now,
                    "unfit_since": None,
                }
                lifecycle.change(run, state=RunState.RUNNING, note="", **started)
        elif obstacle and not any(shard.run_id == run.id for shard in self._live):
            self._wait(lifecycle, run, obstacle)
        elif not obstacle:
            lifecycle.conclude_if_done(run)

    def _wait(self, lifecycle: Lifecycle, run: SuiteRun, obstacle: Obstacle) -> None:
        now, scheduling = self._tx.now, run.suite.scheduling
        on_cpu = run.on_cpu
        if on_cpu is None:
            serving = [machine for machine in self._machines if machine.serves(run.repo_id)]
            on_cpu = falls_back(serving, scheduling.gpus, scheduling.cpu_fallback, run.from_fork)
        why = explain(obstacle, 0 if on_cpu else scheduling.gpus)
        if obstacle is Obstacle.FORK_NOT_ISOLATED:
            lifecycle.end(
                run, RunState.FAILED, "It was refused: a fork's code runs only on a runner with isolation."
            )
            return
        unfit_since = None if obstacle is Obstacle.BUSY else run.unfit_since or now
        deadline = run.waiting_since + _LONGEST_WAIT
        if unfit_since:
            deadline = unfit_since + timedelta(minutes=scheduling.wait_minutes)
        if now >= deadline:
            lifecycle.end(run, RunState.TIMED_OUT, f"No runner took it in time. {why}")
        elif obstacle is Obstacle.BUSY and run.state is RunState.RUNNING and not run.unfit_since:
            return  # between two of its shards, which is not worth a write
        elif (note := f"{why} It gives up at {deadline:%Y-%m-%d %H:%M} UTC.") != run.note:
            lifecycle.change(run, note=note, unfit_since=unfit_since)
