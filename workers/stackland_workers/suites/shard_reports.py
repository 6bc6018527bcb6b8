"""What a shard's report, or its loss, does to its run."""

import logging
from dataclasses import replace

from stackland.core.logs import mask_secrets, read_log
from stackland.core.suites.proof import Side
from stackland.core.suites.protocol import (
    Answer,
    Fault,
    Report,
)
from stackland.core.suites.runs import LIVE, RunState, SuiteRun
from stackland.core.text.markdown import code
from stackland.settings import Settings
from stackland.store.db.database import Tx
from stackland.store.jobs import events
from stackland.store.jobs.wakeups import emit
from stackland.store.repos import repos
from stackland.store.suites import shards, suite_runs
from stackland.store.suites.shards import Shard, ShardState
from stackland_workers.repos.transaction import RepoTx
from stackland_workers.suites.lifecycle import Lifecycle
from stackland_workers.suites.pieces import Pieces, piece_of
from stackland_workers.suites.redoing import has_a_broken_gpu, redo_after_broken_gpu

log = logging.getLogger(__name__)

_STOP = Answer(stop=True)
_TAIL_LINES = 2000


def take_report(lifecycle: Lifecycle, run: SuiteRun, shard: Shard, report: Report, text: str) -> Answer:
    """`text` is the report's log, with its secrets masked."""
    tx = lifecycle.tx
    lines = shards.append_log(tx, shard, report.log_line, text)
    shards.update(tx, shard.id, log_lines=lines, heard_at=tx.now)
    if shard.state is ShardState.ENDED:
        return _STOP
    shard, answer = replace(shard, log_lines=lines), _STOP
    if run.state in LIVE:
        answer = _advance(lifecycle, _with_environment(tx, run, shard, report), shard, report)
    if report.ended:
        end_shard(tx, shard, run, report.fault.message if report.fault else shard.note)
        lifecycle.conclude_if_done(suite_runs.get(tx, run.id) or run)
    elif answer.stop and shard.takes_work:
        shards.update(tx, shard.id, state=ShardState.STOPPING)
    return answer


def lose(tx: Tx, settings: Settings, shard_id: int, why: str) -> None:
    """What it has not accounted for goes to another shard."""
    shard = shards.get(tx, shard_id)
    assert shard is not None
    run, lifecycle = run_of(tx, settings, shard)
    if run.state in LIVE and (shard.takes_work or shard.pieces):
        pieces = Pieces(lifecycle, run, shard)
        pieces.give_back()
        pieces.save()
        _count_loss(lifecycle, run, shard, why)
    end_shard(tx, shard, run, why)


def _advance(lifecycle: Lifecycle, run: SuiteRun, shard: Shard, report: Report) -> Answer:
    tx, pieces = lifecycle.tx, Pieces(lifecycle, run, shard)
    current = (report.piece or 0) == shard.pieces
    if current:
        pieces.record(report.findings)
    pieces.record_sessions(report.findings)
    if report.fault and report.fault.cause != "runner" and shard.side is Side.BASE:
        pieces.give_up_on_base()
    elif report.fault or report.ended:
        pieces.give_back()
    elif current and report.wants_piece:
        pieces.finish()
    pieces.save()
    run = pieces.run
    if report.fault:
        _fault(lifecycle, run, shard, report.fault)
    elif report.ended and shard.pieces and has_a_broken_gpu(tx, shard):
        _count_loss(lifecycle, run, shard, "Its GPU failed its probe.")
    if report.fault or report.ended or not shard.takes_work:
        return _STOP
    if not report.wants_piece:
        return Answer()
    if pieces.holding:  # the answer that gave it this piece was lost
        return Answer(piece_of(shard.pieces, pieces.holding))
    if shard.yielding:
        return _STOP
    colleagues = [other for other in shards.of_runs(tx, [run.id]) if other.takes_work]
    return pieces.next(sum(other.side is shard.side for other in colleagues))


def _fault(lifecycle: Lifecycle, run: SuiteRun, shard: Shard, fault: Fault) -> None:
    message = code(mask_secrets(fault.message), 500)
    if fault.cause == "runner":
        _count_loss(lifecycle, run, shard, message)
    elif shard.side is Side.BASE:
        return  # its probes have their answer
    elif fault.cause == "limit":
        lifecycle.end(run, RunState.TIMED_OUT, f"A shard was stopped: {message}")
    else:
        tail = shards.read_log(lifecycle.tx, shard.id, max(1, shard.log_lines - _TAIL_LINES + 1), _TAIL_LINES)
        tail = [text for text in tail if text not in fault.message]
        line = read_log(["\n".join(tail).encode(errors="replace")], ()).text
        cause = code(line) if line else ""
        lifecycle.end(run, RunState.FAILED, f"Its set-up failed: {message} {cause}".strip())


def _count_loss(lifecycle: Lifecycle, run: SuiteRun, shard: Shard, why: str) -> None:
    """There is a limit, since the tests themselves may be what takes runners down."""
    run = suite_runs.update(
        lifecycle.tx, run, losses=run.losses + 1, avoid=sorted({*run.avoid, shard.runner})
    )
    if shard.pieces and has_a_broken_gpu(lifecycle.tx, shard):
        run = redo_after_broken_gpu(lifecycle, run, shard)
    log.warning("Shard %d of %s was lost on %s: %s", shard.id, run.suite.name, shard.runner, why)
    if run.losses > run.most_losses:
        lifecycle.end(run, RunState.FAILED, f"{run.losses} of its shards were lost. The last: {why}")


def end_shard(tx: Tx, shard: Shard, run: SuiteRun, note: str) -> None:
    shards.update(
        tx, shard.id, state=ShardState.ENDED, ended_at=tx.now, note=mask_secrets(note[:500]), warm=[]
    )
    suite_runs.update(tx, run, waiting_since=tx.now)
    emit(tx, events.RunnersChanged())


def _with_environment(tx: Tx, run: SuiteRun, shard: Shard, report: Report) -> SuiteRun:
    if not report.environment or report.environment in run.environments or shard.side is Side.BASE:
        return run
    return suite_runs.update(tx, run, environments=[*run.environments, report.environment])


def run_of(tx: Tx, settings: Settings, shard: Shard) -> tuple[SuiteRun, Lifecycle]:
    run = suite_runs.get(tx, shard.run_id)
    assert run is not None
    repo = repos.get(tx, run.repo_id)
    assert repo is not None
    return run, Lifecycle(RepoTx.of(tx, repo, settings))
