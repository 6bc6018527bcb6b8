"""Finds the parts of a comment or PR body that are not its author's own prose."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_NESTING = 40
_QUOTE = r"^[ \t]*+(?:(?:[-*+]|[0-9]{1,9}[.)])[ \t]++)*+>.*"
_OPENER = re.compile(
    rf"(?P<quote>{_QUOTE})|\\[\\`<]|(?P<ticks>`+)|(?P<comment><!--)"
    r"|<(?P<tag>pre|code|blockquote)(?:\s[^<>]*+)?>",
    re.MULTILINE | re.IGNORECASE | re.ASCII,
)


class Kind(Enum):
    CODE = auto()
    QUOTE = auto()
    COMMENT = auto()
    BROKEN_COMMENT = auto()  # not closed where Markdown expects it, so its extent is in doubt


@dataclass(frozen=True, slots=True)
class Span:
    kind: Kind
    start: int
    end: int


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def overwrite(text: str, spans: Iterable[Span], filler: str) -> str:
    """Fills the spans in, so that offsets still hold."""
    pieces, position = [], 0
    for span in spans:
        pieces += [text[position : span.start], filler * (span.end - span.start)]
        position = span.end
    return "".join(pieces) + text[position:]


def find_spans(text: str) -> list[Span]:
    """The code, quotes and HTML comments of a text with LF line ends, in order and without overlap.

    Unlike in CommonMark, a quote ends with its last `>` line: people type replies right under one.
    """
    code_blocks, block_ends = _blocks(text)
    inline = _InlineScanner(text, block_ends)
    spans: list[Span] = []
    position = 0
    for start, end in [*code_blocks, (len(text), len(text))]:
        for span in inline.scan(position, start):
            spans.append(span)
            position = span.end
        if end > max(start, position):
            spans.append(Span(Kind.CODE, max(start, position), end))
        position = max(position, end)
    return spans


@cache
def _block_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and most processes never need it

    # These rules take quadratic time on some inputs.
    return MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING}).disable(
        ["inline", "blockquote", "reference"]
    )


def _blocks(text: str) -> tuple[list[tuple[int, int]], list[int]]:
    """The extent of each code block, and the end of each other block."""
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    source = re.sub(r"(?m)^ {0,3}>.*", "", text)
    # A fence right under <details> is meant as a fence, though CommonMark reads it as HTML.
    source = re.sub(r"(?i)<(?!!--|/?pre\b)", "x", source)
    code, ends = [], []
    for token in _block_parser().parse(source):
        if token.map is None:
            continue
        start, end = line_starts[token.map[0]], line_starts[token.map[1]] - 1
        if token.level >= _MAX_NESTING - 1:  # the parser gives up here, so nothing below is known
            code.append((start, len(text)))
            break
        if token.type in ("fence", "code_block"):
            code.append((start, end))
        elif token.type in ("inline", "html_block"):
            ends.append(end)
    return code, [*ends, len(text)]


class _InlineScanner:
    def __init__(self, text: str, block_ends: list[int]) -> None:
        self._text = text
        self._block_ends = block_ends
        self._last_comment_end = text.rfind("-->")
        self._tick_ends: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", text):
            self._tick_ends[len(run[0])].append(run.end())

    def scan(self, position: int, stop: int) -> Iterator[Span]:
        while opener := _OPENER.search(self._text, position, stop):
            span = self._span(opener)
            position = span.end if span else opener.end()
            if span:
                yield span

    def _span(self, opener: re.Match[str]) -> Span | None:
        start = opener.start()
        block_end = self._block_ends[bisect_right(self._block_ends, start)]
        if opener["quote"]:
            return Span(Kind.QUOTE, start, opener.end())
        if opener["ticks"]:
            ends = self._tick_ends[len(opener["ticks"])]
            index = bisect_right(ends, opener.end())
            closed = index < len(ends) and ends[index] <= block_end
            return Span(Kind.CODE, start, ends[index]) if closed else None
        if opener["comment"]:
            if self._last_comment_end < start + 2:
                return Span(Kind.BROKEN_COMMENT, start, block_end)
            end = self._text.index("-->", start + 2) + 3
            return Span(Kind.COMMENT if end <= block_end else Kind.BROKEN_COMMENT, start, end)
        if tag := (opener["tag"] or "").lower():
            return Span(Kind.QUOTE if tag == "blockquote" else Kind.CODE, start, self._tag_end(tag, start))
        return None

    def _tag_end(self, tag: str, start: int) -> int:
        depth = 0
        for match in re.compile(rf"(?i)<(/?){tag}(?:\s[^<>]*+)?>").finditer(self._text, start):
            depth += -1 if match[1] else 1
            if depth == 0:
                return match.end()
        return len(self._text)
