"""The `suites` of `stackland.yml`."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any, Self

from pydantic import model_serializer, model_validator

from stackland.core.config.reader import Field, Reader, show
from stackland.core.text.yaml_tree import Items, Node, Pairs, Scalar, is_null

# It has to fit in a label, a check's name and a command.
SUITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,49}")
MAX_MINUTES = 7 * 24 * 60

_RUNNERS_VARIABLES = ("CUDA_VISIBLE_DEVICES", "MASTER_ADDR", "MASTER_PORT")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_OUTSIDE = re.compile(r"/|~|[A-Za-z]:|\.\.(?:/|$)")


@dataclass(frozen=True, slots=True)
class Trigger:
    """Which changes it runs for."""

    paths: tuple[str, ...] = ()  # empty: every change
    every_pull: bool = False


@dataclass(frozen=True, slots=True)
class Scheduling:
    """What it asks of the runners, and for how long."""

    shards: int = 1
    gpus: int = 0
    cpu_fallback: bool = False
    timeout_minutes: float = 180  # for one shard
    wait_minutes: float = 120  # for a fit runner
    repeats: int = 20  # of a test that failed and then passed


@dataclass(frozen=True, slots=True)
class Environment:
    """What both the build and the tests run in."""

    python: str = ""  # empty: the runner's own
    env: tuple[tuple[str, str], ...] = ()
    pythonpath: tuple[str, ...] = (".", "src")  # in the checkout, ahead of anything installed


@dataclass(frozen=True, slots=True)
class Build:
    """What prepares a checkout for its tests."""

    setup: str = ""  # for `sh -e`
    setup_network: bool = False
    setup_timeout_minutes: float = 60


@dataclass(frozen=True, slots=True)
class Pytest:
    """The driver, which finds the tests and runs them."""

    tests: tuple[str, ...] = ()  # files and folders
    pytest_args: tuple[str, ...] = ()
    preload: tuple[str, ...] | None = None  # imported once for a shard; None: torch, if the tests use it
    alone: tuple[str, ...] = ()  # patterns of files that get a process to themselves
    test_timeout_seconds: float = 600

    def command_line(self, targets: Sequence[str]) -> list[str]:
        """What a person would type to run these files or tests."""
        safe = [f"./{target}" if target.startswith(("-", "@")) else target for target in targets]
        return ["python", "-m", "pytest", *self.pytest_args, *safe]


@dataclass(frozen=True, slots=True)
class Suite:
    """Each field of a part is the key of that name in `stackland.yml`.

    A suite is stored, and sent to runners, as those flat keys, so regrouping them needs no migration.
    """

    name: str
    trigger: Trigger = Trigger()
    scheduling: Scheduling = Scheduling()
    environment: Environment = Environment()
    build: Build = Build()
    driver: Pytest = Pytest()

    @classmethod
    def from_keys(cls, name: str, **keys: Any) -> Self:
        return cls(name, **{part: kind(**values) for part, kind, values in _by_part(keys)})

    @model_serializer
    def to_keys(self) -> dict[str, Any]:
        keys = {"name": self.name}
        for part in _PARTS:
            keys |= asdict(getattr(self, part))
        return keys

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        name, rest = keys.get("name"), {key: value for key, value in keys.items() if key != "name"}
        return {"name": name} | {part: values for part, _, values in _by_part(rest)}


_PARTS: dict[str, Any] = {part.name: part.type for part in fields(Suite) if part.name != "name"}


def _by_part(keys: Mapping[str, Any]) -> list[tuple[str, Any, dict[str, Any]]]:
    """Refuses a later release's key, since a run that ignored it could pass without testing anything."""
    left = dict(keys)
    parts = [
        (part, kind, {key.name: left.pop(key.name) for key in fields(kind) if key.name in left})
        for part, kind in _PARTS.items()
    ]
    if left:
        raise ValueError(f"this version of Stackland does not know a suite's {', '.join(left)}")
    return parts


