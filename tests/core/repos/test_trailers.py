import pytest

from stackland.core.repos.commits import Person
from stackland.core.repos.pulls import Repo
from stackland.core.repos.trailers import (
    Reverts,
    co_authors,
    has_differential_revision,
    landed_pull,
    named_pulls,
    other_repositories,
    reverted,
)

WEB, REPO = "https://127.0.0.1:4433", "demo/project"
PULL = f"{WEB}/{REPO}/pull"


@pytest.mark.parametrize(
    ("lines", "named", "landed"),
    [
        (f"Pull Request resolved: {PULL}/123", [123], 123),
        (f"Pull-Request-resolved: {PULL}/12 \r\n", [12], 12),
        (f"Pull-Request: {WEB}/Demo/Project/pull/12", [12], 12),
        ("gh-metadata: demo project 12 gh/author/3/head", [12], 12),
        (f"Pull-Request: {PULL}/2\nPull-Request: {PULL}/1\nPull-Request: {PULL}/2", [2, 1], 2),
        (f"Pull-Request: {PULL}/1\nPull-Request: {WEB}/demo/other/pull/2", [1], None),
        (f"Pull-Request: {PULL}/1\nPull-Request: https://127x0.0.1:4433/{REPO}/pull/2", [1], None),
        (f"> Pull-Request: {PULL}/1\n  Pull-Request: {PULL}/2\nSee Pull-Request: {PULL}/3", [], None),
        (f"Pull-Request: {PULL}/1/files\nx\u2028Pull-Request: {PULL}/2", [], None),
        (f"Pull-Request: {PULL}/{'9' * 5000}", [], None),
    ],
)
def test_pull_trailers(lines, named, landed):
    assert named_pulls(f"Title\n\n{lines}", Repo(WEB, REPO)) == named
    assert landed_pull(f"Title\n\n{lines}", Repo(WEB, REPO)) == landed


@pytest.mark.parametrize(
    ("line", "reverts"),
    [
        (f"This reverts commit {'a' * 40}.", Reverts(commits=("a" * 40,))),
        (f"Reverted {PULL}/12 on behalf of {WEB}/admin due to a failure", Reverts(pulls=(12,))),
        ("Reverts Demo/project#12", Reverts(pulls=(12,))),
        ("Reverts demo/other#12", Reverts()),
        (f"Reverted {WEB}/demo/other/pull/12 on behalf of {WEB}/admin", Reverts()),
        (f"> This reverts commit {'a' * 40}.", Reverts()),
    ],
)
def test_reverts(line, reverts):
    assert reverted(f"Revert\n\n{line}\n", Repo(WEB, REPO)) == reverts


def test_a_former_name_is_ours_and_only_other_names_on_this_host_are_asked_about():
    repo = Repo(WEB, REPO, ("Demo/old",))
    foreign = f"Reverts demo/a#1\nPull-Request: {WEB}/demo/B/pull/1\nPull-Request: https://host/demo/c/pull/1"
    message = f"T\n\n{foreign}\nReverts demo/..#1\nReverts demo/old#3\nPull-Request: {WEB}/demo/old/pull/2"

    assert (landed_pull(message, repo), reverted(message, repo).pulls) == (2, (3,))
    assert other_repositories(message, repo) == {"demo/a", "demo/b"}


def test_co_authors_are_distinct_by_address():
    message = "T\n\nCo-Authored-By: A <a@example.com>\r\nco-authored-by: B <A@example.com>\nCo-authored-by: C"

    assert co_authors(message) == [Person("A", "a@example.com")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Text\r\n\r\nDifferential Revision: D123", True),
        ("Differential Revision: [D123](https://example.com/D123)", True),
        ("Differential Revision: none\nD123", False),
    ],
)
def test_differential_revision(body, expected):
    assert has_differential_revision(body) is expected
