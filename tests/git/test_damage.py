"""Whatever file of a mirror is damaged, a landing gets through by trying again."""

import shutil

import pytest

from stackland.git.errors import GitError, MirrorError
from stackland.git.packs import pack_commit
from stackland.git.pushing import PushStatus
from stackland.git.remote import Remote
from stackland.git.replay import build
from tests.git.repos import git, numbered, pick

MAIN, PULL = "refs/heads/main", "refs/pull/1/head"
JUNK = b"\x00\xffjunk, and no line end" * 60


def overwrite(file, content=JUNK):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_bytes(content)


def write(name, content=JUNK):
    return lambda path, _: overwrite(path / name, content)


def change(pattern, how):
    def damage(path, _):
        git(path, "repack", "-adq")
        (file,) = path.glob(pattern)
        overwrite(file, how(file.read_bytes()))

    return damage


def swap_kind(name):
    def damage(path, _):
        if (path / name).is_dir():
            shutil.rmtree(path / name)
            (path / name).touch()
        else:
            (path / name).unlink()
            (path / name).mkdir()

    return damage


def loose(what, content):
    def damage(path, objects):
        file = path / "objects" / objects[what][:2] / objects[what][2:]
        file.unlink() if content is None else overwrite(file, content)

    return damage


DAMAGE = {
    **{
        f"junk in {name}": write(name)
        for name in (
            *("packed-refs", "config", "HEAD", "shallow", "refs/mirror/heads/main"),
            *("objects/info/commit-graph", "objects/info/alternates", "objects/pack/multi-pack-index"),
            *("objects/info/commit-graphs/commit-graph-chain", "objects/pack/pack-0.idx"),
        )
    },
    **{
        f"{name} of the wrong kind": swap_kind(name)
        for name in ("packed-refs", "HEAD", "refs", "objects", "view", "refs/mirror", ".")
    },
    **{
        f"{how} {what}": loose(what, content)
        for what in ("tip", "ancestor", "tree", "blob")
        for how, content in (("junk", JUNK), ("empty", b""), ("lost", None))
    },
    "packed-refs with a stray line": write("packed-refs", b"not a ref\n"),
    "packed-refs cut short": change("packed-refs", lambda old: old[:-9]),
    "packed-refs of zeros": change("packed-refs", lambda old: bytes(len(old))),
    "packed-refs with junk at its end": change("packed-refs", lambda old: old + b"junk\n"),
    "a ref to no object": write("refs/mirror/heads/main", b"1" * 40 + b"\n"),
    "alternates that lead nowhere": write("objects/info/alternates", b"/nowhere/objects\n"),
    "a ref's lock": write("refs/mirror/heads/main.lock"),
    "the lock of packed-refs": write("packed-refs.lock"),
    "a pack cut short": change("objects/pack/*.pack", lambda old: old[: len(old) // 2]),
    "a pack with a hole": change(
        "objects/pack/*.pack", lambda old: old[:12] + bytes(len(old) - 32) + old[-20:]
    ),
    "a junk index": change("objects/pack/*.idx", lambda _: JUNK),
    "an empty index": change("objects/pack/*.idx", lambda _: b""),
    "a junk bitmap": change("objects/pack/*.bitmap", lambda _: JUNK),
}


@pytest.fixture
def objects(repo, mirror):
    """A trunk and a pull request that changed the same file, both in the mirror."""
    base = repo.commit({"dir/a": numbered()})
    ancestor = repo.edit(base, {"dir/a": numbered(_1="trunk")})
    tip, head = repo.edit(ancestor, {"b": "1"}), repo.edit(base, {"dir/a": numbered(_15="pull")})
    repo.set(MAIN, tip)
    repo.set(PULL, head)
    mirror.fetch(repo.remote, [MAIN, PULL])
    mirror.tidy()
    tree, blob = repo.git("rev-parse", f"{head}:dir", f"{head}:dir/a").split()
    return {"tip": tip, "ancestor": ancestor, "tree": tree, "blob": blob}


def land(repo, mirror):
    refs = mirror.fetch(repo.remote, [MAIN, PULL])
    assert mirror.fetch_commits(repo.remote, [refs[PULL]]) == set()
    base = mirror.merge_base(refs[MAIN], refs[PULL])
    (commit,) = build(mirror, refs[MAIN], [pick(base, refs[PULL])]).commits
    return mirror.push(repo.remote, "main", commit, refs[MAIN])


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_landing_gets_through_by_its_second_attempt(repo, mirror, objects, damage, tmp_path):
    DAMAGE[damage](mirror.path, objects)

    try:
        outcome = land(repo, mirror)
    except MirrorError as error:
        assert tmp_path.name not in str(error)  # noqa: PT017
        outcome = land(repo, mirror)

    assert outcome.status is PushStatus.PUSHED
    assert repo.files(repo.git("rev-parse", MAIN))["dir/a"].content.decode() == numbered(
        _1="trunk", _15="pull"
    )


def test_an_unreadable_commit_is_not_taken_for_one_that_the_remote_lacks(repo, mirror, objects):
    loose("ancestor", JUNK)(mirror.path, objects)

    assert mirror.fetch_commits(repo.remote, [objects["ancestor"]]) == set()


def test_damage_that_a_runners_download_met_is_mended_with_no_fetch(repo, mirror, objects):
    head = repo.git("rev-parse", PULL)
    loose("blob", JUNK)(mirror.path, objects)
    with pytest.raises(MirrorError):
        list(pack_commit(mirror, head, ()))

    mirror.mend()

    assert not mirror.objects.has_commit(head)


def test_a_sound_mirror_is_kept_when_the_remote_fails_or_its_history_is_untidy(
    repo, mirror, objects, tmp_path
):
    untidy = repo.commit(repo.tree_of(objects["tip"]), objects["tip"], time="0123")  # which fsck dislikes
    repo.set(MAIN, untidy)
    mirror.fetch(repo.remote, [MAIN])
    with pytest.raises(MirrorError):
        mirror.objects.blob("1" * 40)

    with pytest.raises(GitError) as raised:
        mirror.fetch(Remote(str(tmp_path / "no where"), ""), [MAIN])

    assert not isinstance(raised.value, MirrorError)
    assert tmp_path.name not in str(raised.value)
    assert mirror.objects.has_commit(untidy)