def read_suites(reader: Reader, node: Node, name: str) -> tuple[Suite, ...]:
    suites: dict[str, Suite] = {}
    for key, value in reader.pairs(node, name):
        suite = _suite(reader, key, value)
        if not SUITE_NAME.fullmatch(key.text):
            reader.problem(
                key.line,
                f"{show(key.text)} cannot name a suite; use up to 50 letters, digits, dots, hyphens "
                "and underscores, starting with a letter or digit",
            )
        elif twin := suites.get(key.text.lower()):
            reader.problem(key.line, f"the suites {twin.name!r} and {key.text!r} differ only in case")
        elif suite.driver.tests:
            suites[key.text.lower()] = suite
    return tuple(suites.values())


def _suite(reader: Reader, key: Scalar, node: Node) -> Suite:
    readers: dict[str, Field] = {
        "tests": partial(_tests, reader),
        "paths": partial(_patterns, reader),
        "shards": reader.count(1, 256),
        "gpus": reader.count(0, 64),
        "cpu_fallback": reader.flag,
        "every_pull": reader.flag,
        "python": partial(_python, reader),
        "setup": partial(_setup, reader),
        "setup_network": reader.flag,
        "env": partial(_env, reader),
        "pythonpath": partial(_list, reader, _path),
        "pytest_args": partial(_pytest_args, reader),
        "preload": partial(_list, reader, _module),
        "alone": partial(_patterns, reader),
        "test_timeout_seconds": reader.amount(MAX_MINUTES * 60),
        "setup_timeout_minutes": reader.amount(MAX_MINUTES),
        "timeout_minutes": reader.amount(MAX_MINUTES),
        "wait_minutes": reader.amount(MAX_MINUTES),
        "repeats": reader.count(1, 1000),
    }
    name = f"the suite {show(key.text)}"
    values = reader.record(node, name, readers, required=["tests"])
    suite = Suite.from_keys(key.text, **values)
    if suite.scheduling.cpu_fallback and not suite.scheduling.gpus:
        reader.note(key.line, f"cpu_fallback has no effect in {name}, which asks for no gpus")
    if suite.build.setup_network and not suite.build.setup:
        reader.note(key.line, f"setup_network has no effect in {name}, which has no setup")
    return suite


def _list(
    reader: Reader, read: Callable[[Reader, Node, str], str | None], node: Node, name: str
) -> tuple[str, ...] | None:
    """A list, or its only item."""
    if not isinstance(node, Scalar) or is_null(node):
        return reader.each(node, name, partial(read, reader))
    if re.search(r",|\s-\s|\S\s*\n\s*\S", node.text):  # as one item, it would silently match nothing
        reader.expected(node, name, "one item, or a list such as [a, b]")
        return None
    item = read(reader, node, name)
    return None if item is None else (item,)


