"""What the trunk's history says has landed. A pull request's open or closed state says nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from stackland.core.repos.commits import Commit
from stackland.core.repos.pulls import Pull, Repo
from stackland.core.repos.trailers import landed_pull, reverted

_CLOCKS_DIFFER_BY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class TrunkCommit:
    position: int  # along first parents, from the root
    sha: str
    committed_at: datetime
    lands: int | None = None
    reverts_commits: tuple[str, ...] = ()
    reverts_pulls: tuple[int, ...] = ()
    subject: str = ""
    author: str = ""


@dataclass(frozen=True, slots=True)
class Standing:
    """A pull request's newest landing, and the revert of it that still holds."""

    landing: TrunkCommit | None = None
    revert: TrunkCommit | None = None

    @property
    def landed_as(self) -> str | None:
        return self.landing.sha if self.landing and not self.revert else None


def describe(commit: Commit, position: int, repo: Repo) -> TrunkCommit:
    reverts = reverted(commit.message, repo)
    return TrunkCommit(
        position,
        commit.sha,
        commit.committer.when,
        landed_pull(commit.message, repo),
        reverts.commits,
        reverts.pulls,
        commit.subject[:300],
        commit.author.person.name[:100],
    )


def standing_of(pull: Pull, commits: Iterable[TrunkCommit]) -> Standing:
    # A trailer from before the pull request existed is about another repository that had this name.
    earliest = pull.created_at - _CLOCKS_DIFFER_BY
    own = [c for c in commits if c.lands != pull.number or c.committed_at >= earliest]
    return standing_by_number(pull.number, own, pull.merge_commit)


def standing_by_number(number: int, commits: Iterable[TrunkCommit], merge: str | None = None) -> Standing:
    """`commits` holds at least the pull request's landings and every revert after the first of them."""
    ordered = sorted(commits, key=lambda commit: commit.position)
    landings = [c for c in ordered if c.lands == number or c.sha == merge]
    if not landings:
        return Standing()
    landing = landings[-1]
    if not any(_undoes(commit, landing, number) for commit in ordered):
        return Standing(landing)
    # Newest first, because a revert that was itself reverted undoes nothing.
    holding: list[TrunkCommit] = []
    for commit in reversed(ordered):
        if commit.position > landing.position and not any(_undoes(c, commit, commit.lands) for c in holding):
            holding.append(commit)
    return Standing(landing, next((c for c in holding if _undoes(c, landing, number)), None))


def reverted_spans(number: int, ordered: Sequence[TrunkCommit]) -> list[range]:
    """The positions at which the trunk held a landing of this pull request that was then reverted."""
    spans = []
    for landing in (commit for commit in ordered if commit.lands == number):
        later = (commit for commit in ordered if commit.position > landing.position)
        if revert := next((commit for commit in later if _undoes(commit, landing, number)), None):
            spans.append(range(landing.position, revert.position))
    return spans


def reverts_of(commits: Iterable[TrunkCommit], later: Iterable[TrunkCommit]) -> dict[str, str]:
    """By commit, the first of `later` that reverts it."""
    reverts = sorted((c for c in later if c.reverts_commits or c.reverts_pulls), key=lambda c: -c.position)
    return {
        commit.sha: revert.sha
        for commit in commits
        for revert in reverts
        if revert.position > commit.position and _undoes(revert, commit, commit.lands)
    }


def _undoes(revert: TrunkCommit, commit: TrunkCommit, number: int | None) -> bool:
    return number in revert.reverts_pulls or any(commit.sha.startswith(sha) for sha in revert.reverts_commits)
