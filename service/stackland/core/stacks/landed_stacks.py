"""What is left to show that two landed pull requests were one stack, and that one needs the other."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

_DEPENDENCIES = re.compile(r"(?m)^ghstack dependencies: (.*)$")
_ROW = re.compile(r"[*-] (?:(__->__|\*\*->\*\*) )?(?:\*\*)?(?:\S*/pull/|[\w./-]*#)([0-9]{1,9})\b.*")
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_DEFINED = re.compile(
    r"(?m)\b(?:def|class|struct|enum|fn|func|function|define)[ \t]+([A-Za-z_]\w{2,})"
    r"|^([A-Za-z_]\w{2,})[ \t]*[:=]"
)


def dependencies(message: str) -> set[int]:
    """The pull requests below a landing, by its own message."""
    lines = _DEPENDENCIES.findall(message)
    return {int(number) for line in lines[-1:] for number in re.findall(r"#([0-9]{1,9})\b", line)}


def listed_above(texts: Iterable[str]) -> set[int]:
    """Those above the arrow in ghstack's list, which is in the description or, in direct mode, a comment."""
    for text in texts:
        rows: list[int] = []
        for line in text.splitlines():
            row = _ROW.fullmatch(line.strip())
            if row and row[1]:
                return set(rows)
            rows = [*rows, int(row[2])] if row else []
    return set()


def defined_by(path: str, before: str | None, after: str | None) -> set[str]:
    """The names that a change to one file introduces. A guess, for needs that cause no conflict."""
    names = {a or b for a, b in _DEFINED.findall(after or "")} - set(_WORD.findall(before or ""))
    if before is None and after is not None:
        file = PurePosixPath(path)
        names.add(file.parent.name if file.stem == "__init__" else file.stem)
    return {name for name in names if not name.startswith("__")}


def used_by(before: str | None, after: str | None) -> set[str]:
    """The names in the lines that a change adds, less those that it defines itself."""
    old = set((before or "").splitlines())
    added = "\n".join(line for line in (after or "").splitlines() if line not in old)
    return set(_WORD.findall(added)) - defined_by("", before or "", after)
