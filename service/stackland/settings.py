"""Settings, from `STACKLAND_*` variables or a `.env` file."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    NonNegativeInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from stackland.core.text.encoding import decode
from stackland.destinations import Destination, parse_destination

EMBEDDED_BROKER = "memory://"
RUNNER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_PREFIX = "STACKLAND_"
_FLAGS = {
    "github_url": "--github-url",
    "github_ca_file": "--github-ca-file",
    "public_url": "--public-url",
    "runner_name": "--name",
    "runner_gpus": "--gpus",
    "runner_mounts": "--mount",
    "runner_cpu_slots": "--cpu-slots",
}


class SettingsError(Exception):
    """The settings cannot be used. The message names each variable at fault, never its value."""


def _web_address(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with https:// or http://")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("must not hold credentials, a query or a fragment")
    return value.strip().rstrip("/")


def _not_blank(value: SecretStr) -> SecretStr:
    if not value.get_secret_value().strip():
        raise ValueError("is blank")
    return value


def _known_broker(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith((EMBEDDED_BROKER, "redis://", "rediss://")):
        raise ValueError("must start with redis:// or rediss://")
    return url


def _token(value: SecretStr) -> SecretStr:
    # It travels in a header, and an HTTP library would quote one that it cannot send in its error.
    token = value.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise ValueError("must be at least 16 ASCII characters, with no spaces: try `openssl rand -hex 32`")
    return SecretStr(token)


def _signing_key(value: SecretStr) -> SecretStr:
    from stackland.signing import load_signing_key  # cryptography is slow to import

    load_signing_key(value.get_secret_value())
    return value


def _email(value: str) -> str:
    if not re.fullmatch(r"[^\s<>@\0]+@[^\s<>@\0]+", value.strip()):
        raise ValueError("must be an e-mail address, such as bot@example.com")
    return value.strip()


def _runner_name(name: str) -> str:
    if not RUNNER_NAME.fullmatch(name):
        raise ValueError(
            "must be 1 to 63 letters, digits, dots, dashes and underscores, starting with no mark"
        )
    return name


def _items(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _gpu_indices(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"\s*(none|[0-9]+(\s*,\s*[0-9]+)*)\s*", value):
        raise ValueError("must be nvidia-smi's indices, such as 0,1, or the word none")
    return sorted({int(index) for index in re.findall(r"[0-9]+", value)})


def _in_a_folder(path: Path) -> Path:
    if not os.access(path.parent, os.W_OK):
        raise ValueError("must be in a folder that exists and can be written to")
    return path


def _mounts(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    found = tuple(path.expanduser().absolute() for path in paths)
    for position, path in enumerate(found, 1):
        if not path.exists():
            raise ValueError(f"path {position} of {len(found)} does not exist")
    return found


def _destinations(items: Sequence[str | Destination]) -> tuple[Destination, ...]:
    found = []
    for position, item in enumerate(items, 1):
        try:
            found.append(parse_destination(item) if isinstance(item, str) else item)
        except ValueError as error:
            raise ValueError(f"entry {position} of {len(items)} {error}") from None
    return tuple(found)


Url = Annotated[str, AfterValidator(_web_address)]
BrokerUrl = Annotated[SecretStr, AfterValidator(_known_broker)]
Token = Annotated[SecretStr, AfterValidator(_token)]


class RunnerOptions(BaseSettings):
    """They apply to `stackland runner`, and to the runner inside an embedded `stackland serve`."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_ignore_empty=True,
        extra="ignore",
    )

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    broker_ca_file: FilePath | None = None
    # A worker or a runner touches it while all is well.
    health_file: Annotated[Path, AfterValidator(_in_a_folder)] | None = None

    allow_unisolated: bool = False
    runner_name: Annotated[str, AfterValidator(_runner_name)] | None = None
    runner_dir: Path | None = None
    runner_gpus: Annotated[tuple[NonNegativeInt, ...] | None, NoDecode, BeforeValidator(_gpu_indices)] = None
    runner_cpu_slots: int | None = Field(default=None, ge=0, le=1024)
    runner_mounts: Annotated[
        tuple[Path, ...], NoDecode, BeforeValidator(_items), AfterValidator(_mounts)
    ] = ()
    runner_memory_mb: int | None = Field(default=None, gt=0)
    runner_total_memory_mb: int | None = Field(default=None, gt=0)
    runner_disk_mb: int | None = Field(default=None, gt=0, le=2**40)
    runner_processes: int | None = Field(default=None, ge=16, le=2**22)
    runner_setup_hosts: Annotated[
        tuple[Destination, ...], NoDecode, BeforeValidator(_destinations), BeforeValidator(_items)
    ] = ()
    runner_shm_mb: int = Field(default=4096, gt=0)
    runner_output_mb: int = Field(default=64, gt=0)
    runner_cache_mb: int = Field(default=10240, ge=0)


