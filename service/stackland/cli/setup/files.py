"""Stores the secrets where only their owner can read them, and never over others."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from stackland.settings import SettingsError, read_env_file

ENV_FILE, KEY_FILE = Path(".env"), Path("stackland-app.pem")
_OF_AN_APP = ("APP_ID", "PRIVATE_KEY", "PRIVATE_KEY_FILE", "WEBHOOK_SECRET", "CLIENT_ID", "CLIENT_SECRET")


def stored() -> dict[str, str]:
    """The settings in `.env`, without their prefix."""
    found = read_env_file(ENV_FILE).items()
    return {name.removeprefix("STACKLAND_"): v for name, v in found if v and name.startswith("STACKLAND_")}


def require_room(chosen: Mapping[str, str]) -> None:
    """Before the App exists, since GitHub gives its key only once."""
    known = stored()
    taken = [f"STACKLAND_{n} is set" for n in _OF_AN_APP if n in known or os.environ.get(f"STACKLAND_{n}")]
    taken += [f"{KEY_FILE} exists"] if os.path.lexists(KEY_FILE) else []
    if taken:
        raise SettingsError(
            f"An App is set up here already: {taken[0]}. `stackland doctor` checks it. "
            "For a new one, use another folder."
        )
    for name, value in chosen.items():
        if known.get(name, value).rstrip("/") != value:
            raise SettingsError(f"{ENV_FILE} has another STACKLAND_{name}. Change or remove it there.")
    try:
        tempfile.TemporaryFile(dir=".").close()
        if ENV_FILE.exists():
            ENV_FILE.open("a").close()
            ENV_FILE.chmod(0o600)
    except OSError as error:
        raise SettingsError(f"Cannot write {ENV_FILE.absolute()}: {error.strerror}") from None


def save(pem: str, values: Mapping[str, str], unused: Mapping[str, str]) -> None:
    """Adds to `.env` what it lacks. `unused` ones go in as comments."""
    known = stored()
    lines = [f"STACKLAND_{name}={_quoted(value)}" for name, value in values.items() if name not in known]
    if unused:
        lines += ["# For sign-in, which also needs STACKLAND_PUBLIC_URL:"]
        lines += [f"# STACKLAND_{name}={value}" for name, value in unused.items()]
    _write(KEY_FILE, os.O_EXCL, pem)
    _write(ENV_FILE, os.O_APPEND, ("\n" if ENV_FILE.exists() else "") + "\n".join(lines) + "\n")


def _quoted(value: str) -> str:
    if all(character.isalnum() or character in "-_.:/" for character in value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _write(path: Path, flags: int, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