def _tests(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    before = len(reader.problems)
    tests = _list(reader, _test, node, name)
    if not tests and len(reader.problems) == before:
        reader.problem(node.line, "tests is empty; list the files or folders that hold the suite's tests")
    return tuple(dict.fromkeys(tests or ()))


def _test(reader: Reader, node: Node, name: str) -> str | None:
    path = _path(reader, node, name)
    if path is None:
        return None
    if path.startswith("-") or re.search(r"\s--?[A-Za-z]", path):
        cause = "holds an option; put options in pytest_args"
    elif "::" in path:
        cause = "names a test; list its file, and select the test with -k in pytest_args"
    elif "*" in path:
        cause = "is a pattern; list files and folders"
    else:
        return path
    reader.problem(node.line, f"{show(path)} in tests {cause}")
    return None


def _path(reader: Reader, node: Node, name: str) -> str | None:
    text = reader.text(node, name)
    if text is None:
        return None
    path = posixpath.normpath(text)
    if _OUTSIDE.match(path):
        cause = "is outside the repository; write it from the repository's root, with no leading slash"
    elif "\\" in path:
        cause = "has a backslash; separate folders with /"
    elif not path.isprintable():
        cause = "has a line break or another invisible character"
    else:
        return path
    reader.problem(node.line, f"{show(text)} {cause}")
    return None


def _patterns(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    before = len(reader.problems)
    patterns = _list(reader, _pattern, node, name)
    if patterns and len(reader.problems) == before and all(each.startswith("!") for each in patterns):
        reader.problem(node.line, f"{name} only excludes, so it matches nothing; put '**' first")
    return patterns


def _pattern(reader: Reader, node: Node, name: str) -> str | None:
    """Refuses what would match nothing, since the suite would then never run and never be missed."""
    text = reader.text(node, name)
    if text is None:
        return None
    sign = "!" if text.startswith("!") else ""
    pattern = re.sub(r"^(?:\.?/)+", "", text.removeprefix("!").strip())
    if re.search(r"\{.*,.*\}", pattern):
        cause = "has braces, which GitHub's patterns lack; write one pattern for each choice"
    elif re.search(r"\\\w|\\\*\*", pattern):
        cause = "has a backslash; separate folders with /"
    elif not pattern or pattern.startswith("../") or "\n" in pattern:
        cause = "matches no file of the repository"
    else:
        return sign + ("**" if pattern == "." else pattern)
    reader.problem(node.line, f"the pattern {show(text)} {cause}")
    return None


def _module(reader: Reader, node: Node, name: str) -> str | None:
    text = reader.text(node, name)
    if text is None or all(part.isidentifier() for part in text.split(".")):
        return text
    reader.expected(node, name, "a module's name, such as torch.distributed")
    return None


def _python(reader: Reader, node: Node, name: str) -> str | None:
    text = reader.text(node, name)
    if text is None or (text.isprintable() and re.fullmatch(r"/.*[^/]|[A-Za-z_][\w.+-]*", text)):
        return text
    reader.expected(node, name, "an absolute path on the runner, or a program's name such as python3.12")
    return None


def _setup(reader: Reader, node: Node, name: str) -> str | None:
    commands = reader.texts(node, name) if isinstance(node, Items) or is_null(node) else None
    script = reader.text(node, name) if commands is None else "\n".join(commands)
    return script if script is None or _fits_a_process(reader, node, script) else None


def _env(reader: Reader, node: Node, name: str) -> tuple[tuple[str, str], ...]:
    env = []
    for key, value in reader.pairs(node, name):
        if not _VARIABLE.fullmatch(key.text):
            reader.problem(key.line, f"{show(key.text)} cannot name a variable; write `NAME: value`")
        elif key.text in _RUNNERS_VARIABLES:
            reader.problem(key.line, f"env cannot set {key.text}: the runner gives each shard its own")
        elif not isinstance(value, Scalar):
            reader.expected(value, f"the variable {show(key.text)}", "text; put it in quotes")
        elif (text := _word(reader, value, f"the variable {show(key.text)}")) is not None:
            env.append((key.text, text))
    return tuple(env)


def _pytest_args(reader: Reader, node: Node, name: str) -> tuple[str, ...] | None:
    if isinstance(node, Items) or is_null(node):
        return reader.each(node, name, partial(_word, reader))
    text = reader.text(node, name)
    if text is None or not _fits_a_process(reader, node, text):
        return None
    if re.search(r"(?:^|[\s=])[“”„‘’–—]", text):
        reader.problem(node.line, "pytest_args has curly quotes or a long dash; use straight ones and -")
        return None
    try:
        return tuple(shlex.split(text.replace("\\\n", " ")))
    except ValueError:
        reader.problem(node.line, "pytest_args has a quote that is never closed, or ends in a backslash")
        return None


def _word(reader: Reader, node: Node, name: str) -> str | None:
    """Text as it was typed, which may be empty."""
    curly = isinstance(node, Scalar) and node.plain and node.text.startswith(tuple("“”„‘’"))
    if curly or isinstance(node, Items | Pairs):
        return reader.text(node, name)  # which says what is wrong
    return node.text if _fits_a_process(reader, node, node.text) else None


def _fits_a_process(reader: Reader, node: Node, text: str) -> bool:
    if "\0" in text:
        reader.problem(node.line, "a command, an argument or a variable cannot hold the character \\0")
    return "\0" not in text
