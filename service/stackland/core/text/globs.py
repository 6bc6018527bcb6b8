"""One matcher for the patterns of merge rules, CODEOWNERS and workflow filters.

Each dialect translates its patterns to regexes, and RE2 runs them. A pull request chooses its own
paths, and on a long one Python's `re` would backtrack for minutes.
"""

from collections.abc import Iterable
from typing import cast

import re2

ONE = "[^/]"
STAR = "[^/]*"
ANYTHING = ".*"
DIRECTORIES = "(?:.*/)?"
NOTHING = r"[^\s\S]"

# Whoever reads a pattern from a file refuses a longer one, which RE2 might not compile.
LONGEST_PATTERN = 4096
TOO_LONG = f"is longer than the limit of {LONGEST_PATTERN} characters"

_SET_SIZE = 100  # RE2 cannot compile a whole file of the largest size as one set


class Globs:
    """Regexes that are matched against a whole path."""

    def __init__(self, regexes: Iterable[str]) -> None:
        sources = [_encoded(regex) for regex in regexes]
        starts = range(0, len(sources), _SET_SIZE)
        self._sets = {start: _compile(sources[start : start + _SET_SIZE]) for start in reversed(starts)}

    def matches(self, path: str) -> bool:
        return self.last_match(path) is not None

    def last_match(self, path: str) -> int | None:
        """The index of the last regex that matches."""
        for start, regexes in self._sets.items():
            if indexes := cast("list[int] | None", regexes.Match(_encoded(path))):  # the stubs say bool
                return start + max(indexes)
        return None


def _compile(sources: list[bytes]) -> re2.Set:
    options = re2.Options()
    options.dot_nl = True
    options.max_mem = 1024 * 1024 + 1024 * sum(map(len, sources))  # a ceiling, not an allocation
    regexes = re2.Set.FullMatchSet(options)
    for source in sources:
        regexes.Add(source)
    regexes.Compile()
    return regexes


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # git allows names that are not UTF-8
