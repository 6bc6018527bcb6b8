import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from stackland.git import folder, process
from stackland.git.errors import GitError, GitTimeout
from stackland.git.mirror import Mirror
from stackland.git.remote import Remote

MAIN = "refs/heads/main"


@pytest.fixture
def main(repo):
    sha = repo.commit({"a": "1"})
    repo.set(MAIN, sha)
    return sha


def test_one_fetch_returns_exactly_the_refs_asked_for(repo, mirror, main, monkeypatch):
    wanted = [MAIN, "refs/pull/7/head", "refs/heads/gh/al/1/head", "refs/heads/it's-é", "refs/tags/v1"]
    for ref in (*wanted, "refs/heads/main2", "refs/heads/gh/bo/1/head", "refs/heads/refs/heads/absent"):
        repo.set(ref, main)
    started, start = [], process.start
    monkeypatch.setattr(process, "start", lambda *args, **kw: started.append(args) or start(*args, **kw))

    found = mirror.fetch(repo.remote, [*wanted[:2], *wanted[3:], "refs/heads/gh/al/*", "refs/heads/absent"])

    assert found == dict.fromkeys(wanted, main)
    assert mirror.read_file(main, "a") == b"1"
    assert [arguments[0] for _, arguments in started].count("fetch") == 1


def test_empty_remote_has_no_refs(repo, mirror):
    assert mirror.fetch(repo.remote, [MAIN]) == {}


def test_rewritten_and_deleted_refs_are_never_stale(repo, mirror, main):
    refs = [MAIN, "refs/heads/gone", "refs/heads/gh/*"]
    repo.set("refs/heads/gone", main)
    repo.set("refs/heads/gh/1", main)
    assert len(mirror.fetch(repo.remote, refs)) == 3
    repo.set("refs/heads/gone", None)
    repo.set("refs/heads/gh/1", None)
    repo.set(MAIN, rewritten := repo.commit({}))

    assert mirror.fetch(repo.remote, refs) == {MAIN: rewritten}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("old", "new"), [("a", "a/b"), ("a/b", "a")])
def test_branch_replaced_by_a_directory_or_back(repo, mirror, main, old, new, packed):
    old, new = f"refs/heads/{old}", f"refs/heads/{new}"
    repo.set(old, main)
    mirror.fetch(repo.remote, [old])
    if packed:
        mirror.tidy()
    repo.set(old, None)
    repo.set(new, main)

    assert mirror.fetch(repo.remote, [new]) == {new: main}


@pytest.mark.parametrize(
    "name", ["main:refs/heads/x", "a b", "main\n+refs/*:refs/*", "m*n", "../x", "", "-x"]
)
def test_impossible_name_is_just_absent(repo, mirror, main, name):
    assert mirror.fetch(repo.remote, [f"refs/heads/{name}"]) == {}


def test_option_is_no_ref(repo, mirror):
    with pytest.raises(ValueError, match="full ref name"):
        mirror.fetch(repo.remote, ["--upload-pack=true"])


def test_unreachable_remote_is_an_error(mirror, tmp_path):
    nowhere = Remote(str(tmp_path / "nowhere"), "secret")
    with pytest.raises(GitError, match="does not appear to be a git repository"):
        mirror.fetch(nowhere, [MAIN])
    with pytest.raises(GitError):
        mirror.fetch_commits(nowhere, ["1" * 40])


def leave_locks(path):
    for name in ("refs/mirror/heads/main.lock", "packed-refs.lock", "config.lock", "packed-refs.new"):
        (path / name).touch()


def empty_the_objects(path):
    for file in path.glob("objects/??/*"):
        file.unlink()
        file.touch()


DAMAGE = {
    "stale locks": leave_locks,
    "deleted": shutil.rmtree,
    "half made": lambda path: [(path / name).write_text("") for name in ("HEAD", "config")],
    "objects deleted": lambda path: shutil.rmtree(path / "objects"),
    "power cut": empty_the_objects,
    "emptied ref": lambda path: (path / "refs/mirror/heads/main").write_text(""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_fetch_mends_the_folder(repo, mirror, main, damage):
    repo.set("refs/heads/gone", main)
    mirror.fetch(repo.remote, [MAIN, "refs/heads/gone"])
    mirror.commit(main)
    DAMAGE[damage](mirror.path)
    repo.set("refs/heads/gone", None)
    repo.set(MAIN, newer := repo.edit(main, {"b": "2"}))

    assert mirror.fetch(repo.remote, [MAIN, "refs/heads/gone"]) == {MAIN: newer}
    assert mirror.read_file(newer, "a") == b"1"


def test_threads_share_a_new_folder(repo, mirror, main):
    heads = {f"refs/pull/{number}/head": repo.edit(main, {"b": str(number)}) for number in range(6)}
    for ref, sha in heads.items():
        repo.set(ref, sha)

    def work(ref):
        with Mirror(mirror.path) as own:
            found = own.fetch(repo.remote, [MAIN, ref])
            own.tidy()
            return found, own.merge_base(main, found[ref])

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, heads)) == [({MAIN: main, ref: sha}, main) for ref, sha in heads.items()]


def test_wait_for_the_lock_has_an_end(tmp_path):
    with folder.locked(tmp_path, wait=0), pytest.raises(GitTimeout), folder.locked(tmp_path, wait=0.01):
        pass


def test_commits_are_fetched_by_id_once(repo, mirror, main, tmp_path):
    orphan, unknown = repo.edit(main, {"b": "2"}), {"1" * 40, "2" * 40}

    assert mirror.fetch_commits(repo.remote, [orphan, *unknown]) == unknown

    assert mirror.read_file(main, "a") == b"1"
    assert mirror.fetch_commits(Remote(str(tmp_path / "offline"), ""), [orphan, main]) == set()


def test_commit_without_its_history_is_fetched_again(repo, mirror, main):
    tip = repo.edit(main, {"b": "2"})
    mirror.fetch(repo.remote, [])
    mirror.objects.write_commit(repo.handle[tip].read_raw())

    assert mirror.fetch_commits(repo.remote, [tip]) == set()
    assert mirror.read_file(main, "a") == b"1"


def test_repacking_keeps_unreferenced_commits_readable(repo, mirror, main, monkeypatch):
    monkeypatch.setitem(folder._GC, "gc.autoPackLimit", "1")
    tips = [repo.edit(main, {f"{batch}/{n}": f"{batch} {n}" for n in range(110)}) for batch in range(3)]
    for tip in tips:
        mirror.fetch_commits(repo.remote, [tip])
    mirror.commit(tips[0])
    before = set(mirror.path.glob("objects/pack/*.pack"))

    with Mirror(mirror.path) as other:
        other.tidy()

    assert before
    assert not before & set(mirror.path.glob("objects/pack/*.pack"))
    assert [mirror.read_file(tip, f"{batch}/0") for batch, tip in enumerate(tips)] == [b"0 0", b"1 0", b"2 0"]
