"""What a job did on each trunk commit. Every look at a failure asks this of 200 commits, so it is kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from stackland.core.checks.reports import Check
from stackland.core.checks.results import reports_from
from stackland.core.repos.history import TrunkCommit
from stackland.core.triage.names import variant
from stackland.core.triage.trunk_runs import Shards, shards_of
from stackland.store.checks import checks
from stackland.store.db.database import Tx

_MOST_KEPT = 10_000


@dataclass
class JobOnCommit:
    commit: TrunkCommit
    shards: Shards | None  # None if the commit did not run the job
    confirmed: bool = False  # by a read of GitHub. Until then it is what webhooks said.


class TrunkShards:
    """Shared between threads. A key names the newest result, so what is kept is never out of date."""

    def __init__(self) -> None:
        self._kept: dict[object, JobOnCommit] = {}

    def of(self, tx: Tx, repo_id: int, job: Check, commits: Sequence[TrunkCommit]) -> list[JobOnCommit]:
        """Without the commits for which no result is stored."""
        if len(self._kept) > _MOST_KEPT:
            self._kept = {}
        kept, newest = (self._kept, checks.newest(tx, repo_id, [commit.sha for commit in commits], job.job))
        same_job = job.app_id, job.workflow, variant(job.name), bool(job.run_id)
        keys = {commit: (same_job, commit, newest[commit.sha]) for commit in commits if commit.sha in newest}
        if unknown := [commit for commit, key in keys.items() if key not in kept]:
            logs = checks.logs(tx, repo_id, [commit.sha for commit in unknown], [job.job])
            for commit in unknown:
                shards = shards_of(job, commit, reports_from(logs[commit.sha]))
                kept[keys[commit]] = JobOnCommit(commit, shards)
        return [kept[key] for key in keys.values()]
