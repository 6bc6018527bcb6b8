"""Which posts are commands, and who may give them."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from stackland.core.blockers import Blocker, Gate
from stackland.core.commands.parsing import Cancel, CherryPick, Command, Merge, may_be_command
from stackland.core.config.bot import MAX_DEADLINE_HOURS
from stackland.core.outbox.reply_records import MARKER
from stackland.core.repos.pulls import GHOST, Post

# Every comment of the bot's ends with this, followed by a random id.
_CANCEL = re.compile(r"^ *@\S+ +cancel\b", re.IGNORECASE | re.MULTILINE)
LONGEST_WAIT = timedelta(hours=MAX_DEADLINE_HOURS)


def is_own(author: str, body: str) -> bool:
    return author.endswith("[bot]") and MARKER in body


def worth_storing(post: Post) -> bool:
    """Anyone with write access can edit another's comment, so edited text is nobody's command."""
    return not post.edited and not is_own(post.author, post.body) and may_be_command(post.body)


def found_commands(posts: Iterable[Post], since: datetime) -> list[Post]:
    """One that the bot has reacted to may still be owed its answer, even if it is older or was edited."""
    return [
        post
        for post in posts
        if post.own_reactions or (post.created_at >= since and (worth_storing(post) or _still_cancels(post)))
    ]


def _still_cancels(post: Post) -> bool:
    """An edit starts nothing, but it must not lose a `cancel` either."""
    return post.edited and not is_own(post.author, post.body) and bool(_CANCEL.search(post.body))


def may_still_wait(post: Post, command: Command | None, now: datetime) -> bool:
    """Whether a command from before an empty database's look-back is taken up, should it have no answer."""
    waits = isinstance(command, Merge | Cancel | CherryPick)
    return waits and bool(post.own_reactions) and now - post.created_at <= LONGEST_WAIT


def may_steer(login: str, pull_author: str, *, is_writer: bool) -> bool:
    """Whether someone may merge, cancel or retry."""
    return is_writer or (login == pull_author and login != GHOST)


def permission_gate(command: Merge, post: Post, pull_author: str, *, is_writer: bool) -> Blocker | None:
    if command.force_reason is not None and not is_writer:
        reason = "Forcing a merge needs write access."
        return Blocker(Gate.PERMISSION, post.number, reason, "Ask someone who has it, or leave out `-f`.")
    if command.ignore_current and not is_writer:
        reason = "Waiving failed checks needs write access."
        return Blocker(Gate.PERMISSION, post.number, reason, "Ask someone who has it, or leave out `-i`.")
    if command.priority and not is_writer:
        reason = "Going first in the merge queue needs write access."
        step = "Ask someone who has it, or leave out `--priority`."
        return Blocker(Gate.PERMISSION, post.number, reason, step)
    if not may_steer(post.author, pull_author, is_writer=is_writer):
        reason = "Only the pull request's author or someone with write access can merge it."
        return Blocker(Gate.PERMISSION, post.number, reason, "Ask one of them.")
    return None
