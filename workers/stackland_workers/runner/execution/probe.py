"""Tries isolation as a shard would use it, and explains why it does not work."""

import re
import shutil
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from stackland.core.config.suites import Build, Suite
from stackland_workers.runner.execution.launcher import Launcher
from stackland_workers.runner.execution.limits.budget import Budget, Tenant
from stackland_workers.runner.execution.place import ExecutionFault, Limits, Place
from stackland_workers.runner.execution.setup import run_setup
from stackland_workers.runner.execution.text import Log

_CONTAINER = (
    "Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`, or run the runner on the host."
)
_NAMESPACES = "kernel.unprivileged_userns_clone", "user.max_user_namespaces"


@dataclass(frozen=True, slots=True)
class Isolation:
    works: bool
    problem: str = ""
    fix: str = ""


class _NoBudget(Budget):
    """A machine that is short of memory or disk for a while can still isolate."""

    def join(self, tenant: Tenant) -> None:
        pass


def probe_isolation() -> Isolation:
    if sys.platform != "linux":
        return Isolation(False, "isolation needs Linux", "Run the runner on Linux, or in a Linux VM.")
    if shutil.which("bwrap") is None:
        return Isolation(
            False,
            "bubblewrap is not installed",
            "Install it: `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`.",
        )
    suite = Suite("probe", build=Build(setup="python -I -S -c pass", setup_timeout_minutes=1))
    with tempfile.TemporaryDirectory(prefix="stackland-probe-") as folder:
        checkout, cache, scratch = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(3))
        place = Place(checkout, cache, scratch, (), 0, 1, (), (), Limits(1024, 16, 1), True, _NoBudget())
        try:
            launcher = Launcher(suite, place, threading.Event())
            try:
                run_setup(launcher, Log(lambda _: 1, 2**20))
            finally:
                launcher.close()
        except (ExecutionFault, OSError) as error:
            return diagnose(str(error).removeprefix("isolation failed: "))
    return Isolation(True)


def diagnose(error: str, proc: Path = Path("/proc")) -> Isolation:
    """bubblewrap says which step failed, and the kernel's settings say who refused it."""

    def read(name: str) -> str:
        try:
            return (proc / name).read_text().strip()
        except OSError:
            return ""

    def blocked(problem: str, fix: str) -> Isolation:
        return Isolation(False, f"{problem} ({error})", fix)

    if "mount proc" in error:
        return blocked("parts of /proc are masked, as in a container, so a new one is refused", _CONTAINER)
    no_namespace = bool(re.search(r"new namespace|user namespace", error))
    no_rights = bool(re.search(r"[ug]id map|RTM_NEW|make / slave|mount tmpfs|pivot_root", error))
    if no_namespace:
        for setting, value in zip(_NAMESPACES, (1, 15000), strict=True):
            if read(f"sys/{setting.replace('.', '/')}") == "0":
                fix = f"Run `sudo sysctl -w {setting}={value}`, and keep that in /etc/sysctl.d."
                return blocked("user namespaces are turned off", fix)
    if (no_namespace or "pivot_root" in error) and re.search(r"^Seccomp:\s*2", read("self/status"), re.M):
        return blocked("a seccomp filter, probably a container's, forbids new namespaces", _CONTAINER)
    if no_namespace or no_rights:
        if read("self/attr/current").endswith("(enforce)"):
            return blocked("an AppArmor profile, probably a container's, forbids mounts", _CONTAINER)
        if read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
            return blocked(
                "AppArmor restricts user namespaces, as on Ubuntu 24.04 and later",
                "Put `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` in "
                "/etc/apparmor.d/bwrap, and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.",
            )
        return blocked(
            "user namespaces are blocked",
            f"Allow unprivileged user namespaces for the runner's user. In a container: {_CONTAINER}",
        )
    return blocked(
        "bubblewrap could not run the runner's interpreter",
        "Check that bubblewrap is 0.4 or later, and that the runner's user can read the interpreter.",
    )
