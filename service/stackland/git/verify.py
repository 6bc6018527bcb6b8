"""Checks a built commit against its PR without merging, so that a fault in the builder cannot land."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from stackland.core.repos.commits import Change
from stackland.git.attributes import merges_by_union
from stackland.git.lines import chunks, lines_add_up
from stackland.git.merger import is_too_large
from stackland.git.mirror import Mirror
from stackland.git.trees import Entry, printable

# Git asks for a half. Asking for less means that no rename of git's is missed.
_RENAME_SIMILARITY = 0.4

_T = TypeVar("_T")


def stray_changes(mirror: Mirror, commit: str, change: Change) -> list[str]:
    """The paths where `commit` does something that `change` does not, or leaves out something it does."""
    return printable(_Comparison(mirror, commit, change).strays())


class _Comparison:
    """Four trees: the PR's base and head, and the trunk before and after the commit."""

    def __init__(self, mirror: Mirror, sha: str, change: Change) -> None:
        commit = mirror.commit(sha)
        if len(commit.parents) != 1:
            raise ValueError(f"{sha} does not have exactly one parent")
        self._mirror = mirror
        self._file = mirror.trees.file
        self._base = mirror.commit(change.base).tree
        self._head = mirror.commit(change.head).tree
        self._trunk = mirror.commit(commit.parents[0]).tree
        self._landed = commit.tree
        self._by_pr = mirror.trees.diff(self._base, self._head)
        self._chunks: dict[str, Counter[bytes]] = {}
        self._renames: dict[tuple[bytes, bytes], bool] = {}

    def strays(self) -> set[bytes]:
        paths = self._by_pr.keys() | self._mirror.trees.diff(self._trunk, self._landed).keys()
        strays = {path for path in paths if not self._is_right_in_place(path)}
        return strays - self._explained_by_renames(strays) if strays else strays

    def _is_right_in_place(self, path: bytes) -> bool:
        trees = (self._base, self._head, self._trunk, self._landed)
        return self._is_right(path, *(self._file(tree, path) for tree in trees))

    def _is_right(self, path: bytes, *versions: Entry | None) -> bool:
        base, head, trunk, landed = versions
        if trunk == base:
            return landed == head
        if head in (base, trunk):
            return landed == trunk
        if not (head and trunk and landed and head.is_regular and trunk.is_regular):
            return False
        if landed.mode != _changed_one(base.mode if base else None, head.mode, trunk.mode):
            return False
        if blob := _changed_one(base.sha if base else None, head.sha, trunk.sha):
            return landed.sha == blob
        return lines_add_up(
            self._mirror,
            base.sha if base and base.is_regular else None,
            head.sha,
            trunk.sha,
            landed.sha,
            is_union=lambda: merges_by_union(self._mirror, self._trunk, path),
        )

    def _explained_by_renames(self, strays: set[bytes]) -> set[bytes]:
        """Git's choice among similar files cannot be predicted, so any one-to-one pairing will do."""
        sources = [path for path in self._by_pr if self._is_vacated(path)]
        if not sources:
            return set()
        by_trunk = self._mirror.trees.diff(self._base, self._trunk)
        added = {path for side in (self._by_pr, by_trunk) for path, (base, _) in side.items() if not base}
        targets = sorted(added, key=lambda path: (path not in strays, path))
        return _paired(strays.intersection(sources), targets, self._is_rename) | _paired(
            strays & added, sources, lambda target, source: self._is_rename(source, target)
        )

    def _is_vacated(self, path: bytes) -> bool:
        """Whether a side took the base's file away from here, and the commit did too."""
        sides = (self._head, self._trunk)
        if not self._file(self._base, path) or all(self._kept(side, path) for side in sides):
            return False
        successors = [self._file(side, path) for side in sides if not self._kept(side, path)]
        return self._file(self._landed, path) == next(filter(None, successors), None)

    def _kept(self, side: str, path: bytes) -> Entry | None:
        """A side's version of the base's file. A symlink left in a moved file's place is not one."""
        base, entry = self._file(self._base, path), self._file(side, path)
        return entry if base and entry and base.is_regular == entry.is_regular else None

    def _is_rename(self, source: bytes, target: bytes) -> bool:
        if (source, target) not in self._renames:
            self._renames[source, target] = self._is_right_if_renamed(source, target)
        return self._renames[source, target]

    def _is_right_if_renamed(self, source: bytes, target: bytes) -> bool:
        base, landed = self._file(self._base, source), self._file(self._landed, target)
        versions = []
        for side in (self._head, self._trunk):
            kept, moved = self._kept(side, source), self._file(side, target)
            # A side that kept the file may have another at the target only if that is the very result.
            if not (moved in (None, landed) if kept else self._are_similar(base, moved)):
                return False
            versions.append(kept or moved)
        return self._is_right(target, base, *versions, landed)

    def _are_similar(self, old: Entry | None, new: Entry | None) -> bool:
        if not (old and new):
            return False
        if old.sha == new.sha:
            return True
        if not (old.is_regular and new.is_regular):
            return False
        if is_too_large(self._mirror, old) or is_too_large(self._mirror, new):
            return False
        for blob in {old.sha, new.sha} - self._chunks.keys():
            self._chunks[blob] = chunks(self._mirror.objects.blob(blob))
        before, after = self._chunks[old.sha], self._chunks[new.sha]
        return (before & after).total() >= _RENAME_SIMILARITY * max(before.total(), after.total())


def _changed_one(base: _T | None, head: _T, trunk: _T) -> _T | None:
    """The value after both sides' changes; None if they changed it differently."""
    if trunk in (base, head):
        return head
    return trunk if head == base else None


def _paired(
    paths: Iterable[bytes], partners: Sequence[bytes], fit: Callable[[bytes, bytes], bool]
) -> set[bytes]:
    """As many of the paths as can each have a partner of their own."""
    taken: dict[bytes, bytes] = {}

    def place(path: bytes, tried: set[bytes]) -> bool:
        name = b"/" + path.rpartition(b"/")[2]
        # Free namesakes first: a moved directory then needs one comparison for each file.
        for partner in sorted(partners, key=lambda partner: (partner in taken, not partner.endswith(name))):
            if partner not in tried and fit(path, partner):
                tried.add(partner)
                if partner not in taken or place(taken[partner], tried):
                    taken[partner] = path
                    return True
        return False

    return {path for path in sorted(paths) if place(path, set())}