class RunnerSettings(RunnerOptions):
    broker_url: BrokerUrl
    service_url: Url
    runner_token: Token
    service_ca_file: FilePath | None = None

    # The service's own. A runner on its machine reads them only to hide them from shards.
    data_dir: Path = Path("stackland-data")
    private_key_file: Path | None = None
    signing_key: SecretStr | None = None

    @property
    def embedded(self) -> bool:
        return self.broker_url.get_secret_value().startswith(EMBEDDED_BROKER)


class DatabaseSettings(RunnerOptions):
    """All that `stackland migrate` needs."""

    data_dir: Path = Path("stackland-data")
    database_url: SecretStr | None = None

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir.resolve() / 'stackland.db'}"


class SetupSettings(RunnerOptions):
    """What is known before there is an App."""

    github_url: Url = "https://github.com"
    github_api_url: Url | None = None
    github_ca_file: FilePath | None = None
    public_url: Url | None = None


def api_url_of(github_url: str) -> str:
    host = urlsplit(github_url).netloc
    is_cloud = host == "github.com" or host.endswith(".ghe.com")
    return f"https://api.{host}" if is_cloud else f"{github_url}/api/v3"


class Settings(DatabaseSettings):
    webhook_secret: Annotated[SecretStr, AfterValidator(_not_blank)]
    app_id: int = Field(gt=0)
    private_key: SecretStr | None = None
    private_key_file: FilePath | None = None
    signing_key: Annotated[SecretStr, AfterValidator(_signing_key)] | None = None  # its text, or its path
    committer_email: Annotated[str, AfterValidator(_email)] | None = None
    client_id: str | None = None
    client_secret: Annotated[SecretStr, AfterValidator(_not_blank)] | None = None

    github_url: Url = "https://github.com"
    browser_url: Url = Field(default="", validate_default=False)  # GitHub, as people's browsers reach it
    github_api_url: Url | None = None
    github_ca_file: FilePath | None = None

    broker_url: BrokerUrl = SecretStr(f"{EMBEDDED_BROKER}localhost")

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    public_url: Url | None = None

    dry_run: bool = False
    resync_seconds: float = Field(default=60, gt=0)
    recheck_seconds: float = Field(default=120, gt=0)
    lease_seconds: float = Field(default=30, ge=1, le=3600)
    commands_per_hour: int = Field(default=30, gt=0)
    writes_per_minute: int = Field(default=80, gt=0)
    writes_per_hour: int = Field(default=500, gt=0)

    runner_token: Token | None = None
    local_runner: bool = True

    shutdown_seconds: float = Field(default=25, ge=0, le=3600)
    # GitHub can redeliver for three days, and passes and flakes count as evidence for seven.
    keep_deliveries_days: int = Field(default=7, ge=3, le=36500)
    keep_logs_days: int = Field(default=30, ge=7, le=36500)
    keep_results_days: int = Field(default=90, ge=14, le=36500)
    keep_history_days: int = Field(default=365, ge=14, le=36500)

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if (self.private_key is None) == (self.private_key_file is None):
            raise ValueError("Set exactly one of STACKLAND_PRIVATE_KEY_FILE and STACKLAND_PRIVATE_KEY")
        return self

    @model_validator(mode="after")
    def _can_finish_sign_in(self) -> Self:
        if (self.client_id is None) != (self.client_secret is None):
            raise ValueError("Set both STACKLAND_CLIENT_ID and STACKLAND_CLIENT_SECRET, or neither")
        if self.client_id and not self.public_url:
            raise ValueError(
                "Sign-in needs STACKLAND_PUBLIC_URL, the address that GitHub sends people back to"
            )
        return self

    @model_validator(mode="after")
    def _browsers_default_to_github(self) -> Self:
        self.browser_url = self.browser_url or self.github_url
        return self

    @property
    def api_url(self) -> str:
        return self.github_api_url or api_url_of(self.github_url)

    @property
    def embedded(self) -> bool:
        return self.broker_url.get_secret_value().startswith(EMBEDDED_BROKER)

    def mirror_of(self, repo_id: int) -> Path:
        return self.data_dir / "mirrors" / f"{repo_id}.git"

    def read_private_key(self) -> bytes:
        if self.private_key_file:
            return self.private_key_file.read_bytes()
        assert self.private_key is not None
        # Many secret stores hold one line, with the line ends spelled out.
        return self.private_key.get_secret_value().replace("\\n", "\n").encode()


