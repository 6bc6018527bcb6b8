"""The manual keeps up with the code. `make docs` checks the links between its pages."""

import re
from pathlib import Path

import pytest

from scripts.reference import PAGES, REFERENCE, current_text
from stackland.settings import RunnerSettings, Settings

ROOT = Path(__file__).parent.parent
PACKAGES = (ROOT / "service" / "stackland", ROOT / "workers" / "stackland_workers")


@pytest.mark.parametrize("page", PAGES)
def test_a_generated_page_is_current(page):
    assert (REFERENCE / page).read_text(encoding="utf-8") == current_text(page), "Run `make reference`."


def test_the_reference_lists_every_setting():
    listed = re.findall(r"^\| `STACKLAND_(\w+)`", current_text("settings.md"), re.MULTILINE)

    assert set(listed) == {name.upper() for name in Settings.model_fields | RunnerSettings.model_fields}


def test_every_path_that_the_guide_for_contributors_names_exists():
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    paths = [span for span in re.findall(r"`([\w./-]+)`", guide) if "/" in span and not span.startswith("/")]

    assert paths
    assert [path for path in paths if not any((base / path).exists() for base in (ROOT, *PACKAGES))] == []


@pytest.mark.parametrize("file", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"])
def test_links_from_outside_the_manual_lead_to_files(file):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / file).read_text(encoding="utf-8"))

    assert [target for target in targets if not (ROOT / target).exists()] == []
