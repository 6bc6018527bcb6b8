"""`python reaper.py LIFELINE COMMAND...`: stands where bubblewrap would, for a shard without isolation.

It adopts the command's orphans, and kills them all when the command ends or the lifeline closes. The
kernel closes that for a runner that was killed. It runs as a script, without site-packages.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _parents() -> dict[int, int]:
    """Of every live process."""
    rows = []
    if sys.platform == "linux":
        for entry in Path("/proc").iterdir():
            if entry.name.isdigit():
                with contextlib.suppress(OSError):
                    state, parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[:2]
                    rows.append([entry.name.encode(), parent, state])
    else:
        with subprocess.Popen(["/bin/ps", "-axo", "pid=,ppid=,state="], stdout=subprocess.PIPE) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        rows = [row for row in rows if int(row[0]) != ps.pid]
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith(b"Z")}


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def _reap() -> tuple[dict[int, int], bool]:
    """The statuses of the children that have ended, and whether any others are left."""
    statuses: dict[int, int] = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return statuses, False
    return statuses, True


def main() -> None:
    lifeline, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # The suite's variables are for the command; its LD_LIBRARY_PATH could break this interpreter.
    environment = json.loads(os.environ["ENVIRONMENT"])
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # which Python ignores
    child = os.posix_spawn(command[0], command, environment, setpgroup=0, setsigdef=defaults)

    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    poll.register(woken, select.POLLIN)
    status = None
    try:
        while status is None and lifeline not in dict(poll.poll()):
            os.read(woken, 4096)
            status = _reap()[0].get(child)
    finally:
        while _reap()[1]:
            for pid in _descendants():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.002)
    status = -signal.SIGKILL if status is None else status
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