_Loaded = TypeVar("_Loaded", bound=RunnerOptions)


def load_settings() -> Settings:
    """The environment outranks `.env` in the working directory."""
    return _load(Settings, {})


def load_database_settings() -> DatabaseSettings:
    return _load(DatabaseSettings, {})


def load_runner_settings(flags: Mapping[str, object] | None = None) -> RunnerSettings:
    """`flags`, by field, outrank the environment, except those that are None."""
    return _load(RunnerSettings, {name: value for name, value in (flags or {}).items() if value is not None})


def load_setup_settings(flags: Mapping[str, object]) -> SetupSettings:
    return _load(SetupSettings, {name: value for name, value in flags.items() if value is not None})


def _load(kind: type[_Loaded], flags: dict[str, Any]) -> _Loaded:
    in_file = read_env_file(Path(".env"))
    _refuse_misspellings({*in_file, *os.environ})
    values: dict[str, Any] = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in in_file.items()
        if name.startswith(_PREFIX) and value and not os.environ.get(name)
    }
    try:
        return kind(**(values | flags))
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            cause = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                lines.append(cause)
                continue
            field = str(problem["loc"][0])
            variable = f"{_PREFIX}{field.upper()}"
            if field in flags:
                variable = _FLAGS.get(field, variable)
            lines.append(f"{variable} is not set" if problem["type"] == "missing" else f"{variable}: {cause}")
        raise SettingsError("\n".join(lines)) from None


def read_env_file(path: Path) -> dict[str, str]:
    """A line that cannot be read is an error, since skipping it would quietly use a default."""
    try:
        text = decode(path.read_bytes()) if path.is_file() else ""
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SettingsError(f"{path} cannot be read: {cause}") from None
    values = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            blank_lines = binding.original.string.count("\n") - binding.original.string.lstrip().count("\n")
            raise SettingsError(f"{path}, line {binding.original.line + blank_lines}: expected NAME=value")
        if binding.key and binding.value is not None:
            values[binding.key.upper()] = binding.value
    return values


def _refuse_misspellings(names: set[str]) -> None:
    """Other unknown names pass: container platforms make up variables of their own from a service's name."""
    known = [field.upper() for field in Settings.model_fields | RunnerSettings.model_fields]
    for name in sorted(names):
        if name.startswith(_PREFIX) and (field := name.removeprefix(_PREFIX)) not in known:
            for meant in get_close_matches(field, known, n=1, cutoff=0.85):
                raise SettingsError(f"There is no setting {name}. Did you mean {_PREFIX}{meant}?")
