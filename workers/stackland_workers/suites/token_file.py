"""A copy of the runners' tokens outside the database, which a restore leaves alone. It holds only digests."""

import os
from pathlib import Path

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from stackland.settings import Settings, SettingsError
from stackland.store.suites.runner_tokens import RunnerToken

_TOKENS = TypeAdapter(list[RunnerToken])


class TokenFile:
    """Use it within a write transaction, so that processes take turns."""

    def __init__(self, settings: Settings) -> None:
        url = sa.make_url(settings.database)
        folder = Path(url.database or "").parent if url.get_backend_name() == "sqlite" else settings.data_dir
        self.path = folder / "runner-tokens.json"

    def read(self) -> list[RunnerToken]:
        try:
            return _TOKENS.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise SettingsError(f"Cannot read {self.path}: {error.strerror}") from None
        except ValidationError:
            raise SettingsError(
                f"{self.path} is damaged. Delete it, and then check `stackland runner-token list`."
            ) from None

    def write(self, tokens: list[RunnerToken]) -> None:
        draft = self.path.with_suffix(".new")
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(_TOKENS.dump_json(tokens, indent=2))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except OSError as error:
            raise SettingsError(f"Cannot write to {self.path}: {error.strerror}") from None
