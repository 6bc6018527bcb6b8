"""Gives the readers of stacks, in `core/stacks/kinds.py`, what they need from git."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stackland.core.repos.commits import Commit
from stackland.core.repos.pulls import Repo
from stackland.core.stacks.layers import MAX_STACK
from stackland.git.mirror import Mirror
from stackland_workers.repos.former_names import FormerNames
from stackland_workers.repos.workspace import Workspace


@dataclass(frozen=True)
class FetchedRefs:
    mirror: Mirror
    names: FormerNames
    trunk: str
    tip: str
    refs: dict[str, str]

    @classmethod
    def now(cls, workspace: Workspace, trunk: str, *refs: str) -> Self:
        return cls(workspace.mirror, workspace.names, trunk, *workspace.git.fetch_trunk(trunk, *refs))

    def off_trunk(self, sha: str) -> list[Commit]:
        """One more than the limit at most, which shows that a stack is over it."""
        return self.mirror.commits_between(self.tip, sha, MAX_STACK + 1)

    def repo_for(self, commits: Sequence[Commit]) -> Repo:
        return self.names.for_stack(commits)
