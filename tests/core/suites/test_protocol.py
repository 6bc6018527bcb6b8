"""A suite as JSON, which is both what the database holds and what a runner is sent."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from stackland.core.config import Suite, load_config
from stackland.core.suites.selection import config_digest
from tests.core.config.test_suites import EVERYTHING

SUITE = TypeAdapter(Suite)
ROWS = map(json.loads, (Path(__file__).parents[2] / "store" / "sample_rows.jsonl").read_text().splitlines())
RELEASED_RUN = next(line["row"] for line in ROWS if line["table"] == "suite_runs")
# If this changes, every open pull request runs its suites again after the upgrade.
DIGEST = "de257274dbc9e6c19ff7c270e186972ec73b18c6332e3321ca853cbee28fb520"


def test_a_released_run_keeps_its_json():
    suite = SUITE.validate_python(RELEASED_RUN["suite"])

    assert suite == Suite.from_keys("unit", tests=("tests",))
    assert SUITE.dump_python(suite, mode="json") == RELEASED_RUN["suite"]


def test_the_digest_does_not_depend_on_how_the_keys_are_grouped():
    assert config_digest(SUITE.validate_python(RELEASED_RUN["suite"])) == DIGEST


def test_every_key_reaches_the_runner():
    (suite,) = load_config({".github/stackland.yml": EVERYTHING.encode()}.get).bot.suites

    assert SUITE.validate_json(SUITE.dump_json(suite)) == suite


def test_a_later_releases_key_is_refused_by_name():
    with pytest.raises(ValidationError, match="does not know a suite's telepathy"):
        SUITE.validate_python(RELEASED_RUN["suite"] | {"telepathy": True})
