"""In ghstack's classic layout nothing records `--base`, so only a stack's starting point hints at it."""

from collections.abc import Sequence
from contextlib import suppress

from stackland.core.config import Config
from stackland.core.config.features import features_of
from stackland.core.merge.requests import NoRecord, tip_at
from stackland.core.stacks.layers import is_direct
from stackland_workers.repos.git import branch_ref
from stackland_workers.repos.workspace import Workspace
from stackland_workers.stacks.reading import Stack

_OUR_OWN = ("gh/", "stackland/")


def starting_point(stack: Stack) -> str | None:
    """The trunk commit under a stack whose target may be in doubt."""
    bottom = stack.layers[0]
    if bottom.orig is None or stack.landed or stack.naming_blockers or is_direct(bottom.pull):
        return None
    return bottom.orig.parents[0]


def other_targets(
    workspace: Workspace, config: Config, trunk: str, stack: Stack, at_start: Sequence[str]
) -> tuple[str, ...]:
    """The releases that were cut where the stack starts, and the branches that have stayed behind there."""
    mirror, features, start = workspace.mirror, features_of(config), starting_point(stack)
    if start is None:
        return ()
    tips = dict.fromkeys(at_start if start != stack.tip else (), start)
    started_at = mirror.commit(start).committer.when
    for ref, sha in stack.refs.items():
        name = ref.removeprefix(branch_ref(""))
        # The date spares a walk back to each old release.
        is_recent_release = features.is_release(name) and mirror.commit(sha).committer.when >= started_at
        if is_recent_release and mirror.is_ancestor(start, sha):
            tips[name] = sha
    usual = (trunk, config.bot.viable_strict.branch)
    others = sorted(name for name in tips if name not in usual and not name.startswith(_OUR_OWN))
    return tuple(name for name in others if _left_the_trunk_at(start, workspace, stack, name, tips[name]))


def _left_the_trunk_at(start: str, workspace: Workspace, stack: Stack, branch: str, tip: str) -> bool:
    """As the branch is now, or was when the stack was opened. One that is newer than that does not count."""
    opened_at, mirror = stack.layers[0].pull.created_at, workspace.mirror
    then: str | None = tip
    with suppress(NoRecord):
        then = tip_at(opened_at, tip, workspace.github.pushes(workspace.repo.name, branch, opened_at) or [])
    known = [sha for sha in {tip, then} if mirror.objects.has_commit(sha)] if then else []
    return any(mirror.merge_base(stack.tip, sha) == start for sha in known)
