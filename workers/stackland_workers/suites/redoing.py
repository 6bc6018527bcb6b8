"""Takes back results that cannot be relied on, so that their tests run again."""

from collections.abc import Collection
from dataclasses import replace

from stackland.core.suites.proof import PASSED, Side
from stackland.core.suites.protocol import Outcome, Task
from stackland.core.suites.runs import SuiteRun
from stackland.core.triage.verdicts import Category
from stackland.store.db.database import Tx
from stackland.store.suites import results, runners, suite_runs, suite_work
from stackland.store.suites.shards import Shard
from stackland.store.suites.suite_work import Work
from stackland_workers.suites.lifecycle import Lifecycle
from stackland_workers.suites.proving import Proving


def has_a_broken_gpu(tx: Tx, shard: Shard) -> bool:
    """A runner says so in a heartbeat before it sends the shard's last report."""
    runner = runners.get(tx, shard.runner)
    return runner is not None and any(gpu.fault and gpu.index in shard.gpus for gpu in runner.said.gpus)


def redo_after_broken_gpu(lifecycle: Lifecycle, run: SuiteRun, shard: Shard) -> SuiteRun:
    """Only its passes stand. Without its GPU a test may also be skipped, or not be collected at all."""
    tx, doubtful = lifecycle.tx, set[str]()
    if shard.side is Side.HEAD:
        doubtful = results.drop_all_but_passes(tx, run.id, shard.id)
        suite_work.give_back(tx, run.id, [Work(Task.DISCOVER)])
    proving = Proving(lifecycle, run)
    _redo_proofs(proving, shard, doubtful)
    run = proving.run
    rulings = [proof.ruling for proof in results.proofs(tx, run.id) if proof.ruling]
    if run.failed_at and not any(ruling.category is Category.NEW for ruling in rulings):
        return lifecycle.change(run, failed_at=None)
    return suite_runs.get(tx, run.id) or run


def _redo_proofs(proving: Proving, shard: Shard, doubtful: Collection[str]) -> None:
    tx, run_id = proving.lifecycle.tx, proving.run.id
    for proof in results.proofs(tx, run_id):
        test = proof.result.test
        if test not in doubtful and shard.id not in proof.sampled_by:
            continue
        suite_work.drop_probes(tx, run_id, results.key_of(test))
        if test in doubtful:
            results.drop_proof(tx, run_id, test)
        elif shard.side is Side.BASE:
            proving.advance(replace(proof, base=(), ruling=None))
        else:
            if proof.carried:
                results.set_outcome(tx, run_id, test, Outcome.PASSED)
            proving.advance(replace(proof, head=(PASSED,) if proof.carried else (), ruling=None))
