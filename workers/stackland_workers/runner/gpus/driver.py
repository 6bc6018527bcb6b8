"""Whether NVIDIA's driver is new enough for the CUDA that an interpreter's torch was built for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# A driver runs every minor version of the CUDA that it came with.
_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}


def torch_cuda(search_path: Iterable[Path]) -> str:
    """Such as `13.0`; empty without torch, or for a build for the CPU. Importing torch would take seconds."""
    for folder in search_path:
        with suppress(OSError):
            text = (folder / "torch/version.py").read_text(errors="replace")
            found = re.search(r"""^cuda\b[^=\n]*=\s*['"]([0-9]+\.[0-9]+)""", text, re.MULTILINE)
            return found[1] if found else ""
    return ""


def why_too_old(driver: str, driver_cuda: int | None, cuda: str) -> str:
    """Empty if it is not. `driver_cuda` is the major version that libcuda reports, if it could be asked.

    That outranks the driver's number, since NVIDIA's compatibility package gives an old driver a new libcuda.
    """
    if not cuda:
        return ""
    major, branch = int(cuda.partition(".")[0]), driver.partition(".")[0]
    first = _FIRST_DRIVERS.get(major)
    if driver_cuda is not None:
        is_too_old = driver_cuda < major
    else:
        is_too_old = first is not None and branch.isdecimal() and int(branch) < first
    if not is_too_old:
        return ""
    needed = f"driver {first} or later" if first else "a newer driver"
    return (
        f"torch was built for CUDA {cuda}, which needs {needed}, and this machine has {driver}. "
        "Upgrade the driver, or install a torch for an older CUDA."
    )
