"""The kinds of stack, and how each is read from git. A new kind is a class here and a line in `kind_of`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from stackland.core.blockers import Blocker
from stackland.core.repos.commits import Commit
from stackland.core.repos.pulls import PullSummary, Repo
from stackland.core.stacks.layers import ghstack_folder, name_commits


class Fetched(Protocol):
    """What one fetch found."""

    @property
    def trunk(self) -> str: ...

    @property
    def refs(self) -> Mapping[str, str]: ...

    def off_trunk(self, sha: str) -> Sequence[Commit]:
        """The commits that `sha` has and the trunk lacks, parents first."""

    def repo_for(self, commits: Sequence[Commit]) -> Repo:
        """With the former names that their trailers use."""


@dataclass(frozen=True, slots=True)
class Members:
    below: tuple[int, ...] | None  # bottom first; None while the stack is half submitted
    commits: Mapping[int, Commit] = field(default_factory=dict)  # by pull request, where each is one commit
    blockers: Sequence[Blocker] = ()


@dataclass(frozen=True, slots=True)
class Plain:
    """A stack of one."""

    number: int

    @property
    def scope(self) -> str:
        """Shared by all the pull requests that may be in one stack."""
        return str(self.number)

    @property
    def own_refs(self) -> str:
        """What to fetch for its head and its members."""
        return f"refs/pull/{self.number}/head"

    @property
    def scope_refs(self) -> str:
        return self.own_refs

    def target(self, base_branch: str) -> str:
        """The branch that it is meant for, or nothing if its base does not say."""
        return base_branch

    def commit(self, fetched: Fetched) -> str | None:
        """The one that stands for it among the members of a higher pull request."""
        return None

    def members(self, fetched: Fetched) -> Members:
        return Members(())


@dataclass(frozen=True, slots=True)
class Ghstack:
    """The classic and the direct layout differ in their bases, but both keep the stack in `orig`."""

    number: int
    folder: str  # gh/USER/N

    @property
    def scope(self) -> str:
        return self.folder.rpartition("/")[0]

    @property
    def own_refs(self) -> str:
        return f"refs/heads/{self.folder}/*"

    @property
    def scope_refs(self) -> str:
        return f"refs/heads/{self.scope}/*"

    def target(self, base_branch: str) -> str:
        return ""

    def commit(self, fetched: Fetched) -> str | None:
        """ghstack opens a pull request before it pushes `orig`."""
        return fetched.refs.get(f"refs/heads/{self.folder}/orig")

    def members(self, fetched: Fetched) -> Members:
        orig = self.commit(fetched)
        commits = fetched.off_trunk(orig) if orig else None
        named, blockers = name_commits(commits, self.number, fetched.repo_for(commits or ()), fetched.trunk)
        below = tuple(number for number in named if number != self.number)
        return Members(below if orig else None, named, blockers)


Kind = Plain | Ghstack


def kind_of(pull: PullSummary) -> Kind:
    folder = ghstack_folder(pull.head_branch, pull.from_fork)
    return Ghstack(pull.number, folder) if folder else Plain(pull.number)


def read_edges(kinds: Sequence[Kind], fetched: Fetched) -> dict[int, tuple[int, ...] | None]:
    """The pull requests below each. One reading of a stack's top answers for the members that it holds."""
    commits = {kind.number: kind.commit(fetched) for kind in kinds}
    edges: dict[int, tuple[int, ...] | None] = {}
    for kind in sorted(kinds, key=lambda kind: kind.number, reverse=True):
        if kind.number not in edges:
            members = kind.members(fetched)
            edges[kind.number] = below = members.below
            for place, number in enumerate(below or ()):
                if not members.blockers and commits.get(number) == members.commits[number].sha:
                    edges[number] = (below or ())[:place]
    return edges
