"""The bot's own comments, read as the record of which commands have had their answer.

The database may have been restored from a backup, so it cannot be the judge of that.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from stackland.core.repos.pulls import Medium, Post

MARKER = "<!-- stackland:"
SUMMARY_START = "<!-- drci-comment-start -->"

_FOOTER = re.compile(
    rf"^(?:<!-- stackland-record: (?P<record>[\w: -]+) -->\n)?{MARKER}(?P<nonce>\w+) -->", re.M
)
_ANCHORS = {Medium.COMMENT: "issuecomment", Medium.REVIEW: "pullrequestreview"}
_MERGED = re.compile(r"### Merged\n\nLanded on .+? as ([0-9a-f]{40})")

REBASED = "rebased"  # the topic of the reply to the rebase within a `merge -r`


class Ending(StrEnum):
    """The topics of the replies after which a command does nothing more."""

    LANDED = "landed"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    ANSWERED = "answered"
    TOO_MANY = "too-many"


# A comment from before there were records is known by its words. These are by the command's first word.
_ENDING_WORDS = {
    "merge": (
        (Ending.LANDED, r"### Merged|\S+, #\d+ has already landed"),
        (Ending.CANCELLED, r"### Merge cancelled"),
        (Ending.REFUSED, r"## Merge failed(?!.*(?:, the request stays open until|, nothing was started\.))"),
    ),
    "revert": ((Ending.ANSWERED, r"### Reverted|## Revert failed"),),
    "rebase": ((Ending.ANSWERED, r"### Rebased|## Rebase failed|[^\n]* already\."),),
    "cherry-pick": (
        (Ending.ANSWERED, r"### Cherry-picked|## Cherry-pick failed|The cherry-pick is cancelled"),
    ),
}
_TOPIC_WORDS = {"started": "### Merge started", REBASED: "### Rebased"}


@dataclass(frozen=True, slots=True)
class Record:
    """What a comment is about. It is hidden in the comment's last lines."""

    topic: str
    commands: tuple[str, ...] = ()  # their anchors


@dataclass(frozen=True, slots=True)
class Given:
    """A command, as far as it takes to find its replies."""

    anchor: str
    verb: str
    author: str
    at: datetime
    reactions: frozenset[str]  # the bot's


@dataclass(frozen=True, slots=True)
class Reply:
    id: int
    at: datetime
    body: str
    nonce: str
    record: Record | None

    @classmethod
    def read(cls, post: Post) -> Self | None:
        # The last one follows any text that the bot quotes. Someone may have added a note below it.
        *_, found = None, *_FOOTER.finditer(post.body.replace("\r\n", "\n"))
        if found is None:
            return None
        topic, *commands = (found["record"] or "").split(" ")
        record = Record(topic, tuple(commands)) if topic else summary_record(post.body)
        return cls(post.id, post.created_at, post.body, found["nonce"], record)

    @property
    def landing(self) -> str | None:
        """The commit that it announces."""
        found = _MERGED.match(self.body)
        return found[1] if found else None


def anchor(medium: Medium, post_id: int) -> str:
    """Names a command as the end of its address does, which a repository's new name leaves alone."""
    return f"{_ANCHORS[medium]}-{post_id}"


def anchor_in(url: str) -> str:
    return url.rpartition("#")[2]


def summary_record(body: str) -> Record | None:
    """A summary's first line is its record."""
    return Record("summary") if body.startswith(SUMMARY_START) else None


def footer(record: Record | None, nonce: str) -> str:
    line = f"<!-- stackland-record: {' '.join((record.topic, *record.commands))} -->\n" if record else ""
    return f"{line}{MARKER}{nonce} -->"


def replies_in(posts: Iterable[Post], bot: str) -> list[Reply]:
    """Oldest first. Anyone can copy a footer, so only the bot's own account counts."""
    own = (post for post in posts if post.author == bot and post.medium is Medium.COMMENT)
    return list(filter(None, map(Reply.read, sorted(own, key=lambda post: post.order))))


def replies_to(given: Given, replies: Collection[Reply]) -> dict[str, Reply]:
    """The first on each topic."""
    found: dict[str, Reply] = {}
    for reply in replies:
        if reply.record is None:
            topic = _topic_by_words(given, reply) if reply.at >= given.at else None
        elif given.anchor in reply.record.commands:
            topic = reply.record.topic
        else:
            # A `cancel` that stops a merge is answered by the merge's end.
            ends_merge = reply.record.topic in (Ending.CANCELLED, Ending.LANDED) and reply.at >= given.at
            topic = Ending.ANSWERED if given.verb == "cancel" and given.reactions and ends_merge else None
        if topic:
            found.setdefault(topic, reply)
    return found


def ending_in(topics: Iterable[str]) -> Ending | None:
    return next((Ending(topic) for topic in topics if topic in list(Ending)), None)


def _topic_by_words(given: Given, reply: Reply) -> str | None:
    """Such a comment does not say which command it answers, but the bot's reaction went out before it."""
    if not given.reactions:
        refusal = f"@{given.author}, nothing was started: you have given"
        return Ending.TOO_MANY if reply.body.startswith(refusal) else None
    if "CONFUSED" in given.reactions or given.verb not in _ENDING_WORDS:
        return Ending.ANSWERED
    if given.verb == "merge":
        if reply.body.startswith("[An earlier merge]") and f"#{given.anchor})" in reply.body:
            return Ending.CANCELLED
        for topic, heading in _TOPIC_WORDS.items():
            if reply.body.startswith(heading):
                return topic
    return next((end for end, words in _ENDING_WORDS[given.verb] if re.match(words, reply.body, re.S)), None)
