"""The kinds of value that only the bot's own keys in `stackland.yml` take."""

import re

from stackland.core.config.keys import NULL, SCALAR_TYPES, list_of, matching, not_empty, text, texts, value
from stackland.core.config.reader import Reader, closest, show
from stackland.core.repos.branch_rules import ALWAYS_MET, UNREADABLE, Kind
from stackland.core.text.globs import LONGEST_PATTERN, TOO_LONG
from stackland.core.text.yaml_tree import Node, Scalar, is_null

MAX_LINKS = 10
PLACEHOLDER = re.compile(r"\{(repo|pull|sha)\}")

_LONGEST_LINK = 400
_BOT_NAME = r"^@?([A-Za-z0-9][A-Za-z0-9_-]{0,99})(?:\[bot\])?$"
_RULE_TYPES = sorted(map(str, {*Kind, *ALWAYS_MET, *UNREADABLE}))


@value({"type": SCALAR_TYPES, "pattern": _BOT_NAME})
def _bot_name(reader: Reader, node: Node, name: str) -> str | None:
    found = reader.text(node, name)
    if found is None:
        return None
    if match := re.match(_BOT_NAME, found):
        return match[1]
    reader.problem(node.line, f"{show(found)} cannot be mentioned; a name has letters, digits and hyphens")
    return None


bot_names = not_empty(list_of(_bot_name), "bot_names is empty, so no command would reach the bot")
branch = matching(r"\w[\w-]*(?:[./]\w[\w-]*)*", "the name of a branch")


@value(text.schema | {"examples": _RULE_TYPES})
def rule_type(reader: Reader, node: Node, name: str) -> str | None:
    """GitHub keeps adding types, so one that the bot does not know is no problem."""
    found = reader.text(node, name)
    if found and found.lower() not in _RULE_TYPES:
        advice = f"; did you mean {show(near)}?" if (near := closest(found, _RULE_TYPES)) else ""
        reader.note(node.line, f"the bot knows no branch rule {show(found)}{advice}")
    return found and found.lower()


@value(text.schema | {"pattern": "[^* /]"})
def required_check(reader: Reader, node: Node, name: str) -> str | None:
    found = reader.text(node, name)
    if found and not found.strip("* /"):
        reader.problem(node.line, "required_checks needs names: `*` alone is met by whatever reports first")
    return found


@value(text.schema)
def viable_check(reader: Reader, node: Node, name: str) -> str | None:
    found = reader.text(node, name)
    if found and ".*" in found:
        reader.note(node.line, f"{show(found)} is no regex: its dot is a dot, and * stands for anything")
    return found


@value(text.schema)
def branch_pattern(reader: Reader, node: Node, name: str) -> str | None:
    found = reader.text(node, name)
    if found and len(found) > LONGEST_PATTERN:
        reader.problem(node.line, f"the pattern {show(found)} {TOO_LONG}")
        return None
    return found


@value(texts.schema)
def hard_checks(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    if isinstance(node, Scalar) and not node.text:  # a forgotten value must not lift a check
        reader.expected(node, name, "a list, or [] for none")
        return None
    return reader.texts(node, name)


@value(text.schema | {"type": ["string", "number", "null"]})
def optional_check(reader: Reader, node: Node, name: str) -> object:
    if isinstance(node, Scalar) and node.plain and node.text.lower() in ("", "true", "false"):
        reader.expected(node, name, "a check's name, or null for none")
        return None
    return NULL if is_null(node) else reader.text(node, name)


_LINK_SCHEMA = {"type": "string", "pattern": "^https?://", "maxLength": _LONGEST_LINK}


@value({"type": ["object", "null"], "additionalProperties": _LINK_SCHEMA, "maxProperties": MAX_LINKS})
def links(reader: Reader, node: Node, name: str) -> tuple[tuple[str, str], ...]:
    found = []
    for label, address in reader.pairs(node, name):
        url = reader.text(address, f"the link {show(label.text)}")
        if url is None:
            continue
        if not url.startswith(("https://", "http://")) or len(url) > _LONGEST_LINK:
            cause = f"a link must start with https:// or http://, and fit {_LONGEST_LINK} characters"
            reader.problem(address.line, cause)
        elif "{" in PLACEHOLDER.sub("", url):
            reader.problem(address.line, "a link can hold only the placeholders {repo}, {pull} and {sha}")
        else:
            found.append((label.text, url))
    if len(found) > MAX_LINKS:
        reader.problem(node.line, f"there can be at most {MAX_LINKS} links")
    return tuple(found[:MAX_LINKS])
