"""`pytorch-probot.yml`. Other bots read it too, so unknown keys are only noted."""

import re
from dataclasses import dataclass
from functools import partial

from stackland.core.config.keys import count
from stackland.core.config.reader import Field, Reader, closest, show
from stackland.core.text.yaml_tree import MAX_BYTES, Node, Pairs, Scalar

_NEAR = 0.85


@dataclass(frozen=True, slots=True)
class ProbotConfig:
    mergebot: bool | None = None
    ciflow_push_tags: tuple[str, ...] = ()
    tracking_issue: int | None = None
    labeler_config: str | None = None  # relative to .github/
    label_to_label_config: str | None = None
    retryable_workflows: tuple[str, ...] = ()
    retryable_step_names: tuple[str, ...] = ()


def may_turn_merging_off(data: bytes) -> bool:
    """For a file that cannot be read as it should be, in any encoding. Only `mergebot` gates a merge."""
    words = re.findall(r"[\w-]+", data.replace(b"\0", b"").decode(errors="replace"))
    return not data or len(data) > MAX_BYTES or any(closest(word, ["mergebot"], _NEAR) for word in set(words))


def read_probot(reader: Reader, root: Node) -> ProbotConfig:
    fields: dict[str, Field] = {
        "mergebot": lambda node, _: node,
        "ciflow_push_tags": reader.texts,
        "tracking_issue": partial(count(1, 2**31 - 1).read, reader),
        "labeler_config": partial(_file_name, reader),
        "label_to_label_config": partial(_file_name, reader),
        "retryable_workflows": reader.texts,
        "retryable_step_names": reader.texts,
    }

    misspelt: list[Scalar] = []

    def unknown(key: Scalar) -> None:
        meant = closest(key.text, fields, cutoff=_NEAR)
        if meant == "mergebot":
            misspelt.append(key)
        else:
            hint = f"; did you mean {meant!r}?" if meant else ""
            reader.note(key.line, f"the key {show(key.text)} is ignored{hint}")

    values = reader.record(root, "the file", fields, unknown=unknown)
    if not isinstance(root, Pairs):
        return ProbotConfig()
    reader.gates_nothing()
    for key in misspelt:  # ignoring it could merge where a team has turned merging off
        reader.problem(key.line, f"unknown key {show(key.text)}; did you mean 'mergebot'?")
    if "mergebot" in values:
        values["mergebot"] = reader.flag(values["mergebot"], "mergebot")
    for key, _ in reader.pairs(root, "the file"):
        if key.text.startswith("retryable_") and key.text in fields:
            reader.note(
                key.line, f"the key {show(key.text)} is ignored; `max_reruns` in stackland.yml sets re-runs"
            )
    return ProbotConfig(**values)


def _file_name(reader: Reader, node: Node, name: str) -> str | None:
    text = reader.text(node, name)
    if text is None:
        return None
    text = text.removeprefix("./").removeprefix(".github/")
    if not text.isprintable() or "\\" in text or {"", ".", ".."} & set(text.split("/")):
        reader.expected(node, name, "the name of a file inside .github/")
        return None
    return text
