import shutil
from dataclasses import replace

import pytest
from pygit2.enums import ObjectType

from stackland.core.repos.commits import Built, Change, Conflict, EmptyPick, Person, Signature
from stackland.git import attributes, merger, process
from stackland.git.culprit import conflict_culprit
from stackland.git.errors import GitError
from stackland.git.replay import build, same_change
from tests.git.repos import ANN, SUBMODULE, File, numbered, pick

UNION = "* merge=union\n"


def diverge(repo, start, trunk, *stack):
    base = repo.commit(start)
    onto, picks = repo.edit(base, trunk), []
    for changes in stack:
        picks.append(pick(base, repo.edit(base, changes)))
        base = picks[-1].change.head
    return onto, picks


def edits_on_both_sides(repo):
    stack = [{"a": numbered(_0="one")}, {"a": numbered(_0="one", _5="two")}]
    return diverge(repo, {"a": numbered()}, {"a": numbered(_19="trunk")}, *stack)


def forbid_subprocesses(monkeypatch):
    monkeypatch.setattr(process, "start", lambda *args, **kwargs: pytest.fail("started git"))


def test_commit_is_written_as_given_and_again_identically(repo, local):
    onto, picks = edits_on_both_sides(repo)
    message = "  Title é \r\n\n\n# not a comment\n\nno line end"
    picks[0] = replace(picks[0], message=message, committer=replace(ANN, person=Person("Bot", "b@c")))

    built = build(local, onto, picks)

    first = local.commit(built.commits[0])
    assert (first.parents, first.message) == ((onto,), message)
    assert (first.author, first.committer.person.name) == (ANN, "Bot")
    assert first.author.when.utcoffset() == ANN.when.utcoffset()
    assert local.read_file(built.commits[1], "a").decode() == numbered(_0="one", _5="two", _19="trunk")
    assert build(local, onto, picks) == built
    repo.git("fsck", "--strict")


def test_name_cannot_add_a_header(repo, local):
    onto, picks = edits_on_both_sides(repo)
    author = Signature(Person(f"Eve <x> 1 +0000\nparent {onto}", "e>\n@f"), ANN.when)

    (sha,) = build(local, onto, [replace(picks[0], author=author)]).commits

    assert local.commit(sha).author.person.email == "e@f"
    repo.git("fsck", "--strict")


def test_message_with_a_nul_is_refused(repo, local):
    onto, picks = edits_on_both_sides(repo)
    with pytest.raises(ValueError, match="NUL"):
        build(local, onto, [replace(picks[0], message="a\0b")])


@pytest.mark.parametrize("wrapper", [None, ["env"]], ids=["no stdbuf", "stdbuf without effect"])
def test_build_needs_no_stdbuf(repo, local, monkeypatch, wrapper):
    onto, picks = edits_on_both_sides(repo)
    expected = build(local, onto, picks)
    monkeypatch.setattr(merger, "unbuffering_wrapper", lambda: wrapper)
    monkeypatch.setattr(merger, "_PATIENCE", 0.05)

    assert build(local, onto, picks) == expected


def test_one_git_serves_the_whole_stack(repo, local, monkeypatch):
    if merger.unbuffering_wrapper() is None:
        pytest.skip("this git answers only as it exits")
    onto, picks = edits_on_both_sides(repo)
    started, start = [], process.start
    monkeypatch.setattr(process, "start", lambda *args, **kw: started.append(args) or start(*args, **kw))
    monkeypatch.setattr(merger, "_PATIENCE", 60)

    assert len(build(local, onto, picks).commits) == 2
    assert len(started) == 1


def test_build_stops_at_a_change_that_is_already_there(repo, local):
    onto, picks = diverge(repo, {"a": "1"}, {"c": "3"}, {"b": "2"}, {"c": "3"}, {"d": "4"})
    built = build(local, onto, picks)
    assert (len(built.commits), built.stopped) == (1, EmptyPick(1))


