"""Finds the commands of someone who has given too many."""

from collections.abc import Mapping

from stackland.core.commands.flooding import WINDOW, Admission, admission, allowance
from stackland.core.commands.model import Cancel, Command
from stackland.core.repos.pulls import Post
from stackland.store.commands import commands
from stackland.store.commands.commands import Handled
from stackland.store.repos import pulls
from stackland_workers.repos.transaction import RepoTx
from stackland_workers.repos.workspace import Workspace


def silenced(workspace: Workspace, claimed: Mapping[Post, Command]) -> set[Post]:
    """Those that need not even be read, since their author has been told to wait.

    Nothing is counted here, so a forged webhook silences nobody.
    """
    repo, limit = workspace.repo, workspace.settings.commands_per_hour
    found = set()
    for author in {post.author for post in claimed}:
        own = [post for post in claimed if post.author == author]
        with workspace.db.read() as tx:
            _, refused = commands.given_by(tx, repo, author, min(post.created_at for post in own) - WINDOW)
            known = pulls.summaries(tx, repo.id, [post.number for post in own]) if refused else {}
        if not refused:
            continue
        is_writer = bool(workspace.github.writers([author]))  # free, while the answer stays the same
        for post in own:
            on_own_pull = post.number in known and known[post.number].author == author
            verdict = admission(post, claimed[post], (), refused, limit, is_writer=is_writer)
            if verdict is Admission.SILENCED and not (isinstance(claimed[post], Cancel) and on_own_pull):
                found.add(post)
    return found


def turn_away(tx: RepoTx, post: Post, command: Command, *, is_writer: bool) -> Handled | None:
    """For commands that GitHub has confirmed, taken in their order. None for one that is within the limit."""
    per_hour = tx.settings.commands_per_hour
    admitted, refused = commands.given_by(tx, tx.repo, post.author, post.created_at - WINDOW)
    verdict = admission(post, command, admitted, refused, per_hour, is_writer=is_writer)
    if verdict is not Admission.REFUSED:
        return Handled.IGNORED if verdict is Admission.SILENCED else None
    most, until = allowance(per_hour, is_writer=is_writer), post.created_at + WINDOW
    tx.notifier.too_many(post, tx.notifier.replies(post.number).too_many(post.author, most, until, is_writer))
    return Handled.TOO_MANY
