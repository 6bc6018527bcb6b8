"""Finds the commands of someone who has given too many."""

from collections.abc import Mapping
from dataclasses import dataclass

from stackland.core.commands.flooding import WINDOW, Admission, admission, allowance
from stackland.core.commands.parsing import Cancel, Command
from stackland.core.repos.pulls import Post
from stackland.store.commands import commands
from stackland.store.commands.commands import Handled
from stackland.store.db.database import Tx
from stackland.store.repos import pulls
from stackland.store.repos.repos import StoredRepo
from stackland_workers.outbox.notify import Notifier
from stackland_workers.repos.workspace import Workspace


def silenced(workspace: Workspace, claimed: Mapping[Post, Command]) -> set[Post]:
    """Those that need not even be read, since their author has been told to wait.

    Nothing is counted here, so a forged webhook silences nobody.
    """
    run, repo, limit = workspace.run, workspace.stored, workspace.run.runtime.settings.commands_per_hour
    found = set()
    for author in {post.author for post in claimed}:
        own = [post for post in claimed if post.author == author]
        with run.read() as tx:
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


@dataclass(frozen=True)
class Limit:
    """For commands that GitHub has confirmed, taken in their order."""

    tx: Tx
    repo: StoredRepo
    notifier: Notifier
    per_hour: int

    def turn_away(self, post: Post, command: Command, *, is_writer: bool) -> Handled | None:
        """None for one that is within the limit."""
        admitted, refused = commands.given_by(self.tx, self.repo, post.author, post.created_at - WINDOW)
        verdict = admission(post, command, admitted, refused, self.per_hour, is_writer=is_writer)
        if verdict is not Admission.REFUSED:
            return Handled.IGNORED if verdict is Admission.SILENCED else None
        most, until = allowance(self.per_hour, is_writer=is_writer), post.created_at + WINDOW
        self.notifier.too_many(
            post, self.notifier.replies(post.number).too_many(post.author, most, until, is_writer)
        )
        return Handled.TOO_MANY
