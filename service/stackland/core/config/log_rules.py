"""`log_rules` in `stackland.yml`: lines that explain a failure in this repository's logs."""

from functools import partial

from stackland.core.config.reader import Field, Reader, show
from stackland.core.logs.custom import MAX_RULES, PatternError, compile_rule
from stackland.core.logs.model import FailureKind, LogRule
from stackland.core.text.yaml_tree import Items, Node, Pairs, Scalar


def read_log_rules(reader: Reader, node: Node, name: str) -> tuple[LogRule, ...]:
    if isinstance(node, Items) and len(node.items) > MAX_RULES:
        reader.problem(node.line, f"{name} has {len(node.items)} rules; the most is {MAX_RULES}")
        return ()
    return reader.each(node, name, partial(_rule, reader)) or ()


def _rule(reader: Reader, node: Node, name: str) -> LogRule | None:
    if not isinstance(node, Pairs):
        pattern = _pattern(reader, node, name)
        return None if pattern is None else LogRule(pattern)
    if len(node.pairs) == 1 and node.pairs[0][0].text not in ("pattern", "kind"):  # such as `- ERROR: .*`
        reader.problem(node.line, "a log rule has no 'pattern'; put a pattern that holds a colon in quotes")
        return None
    fields: dict[str, Field] = {"pattern": partial(_pattern, reader), "kind": partial(_kind, reader)}
    values = reader.record(node, "a log rule", fields, required=["pattern"])
    return LogRule(**values) if "pattern" in values else None


def _pattern(reader: Reader, node: Node, name: str) -> str | None:
    if isinstance(node, Items):
        reader.problem(node.line, f"{name} must be text; put it in quotes if it starts with a bracket")
        return None
    if reader.text(node, name) is None or not isinstance(node, Scalar):
        return None
    pattern = node.text.strip("\n")  # spaces at either end are part of a pattern
    try:
        compile_rule(pattern)
    except PatternError as error:
        reader.problem(node.line, f"the pattern {show(pattern)} {error}")
        return None
    return pattern


def _kind(reader: Reader, node: Node, name: str) -> FailureKind | None:
    try:
        return FailureKind(node.text.lower() if isinstance(node, Scalar) else "")
    except ValueError:
        reader.expected(node, name, f"one of {', '.join(FailureKind)}")
        return None