@pytest.mark.parametrize(
    ("start", "trunk", "stack", "stopped"),
    [
        pytest.param(
            {"d/a": numbered(), "d/.gitattributes": "a -merge\n"},
            {"d/a": numbered(_0="trunk")},
            [{"d/a": numbered(_19="pr")}],
            Conflict(0, ("d/a",)),
            id="nested -merge",
        ),
        pytest.param(
            {"log": "1\n", "b": "1\n"},
            {"log": "1\ntrunk\n"},
            [{"d/.gitattributes": UNION}, {".gitattributes": UNION}, {"log": "1\npr\n"}],
            None,
            id="union added lower in the stack",
        ),
        pytest.param(
            {"log": "1\n"},
            {"log": "1\ntrunk\n"},
            [{".gitattributes": UNION, "log": "1\npr\n"}],
            Conflict(0, ("log",)),
            id="union added by the same change",
        ),
        pytest.param(
            {"old/a": numbered()},
            {"old/a": None, "new/a": numbered()},
            [{"old/b": "b"}],
            Conflict(0, ("new/b",)),
            id="file added to a renamed directory",
        ),
        pytest.param({"a": "1"}, {"x/y": "1"}, [{"x": "2"}], Conflict(0, ("x",)), id="file meets directory"),
        pytest.param(
            {"sub": File("1" * 40, SUBMODULE)},
            {"sub": File("2" * 40, SUBMODULE)},
            [{"sub": File("3" * 40, SUBMODULE)}],
            Conflict(0, ("sub",)),
            id="submodule moved twice",
        ),
    ],
)
def test_edge_case_goes_as_in_git(repo, local, tmp_path, start, trunk, stack, stopped):
    onto, picks = diverge(repo, start, trunk, *stack)

    built = build(local, onto, picks)

    trees, refusal = repo.cherry_pick(tmp_path / "work", onto, [each.change for each in picks])
    assert built.stopped == stopped
    assert ([repo.tree_of(sha) for sha in built.commits], refusal) == (trees, stopped and stopped.paths)


def test_adding_to_a_split_directory_names_it(repo, local):
    a, b = numbered("a"), numbered("b")
    trunk = {"old/a": None, "old/b": None, "x/a": a, "y/b": b}
    onto, picks = diverge(repo, {"old/a": a, "old/b": b}, trunk, {"old/c": "c"})
    assert build(local, onto, picks) == Built((), Conflict(0, ("old",)))


def test_crafted_tree_writes_nothing_outside_the_temporary_folder(repo, local):
    tree = repo.tree({"../.gitattributes": UNION, ".git/.gitattributes": UNION, "d/.gitattributes": UNION})
    assert [path for path, _ in attributes.attribute_files(local, tree)] == [b"d/.gitattributes"]


def test_tree_that_repeats_itself_is_refused(repo, local):
    tree = repo.tree({".gitattributes": UNION})
    for _ in range(40):
        tree = repo.write(ObjectType.TREE, b"".join(b"40000 %c\0" % c + bytes.fromhex(tree) for c in b"ab"))
    with pytest.raises(GitError, match="more than"):
        attributes.attribute_files(local, tree)


def test_lost_blob_is_an_error_and_not_a_conflict(repo, local):
    onto, picks = edits_on_both_sides(repo)
    blob = repo.git("rev-parse", f"{onto}:a")
    shutil.move(repo.path / "objects" / blob[:2] / blob[2:], repo.path / "lost")
    with pytest.raises(GitError):
        build(local, onto, picks)


def test_plain_rebase_is_the_same_change(repo, local):
    onto, (old, _) = edits_on_both_sides(repo)
    rebased = repo.edit(onto, {"a": numbered(_0="one", _19="trunk")})
    assert same_change(local, old.change, Change(onto, rebased))


@pytest.mark.parametrize(
    "files",
    [
        {"a": numbered(_0="    one", _19="trunk")},
        {"a": numbered(_0="one", _19="trunk"), "extra": ""},
        {"a": numbered(_0="one")},
    ],
    ids=["indentation", "extra file", "the old head on the new base"],
)
def test_rebase_with_a_difference_is_another_change(repo, local, files):
    onto, (old, _) = edits_on_both_sides(repo)
    assert not same_change(local, old.change, Change(onto, repo.edit(onto, files)))


