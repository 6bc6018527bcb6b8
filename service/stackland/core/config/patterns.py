"""The patterns of `merge_rules.yaml`, with the meaning that PyTorch's bot gives them.

That bot pastes them into a regex that is anchored only at the start, after translating `*` and `**`
and escaping `.` and `+`. So `?`, `|`, `^` and `$` mean what they do in a regex.
"""

import re
from collections.abc import Iterable

from stackland.core.text.globs import ANYTHING, LONGEST_PATTERN, STAR, TOO_LONG, Globs

_RESERVED = re.compile(r"[{}()\[\]\\]")
_STRAY_QUESTION_MARK = re.compile(r"(?:^|[|^$])\?|\*\?\?|\?\?\?")
_TOKEN = re.compile(r"\*\*|[^?|^$]")
_WILDCARDS = {"**": ANYTHING, "*": STAR}


def pattern_error(pattern: str) -> str | None:
    """Why the pattern cannot be used, if so."""
    pattern = pattern.removeprefix("-")
    if len(pattern) > LONGEST_PATTERN:
        return TOO_LONG
    if reserved := _RESERVED.search(pattern):
        return f"holds {reserved[0]}, but braces, brackets, parentheses and backslashes are not supported"
    if _STRAY_QUESTION_MARK.search(pattern):
        return "has a ? with no character before it to make optional"
    if "" in pattern.split("|"):
        return "is empty, in whole or in part, which would match every path"
    return None


def pattern_warning(pattern: str) -> str | None:
    """How the pattern differs from what its author probably meant, if so."""
    if pattern.removeprefix("-").startswith(("/", "./", " ")):
        return "matches nothing: paths start at the repository's root, with no slash or space"
    if pattern.startswith("!"):
        return "excludes nothing: an exclusion starts with -"
    if "?" in pattern:
        return "has a ?, which makes the character before it optional; it is not a wildcard"
    return None


def compile_patterns(patterns: Iterable[str]) -> Globs:
    return Globs(f"(?:{_TOKEN.sub(_regex, pattern)}){ANYTHING}" for pattern in patterns)


def _regex(token: re.Match[str]) -> str:
    return _WILDCARDS.get(token[0]) or re.escape(token[0])
