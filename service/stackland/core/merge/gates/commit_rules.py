"""The rules on each new commit's message, addresses and files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import re2

from stackland.core.repos.branch_rules import BranchRule, BranchRules, Kind, TextPattern
from stackland.core.repos.commits import Commit
from stackland.core.text.markdown import code, codes

FILE_RULES = (Kind.FILE_PATHS, Kind.FILE_EXTENSIONS, Kind.PATH_LENGTH, Kind.FILE_SIZE)
_OPERATORS = {
    "starts_with": ("start with", r"\A{}"),
    "ends_with": ("end with", r"{}\z"),
    "contains": ("contain", "{}"),
}


@dataclass(frozen=True, slots=True)
class NewCommit:
    commit: Commit
    sizes: Mapping[str, int | None]  # of the files that it changes, if a rule asks; None for a deleted one


@dataclass(frozen=True, slots=True)
class Breach:
    rule: BranchRule
    what: str  # Markdown that can follow "its commit"
    remedy: str


def breaches(rules: BranchRules, new: NewCommit) -> Iterator[Breach]:
    commit = new.commit
    texts = {
        Kind.MESSAGE: ("a message", commit.message.rstrip("\n"), "Change the title or the description."),
        Kind.AUTHOR_EMAIL: (
            f"the author's address {code(commit.author.person.email)}",
            commit.author.person.email,
            "Commit it under another address.",
        ),
        Kind.COMMITTER_EMAIL: (
            f"the committer's address {code(commit.committer.person.email)}",
            commit.committer.person.email,
            "An operator can set `STACKLAND_COMMITTER_EMAIL`.",
        ),
    }
    for kind, (subject, text, remedy) in texts.items():
        for rule in rules.of(kind):
            if rule.text and (demand := _unmet(rule.text, text)):
                yield Breach(rule, f"would have {subject}, which {demand}", remedy)
    for rule in rules.of(*FILE_RULES):
        paths, why = _forbidden(rule, new.sizes)
        if paths:
            yield Breach(rule, f"would change {codes(paths, 5)}, {why}", "Leave those files out.")


def _unmet(wanted: TextPattern, text: str) -> str | None:
    """What the pattern demands, unless the text meets it."""
    if wanted.operator == "regex":
        verb, source = "match", wanted.pattern
    elif wanted.operator in _OPERATORS:
        verb, shape = _OPERATORS[wanted.operator]
        source = shape.format(re2.escape(wanted.pattern))
    else:
        return f"the bot cannot test with the operator {code(wanted.operator)}"
    try:
        found = re2.search(source, text) is not None  # GitHub's own engine
    except re2.error:
        return f"the bot cannot test against {code(wanted.pattern)}"
    if found != wanted.negate:
        return None
    return f"must {'not ' if wanted.negate else ''}{verb} {code(wanted.pattern)}"


def _forbidden(rule: BranchRule, sizes: Mapping[str, int | None]) -> tuple[list[str], str]:
    written = {path: size for path, size in sizes.items() if size is not None}
    if rule.name == Kind.FILE_PATHS:
        return rule.matching(sizes), "under a restricted path"
    if rule.name == Kind.FILE_EXTENSIONS:
        endings = tuple(f".{item.lstrip('*.')}".lower() for item in rule.items)
        return [path for path in written if path.lower().endswith(endings)], "with a restricted extension"
    if rule.name == Kind.PATH_LENGTH:
        return [
            path for path in written if len(path) > rule.number
        ], f"with a path of over {rule.number} characters"
    return [
        path for path, size in written.items() if size > rule.number * 2**20
    ], f"over {rule.number} MB in size"
