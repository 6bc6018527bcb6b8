"""Which waiting requests a move of the default branch is news to. Each evaluation costs API calls."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from stackland.core.blockers import Effect, Gate
from stackland.core.repos.commits import Change
from stackland.git.errors import GitError
from stackland.git.mirror import Mirror
from stackland.store.merge.requests import Wait

_RULE_FILES = {"CODEOWNERS", ".gitattributes"}


def concerned(mirror: Mirror, waiting: Sequence[Wait], old: str | None, new: str | None) -> list[Wait]:
    """Only a hint, like a webhook: the rest are evaluated when their checks end, and on their timers."""
    if not (waiting and old and new and mirror.objects.has_commit(old)):
        return list(waiting)
    try:
        if not mirror.is_ancestor(old, new):
            return list(waiting)
        moved = set(mirror.changed_paths(Change(old, new)))
        if any(path.startswith(".github/") or PurePosixPath(path).name in _RULE_FILES for path in moved):
            return list(waiting)
        return [r for r in waiting if not _only_awaits_checks(r) or moved & _paths(mirror, r)]
    except GitError:  # a new mirror lacks their commits
        return list(waiting)


def _only_awaits_checks(request: Wait) -> bool:
    holding = {(blocker.gate, blocker.effect) for blocker in request.blockers if blocker.holds}
    return bool(request.pins) and holding in ({(Gate.CHECK, Effect.PENDING)}, {(Gate.QUEUE, Effect.PENDING)})


def _paths(mirror: Mirror, request: Wait) -> set[str]:
    return {path for pin in request.pins or () for path in mirror.changed_paths(pin.change)}
