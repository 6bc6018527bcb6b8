"""Imports what is slow to import, once, and then forks a worker whenever the runner asks."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import resource
import socket
import sys
import traceback
import weakref
from pathlib import Path

from . import preloads
from .wire import Options, Wire


def main(link: socket.socket, options: Options) -> None:
    wire = Wire(link)
    # The core of a process that holds a model is gigabytes, and nobody will read it.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if problem := _why_unusable():
        wire.send("unusable", problem=problem)
        return
    from . import worker

    names = preloads.choose(options)
    wire.send("preloading", names=names)
    if options["fork"]:
        # Collections find little garbage among new modules, and later would copy each page for a fork.
        gc.disable()
        for name in names:
            importlib.import_module(name)
        gc.freeze()
        gc.enable()
    wire.send("ready", cuda=options["fork"] and preloads.cuda_is_initialised())

    shared = _shared_memory(options)
    while fds := socket.recv_fds(link, 1, 1)[1]:
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            try:
                os.close(link.detach())
                _stand_apart()
                os.set_inheritable(fds[0], not options["fork"])
                if not options["fork"]:
                    arguments = ["worker", str(fds[0]), json.dumps({**options, "preload": names})]
                    os.execv(sys.executable, [sys.executable, sys.argv[0], *arguments])
                _disown_finalizers()
                worker.main(socket.socket(fileno=fds[0]), options)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            return  # into the interpreter's shutdown, in which plain pytest can crash too
        os.close(fds[0])
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        for segment in _shared_memory(options) - shared:  # ranks that are killed leave theirs behind
            with contextlib.suppress(OSError):
                segment.unlink()
        wire.send("exited", status=status)


def _shared_memory(options: Options) -> set[Path]:
    return set(Path("/dev/shm").iterdir()) if options["isolated"] else set()


def _why_unusable() -> str:
    try:
        import pytest
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if int(pytest.__version__.split(".")[0]) < 7:
        return f"it has pytest {pytest.__version__}, and 7 or later is needed"
    return ""


def _disown_finalizers() -> None:
    """A preload's temporary folder is for the later workers too."""
    atexit._clear()
    for finalizer in list(getattr(weakref.finalize, "_registry", ())):
        finalizer.atexit = False


def _stand_apart() -> None:
    """Neither a test that signals its process group nor the kernel's OOM killer should hit the supervisor."""
    os.setpgid(0, 0)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
