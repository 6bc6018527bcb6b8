"""Carries one commit and its tree, with no history, from the mirror to a runner."""

import contextlib
import tempfile
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path

from stackland.git import folder, process
from stackland.git.errors import MissingObject
from stackland.git.mirror import Mirror

_CHUNK_BYTES = 2**18
# Stored deltas are reused. A search for new ones would cost more time than it saves on the wire.
_PACK = ("pack-objects", "--revs", "--quiet", "--delta-base-offset", "--window=0")
_QUICKLY = process.Context({"pack.compression": "1", "pack.useSparse": "false"})


def pack_commit(mirror: Mirror, sha: str, have: Sequence[str]) -> Generator[bytes, None, None]:
    """Leaves out what the trees of `have` hold. Closing the stream kills git.

    The mirror is read now, so a missing commit raises here, and any thread may then read the stream.
    """
    mirror.commit(sha)
    held = set()
    for other in have:
        with contextlib.suppress(MissingObject, ValueError):
            held.add(mirror.commit(other).tree)
    # Trees are excluded, not commits: to hold a commit here says nothing about its ancestors.
    lines = [f"--shallow {sha}", sha, *(f"^{tree}" for tree in sorted(held))]
    revisions = "".join(f"{line}\n" for line in lines).encode()
    return _pipe(mirror.path, [*_PACK, "--stdout"], [revisions], _QUICKLY)


def receive_pack(store: Path, chunks: Iterable[bytes]) -> None:
    """Adds a pack to a bare repository, made if need be. Git hashes each object, and refuses damage."""
    with folder.locked(store, wait=process.LOCAL_TIMEOUT):
        for draft in store.glob("objects/pack/tmp_*"):  # of a download that broke off
            draft.unlink()
        for _ in _pipe(store, ["index-pack", "--stdin"], chunks):
            pass  # it prints the pack's name


def keep_only(store: Path, shas: Sequence[str]) -> None:
    """Replaces the store's packs with one, of these commits and their trees. No one may be reading it."""
    revisions = "".join(f"--shallow {sha}\n{sha}\n" for sha in shas).encode()
    packed = process.run(store, [*_PACK, "objects/pack/pack"], stdin=revisions, context=_QUICKLY)
    kept = f"pack-{packed.output().decode().strip()}"
    for file in (store / "objects" / "pack").iterdir():
        if file.stem != kept:
            file.unlink()


def _pipe(
    git_dir: Path, arguments: Sequence[str], chunks: Iterable[bytes], context: process.Context = process.LOCAL
) -> Generator[bytes, None, None]:
    """Streams the chunks into git, and then its output out, so that neither is ever in memory whole."""
    with tempfile.TemporaryFile() as complaints:
        git = process.start(git_dir, arguments, context=context, stderr=complaints.fileno())
        try:
            assert git.stdin is not None
            assert git.stdout is not None
            with contextlib.suppress(BrokenPipeError):
                for chunk in chunks:
                    rest = memoryview(chunk)
                    while rest:  # the pipe is unbuffered, so a write may be partial
                        rest = rest[git.stdin.write(rest) :]
            git.stdin.close()
            while output := git.stdout.read(_CHUNK_BYTES):
                yield output
            if status := git.wait():
                complaints.seek(0)
                raise process.result_of(git_dir, arguments[0], status, b"", complaints.read()).error()
        finally:
            process.stop(git)
