"""`build` against real `git cherry-pick`, and `stray_changes` on the results, over random histories.

For a longer run: CHERRY_PICK_SEEDS=5000 pytest tests/git/test_against_cherry_pick.py --timeout=0
"""

import os
import shutil
from collections import Counter
from random import Random

from stackland.core.repos.commits import Conflict, EmptyPick
from stackland.git.replay import build
from stackland.git.verify import stray_changes
from tests.git.histories import Editor
from tests.git.repos import EXECUTABLE, REGULAR, SYMLINK, File, pick

SEEDS = range(int(os.environ.get("CHERRY_PICK_SEEDS", "250")))


def test_build_does_what_cherry_pick_does_and_only_that_passes_the_check(repo, local, tmp_path):
    seen = Counter()
    for seed in SEEDS:
        try:
            seen.update(compare(repo, local, tmp_path / "work", Random(seed)))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(seen))
    assert min(seen[kind] for kind in ("clean", "merged lines", "conflict", "empty")) >= len(SEEDS) // 25


def compare(repo, mirror, work_tree, random):
    onto, picks = random_stack(repo, random)

    built = build(mirror, onto, picks)
    trees, refusal = repo.cherry_pick(work_tree, onto, [each.change for each in picks])
    shutil.rmtree(work_tree)

    assert [repo.tree_of(commit) for commit in built.commits] == trees
    if refusal is None:
        assert built.stopped is None
        yield "clean"
    elif refusal == "empty":
        assert built.stopped == EmptyPick(len(trees))
        yield "empty"
    else:
        # Where git leaves no file unmerged, we name what its message names.
        assert built.stopped == Conflict(len(trees), refusal or built.stopped.paths)
        assert built.stopped.paths
        yield "conflict"

    for parent, commit, each in zip([onto, *built.commits], built.commits, picks, strict=False):
        before, after = repo.files(parent), repo.files(commit)
        base, head = repo.files(each.change.base), repo.files(each.change.head)
        if git_may_lose_content(base, head, before):
            yield "unchecked"
            continue
        assert stray_changes(mirror, commit, each.change) == []
        for how, files in tampered(before, after, random):
            assert stray_changes(mirror, repo.commit(files, parent), each.change), how
        known = {file.content for file in (*before.values(), *head.values())}
        if any(file.content not in known for file in after.values()):
            yield "merged lines"


def git_may_lose_content(base, head, trunk):
    """One side moved a file to where the other copied it before editing it. Git then keeps one version."""
    copies = {file.content for path, file in head.items() if path not in base and trunk.get(path) == file}
    return any(
        file.content in copies and path not in mover and editor.get(path, file) != file
        for path, file in base.items()
        for mover, editor in ((head, trunk), (trunk, head))
    )


def random_stack(repo, random):
    editor = Editor(random)
    start = editor.start()
    fork = repo.commit(start)
    # Both sides may begin with the same edits, as when part of a PR has landed already.
    shared = editor.changed(start, 3) if random.random() < 0.3 else start
    onto = repo.commit(editor.changed(shared, 4), fork)
    picks, base, files = [], fork, shared
    for _ in range(random.randint(1, 3)):
        if picks or files is start or random.random() < 0.8:
            files = editor.changed(files, 3)
        head = repo.commit(files, base)
        picks.append(pick(base, head))
        base = head
    return onto, picks


def tampered(before, after, random):
    yield "a stray file", {**after, "stray": File(b"stray\n")}
    if not any(b"union" in file.content for file in before.values()):  # a union may keep a removed line
        yield "nothing landed", before
    if not after:
        return
    path = random.choice(sorted(after))
    content, mode = after[path]
    yield "a stray line", {**after, path: File(b"stray\n" + content, mode)}
    yield "a lost file", {other: file for other, file in after.items() if other != path}
    if mode != SYMLINK:
        yield "a stray mode", {**after, path: File(content, EXECUTABLE if mode == REGULAR else REGULAR)}
