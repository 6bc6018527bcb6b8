"""Measures what a shard's processes and files take up. They change meanwhile, so errors are passed over."""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_BLOCK_BYTES = 4096

# ruff: noqa: PTH115, PTH116, PTH208
# pathlib would double the cost of these loops.


def resident(process: psutil.Process) -> int:
    """Quick, but it counts in full the pages that it shares with its forks."""
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


def proportional(process: psutil.Process) -> tuple[int, int]:
    """Its share of the pages that it maps, and how much of that is shared memory."""
    with suppress(OSError):
        text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        sizes = {name: int(size) * 1024 for name, size in re.findall(r"^(\w+): +(\d+) kB", text, re.M)}
        return sizes.get("Pss", 0), sizes.get("Pss_Shmem", 0)
    return resident(process), 0


def threads(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.num_threads()
    return 0


def shared_memory(init: psutil.Process) -> int:
    """In the /dev/shm of an isolated shard, whose first process is `init`."""
    with suppress(OSError):
        folder = Path(f"/proc/{init.pid}/root/dev/shm")
        if not folder.samefile("/dev/shm"):  # as it is until bubblewrap has set up
            return shutil.disk_usage(folder).used
    return 0


def nameless_files(processes: Iterable[psutil.Process], device: int) -> tuple[int, int]:
    """Open files that no folder lists: the bytes of those deleted from `device`, and of those in memory."""
    deleted: dict[int, int] = {}
    in_memory: dict[int, int] = {}
    for process in processes:
        with suppress(OSError):
            for fd in os.listdir(folder := f"/proc/{process.pid}/fd"):
                with suppress(OSError):
                    status = os.stat(link := f"{folder}/{fd}")
                    if status.st_nlink or not stat.S_ISREG(status.st_mode):
                        continue
                    if os.readlink(link).startswith("/memfd:"):
                        in_memory[status.st_ino] = status.st_blocks * 512
                    elif status.st_dev == device:
                        deleted[status.st_ino] = status.st_blocks * 512
    return sum(deleted.values()), sum(in_memory.values())


def files(folders: Iterable[Path]) -> int:
    """An empty file counts as a block, since inodes run out too."""
    pending, linked, size = [str(folder) for folder in folders], set(), 0
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)
                    elif status.st_nlink > 1:
                        if status.st_ino in linked:
                            continue
                        linked.add(status.st_ino)
                    size += max(status.st_blocks * 512, _BLOCK_BYTES)
    return size
