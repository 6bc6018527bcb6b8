import pytest

from stackland.core.repos.commits import Change
from stackland.git.verify import stray_changes
from tests.git.repos import EXECUTABLE, SUBMODULE, SYMLINK, File, numbered

TEXT = numbered()
PR, TRUNK, BOTH = numbered(_2="pr"), numbered(_17="trunk"), numbered(_2="pr", _17="trunk")
SWAPPED = numbered(_2="line 3", _3="line 2")
UNION = {".gitattributes": "* merge=union\n"}

# The base, the PR's head, the trunk, and the commit on the trunk.
GOOD = {
    "both edit a file": ({"a": TEXT}, {"a": PR}, {"a": TRUNK}, {"a": BOTH}),
    "trunk renames": ({"a": TEXT}, {"a": PR}, {"b": TRUNK}, {"b": BOTH}),
    "pr renames": ({"a": TEXT}, {"b": PR}, {"a": TRUNK}, {"b": BOTH}),
    "both rename": ({"a": TEXT}, {"b": PR}, {"b": TRUNK}, {"b": BOTH}),
    "both rename, and the pr leaves a symlink": (
        {"a": TEXT},
        {"a": File("b", SYMLINK), "b": TEXT},
        {"b": TEXT},
        {"a": File("b", SYMLINK), "b": TEXT},
    ),
    "both add, one of them empty": ({}, {"a": TEXT}, {"a": ""}, {"a": TEXT}),
    "partly there already": ({"a": TEXT}, {"a": BOTH}, {"a": PR}, {"a": BOTH}),
    "half of a move is there already": (
        {"a": "x\n" + TEXT},
        {"a": TEXT + "x\n"},
        {"a": TEXT},
        {"a": TEXT + "x\n"},
    ),
    "no final newline": ({"a": TEXT}, {"a": PR[:-1]}, {"a": "x\n" + TEXT}, {"a": "x\n" + PR[:-1]}),
    "mode and content": ({"a": "1"}, {"a": File("1", EXECUTABLE)}, {"a": "2"}, {"a": File("2", EXECUTABLE)}),
    "union keeps a line that the trunk removed": (
        {"a": "1\n2\n", **UNION},
        {"a": "1\npr", **UNION},
        {"a": "trunk", **UNION},
        {"a": "trunk\n1\npr", **UNION},
    ),
}
BAD = {
    "reverts a third pr's file": ({"b": "1"}, {"b": "2"}, {"a": "third", "b": "1"}, {"b": "2"}),
    "reverts a third pr's line": ({"a": TEXT}, {"a": PR}, {"a": TRUNK}, {"a": PR}),
    "reverts a third pr's move": ({"a": TEXT}, {"a": TRUNK}, {"a": SWAPPED}, {"a": TRUNK}),
    "revives a deleted file": ({"a": "1", "b": "1"}, {"a": "1", "b": "2"}, {"b": "1"}, {"a": "1", "b": "2"}),
    "deletes a file that the trunk edited": ({"a": TEXT}, {}, {"a": TRUNK}, {}),
    "stray file": ({}, {"b": "1"}, {}, {"a": "1", "b": "1"}),
    "stray line": ({"a": TEXT}, {"a": PR}, {"a": TRUNK}, {"a": BOTH + "stray\n"}),
    "repeated line": ({"a": TEXT}, {"a": PR}, {"a": TRUNK}, {"a": BOTH + "pr\n"}),
    "stray mode": ({"a": TEXT}, {"a": PR}, {"a": TRUNK}, {"a": File(BOTH, EXECUTABLE)}),
    "dropped file": ({}, {"a": "1", "b": "1"}, {}, {"b": "1"}),
    "dropped line": ({"a": TEXT}, {"a": PR + "more\n"}, {"a": TRUNK}, {"a": BOTH}),
    "dropped move": ({"a": TEXT}, {"a": SWAPPED}, {"a": TRUNK}, {"a": TRUNK}),
    "dropped move in a file that both renamed": ({"z": TEXT}, {"a": SWAPPED}, {"a": TEXT}, {"a": TEXT}),
    "dropped edit of a renamed file": ({"a": TEXT}, {"a": PR}, {"b": TEXT}, {"b": TEXT}),
    "union that nobody asked for": ({"a": "1\n"}, {"a": "p\n"}, {"a": "t\n"}, {"a": "t\np\n"}),
    "stray line in a union": (
        UNION,
        {"a": "p\n", **UNION},
        {"a": "t\n", **UNION},
        {"a": "t\np\nx\n", **UNION},
    ),
    "merged binary": tuple({"a": "\0\n" + text} for text in (TEXT, PR, TRUNK, BOTH)),
    "overwritten symlink": tuple({"a": File(target, SYMLINK)} for target in "1232"),
    "overwritten submodule": tuple({"a": File(digit * 40, SUBMODULE)} for digit in "1232"),
}


def check(repo, mirror, base, head, trunk, landed):
    fork = repo.commit(base)
    commit = repo.commit(landed, repo.commit(trunk, fork))
    return stray_changes(mirror, commit, Change(fork, repo.commit(head, fork)))


@pytest.mark.parametrize("case", GOOD)
def test_right_commit_passes(repo, local, case):
    assert check(repo, local, *GOOD[case]) == []


@pytest.mark.parametrize("case", BAD)
def test_wrong_commit_is_caught(repo, local, case):
    assert check(repo, local, *BAD[case]) == ["a"]


def test_edit_may_follow_a_rename_to_only_one_copy(repo, local):
    assert len(check(repo, local, {"a": TEXT}, {"a": PR}, {"b": TEXT, "c": TEXT}, {"b": PR, "c": PR})) == 1


def test_edit_may_not_move_to_an_unrelated_file(repo, local):
    base, head, other = {"a": TEXT}, {"a": TEXT + "pr\n"}, numbered("other")
    assert check(repo, local, base, head, {"b": other}, {"b": other + "pr\n"}) == ["a", "b"]


def test_edit_that_git_itself_loses_is_caught(repo, local):
    # The PR renames a to b; the trunk copied a to b and edited a. Git keeps b and drops the edit.
    assert check(repo, local, {"a": TEXT}, {"b": TEXT}, {"a": TRUNK, "b": TEXT}, {"b": TEXT}) == ["a"]
