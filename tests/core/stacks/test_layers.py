"""Which pull requests make up a stack, and what puts one out of order."""

import pytest

from stackland.core.merge.decide import Land, Refuse
from stackland.core.repos.history import Standing
from stackland.core.stacks.layers import MAX_STACK, ghstack_folder, name_commits
from tests.core.builders import REPO, assert_decision, commit, given, pin, pull, table, trunk_commit


def naming(*numbers, key="Pull-Request", **facts):
    trailers = "".join(f"{key}: {REPO.pull_url(number)}\n" for number in numbers)
    return commit(message=f"Change a\n\n{trailers}", **facts)


@pytest.mark.parametrize("key", ["Pull-Request", "Pull Request resolved", "Pull-Request-resolved"])
def test_each_commit_of_orig_names_its_pull_request(key):
    lower, top = naming(1, key=key), naming(2)

    assert name_commits([lower, top], 2, REPO, "main") == ({1: lower, 2: top}, [])


@table(
    {
        "no branch": (None, "The `orig` branch of #2 is missing"),
        "too many commits": ([naming(2)] * (MAX_STACK + 1), f"more than {MAX_STACK} commits"),
        "a merge": ([naming(1, parents=("one", "two")), naming(2)], "does not have exactly one parent"),
        "no trailer": ([naming(), naming(2)], "names no pull request"),
        "a quoted trailer": ([naming(1, key="> Pull-Request"), naming(2)], "names no pull request"),
        "two trailers": ([naming(1, 3), naming(2)], "names several pull requests"),
        "one pull request twice": ([naming(2), naming(2)], "names #2, as a lower commit does"),
        "another top": ([naming(2), naming(1)], "does not end in a commit that names #2"),
    }
)
def test_what_is_wrong_with_an_orig_branch(case, expected):
    _, (blocker,) = name_commits(case, 2, REPO, "main")

    assert expected[0] in blocker.reason


def stacked(number, **facts):
    branches = {"head_branch": f"gh/author/{number}/head", "base_branch": f"gh/author/{number}/base"}
    return pull(number, orig=naming(number), **branches | facts)


def above(**lower):
    """A force, since it skips none of this."""
    stack = stacked(1, **lower), stacked(2)
    is_entry = stack[0].change and "standing" not in lower
    return given(*stack, pins=[pin(1), pin(2)] if is_entry else [pin(2)], force=True)


CLOSED = {"open": False, "change": None}


@table(
    {
        "in order": (above(), Land),
        "edited on the web": (above(in_step=False), Refuse, "refuses: #1 shows a different change"),
        "closed": (above(**CLOSED), Refuse, "refuses: #1 is closed, and has not landed."),
        "reverted": (
            above(**CLOSED, standing=Standing(trunk_commit(1), trunk_commit(2))),
            Refuse,
            "refuses: #1 is closed, and trunk2 reverted it.",
        ),
        "merged by GitHub's button": (
            above(**CLOSED, merge_commit="merge"),
            Refuse,
            "refuses: GitHub merged #1 into `gh/author/1/base`",
        ),
        "landed": (above(**CLOSED, standing=Standing(trunk_commit(1))), Land),
        "landed in another version": (
            above(**CLOSED, standing=Standing(trunk_commit(1)), in_step=False),
            Refuse,
            "refuses: #1 has landed as trunk1, but the stack holds a different version",
        ),
        "unrelated to its base": (above(change=None), Refuse, "refuses: #1 has no history in common"),
        "not made by ghstack": (
            above(head_branch="topic", base_branch="main"),
            Refuse,
            "refuses: Commit ... names #1, which is not a ghstack pull request",
        ),
    }
)
def test_what_a_lower_pull_request_does_to_its_stack(case, expected):
    assert_decision(case(), *expected)


def test_a_forks_branch_is_never_part_of_a_stack():
    assert ghstack_folder("gh/author/1/head", from_fork=False) == "gh/author/1"
    assert ghstack_folder("gh/author/1/head", from_fork=True) is None
