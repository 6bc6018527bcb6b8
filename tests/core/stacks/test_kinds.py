"""Which pull requests are below each, as the readers find them in what was fetched."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest

from stackland.core.repos.commits import Commit, Person, Signature
from stackland.core.repos.pulls import PullSummary, Repo
from stackland.core.stacks.kinds import Ghstack, Plain, kind_of, read_edges

REPO, NOW = Repo("https://github.com", "demo/project"), datetime(2026, 1, 2, tzinfo=UTC)
AUTHOR = Signature(Person("author", "author@example.com"), NOW)


@dataclass
class Origs:
    """Each pull request's `orig`, bottom first. A commit's id is its pull request's number and a letter."""

    chains: dict[int, str]
    trunk: str = "main"

    @property
    def refs(self):
        return {f"refs/heads/gh/ann/{n}/orig": chain.split()[-1] for n, chain in self.chains.items()}

    def off_trunk(self, sha):
        chain = next(ids for ids in map(str.split, self.chains.values()) if ids[-1] == sha)
        return [
            Commit(
                sha=one,
                tree="tree",
                parents=(parent,),
                author=AUTHOR,
                committer=AUTHOR,
                message=f"Change\n\nPull-Request: {REPO.pull_url(int(one[:-1]))}\n",
            )
            for parent, one in zip(["trunk", *chain], chain, strict=False)
        ]

    def repo_for(self, commits):
        return REPO


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        pytest.param({1: "1a", 2: "1a 2a", 3: "1a 2a 3a"}, [(), (1,), (1, 2)], id="in order"),
        pytest.param({3: "3a", 1: "3a 1a", 2: "3a 1a 2a"}, [(3,), (3, 1), ()], id="reordered"),
        pytest.param({1: "1a", 2: "1a 2a", 3: "1a 3a"}, [(), (1,), (1,)], id="forked"),
        pytest.param({1: "1a", 2: "2b", 3: "1a 2a 3a"}, [(), (), (1, 2)], id="a member has moved away"),
        pytest.param({1: "1a"}, [(), None, None], id="half submitted"),
    ],
)
def test_each_pull_request_goes_by_its_own_orig(chains, expected):
    kinds = [*(Ghstack(n, f"gh/ann/{n}") for n in (1, 2, 3)), Plain(4)]

    assert read_edges(kinds, Origs(chains)) == {**dict(enumerate(expected, 1)), 4: ()}


def test_a_forks_branch_is_plain_whatever_its_name():
    pull = PullSummary(7, "Title", "ann", "head", NOW, head_branch="gh/ann/2/head")

    assert kind_of(pull) == Ghstack(7, "gh/ann/2")
    assert kind_of(replace(pull, from_fork=True)) == Plain(7)
