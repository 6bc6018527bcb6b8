"""bubblewrap's options: everything that a shard can see is listed here."""

import functools
import heapq
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from stackland_workers.runner.execution.environment import FIXED, USER, on_host
from stackland_workers.runner.execution.interpreter import Interpreter
from stackland_workers.runner.execution.place import Device, Place

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
_BASICS = (
    "etc/ld.so.*",
    "etc/alternatives",
    "etc/fonts",
    "etc/localtime",
    "etc/mime.types",
    "etc/os-release",
    "etc/protocols",
    "etc/python3*",
    "etc/services",
    "sys/devices/system/cpu",
    "sys/devices/system/node",
    "sys/kernel/mm/transparent_hugepage",
)
# The driver checks its module, and NCCL reads the PCI topology.
_FOR_GPUS = ("sys/bus/pci", "sys/class", "sys/dev", "sys/devices", "sys/module/nvidia*")
# Not all of /etc/ssl or /etc/pki, which hold private keys.
_FOR_NETWORK = (
    "etc/ca-certificates",
    "etc/crypto-policies",
    "etc/pki/ca-trust",
    "etc/pki/tls/cert.pem",
    "etc/pki/tls/certs",
    "etc/ssl/cert.pem",
    "etc/ssl/certs",
    "etc/ssl/openssl.cnf",
)
# From another user namespace, the kernel shows no process's environment, memory or files.
_SHARED_PROC = ("--unshare-user", "--ro-bind", "/proc", "/proc")


def options(bwrap: str, place: Place, interpreter: Interpreter, tmp: Path, network: bool) -> list[str]:
    """`tmp` must be new: bubblewrap makes mount points in it, and would follow a link left there."""
    host = on_host(place)
    size = ["--size", str(place.limits.shm_mb * 2**20)] if _can_size(bwrap) else []
    result: list[object] = [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--hostname", USER, *(_SHARED_PROC if is_proc_masked(bwrap) else ("--proc", "/proc"))),
        *("--dev", "/dev", *size, "--tmpfs", "/dev/shm"),
        *("--bind", tmp, FIXED.tmp),
    ]
    for node in device_nodes(place.devices):
        result += ["--dev-bind-try", node, node]

    patterns = [*_SYSTEM, *_BASICS, *(_FOR_GPUS if place.devices else ()), *(_FOR_NETWORK if network else ())]
    system = [path for pattern in patterns for path in Path("/").glob(pattern) if path.exists()]
    mounts = _Mounts([*place.hidden, place.checkout, place.cache, place.scratch])
    for path in system:
        if path.name in _SYSTEM and path.is_symlink():
            mounts.link(path)
    mounts.show([*system, *interpreter.prefixes, interpreter.home, *place.mounts])
    hop = interpreter.executable
    while hop.is_symlink():
        mounts.link(hop)
        hop = Path(os.path.normpath(hop.parent / hop.readlink()))
    mounts.show([interpreter.executable.resolve()])
    result += mounts.options

    for name, text in _made_up_files().items():
        if not mounts.is_visible(Path("/etc", name)):
            (host.home.parent / name).write_text(text)
            result += ["--ro-bind", host.home.parent / name, Path("/etc", name)]
    result += [
        *("--ro-bind", host.inside, FIXED.inside),
        *("--bind", host.checkout, FIXED.checkout),
        *("--bind", host.cache, FIXED.cache),
        *("--bind", host.home, FIXED.home),
        *("--bind", host.stacks, FIXED.stacks),
        *("--chdir", FIXED.checkout),
    ]
    # These are in memory, where no process would be charged for what it wrote.
    for folder in (*mounts.covers, "/dev", "/"):
        result += ["--remount-ro", folder]
    return [str(option) for option in result]


def device_nodes(devices: tuple[Device, ...], dev: Path = Path("/dev")) -> list[Path]:
    if not devices:
        return []
    shared = [dev / name for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")]
    if any(device.minor is None for device in devices):
        return [*shared, *sorted(dev.glob("nvidia[0-9]*"))]  # CUDA_VISIBLE_DEVICES still picks its own
    return [*shared, *(dev / f"nvidia{device.minor}" for device in devices)]


@functools.cache
def is_proc_masked(bwrap: str) -> bool:
    """The kernel refuses a new /proc while parts of the present one are covered, as NVIDIA's toolkit does."""
    trial = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    done = subprocess.run([bwrap, *trial], env={}, capture_output=True, check=False)
    return b"mount proc" in done.stderr


@functools.cache
def _can_size(bwrap: str) -> bool:
    """Ubuntu 22.04's cannot. The watch on memory then holds /dev/shm to its size."""
    return b"--size" in subprocess.run([bwrap, "--help"], env={}, capture_output=True, check=False).stdout


def _made_up_files() -> dict[str, str]:
    return {
        "passwd": f"{USER}:x:{os.getuid()}:{os.getgid()}::{FIXED.home}:/bin/sh\n",
        "group": f"{USER}:x:{os.getgid()}:\n",
        # c10d looks up the mapped address of each rank, and warns if it has no name.
        "hosts": f"127.0.0.1 localhost {USER}\n::1 ip6-localhost\n::ffff:127.0.0.1 ip4-localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


class _Mounts:
    """Read-only mounts with the hidden paths covered. Of two that are nested, the inner one decides."""

    def __init__(self, hidden: Iterable[Path]) -> None:
        self._hidden = {path.resolve() for path in hidden if path.exists()}
        self._visible: dict[Path, bool] = {}
        self.options: list[object] = []
        self.covers: list[Path] = []

    def is_visible(self, path: Path) -> bool:
        return next((self._visible[p] for p in (path, *path.parents) if p in self._visible), False)

    def link(self, path: Path) -> None:
        if not self.is_visible(path):
            self._visible[path] = True
            self.options += ["--symlink", path.resolve(), path]

    def show(self, paths: Iterable[Path]) -> None:
        # Under both names, since links elsewhere may lead to either.
        names = {(Path(os.path.normpath(n)), p.resolve()) for p in paths for n in (p.absolute(), p.resolve())}
        pending = sorted((len(name.parts), name, source) for name, source in names)
        while pending:
            _, name, source = heapq.heappop(pending)
            wanted = source not in self._hidden
            if wanted == self.is_visible(name) or (not wanted and name.is_symlink()):
                continue
            self._visible[name] = wanted
            if wanted:
                self.options += ["--ro-bind", source, name]
                for hidden in self._hidden:
                    if hidden.is_relative_to(source):
                        inner = name / hidden.relative_to(source)
                        heapq.heappush(pending, (len(inner.parts), inner, hidden))
            elif source.is_dir():
                self.options += ["--tmpfs", name]
                self.covers.append(name)
            else:
                self.options += ["--ro-bind", os.devnull, name]