def test_reworded_change_is_compared_without_git(repo, local, monkeypatch):
    onto, (old, _) = edits_on_both_sides(repo)
    reworded = repo.commit(repo.tree_of(old.change.head), old.change.base)
    forbid_subprocesses(monkeypatch)
    assert same_change(local, old.change, Change(old.change.base, reworded))
    assert not same_change(local, old.change, Change(old.change.base, onto))


@pytest.mark.parametrize(("union_in", "same"), [("start", True), ("pr", False), ("new base", False)])
def test_union_counts_only_if_the_author_did_not_bring_it(repo, local, union_in, same):
    def union(place):
        return {".gitattributes": UNION} if place == union_in else {}

    start, trunk = {"a": "1\n", **union("start")}, {"a": "1\ntrunk\n", **union("new base")}
    onto, (old,) = diverge(repo, start, trunk, {"a": "1\npr\n", **union("pr")})
    new = repo.edit(onto, {"a": "1\ntrunk\npr\n", **union("pr")})

    assert same_change(local, old.change, Change(onto, new)) is same


def grow(repo, tip, count, path="other"):
    for number in range(count):
        old = repo.files(tip).get(path, File(b"")).content
        tip = repo.edit(tip, {path: old + b"%d\n" % number})
    return tip


def culprit(mirror, onto, picks):
    commit = conflict_culprit(mirror, onto, picks, build(mirror, onto, picks).stopped)
    return commit and commit.sha


@pytest.mark.parametrize("later", [0, 3, 40])
def test_culprit_is_not_just_the_last_to_touch_the_file(repo, local, later):
    fork = repo.commit({"a": numbered()})
    guilty = repo.edit(grow(repo, fork, 5), {"a": numbered(_0="trunk")})
    picks = [pick(fork, repo.edit(fork, {"a": numbered(_0="pr")}))]
    assert culprit(local, grow(repo, guilty, later, "a"), picks) == guilty


def test_culprit_that_renamed_a_directory(repo, local):
    fork = repo.commit({"old/a": numbered()})
    guilty = repo.edit(grow(repo, fork, 4), {"old/a": None, "new/a": numbered()})
    assert culprit(local, grow(repo, guilty, 6), [pick(fork, repo.edit(fork, {"old/b": "b"}))]) == guilty


def test_culprit_on_a_side_branch_is_its_merge(repo, local):
    fork = repo.commit({"a": "1\n"})
    side = repo.edit(fork, {"a": "trunk\n"})
    merge = repo.commit({"a": "trunk\n", "other": "0\n"}, grow(repo, fork, 1), side)
    assert culprit(local, grow(repo, merge, 2), [pick(fork, repo.edit(fork, {"a": "pr\n"}))]) == merge


@pytest.mark.parametrize("guilty_first", [False, True])
def test_culprit_when_the_lower_pr_has_landed(repo, local, guilty_first):
    fork = repo.commit({"a": "1\n"})
    base = repo.edit(fork, {"b": "lower\n"})
    picks = [pick(base, repo.edit(base, {"a": "upper\n", "b": "upper\n"}))]
    steps = [{"b": "lower\n"}, {"a": "trunk\n"}]
    first = repo.edit(grow(repo, fork, 9), steps[guilty_first])
    second = repo.edit(first, steps[not guilty_first])

    assert culprit(local, grow(repo, second, 9), picks) == (first if guilty_first else second)


def test_no_culprit_when_the_stack_conflicts_with_itself(repo, local):
    fork = repo.commit({"a": "1\n"})
    outdated = repo.edit(fork, {"a": "old lower\n"})
    picks = [
        pick(fork, repo.edit(fork, {"a": "lower\n"})),
        pick(outdated, repo.edit(outdated, {"a": "up\n"})),
    ]
    assert culprit(local, grow(repo, fork, 3), picks) is None
    assert culprit(local, fork, picks) is None
