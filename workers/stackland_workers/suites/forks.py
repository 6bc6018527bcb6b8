"""Finds out whether a writer has accepted the very commit that a fork shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from stackland.core.merge.gates.reviews import verdicts
from stackland.core.merge.requests import NoRecord, tip_at
from stackland.core.repos.pulls import Pull, PullSummary, ReviewState
from stackland.github.repository import RepoClient
from stackland.store import operations
from stackland.store.repos import pulls
from stackland.store.suites import suite_runs
from stackland.store.suites.suite_runs import Ask
from stackland_workers.repos.transaction import RepoDatabase


@dataclass
class Forks:
    db: RepoDatabase
    github: RepoClient
    overtaken: set[Ask] = field(default_factory=set)  # commands that may have meant an earlier commit

    def look_for_acceptance(self, seen: PullSummary, asks: Sequence[Ask]) -> None:
        repo_id = self.db.repo.id
        with self.db.read() as tx:
            if suite_runs.is_accepted(tx, repo_id, seen.head):
                return
        pull = self.github.pulls.read([seen.number], posts_since=self.db.now()).pulls.get(seen.number)
        if pull is None:
            return
        by = self.approver(pull, seen.head)
        for ask in asks:
            if ask.accepts and not by:
                if self._was_head(pull, seen.head, ask.at):
                    by = ask.author
                else:
                    self.overtaken.add(ask)
        if by:
            with self.db.write() as tx:
                suite_runs.accept(tx, repo_id, seen.head, by)

    def approver(self, pull: Pull, sha: str) -> str | None:
        """A writer whose approval stands, for this commit or for one that the bot itself rebased into it."""
        with self.db.read() as tx:
            shas = {sha}
            for rebase in reversed(operations.planned_on(tx, tx.repo.id, pull.number, "rebase")):
                moves = rebase.plan.moves.values() if rebase.plan else ()
                shas |= {move.old for move in moves if move.old and move.new in shas}
            reviewers = {
                review.author
                for review in verdicts(pull, ReviewState.APPROVED)
                if review.commit in shas  # whatever a webhook said, which can be forged
                and pulls.approved_commit(tx, tx.repo.id, review.id) in {None, *shas}
            }
        return min(self.github.writers(reviewers), default=None)

    def _was_head(self, pull: Pull, sha: str, moment: datetime) -> bool:
        with self.db.read() as tx:
            since = pulls.head_since(tx, tx.repo.id, pull.number, sha)
        if since and since <= moment:
            return True
        pushes = pull.head_repo and self.github.pushes(pull.head_repo, pull.head_branch, moment)
        try:
            return tip_at(moment, pull.head, pushes or []) == sha
        except NoRecord:
            return False
