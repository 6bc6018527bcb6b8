"""`make reference`: writes the manual's tables of commands, settings and keys, and the config's schema.

The pages are committed, so that they can be read on GitHub. Only the text below their marker is replaced.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import typer

from stackland.cli import app
from stackland.core.commands.usage import COMMANDS
from stackland.core.config.schema import json_schema
from stackland.core.text.markdown import codes
from stackland.settings import RunnerOptions, RunnerSettings, Settings

REFERENCE = Path(__file__).parent.parent / "docs" / "reference"
MARKER = "<!-- `make reference` writes the rest of this page from the code. -->"

Schema = Mapping[str, Any]


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()) for cell in row) for row in (heads, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---" * len(heads) + "|", *(f"| {line} |" for line in lines[1:])])


def comment_commands() -> Iterator[str]:
    rows = [(f"`@bot {usage}`", f"{effect}.", who) for usage, effect, who in COMMANDS]
    yield "## All commands"
    yield table(("Command", "What it does", "Who may give it"), rows)


def command_line(command: Any = None, name: str = "stackland") -> Iterator[str]:
    command = command or typer.main.get_command(app)
    if subcommands := getattr(command, "commands", None):
        for subname, subcommand in sorted(subcommands.items()):
            yield from command_line(subcommand, f"{name} {subname}")
        return
    yield f"## `{name}`"
    yield command.help
    context = typer.Context(command, info_name=name)
    if records := [record for parameter in command.params if (record := parameter.get_help_record(context))]:
        # `--help` also shows Python's types, as in `--dir <path>`, which say little here.
        rows = [(f"`{flag.partition(' <')[0]}`", text) for flag, text in records]
        yield table(("Argument or option", "Meaning"), rows)


def default_of(field: Schema) -> str:
    default = field.get("default")
    if default in (None, "", [], {}) or field.get("writeOnly"):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def allowed_values(field: Schema) -> str:
    field = field.get("anyOf", [field])[0]
    if "enum" in field:
        return f"The choices are {codes(field['enum'])}."
    if "minimum" in field and "maximum" in field:
        return f"The range is {field['minimum']:,} to {field['maximum']:,}."
    return f"The maximum is {field['maximum']:,}." if "maximum" in field else ""


def field_row(name: str, key: str, parent: Schema) -> tuple[str, str, str]:
    field = parent["properties"][key]
    default = "required" if key in parent.get("required", ()) else default_of(field)
    return f"`{name}`", default, f"{field['description']} {allowed_values(field)}"


def settings() -> Iterator[str]:
    service, runner = Settings.model_json_schema(), RunnerSettings.model_json_schema()
    shared = list(RunnerOptions.model_fields)
    of_runners = [key for key in shared if key.startswith("runner_") or key == "allow_unisolated"]
    sections = {
        "The service and the workers": (service, [key for key in service["properties"] if key not in shared]),
        "Every process": (service, [key for key in shared if key not in of_runners]),
        "Every runner": (runner, of_runners),
        "A runner in its own process": (
            runner,
            [
                key
                for key, field in RunnerSettings.model_fields.items()
                if field.description and key not in shared
            ],
        ),
    }
    for title, (schema, keys) in sections.items():
        yield f"## {title}"
        yield table(
            ("Setting", "Default", "Meaning"),
            [field_row(f"STACKLAND_{key.upper()}", key, schema) for key in keys],
        )


def key_rows(section: Schema, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for key, field in section["properties"].items():
        if "properties" in field:
            yield from key_rows(field, f"{prefix}{key}.")
        else:
            yield field_row(prefix + key, key, section)


def config_keys() -> Iterator[str]:
    schema = json_schema()
    sections = {
        "The repository": schema,
        "Suites": schema["properties"]["suites"]["additionalProperties"],
        "Log rules": schema["properties"]["log_rules"]["items"],
    }
    for title, section in sections.items():
        yield f"## {title}"
        yield table(("Key", "Default", "Meaning"), key_rows(section))


PAGES = {
    "commands.md": comment_commands,
    "cli.md": command_line,
    "settings.md": settings,
    "config.md": config_keys,
}


def current_text(page: str) -> str:
    introduction = (REFERENCE / page).read_text(encoding="utf-8").partition(MARKER)[0]
    return introduction + "\n\n".join([MARKER, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (REFERENCE / page).write_text(current_text(page), encoding="utf-8")
    with (
        (REFERENCE.parent / "stackland.schema.json").open("w", encoding="utf-8") as file,
        redirect_stdout(file),
    ):
        app(["schema"], standalone_mode=False)
