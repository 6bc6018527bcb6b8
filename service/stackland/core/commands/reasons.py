"""Reads the free text that a command takes, with whatever quotes the keyboard made."""

import re

# Keyboards and languages pair these in every order, so any mark of a family closes any other.
_FAMILIES = ('"“”„‟«»″＂', "'‘’‚‛‹›′", "「」『』")
QUOTE_MARKS = "".join(_FAMILIES)

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_SPACES = re.compile(r"[\s\x00-\x1f\x7f\u200b\u2060\ufeff]+")
_LINE_ENDS_OR_FLAG = re.compile(r"[\s.!。！\u200b]*+$|\s++[-\u2010-\u2015\u2212]{1,2}[a-zA-Z]")


def fold(text: str) -> str:
    """One line with single spaces. Joiners stay, because emoji and Persian need them."""
    return _SPACES.sub(" ", text).strip()


def has_two_words(text: str) -> bool:
    unspaced = len(_UNSPACED.findall(text))
    spaced = sum(any(map(str.isalnum, word)) for word in _UNSPACED.sub(" ", text).split())
    return spaced + unspaced // 2 >= 2


def split_quoted(text: str) -> tuple[str, str] | None:
    """The quoted text at the start, and the rest of the line that it ends on. None if it is not quoted."""
    marks = next((family for family in _FAMILIES if text.startswith(tuple(family))), None)
    if marks is None:
        return None
    line = text.partition("\n")[0]
    end = _closing_mark(text, marks)
    if end is None:
        return line[1:], ""
    inside, tail = text[1:end], text[end + 1 :].partition("\n")[0]
    if _LINE_ENDS_OR_FLAG.match(tail):
        return inside, tail
    # The mark was not the end after all, as in 'the runners' disks are full'.
    last_line = tail.rstrip().rstrip(".!")
    if last_line.endswith(tuple(marks)) and has_two_words(inside):
        return inside + text[end] + last_line[:-1], ""
    if end > len(line):
        return line[1:], ""
    return (inside, tail) if has_two_words(inside) else None  # else a reason like: "lint" is down


def _closing_mark(text: str, marks: str) -> int | None:
    depth = 1
    for match in re.compile(f"[{marks}]").finditer(text, 1):
        before, after = text[match.start() - 1], text[match.end() : match.end() + 1]
        if before == "\\" or (before.isalnum() and after.isalnum() and "'" in marks):
            continue  # escaped, or an apostrophe
        opens = (before.isspace() or before in "([=") and after.strip() not in ("", ".", "!")
        depth += 1 if opens else -1
        if depth == 0:
            return match.start()
    return None
