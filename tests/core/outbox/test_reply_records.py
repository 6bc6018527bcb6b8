from datetime import UTC, datetime, timedelta

import pytest

from stackland.core.outbox.reply_records import (
    Ending,
    Given,
    Record,
    ending_in,
    footer,
    replies_in,
    replies_to,
)
from stackland.core.repos.pulls import Medium, Post

AT = datetime(2030, 1, 1, tzinfo=UTC)
BOT, COMMAND = "stackland[bot]", "issuecomment-7"
REFUSED = footer(Record(Ending.REFUSED, (COMMAND,)), "0a")


def ending(verb, body, *, author=BOT, reaction="THUMBS_UP", seconds_later=1):
    post = Post(Medium.COMMENT, 8, "IC_8", 1, author, body, "", AT + timedelta(seconds=seconds_later))
    given = Given(COMMAND, verb, "author", AT, frozenset([reaction] if reaction else ()))
    return ending_in(replies_to(given, replies_in([post], BOT)))


@pytest.mark.parametrize(
    ("body", "author", "expected"),
    [
        (f"No.\n\n{REFUSED}", BOT, Ending.REFUSED),
        (f"No.\n\n{REFUSED}\n".replace("\n", "\r\n"), BOT, Ending.REFUSED),
        (f"No.\n\n{REFUSED}", "another[bot]", None),
        (f"No.\n\n{REFUSED}", "stackland", None),
        (f"### Merged\n\n{footer(Record(Ending.LANDED, ('issuecomment-77',)), '0a')}", BOT, None),
        (f"Soon.\n\n{footer(Record('started', (COMMAND,)), '0a')}", BOT, None),
        (f"A log said:\n{REFUSED}\n\n{footer(None, '0b')}", BOT, None),
    ],
    ids=["its own", "saved in a browser", "an App", "a namesake", "another command", "not final", "quoted"],
)
def test_only_the_bots_own_record_ends_a_command(body, author, expected):
    assert ending("merge", body, author=author) == expected


@pytest.mark.parametrize(
    ("verb", "text", "options", "expected"),
    [
        ("merge", "### Merged\n\nLanded.", {}, Ending.LANDED),
        ("merge", "### Merged\n\nLanded.", {"reaction": None}, None),
        ("merge", "### Merged\n\nLanded.", {"seconds_later": -1}, None),
        ("merge", "### Merge started", {}, None),
        ("merge", "## Merge failed\n\n@author, nothing has landed.", {}, Ending.REFUSED),
        ("merge", "## Merge failed\n\n@author, the request stays open until noon.", {}, None),
        ("merge", "## Merge failed\n\n@outsider, nothing was started.", {}, None),
        (
            "merge",
            "## Merge failed\n\n@author, nothing was started.",
            {"reaction": "CONFUSED"},
            Ending.ANSWERED,
        ),
        ("merge", f"[An earlier merge](https://host/pull/1#{COMMAND}) has ended.", {}, Ending.CANCELLED),
        ("merge", "[An earlier merge](https://host/pull/1#issuecomment-6) has ended.", {}, None),
        ("merge", "@author, nothing was started: you have given 30", {"reaction": None}, Ending.TOO_MANY),
        ("revert", "### Reverted", {}, Ending.ANSWERED),
        ("revert", "### Status", {}, None),
        ("cherry-pick", "@author, the cherry-pick waits for #1 to land", {}, None),
        ("cherry-pick", "The cherry-pick is cancelled.", {}, Ending.ANSWERED),
        ("", "### Commands", {}, Ending.ANSWERED),
    ],
)
def test_a_reply_without_a_record_is_known_by_its_words_and_the_reaction(verb, text, options, expected):
    assert ending(verb, f"{text}\n\n{footer(None, '0a')}", **options) == expected
