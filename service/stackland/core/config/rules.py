"""`merge_rules.yaml`: who may approve a change to which files, and which checks it needs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from stackland.core.config.patterns import compile_patterns, pattern_error, pattern_warning
from stackland.core.config.reader import Field, Reader, show
from stackland.core.text.globs import Globs
from stackland.core.text.yaml_tree import Items, Node, is_null

_APPROVER = re.compile(r"[\w.-]+(?:/[\w.-]+|\[bot\])?", re.ASCII)
_ANY = "any"
_LIKE_ANY = ("all", "anybody", "anyone", "everybody", "everyone")
_REQUIRED = ("name", "patterns", "approved_by", "mandatory_checks_name")


@dataclass(frozen=True, slots=True)
class MergeRule:
    name: str
    patterns: tuple[str, ...]
    approved_by: tuple[str, ...]  # logins and `org/team` names
    mandatory_checks_name: tuple[str, ...] = ()
    ignore_flaky_failures: bool = True

    @property
    def takes_any_writer(self) -> bool:
        return not self.approved_by or _ANY in map(str.lower, self.approved_by)

    def covers(self, paths: Iterable[str]) -> bool:
        included, excluded = _matchers(tuple(self.patterns))
        return all(included.matches(path) and not excluded.matches(path) for path in paths)

    def uncovered(self, paths: Iterable[str]) -> list[str]:
        included, excluded = _matchers(tuple(self.patterns))
        return [path for path in paths if not included.matches(path) or excluded.matches(path)]


def covering_rules(rules: Iterable[MergeRule], paths: Sequence[str]) -> list[MergeRule]:
    """The rules that each cover every path, in the file's order."""
    return [rule for rule in rules if rule.covers(paths)]


@lru_cache(maxsize=1024)
def _matchers(patterns: tuple[str, ...]) -> tuple[Globs, Globs]:
    included = [pattern for pattern in patterns if not pattern.startswith("-")]
    excluded = [pattern[1:] for pattern in patterns if pattern.startswith("-")]
    # As in PyTorch, a rule with nothing but exclusions covers everything else.
    return compile_patterns(included or ["*"]), compile_patterns(excluded)


def read_rules(reader: Reader, root: Node) -> tuple[MergeRule, ...]:
    """No rules at all from a file with a problem: the broken rule may be the one that restricts."""
    if _is_empty(root):
        reader.problem(root.line, "the file has no rules; add one, or delete it")
        return ()
    if not isinstance(root, Items):
        reader.expected(root, "the file", "a list of rules that each start with `- name:`")
        return ()
    fields: dict[str, Field] = {
        "name": reader.text,
        "patterns": partial(_patterns, reader),
        "approved_by": partial(_approvers, reader),
        "mandatory_checks_name": reader.texts,
        "ignore_flaky_failures": reader.flag,
    }
    records = [reader.record(item, "the rule", fields, _REQUIRED) for item in root.items]
    return () if reader.problems else tuple(MergeRule(**record) for record in records)


def _is_empty(node: Node) -> bool:
    return is_null(node) or (isinstance(node, Items) and not node.items)


def _patterns(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    if _is_empty(node):
        reader.problem(node.line, "patterns is empty; write '*' for a rule that covers every path")
    return reader.each(node, name, partial(_pattern, reader))


def _pattern(reader: Reader, node: Node, name: str) -> str | None:
    pattern = reader.text(node, name)
    if pattern and (error := pattern_error(pattern)):
        reader.problem(node.line, f"the pattern {show(pattern)} {error}")
    elif pattern and (warning := pattern_warning(pattern)):
        reader.note(node.line, f"the pattern {show(pattern)} {warning}")
    return pattern


def _approvers(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    if is_null(node):  # a forgotten list must not open the rule to everyone
        reader.problem(
            node.line, "approved_by has no value; list logins or teams, or write [] for any writer"
        )
    return reader.each(node, name, partial(_approver, reader))


def _approver(reader: Reader, node: Node, name: str) -> str | None:
    approver = reader.text(node, name)
    if approver and not _APPROVER.fullmatch(approver.removeprefix("@")):
        reader.problem(node.line, f"{show(approver)} is not a login or an org/team; give each its own item")
    elif approver and approver.lower() == _ANY:
        reader.note(node.line, f"{show(approver)} lets any writer approve")
    elif approver and approver.lower() in _LIKE_ANY:
        reader.note(node.line, f"{show(approver)} is taken for a login; `{_ANY}` lets any writer approve")
    return approver and approver.removeprefix("@")
