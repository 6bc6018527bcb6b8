"""A merge holds a file in memory many times over, so one that is over the limit counts as a conflict."""

import pytest

from stackland.core.repos.commits import Change, Conflict
from stackland.git import merger
from stackland.git.culprit import conflict_culprit
from stackland.git.replay import build, same_change
from stackland.git.undoing import left_of, undoing_commit
from stackland.git.verify import stray_changes
from tests.git.repos import EXECUTABLE, File, numbered, pick

LARGE, TOP, BOTTOM = numbered(), numbered(_0="edited top"), numbered(_19="edited end")
SMALL = {"small": "1\n"}


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(merger, "MAX_MERGED_BYTES", len(LARGE) - 1)


def diverge(repo, by_trunk, by_pull):
    base = repo.commit({"big": LARGE, **SMALL})
    return repo.edit(base, by_trunk), [pick(base, repo.edit(base, by_pull))]


@pytest.mark.parametrize(
    ("by_trunk", "by_pull"),
    [
        pytest.param({"big": TOP}, {"big": BOTTOM}, id="both edit it"),
        pytest.param({"big": None, "moved": TOP}, {"big": BOTTOM}, id="the trunk renames it"),
        pytest.param({"big": TOP}, {"big": None, "moved": BOTTOM}, id="the pull request renames it"),
        pytest.param({"big": None, "one": TOP}, {"big": None, "other": BOTTOM}, id="both rename it"),
    ],
)
def test_a_large_file_that_both_sides_changed_is_a_conflict_with_a_culprit(repo, local, by_trunk, by_pull):
    onto, picks = diverge(repo, by_trunk, by_pull)

    stopped = build(local, onto, picks).stopped

    assert stopped == Conflict(0, ("big",), too_large=True)
    assert conflict_culprit(local, onto, picks, stopped).sha == onto


@pytest.mark.parametrize(
    ("by_trunk", "by_pull"),
    [
        pytest.param({"small": "2\n"}, {"big": BOTTOM}, id="only the pull request edits it"),
        pytest.param({"big": TOP}, {"small": "2\n"}, id="only the trunk edits it"),
        pytest.param({"big": TOP}, {"big": TOP, "small": "2\n"}, id="both make the same edit"),
        pytest.param({"big": None}, {"big": None, "new": "1\n"}, id="both delete it"),
        pytest.param({"big": File(LARGE, EXECUTABLE)}, {"big": BOTTOM}, id="the trunk changes its mode"),
    ],
)
def test_a_large_file_that_needs_no_merge_lands(repo, local, by_trunk, by_pull):
    onto, picks = diverge(repo, by_trunk, by_pull)

    (sha,) = build(local, onto, picks).commits

    assert stray_changes(local, sha, picks[0].change) == []


def test_a_file_of_exactly_the_limit_is_merged(repo, local, monkeypatch):
    monkeypatch.setattr(merger, "MAX_MERGED_BYTES", len(TOP))
    onto, picks = diverge(repo, {"big": TOP}, {"big": BOTTOM})

    assert build(local, onto, picks).stopped is None


def test_a_rebase_over_an_edit_to_a_large_file_is_not_known_to_be_the_same_change(repo, local):
    onto, picks = diverge(repo, {"big": TOP}, {"big": BOTTOM})
    rebased = repo.edit(onto, {"big": numbered(_0="edited top", _19="edited end")})

    assert not same_change(local, picks[0].change, Change(onto, rebased))


def test_a_landing_is_not_taken_for_undone_when_its_large_file_is_edited_again(repo, local):
    base = repo.commit({"big": LARGE, **SMALL})
    landing = repo.edit(base, {"big": TOP, "small": "2\n"})
    tip = repo.edit(landing, {"big": numbered(_0="edited top", _19="edited end")})

    assert undoing_commit(local, Change(base, landing), landing, tip) is None
    assert left_of(local, Change(base, landing), tip) == ["small"]
