"""Which statement a failure is at, as a digest that stays the same when code around it moves.

It covers each of the checkout's frames, so a helper's statements are told apart, and each process's
traceback, so a rank's are too.
"""

import hashlib
import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_MAX_SOURCE_BYTES = 8 * 2**20
_MAX_STATEMENT_LINES = 30
_NEW_STACK = re.compile(r"\(most recent call (?:last|first)\)")
_FRAME = re.compile(r'File "([^"\n]{1,1000})", line (\d{1,9}),? in ([\w<>.]+)')
_EXCEPTION = re.compile(r"^[A-Za-z_][\w.]*(?=: |$)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")
_DEFINITION = re.compile(r"(\s*)(?:async\s+)?(?:def|class)\s+(\w+)")
# Such a failure only relays that another process failed.
_RELAYED = re.compile(
    r"CalledProcessError|TimeoutExpired|ProcessExited|ChildFailedError|BrokenProcessPool"
    r"|(?i:return_?code|exit[ _]?(?:code|status))|terminated or timed out"
)
# An exception whose innermost frame only raises it again was made elsewhere, as in a rank.
_RERAISED = re.compile(r"^raise [a-z_]\w*\Z", re.MULTILINE)
_PLACE = re.compile(r"^.+? [\w<>.]+ \d+/\d+ ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Traces:
    """What one failure shows of where it happened."""

    own: str = ""  # the stacks in pytest's process, or a dump of all the processes
    relayed: str = ""  # its messages, and the output that it holds of other processes
    is_of_whole_test: bool = False  # as an unexpected pass is, which has no statement


class _NotFound(Exception):
    pass


class Statements:
    def __init__(self, seen_as: Path, checkout: Path) -> None:
        """The tests see `checkout` at the path `seen_as`."""
        self._prefix = f"{seen_as}/"
        self._checkout = checkout
        self._sources: dict[str, list[str]] = {}
        self._statements: dict[tuple[str, int, str], str] = {}

    def of(self, failures: Sequence[Traces], output: str) -> str | None:
        """None if the statement of one of them cannot be found."""
        try:
            printed = self._stacks(output)
            places = sorted({self._place(failure, printed) for failure in failures})
        except _NotFound:
            return None
        return hashlib.sha256(repr(places).encode()).hexdigest()[:16]

    def _place(self, failure: Traces, printed: list[str]) -> str:
        if failure.is_of_whole_test:
            return ""
        own = self._stacks(failure.own)
        others = self._stacks(failure.relayed, anywhere=True) or printed
        texts = [_PLACE.sub("", stack).strip() for stack in own]
        relays = _RELAYED.search(" ".join([failure.relayed, *texts])) or any(map(_RERAISED.search, texts))
        if not others and (not own or relays):
            raise _NotFound
        return repr((own, others))

    def _stacks(self, text: str, anywhere: bool = False) -> list[str]:
        """Each once, since it is a race how many ranks get to report the same failure."""
        stacks = set()
        for part in _NEW_STACK.split(text):
            frames = list(dict.fromkeys(_FRAME.findall(part)))
            steps = [
                self._statement(path.removeprefix(self._prefix), int(line), function)
                for path, line, function in frames
                if path.startswith(self._prefix)
            ]
            if anywhere and not steps:  # such as a script that the test passed to `python -c`
                steps = [f"{function}:{line}" for _, line, function in frames]
            if steps:
                raised = _EXCEPTION.search(part) if anywhere else None
                stacks.add("\n".join([*steps, raised[0] if raised else ""]))
        return sorted(stacks)

    def _statement(self, path: str, line: int, function: str) -> str:
        """Its text, and which of the function's statements with that text it is."""
        if (key := (path, line, function)) not in self._statements:
            lines = self._source(path)
            if not 0 < line <= len(lines):
                raise _NotFound
            text = _text_at(lines, line - 1)
            if ";" in _STRING_OR_COMMENT.sub("", lines[line - 1]):  # the line holds several
                raise _NotFound
            first = lines[line - 1].strip()
            around = _function_around(lines, line - 1, function)
            twins = [n for n in around if lines[n].strip() == first and _text_at(lines, n) == text]
            self._statements[key] = f"{path} {function} {twins.index(line - 1)}/{len(twins)} {text}"
        return self._statements[key]

    def _source(self, path: str) -> list[str]:
        """The code under test chose the path, and may have put anything there."""
        if path not in self._sources:
            try:
                file = (self._checkout / path).resolve()
                if not file.is_relative_to(self._checkout):
                    raise _NotFound
                with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as opened:
                    is_plain = stat.S_ISREG(os.fstat(opened.fileno()).st_mode)
                    source = opened.read(_MAX_SOURCE_BYTES) if is_plain else b""
            except (OSError, ValueError, RuntimeError):
                raise _NotFound from None
            self._sources[path] = [line.decode(errors="replace") for line in source.splitlines()]
        return self._sources[path]


def _text_at(lines: Sequence[str], index: int) -> str:
    """With the lines that continue it."""
    taken, depth = [], 0
    for line in lines[index : index + _MAX_STATEMENT_LINES]:
        taken.append(line.strip())
        bare = _STRING_OR_COMMENT.sub("", line)
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        if depth <= 0 and not bare.endswith("\\"):
            break
    return " ".join(taken)


def _function_around(lines: Sequence[str], index: int, function: str) -> range:
    """The whole file, for code that is in none."""
    for start in range(index, -1, -1):
        if (own := _DEFINITION.match(lines[start])) and own[2] == function:
            for end in range(index + 1, len(lines)):
                if (other := _DEFINITION.match(lines[end])) and len(other[1]) <= len(own[1]):
                    return range(start, end)
            return range(start, len(lines))
    return range(len(lines))
