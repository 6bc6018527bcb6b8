"""Rewrites the words in a commit message that GitHub, CI systems, git or the bot would act on."""

import re

from stackland.core.repos.trailers import BOT_FIELD
from stackland.core.text.quoted_spans import find_spans, overwrite

_CI = "ci|actions|appveyor|azp|azpipelines|azurepipelines|circle|circleci|cirrus|travis"
_SKIP_CI = re.compile(
    rf"\[((?:skip|no)[ _-](?:{_CI})|(?:{_CI})[ _-]skip)\]|\*\*\*(NO_CI)\*\*\*", re.IGNORECASE
)
_SKIP_CHECKS = re.compile(r"((?:skip|request)-checks)[ \t]*+:[ \t]*+(true)", re.IGNORECASE)
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*+|\s++)"
    r"(?=(?:[\w./-]{0,200}#|GH-|https?://\S{1,200}/(?:issues|pull)/)[0-9])",
    re.IGNORECASE,
)
# Git reads no trailers below a patch's divider or the scissors.
_END_OF_MESSAGE = re.compile(r"^(?=---(?:\s|$)|# -{24} >8 -{24}(?:$| \(#))", re.MULTILINE)
_REVERT_CLAIM = re.compile(r"^(?=This reverts commit |Reverts |Reverted )", re.MULTILINE)


def without_ci_markers(text: str) -> str:
    """No workflow starts for a push with one of these in a message, even a quoted changelog's."""
    return _SKIP_CHECKS.sub(r"\1 (\2)", _SKIP_CI.sub(r"(\1\2)", text))


def steers_checks(trailer: str) -> bool:
    return bool(_SKIP_CHECKS.match(trailer))


def without_closings(text: str) -> str:
    """On the default branch, "fix #1" closes #1. With a word between the two it does not."""
    return _CLOSING.sub(_apart, text)


def without_quoted_triggers(markdown: str) -> str:
    """A pull request's page acts on nothing in quotes and code, but a commit message has no such parts."""

    def quoted(text: str) -> str:
        return overwrite(" " * len(text), find_spans(text), "q")

    marks = quoted(markdown)
    markdown = _CLOSING.sub(lambda m: _apart(m) if "q" in marks[m.start() : m.end()] else m[0], markdown)
    marks = quoted(markdown)
    return _REVERT_CLAIM.sub(lambda m: " " if marks[m.start()] == "q" else "", markdown)


def without_bot_fields(text: str) -> str:
    """Only the bot may say who approved or forced a change, and which pull request it is."""
    return BOT_FIELD.sub(lambda match: f"> {match['key']} ({match['value'].strip()})", text)


def readable_to_the_end(message: str) -> str:
    return _END_OF_MESSAGE.sub(" ", message)


def _apart(keyword: re.Match[str]) -> str:
    return keyword[0] + ("issue " if keyword[0][-1].isspace() else " issue ")
