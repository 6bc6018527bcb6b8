"""The patterns of `labeler.yml`, which are those of the minimatch library, less its extended globs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from stackland.core.text.globs import Globs, Step, Times

_TOKEN = re.compile(r"(?<![^/])\*\*(?:/|$)|\*+|\[[!^]?[^]/]+\]|\\?.", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_LEADING_DOT = re.compile(r"(?<![^/])\.")
_HIDDEN = "\0"  # stands for a dot that starts a name, where wildcards may not take one
_MOST_EXPANSIONS = 1000


def matches(pattern: str, path: str, *, dot: bool) -> bool:
    """With `dot`, wildcards match names that start with one too."""
    bare = pattern.lstrip("!")
    found = _compile(bare, dot).matches(path if dot else _LEADING_DOT.sub(_HIDDEN, path))
    return found != bool((len(pattern) - len(bare)) % 2)


@lru_cache(maxsize=4096)
def _compile(pattern: str, dot: bool) -> Globs:
    expanded = islice(_expand(pattern), _MOST_EXPANSIONS)
    return Globs(_steps(each if dot else _LEADING_DOT.sub(_HIDDEN, each)) for each in expanded)


def _expand(pattern: str) -> Iterator[str]:
    if braces := _BRACES.search(pattern):
        for choice in braces[1].split(","):
            yield from _expand(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def _steps(pattern: str) -> list[Step]:
    steps = []
    for found in _TOKEN.finditer(pattern):
        token, whole_name = found[0], pattern[found.start() - 1 : found.start()] in ("", "/")
        if token == "**/":
            steps.append(Step(_HIDDEN, Times.UNTIL_SLASH, negated=True))
        elif token == "**" and whole_name and found.end() == len(pattern):
            steps.append(Step(_HIDDEN, Times.ANY, negated=True))
        elif token[0] in "*?":
            steps.append(Step(f"/{_HIDDEN}", Times.ANY if token[0] == "*" else Times.ONCE, negated=True))
        elif len(token) > 2:
            negated = token[1] in "!^"
            chars = re.sub(r"(\w)-(\w)", _range, token[1 + negated : -1], flags=re.ASCII)
            steps.append(Step(chars + f"/{_HIDDEN}" * negated, negated=negated))
        else:
            steps.append(Step(token[-1]))
    return steps


def _range(match: re.Match[str]) -> str:
    return "".join(map(chr, range(ord(match[1]), ord(match[2]) + 1)))
