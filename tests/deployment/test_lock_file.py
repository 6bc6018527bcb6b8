"""requirements.lock keeps up with pyproject.toml, and works on any machine."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def pins():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_lock_holds_only_exact_public_versions():
    for pin in pins():
        (specifier,) = pin.specifier
        assert specifier.operator == "=="
        assert "+" not in specifier.version


def test_every_declared_dependency_is_pinned_within_its_range():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = pyproject["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    groups += pyproject["dependency-groups"].values()
    pinned = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins()}

    for wanted in (Requirement(line) for group in groups for line in group):
        version = pinned.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} is not locked: run `make lock`"
        assert version in wanted.specifier, f"{wanted} is locked at {version}: run `make lock`"
