"""`python main.py ROLE FD OPTIONS`: the supervisor, or a worker that could not be forked from it."""

import importlib
import importlib.util
import json
import socket
import sys
from pathlib import Path

_PACKAGE = "_stackland_inside"


def main() -> None:
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if entry != str(here)]
    spec = importlib.util.spec_from_file_location(_PACKAGE, here / "__init__.py")
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)

    role, fd, options = sys.argv[1:]
    link = socket.socket(fileno=int(fd))
    link.set_inheritable(False)
    importlib.import_module(f"{_PACKAGE}.{role}").main(link, json.loads(options))


# Each rank that a test spawns imports this file again.
if __name__ == "__main__":
    main()
