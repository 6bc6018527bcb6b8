"""How many commands one person may give, so that nobody uses up an installation's rate limit."""

from collections.abc import Sequence
from datetime import timedelta
from enum import Enum, auto

from stackland.core.commands.model import Cancel, Command, Merge, Revert
from stackland.core.repos.pulls import Post

WINDOW = timedelta(hours=1)
WRITERS_SHARE = 4  # times everyone else's


class Admission(Enum):
    ADMITTED = auto()
    REFUSED = auto()
    SILENCED = auto()


def admission(
    post: Post,
    command: Command,
    admitted: Sequence[Post],
    refused: Sequence[Post],
    limit: int,
    *,
    is_writer: bool,
) -> Admission:
    """The lists hold its author's other commands. It goes by GitHub's times, so a backlog is no flood."""
    if is_writer and isinstance(command, Merge | Cancel | Revert):
        return Admission.ADMITTED

    def in_window(other: Post) -> bool:
        return post.created_at - WINDOW < other.created_at and other.order < post.order

    if any(map(in_window, refused)):
        return Admission.SILENCED
    over = sum(map(in_window, admitted)) >= allowance(limit, is_writer=is_writer)
    return Admission.REFUSED if over else Admission.ADMITTED


def allowance(limit: int, *, is_writer: bool) -> int:
    return limit * WRITERS_SHARE if is_writer else limit
