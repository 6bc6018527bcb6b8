"""Cherry-picks without a checkout."""

from collections.abc import Sequence

from stackland.core.repos.commits import Built, Change, Conflict, EmptyPick, Pick
from stackland.git.attributes import attribute_files
from stackland.git.commit_format import format_commit
from stackland.git.merger import Merger, Unmerged
from stackland.git.mirror import Mirror


def build(mirror: Mirror, onto: str, picks: Sequence[Pick]) -> Built:
    """Make a commit of each pick, or stop, as `git cherry-pick` would. Equal inputs give equal ids."""
    commits: list[str] = []
    tip, tree = onto, mirror.commit(onto).tree
    with Merger(mirror) as merger:
        for index, pick in enumerate(picks):
            base, head = _trees(mirror, pick.change)
            merged = merger.merge(base, tree, head)
            if isinstance(merged, Unmerged):
                return Built(tuple(commits), Conflict(index, merged.paths, merged.too_large))
            if merged == tree:
                return Built(tuple(commits), EmptyPick(index))
            raw = format_commit(merged, [tip], pick.author, pick.committer, pick.message, mirror.sign)
            tip, tree = mirror.objects.write_commit(raw), merged
            commits.append(tip)
    return Built(tuple(commits))


def same_change(mirror: Mirror, old: Change, new: Change) -> bool:
    """Whether replaying `old` onto the base of `new` gives exactly the tree of `new`."""
    old_base, old_head = _trees(mirror, old)
    new_base, new_head = _trees(mirror, new)
    if old_base == new_base:
        return old_head == new_head
    # `merge=union` turns a conflict into content that nobody has seen. So attributes never come from
    # a head, and count only if the author cannot have brought them in by choosing the new base.
    unchanged = attribute_files(mirror, old_base) == attribute_files(mirror, new_base)
    with Merger(mirror) as merger:
        return merger.merge(old_base, new_base, old_head, use_attributes=unchanged) == new_head


def _trees(mirror: Mirror, change: Change) -> tuple[str, str]:
    return mirror.commit(change.base).tree, mirror.commit(change.head).tree
