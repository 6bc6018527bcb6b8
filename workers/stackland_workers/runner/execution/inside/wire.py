"""What the runner and the inside say to each other: one JSON object a line.

The runner sends one command and waits for its answer, so it always knows what is running.

    supervisor   says `unusable`, or `preloading` and then `ready`. For each socket that it is sent
                 it starts a worker, and says `exited` when that has ended.
    worker       answers its start, `collect`, `run` and `finish` with a `failure` for each thing
                 that fails, as it does, and then `done`. After `finish` it exits with 0, unless
                 the interpreter's shutdown goes wrong.
"""

from __future__ import annotations

import json
import os
import socket
from typing import Any, TypedDict

MAX_NAME = 1000  # of a test or a file


class Options(TypedDict):
    tests: list[str]
    pytest_args: list[str]
    preload: list[str] | None
    isolated: bool
    fork: bool  # if not, each worker is a fresh interpreter and imports the preloads itself


class Wire:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._lines = link.makefile("rb")
        # Tests patch all sorts of things, and a failure is reported while their patches are in place.
        self._getpid, self._dumps = os.getpid, json.dumps
        self._pid = os.getpid()

    def send(self, event: str, **fields: object) -> None:
        if self._getpid() != self._pid:
            os._exit(0)  # a test forked, and its child came back into pytest
        self._link.sendall(self._dumps({"event": event, **fields}).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        command: dict[str, Any] = json.JSONDecoder().decode(line.decode())
        return command
