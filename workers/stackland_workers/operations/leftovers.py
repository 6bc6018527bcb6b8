"""What a revert leaves on the trunk, which its reply has to say."""

from collections.abc import Iterator, Sequence

from stackland.core.text.markdown import code, codes, listing
from stackland.git.culprit import touching
from stackland.git.undoing import left_of
from stackland_workers.operations.landed import Landed, Landings
from stackland_workers.stacks.reading import own_change

_MOST_NAMED = 10


def leftovers(landings: Landings, stack: Sequence[Landed], new_tip: str) -> str:
    """`stack` is newest first. The text is Markdown, and empty if the revert is whole."""
    notes = [note for landed in stack for note in _of_one(landings, landed, new_tip)]
    if later := _later_edits(landings, stack):
        notes.append(f"Later commits changed the same files, and stay: {listing(later, _MOST_NAMED)}.")
    if unexamined := [f"#{number}" for number in landings.unexamined]:
        notes.append(
            f"It did not look at {listing(unexamined, _MOST_NAMED)}, which the same authors landed much "
            "later. Revert any of them that were stacked on it."
        )
    return "\n\n".join(notes)


def _of_one(landings: Landings, landed: Landed, new_tip: str) -> Iterator[str]:
    db, mirror, index = landings.history.db, landings.git.mirror, landings.index
    with db.read() as tx:
        rows = index.about(tx, landings.tip, [landed.pull])
    commits = [mirror.commit(row.sha) for row in rows if row.lands == landed.number]
    changes = [own_change(commit) for commit in commits if commit.parents]
    if shown := landings.shown(landed):
        changes.append(shown)
    elif landed.commit.sha == landed.pull.merge_commit and len(landed.commit.parents) == 1:
        yield (
            f"GitHub no longer has the commits of #{landed.number}. If it was merged by rebase, "
            f"those before {landed.commit.sha} are left."
        )
    if paths := sorted({path for change in changes for path in left_of(mirror, change, new_tip)}):
        yield (
            f"It left {codes(paths, 20)} as #{landed.number} has them: that part reached "
            f"{code(landings.branch)} through another commit, or no longer reverts cleanly."
        )


def _later_edits(landings: Landings, stack: Sequence[Landed]) -> list[str]:
    mirror = landings.git.mirror
    paths = sorted({path for landed in stack for path in mirror.changed_paths(landings.change(landed))})
    own = {sha for landed in stack for sha in (landed.commit.sha, landed.revert)}
    later = touching(mirror, stack[-1].commit.sha, landings.tip, paths)
    return [f"{sha} ({code(mirror.commit(sha).subject, 80)})" for sha in later if sha not in own]
