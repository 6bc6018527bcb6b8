"""`stackland.yml`: the settings that PyTorch's files have no place for."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Literal

from stackland.core.config.log_rules import read_log_rules
from stackland.core.config.reader import Field, Reader, closest, show
from stackland.core.config.suites import Suite, read_suites
from stackland.core.logs import LogRule
from stackland.core.repos.branch_rules import ALWAYS_MET, UNREADABLE, Kind
from stackland.core.text.yaml_tree import MAX_BYTES, Node, Scalar, YamlError, is_null, parse_yaml

MAX_GRACE_MINUTES = 24 * 60
MAX_DEADLINE_HOURS = 30 * 24
MAX_LINKS = 10

_PLACEHOLDER = re.compile(r"\{(repo|pull|sha)\}")


@dataclass(frozen=True, slots=True)
class QueueConfig:
    required_checks: tuple[str, ...] = ()
    max_parallel: int = 4
    timeout_minutes: float = 6 * 60


@dataclass(frozen=True, slots=True)
class ForceConfig:
    hard_checks: tuple[str, ...] = ("EasyCLA", "Facebook CLA Check")
    internal_changes_check: str | None = "Meta Internal-Only Changes Check"


@dataclass(frozen=True, slots=True)
class SummaryConfig:
    comment: bool = True
    links: tuple[tuple[str, str], ...] = ()  # names and address templates

    def links_for(self, repo: str, pull: int, sha: str) -> tuple[tuple[str, str], ...]:
        values = {"repo": repo, "pull": str(pull), "sha": sha}
        return tuple(
            (name, _PLACEHOLDER.sub(lambda match: values[match[1]], url)) for name, url in self.links
        )


@dataclass(frozen=True, slots=True)
class ViableConfig:
    checks: tuple[str, ...] = ()  # none: the bot does not move the branch
    branch: str = "viable/strict"


@dataclass(frozen=True, slots=True)
class BotConfig:
    bot_names: tuple[str, ...] = ("bot", "stackland")
    landing: Literal["direct", "queue"] = "direct"
    queue: QueueConfig = QueueConfig()
    suites: tuple[Suite, ...] = ()
    strict_approvals: bool = False
    bypass_rules: tuple[str, ...] = ()
    allow_no_checks: bool = False
    check_grace_minutes: float = 10
    merge_deadline_hours: float = 24
    force: ForceConfig = ForceConfig()
    summary: SummaryConfig = SummaryConfig()
    unstable_jobs: tuple[str, ...] = ()
    max_excused: int = 10
    max_reruns: int = 2
    log_rules: tuple[LogRule, ...] = ()
    merge_branches: tuple[str, ...] = ()
    merge_labels: tuple[str, ...] = ()
    require_release_label: bool = False
    viable_strict: ViableConfig = ViableConfig()
    delete_branches_after_hours: float | None = None


def read_bot(reader: Reader, root: Node) -> BotConfig:
    """Keeps the keys that are right, so that the bot still knows its name and can report the rest."""
    fields: dict[str, Field] = {
        "bot_names": partial(_bot_names, reader),
        "landing": partial(_landing, reader),
        "queue": partial(_queue, reader),
        "suites": partial(read_suites, reader),
        "strict_approvals": reader.flag,
        "bypass_rules": partial(reader.each, read=partial(_rule_type, reader)),
        "allow_no_checks": reader.flag,
        "check_grace_minutes": reader.amount(MAX_GRACE_MINUTES),
        "merge_deadline_hours": reader.amount(MAX_DEADLINE_HOURS),
        "force": partial(_force, reader),
        "summary": partial(_summary, reader),
        "unstable_jobs": reader.texts,
        "max_excused": reader.count(0, 1000),
        "max_reruns": reader.count(0, 10),
        "log_rules": partial(read_log_rules, reader),
        "merge_branches": reader.texts,
        "merge_labels": reader.texts,
        "require_release_label": reader.flag,
        "viable_strict": partial(_viable, reader),
        "delete_branches_after_hours": reader.amount(MAX_DEADLINE_HOURS),
    }
    bot = BotConfig(**reader.record(root, "the file", fields))
    _check_queue(reader, root, bot)
    return bot


def salvage_bot(data: bytes) -> BotConfig:
    """Only the names, from a file that is not valid YAML: a command to them must still be answered."""
    text = data[:MAX_BYTES].decode("utf-8-sig", errors="replace")
    block = re.search(r"(?m)^bot_names:.*(?:\n[ #-].*)*", text)
    try:
        return read_bot(Reader(""), parse_yaml(block[0].encode())) if block else BotConfig()
    except YamlError:
        return BotConfig()


def _bot_names(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    before = len(reader.problems)
    names = reader.each(node, name, partial(_bot_name, reader))
    if not names and len(reader.problems) == before:
        reader.problem(node.line, "bot_names is empty, so no command would reach the bot")
    return names or None


def _bot_name(reader: Reader, node: Node, name: str) -> str | None:
    text = reader.text(node, name)
    if text is None:
        return None
    if match := re.fullmatch(r"@?([A-Za-z0-9][A-Za-z0-9_-]{0,99})(?:\[bot\])?", text):
        return match[1]
    reader.problem(node.line, f"{show(text)} cannot be mentioned; a name has letters, digits and hyphens")
    return None


def _landing(reader: Reader, node: Node, name: str) -> str | None:
    mode = node.text.lower() if isinstance(node, Scalar) else ""
    if mode not in ("direct", "queue"):
        reader.expected(node, name, "direct or queue")
        return None
    return mode


def _rule_type(reader: Reader, node: Node, name: str) -> str | None:
    """GitHub keeps adding types, so one that the bot does not know is no problem."""
    text, known = reader.text(node, name), {*Kind, *ALWAYS_MET, *UNREADABLE}
    if text and text.lower() not in known:
        advice = f"; did you mean {show(near)}?" if (near := closest(text, list(map(str, known)))) else ""
        reader.note(node.line, f"the bot knows no branch rule {show(text)}{advice}")
    return text and text.lower()


def _queue(reader: Reader, node: Node, name: str) -> QueueConfig:
    fields: dict[str, Field] = {
        "required_checks": reader.texts,
        "max_parallel": reader.count(1, 64),
        "timeout_minutes": reader.amount(MAX_DEADLINE_HOURS * 60),
    }
    queue = QueueConfig(**reader.record(node, name, fields))
    if any(not check.strip("* /") for check in queue.required_checks):
        reader.problem(node.line, "required_checks needs names: `*` alone is met by whatever reports first")
    return queue


def _check_queue(reader: Reader, root: Node, bot: BotConfig) -> None:
    lines = {key.text: key.line for key, _ in reader.pairs(root, "the file")} if not reader.problems else {}
    if bot.landing == "direct" and bot.queue.required_checks and "queue" in lines:
        reader.note(lines["queue"], "queue.required_checks has no effect without `landing: queue`")
    if bot.landing == "queue" and not (bot.queue.required_checks or bot.suites) and "landing" in lines:
        reader.note(lines["landing"], "with no suite and no queue.required_checks, every merge is refused")


def _viable(reader: Reader, node: Node, name: str) -> ViableConfig:
    def branch(node: Node, name: str) -> str | None:
        text = reader.text(node, name)
        if text and not re.fullmatch(r"\w[\w-]*(?:[./]\w[\w-]*)*", text):
            reader.expected(node, name, "the name of a branch")
            return None
        return text

    viable = ViableConfig(**reader.record(node, name, {"checks": reader.texts, "branch": branch}))
    for pattern in viable.checks:
        if ".*" in pattern:
            reader.note(
                node.line, f"{show(pattern)} is no regex: its dot is a dot, and * stands for anything"
            )
    return viable


def _force(reader: Reader, node: Node, name: str) -> ForceConfig:
    fields: dict[str, Field] = {
        "hard_checks": partial(_hard_checks, reader),
        "internal_changes_check": partial(_optional_check, reader),
    }
    values = reader.record(node, name, fields)
    if values.get("internal_changes_check") == "":
        values["internal_changes_check"] = None
    return ForceConfig(**values)


def _hard_checks(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    if isinstance(node, Scalar) and not node.text:  # a forgotten value must not lift a check
        reader.expected(node, name, "a list, or [] for none")
        return None
    return reader.texts(node, name)


def _optional_check(reader: Reader, node: Node, name: str) -> str | None:
    if isinstance(node, Scalar) and node.plain and node.text.lower() in ("", "true", "false"):
        reader.expected(node, name, "a check's name, or null for none")
        return None
    return "" if is_null(node) else reader.text(node, name)


def _summary(reader: Reader, node: Node, name: str) -> SummaryConfig:
    fields: dict[str, Field] = {"comment": reader.flag, "links": partial(_links, reader)}
    return SummaryConfig(**reader.record(node, name, fields))


def _links(reader: Reader, node: Node, name: str) -> tuple[tuple[str, str], ...]:
    links = []
    for label, value in reader.pairs(node, name):
        url = reader.text(value, f"the link {show(label.text)}")
        if url is None:
            continue
        if not url.startswith(("https://", "http://")) or len(url) > 400:
            reader.problem(value.line, "a link must start with https:// or http://, and fit 400 characters")
        elif "{" in _PLACEHOLDER.sub("", url):
            reader.problem(value.line, "a link can hold only the placeholders {repo}, {pull} and {sha}")
        else:
            links.append((label.text, url))
    if len(links) > MAX_LINKS:
        reader.problem(node.line, f"there can be at most {MAX_LINKS} links")
    return tuple(links[:MAX_LINKS])
