"""Finds the trunk commit that a conflict comes from."""

import functools
from collections.abc import Callable, Sequence

from stackland.core.repos.commits import Change, Commit, Conflict, Pick
from stackland.git.merger import Merger, Unmerged
from stackland.git.mirror import Mirror
from stackland.git.process import run

_MAX_HISTORY = 20_000
_MAX_SUSPECTS = 16
_MAX_PATHS = 50


def conflict_culprit(mirror: Mirror, onto: str, picks: Sequence[Pick], conflict: Conflict) -> Commit | None:
    """The first-parent commit of `onto` at which the picks stop applying; None if none is to blame."""
    changes = [pick.change for pick in picks[: conflict.index + 1]]
    change = changes[-1]
    fork = mirror.merge_base(change.base, onto)
    if fork is None or fork == onto:
        return None
    trunk = _first_parents(mirror, fork, onto, _MAX_HISTORY)
    trunk += mirror.commit(trunk[-1]).parents[:1]
    paths = [*conflict.paths, *mirror.changed_paths(change)][:_MAX_PATHS]
    touching = set(_first_parents(mirror, trunk[-1], onto, _MAX_SUSPECTS, paths))
    suspects = [age for age, sha in enumerate(trunk[:-1]) if sha in touching]

    with Merger(mirror) as merger:

        @functools.cache
        def stops_at(steps: tuple[Change, ...], age: int) -> int | None:
            tree = mirror.commit(trunk[age]).tree
            for index, step in enumerate(steps):
                merged = merger.merge(mirror.commit(step.base).tree, tree, mirror.commit(step.head).tree)
                if isinstance(merged, Unmerged):
                    return index
                tree = merged
            return None

        stack = tuple(changes)
        age = _breaking_point(lambda age: stops_at(stack, age) is None, suspects, len(trunk) - 1)
        if age is None and mirror.commit(fork).tree != mirror.commit(change.base).tree:
            # If the culprit is older than the landing of a lower PR, the picks apply nowhere. Supply that PR.
            whole = (Change(fork, change.base), change)
            age = _breaking_point(lambda age: stops_at(whole, age) is None, suspects, len(trunk) - 1)
            if age is not None and stops_at(whole, age) != 1:
                return None
    return None if age is None else mirror.commit(trunk[age])


def touching(
    mirror: Mirror, exclude: str, tip: str, paths: Sequence[str], most: int = _MAX_SUSPECTS
) -> list[str]:
    """The latest first-parent commits of `tip` since `exclude` that change these paths, newest first."""
    return _first_parents(mirror, exclude, tip, most, paths[:_MAX_PATHS])


def _breaking_point(applies: Callable[[int], bool], suspects: Sequence[int], oldest: int) -> int | None:
    """The age (0 is the tip) of a commit where `applies` fails though it holds for the parent.

    It also fails before a lower PR landed, so the search goes back from the tip: first to the commits
    that touch the paths, then in doubling steps, which finds causes such as a renamed directory.
    """
    if applies(0):
        return None
    doubling = [1 << power for power in range(oldest.bit_length())]
    good = next(filter(applies, [*(age + 1 for age in suspects), *doubling, oldest]), None)
    if good is None:
        return None
    if not applies(good - 1):
        return good - 1
    bad = 0
    while good - bad > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if applies(middle) else (good, middle)
    return bad


def _first_parents(
    mirror: Mirror, exclude: str, tip: str, limit: int, paths: Sequence[str] = ()
) -> list[str]:
    arguments = ["rev-list", "--first-parent", f"--max-count={limit}", tip, f"^{exclude}", "--"]
    # Git refuses a path that leaves the tree, which a crafted one may do.
    safe = [path.encode() for path in paths if not {"", ".."} & set(path.split("/"))]
    return run(mirror.path, [*arguments, *safe]).output().decode().split()
