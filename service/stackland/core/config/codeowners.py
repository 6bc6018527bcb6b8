"""Reads a CODEOWNERS file as GitHub does."""

import re
from dataclasses import dataclass, field

from stackland.core.text.encoding import decode
from stackland.core.text.globs import ANYTHING, DIRECTORIES, ONE, STAR, Globs, Step

CODEOWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")

_FIELD = re.compile(r"(?:\\.|\S)++")
_OWNER = re.compile(r"@[\w.-]++(?:\[bot\]|/[\w.-]++)?|[^@\s]++@[^@\s]++")
_WILDCARDS = {"*": STAR, "?": ONE}


@dataclass(frozen=True, slots=True)
class Entry:
    pattern: str
    owners: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class CodeOwners:
    entries: tuple[Entry, ...] = ()
    _globs: Globs = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        forms = (form for entry in self.entries for form in _forms(entry.pattern))
        object.__setattr__(self, "_globs", Globs(forms))

    def owners_of(self, path: str) -> tuple[str, ...]:
        """Logins, `org/team` names and e-mail addresses, from the last line that matches."""
        form = self._globs.last_match(path)
        return () if form is None else self.entries[form // 2].owners


def parse_codeowners(data: bytes) -> CodeOwners:
    """Like GitHub, skips the lines that are not valid."""
    entries = []
    for line in decode(data, errors="replace").splitlines():
        fields = _FIELD.findall(line)
        if not fields or fields[0].startswith(("#", "!", "\\#")):
            continue
        owners = " ".join(fields[1:]).partition("#")[0].split()
        if all(map(_OWNER.fullmatch, owners)):
            entries.append(Entry(fields[0], tuple(dict.fromkeys(o.removeprefix("@") for o in owners))))
    return CodeOwners(tuple(entries))


def _forms(pattern: str) -> tuple[list[Step], list[Step]]:
    """The pattern as a file and as a folder. One that can only be either has that form twice."""
    *folders, last = pattern.strip("/").split("/")
    anchored = "/" in pattern.rstrip("/")
    steps = [] if anchored else [DIRECTORIES]
    for folder in folders:
        steps += [DIRECTORIES] if folder == "**" else [*_segment(folder), Step("/")]
    as_file = [*steps, ANYTHING] if last == "**" else steps + _segment(last)
    as_folder = [*as_file, Step("/"), ANYTHING]
    if pattern.endswith("/"):
        return as_folder, as_folder
    return as_file, as_file if last == "*" else as_folder  # unlike in gitignore, docs/* is not recursive


def _segment(text: str) -> list[Step]:
    return [_WILDCARDS.get(token) or Step(token[-1]) for token in re.findall(r"\\?.", text)]
