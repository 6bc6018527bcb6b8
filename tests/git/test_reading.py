import json
from itertools import islice
from random import Random

import pytest
from pygit2.enums import ObjectType

from stackland.core.repos.commits import Change
from stackland.git.errors import GitError
from tests.git.repos import EXECUTABLE, SUBMODULE, SYMLINK, File


@pytest.mark.parametrize("dates", [1, 3, 1000], ids=["equal dates", "few dates", "skewed dates"])
def test_ancestry_is_exact_in_a_tangled_history(repo, local, dates):
    random = Random(dates)
    reaches = {}
    for number in range(70):
        recent = list(reaches)[-6:]
        parents = random.sample(recent, min(len(recent), random.choice([0, *[1, 1, 2] * 6])))
        sha = repo.commit({}, *parents, time=1000 + random.randrange(dates), message=str(number))
        reaches[sha] = {sha}.union(*(reaches[parent] for parent in parents))

    for _ in range(120):
        a, b = random.choices(list(reaches), k=2)
        between = local.commits_between(a, b, 1000)
        shas = [commit.sha for commit in between]
        assert sorted(shas) == sorted(reaches[b] - reaches[a])
        assert not any(set(commit.parents) & set(shas[index:]) for index, commit in enumerate(between))
        assert local.commits_between(a, b, 3) == between[-3:]
        assert local.is_ancestor(a, b) == (a in reaches[b])
        assert local.merge_base(a, b) == (repo.git("merge-base", a, b, check=False) or None)


def test_first_parents_skips_side_branches_and_reads_lazily(repo, local):
    first = repo.commit({}, "1" * 40)
    merge = repo.commit({}, first, repo.commit({"side": ""}))
    assert [commit.sha for commit in islice(local.first_parents(merge), 2)] == [merge, first]


def test_missing_commit_is_an_error_and_not_an_answer(repo, local):
    known, unknown = repo.commit({}), "1" * 40
    for ask in (local.merge_base, local.is_ancestor, lambda a, b: local.commits_between(a, b, 1)):
        for pair in ((known, unknown), (unknown, known)):
            with pytest.raises(GitError):
                ask(*pair)
    with pytest.raises(ValueError, match="not a full object id"):
        local.commit("--all")


@pytest.mark.parametrize(
    ("author", "extra", "name"),
    [
        (b"Ren\xe9 <r@x> 5 -0330", b"encoding ISO-8859-1\n", "René"),
        (b"Ren\xe9 <r@x> 5 +0000", b"", "Ren\ufffd"),
        (b"Ann <r@x> 5 +0000", b"encoding nonsense\n", "Ann"),
        (b"Ann <r@x> 99999999999999999999 +9999", b"gpgsig x\n \n parent y\n", "Ann"),
        (b"<r@x>", b"", ""),
    ],
)
def test_odd_commit_is_readable(repo, local, author, extra, name):
    raw = b"tree %s\nauthor %s\ncommitter %s\n%s\nTitle\n" % (repo.tree({}).encode(), author, author, extra)
    commit = local.commit(repo.write(ObjectType.COMMIT, raw))
    assert (commit.author.person.name, commit.author.person.email) == (name, "r@x")
    assert (commit.message, commit.parents) == ("Title\n", ())
    assert commit.author.when.utcoffset() is not None


def test_symlinks_are_followed_only_within_the_tree(repo, local):
    links = {"d/in": "../real/a", "dir": "real", "out": "../real/a", "root": "/real/a", "loop": "loop"}
    files = {path: File(target, SYMLINK) for path, target in links.items()}
    sha = repo.commit({"real/a": "text", "real/deep/b": "", "real/sub": File("1" * 40, SUBMODULE), **files})

    assert {local.read_file(sha, path) for path in ("real/a", "d/in", "dir/a")} == {b"text"}
    for path in ("out", "root", "loop", "real", "real/sub", "real/a/b", "absent"):
        assert local.read_file(sha, path) is None
    assert local.list_directory(sha, "dir") == ["a"]
    assert local.list_directory(sha, "absent") == local.list_directory(sha, "real/a") == []


def test_changed_paths_counts_every_kind_of_change(repo, local):
    same = {"same/a": "1"}
    base = repo.commit({"old": "x", "mode": "", "sub": File("1" * 40, SUBMODULE), "swap": "", **same})
    after = {"new": "x", "mode": File("", EXECUTABLE), "sub": File("2" * 40, SUBMODULE), "swap/in": ""}
    head = repo.commit({**after, "caf\udce9": "", **same})

    paths = local.changed_paths(Change(base, head))

    assert paths == ["caf\\xe9", "mode", "new", "old", "sub", "swap", "swap/in"]
    json.dumps(paths, ensure_ascii=False).encode()
