import pytest

from stackland.core.repos.commits import Change
from stackland.git.undoing import find_commit, left_of, takes_back, undoing_commit
from tests.git.repos import EXECUTABLE, File, numbered

TEXT, PR = numbered(), numbered(_2="pr")
NEAR, FAR = {"_3": "near"}, {"_17": "far"}

# The files before the landing, after it, before the later commit and after that.
# Then whether that commit takes any of the change back, whether it undoes all, and the files left.
CASES = {
    "a plain revert": ({"a": TEXT}, {"a": PR}, {"a": PR}, {"a": TEXT}, True, True, []),
    "another file": ({"a": TEXT}, {"a": PR}, {"a": PR}, {"a": PR, "b": "1"}, False, False, ["a"]),
    "another line": ({"a": TEXT}, {"a": PR}, {"a": PR}, {"a": numbered(_2="pr", **FAR)}, False, False, ["a"]),
    "one file of two": ({}, {"a": PR, "b": "1"}, {"a": PR, "b": "1"}, {"b": "1"}, True, False, ["b"]),
    "one line of two": ({"a": TEXT}, *[{"a": numbered(_2="pr", **FAR)}] * 2, {"a": PR}, True, False, ["a"]),
    "after a rename": ({"a": TEXT}, {"a": PR}, {"b": PR}, {"b": TEXT}, True, True, []),
    "a mere rename": ({}, {"a": PR}, {"a": PR}, {"b": PR}, False, False, []),
    "with a conflict resolved": (
        {"a": TEXT},
        {"a": PR},
        {"a": numbered(_2="pr", **NEAR)},
        {"a": numbered(**NEAR)},
        True,
        False,
        [],
    ),
    "a binary file": ({"a": "\0x"}, {"a": "\0y"}, {"a": "\0z"}, {"a": "\0x"}, True, True, []),
    "a mode": ({"a": "x"}, *[{"a": File("x", EXECUTABLE)}] * 2, {"a": "x"}, True, True, []),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_what_a_later_commit_did_to_a_change(repo, local, case):
    *states, is_taken_back, is_undone, left = case
    shas = []
    for files in states:
        shas.append(repo.commit(files | {"README": "x"}, *shas[-1:]))
    change, later = Change(*shas[:2]), local.commit(shas[-1])
    tip = repo.edit(later.sha, {"README": "y"})

    assert takes_back(local, change, later) is is_taken_back
    assert undoing_commit(local, change, change.head, tip) == (later if is_undone else None)
    assert left_of(local, change, tip) == left


def test_a_message_can_abbreviate_a_commit(repo, local):
    sha = repo.commit({"a": "1"})

    assert find_commit(local, sha[:7]).sha == sha
    assert find_commit(local, repo.tree_of(sha)) is None
    assert find_commit(local, "f" * 40) is None
