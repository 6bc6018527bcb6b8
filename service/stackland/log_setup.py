"""The process's log: lines of text or of JSON, each with the ids of what was being worked on."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

_ids: ContextVar[Mapping[str, object]] = ContextVar("ids", default=MappingProxyType({}))
_OURS = ("stackland", "stackland_workers")


@contextmanager
def about(**ids: object) -> Iterator[None]:
    """Whatever this thread or task logs meanwhile carries these ids, but for those that are None."""
    token = _ids.set({**_ids.get(), **{name: value for name, value in ids.items() if value is not None}})
    try:
        yield
    finally:
        _ids.reset(token)


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        ids = " ".join(f"{name}={value}" for name, value in _ids.get().items())
        return super().formatMessage(record) + (f" [{ids}]" if ids else "")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_ids.get(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


_handler = logging.StreamHandler()


def configure(form: str = "text", level: str = "info") -> None:
    """May be called again, once the settings are known."""
    _handler.setFormatter(JsonFormatter() if form == "json" else TextFormatter())
    # Libraries stay at WARNING: at DEBUG, PyGithub logs request headers.
    logging.basicConfig(level=logging.WARNING, handlers=[_handler])
    logging.captureWarnings(form == "json")
    for name in _OURS:
        logging.getLogger(name).setLevel(level.upper())
