"""Reads a CODEOWNERS file as GitHub does."""

import re
from dataclasses import dataclass

from stackland.core.config.reader import Problem, Reader, show
from stackland.core.text.globs import ANYTHING, DIRECTORIES, LONGEST_PATTERN, ONE, STAR, TOO_LONG, Globs

CODEOWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # the first that exists counts
_GITHUBS_SIZE_LIMIT = 3 * 1024 * 1024

_FIELD = re.compile(r"(?:\\.|\S)++")
_OWNER = re.compile(r"@[\w.-]++(?:\[bot\]|/[\w.-]++)?|[^@\s]++@[^@\s]++")
_WILDCARDS = {"*": STAR, "?": ONE}


@dataclass(frozen=True, slots=True)
class CodeOwners:
    patterns: Globs
    owners: tuple[tuple[str, ...], ...]  # for each pattern
    problem: str = ""  # why the file cannot be used

    def owners_of(self, path: str) -> tuple[str, ...]:
        """Logins, `org/team` names and e-mail addresses, from the last line that matches."""
        index = self.patterns.last_match(path)
        return () if index is None else self.owners[index]


def parse_codeowners(data: bytes, reader: Reader | None = None) -> CodeOwners:
    """Like GitHub, skips the lines that are not valid. `reader` is told of them."""
    reader = reader or Reader("CODEOWNERS")
    if b"\0" in data:
        return _unusable(reader, None, "not UTF-8 text; save it as UTF-8")
    if len(data) >= _GITHUBS_SIZE_LIMIT:
        reader.note(None, "GitHub loads no file of 3 MB or more, so it asks no owner for a review")
    regexes, owners = [], []
    for number, line in enumerate(data.splitlines(), 1):
        pattern, *rest = _FIELD.findall(line.decode("utf-8-sig", errors="replace")) or ["#"]
        if pattern.startswith("#"):
            continue
        if len(pattern) > LONGEST_PATTERN:
            return _unusable(reader, number, f"the pattern {show(pattern)} {TOO_LONG}")
        names = " ".join(rest).partition("#")[0].split()
        if error := _error(pattern, names):
            reader.problem(number, error)
            continue
        if warning := _warning(pattern):
            reader.note(number, f"the pattern {show(pattern)} {warning}")
        regexes.append(_regex(pattern))
        owners.append(tuple(dict.fromkeys(name.removeprefix("@") for name in names)))
    reader.gates_nothing()
    return CodeOwners(Globs(regexes), tuple(owners))


def _unusable(reader: Reader, line: int | None, cause: str) -> CodeOwners:
    """Skipping what GitHub may accept would leave files without their owners."""
    reader.gates_nothing()
    reader.problem(line, cause)
    return CodeOwners(Globs([]), (), str(Problem("CODEOWNERS", line, cause)))


def _error(pattern: str, owners: list[str]) -> str | None:
    if pattern.startswith("!"):
        return "! excludes nothing here; to leave a path without owners, list it alone on a later line"
    if pattern.startswith("\\#"):
        return "a pattern cannot start with #, even after a backslash"
    if invalid := next((owner for owner in owners if not _OWNER.fullmatch(owner)), None):
        return f"{show(invalid)} is not an @login, an @org/team or an e-mail address; spaces separate owners"
    return None


def _warning(pattern: str) -> str | None:
    """How the pattern differs from what its author probably meant, if so."""
    if re.search(r"\[[^][]*+\]|\{[^{},]*+,", pattern):
        return "has brackets or braces, which match only themselves; write one line for each choice"
    if pattern.startswith(("./", "../")):
        return "matches nothing; start it with / for the repository's root"
    if re.search(r"\\\w", pattern):
        return "has a backslash; separate folders with /"
    if _OWNER.fullmatch(pattern) and pattern.startswith("@"):
        return "looks like an owner; a line starts with a path"
    return None


def _regex(pattern: str) -> str:
    *folders, last = pattern.strip("/").split("/")
    anchored = "/" in pattern.rstrip("/")
    regex = "" if anchored else DIRECTORIES
    regex += "".join(DIRECTORIES if folder == "**" else f"{_segment(folder)}/" for folder in folders)
    regex += ANYTHING if last == "**" else _segment(last)
    if pattern.endswith("/"):
        return f"{regex}/{ANYTHING}"
    if last == "*":  # unlike in gitignore, docs/* is not recursive
        return regex
    return f"{regex}(?:/{ANYTHING})?"


def _segment(text: str) -> str:
    return "".join(_WILDCARDS.get(token) or re.escape(token[-1]) for token in re.findall(r"\\?.", text))
