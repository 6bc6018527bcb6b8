import json
from pathlib import Path

import jsonschema_rs
import pytest

from stackland.core.config import load_config
from stackland.core.config.schema import json_schema, schema_text

VALIDATOR = jsonschema_rs.Draft7Validator(json_schema())
PUBLISHED = Path(__file__).parents[3] / "docs/stackland.schema.json"


def keys(schema, path=()):
    for name, key in schema.get("properties", {}).items():
        yield (*path, name), key
        yield from keys(key, (*path, name))
    for step, inner in (("unit", schema.get("additionalProperties")), (0, schema.get("items"))):
        if isinstance(inner, dict):
            yield from keys(inner, (*path, step))


KEYS = dict(keys(json_schema()))
each_key = pytest.mark.parametrize("path", KEYS, ids=lambda path: ".".join(map(str, path)))


def document(path, leaf):
    """A file that holds the leaf at this path, and the keys that are required beside it."""
    for step in reversed(path):
        if step == 0:
            leaf = [{"pattern": "ERROR"} | leaf]
        else:
            leaf = {step: {"tests": "test"} | leaf if step == "unit" else leaf}
    return leaf


def load(settings):
    return load_config({".github/stackland.yml": json.dumps(settings).encode()}.get)


def verdicts(settings):
    return VALIDATOR.is_valid(settings), not load(settings).problems


def test_the_published_file_is_current():
    assert PUBLISHED.read_text() == schema_text(), "run `stackland schema > docs/stackland.schema.json`"


@each_key
def test_a_key_is_described_and_its_default_changes_nothing(path):
    key = KEYS[path]

    assert key["description"].endswith(".")
    if "default" in key:
        settings = document(path, key["default"])
        assert verdicts(settings) == (True, True)
        assert load(settings).bot == load(document(path[:-1], {})).bot
    else:
        assert path[-1] in ("tests", "pattern") or "By default" in key["description"]


@each_key
def test_the_schema_and_the_reader_agree_on_every_shape(path):
    limits = [KEYS[path].get(limit, 1) for limit in ("minimum", "exclusiveMinimum", "maximum")]
    numbers = [limit + step for limit in limits for step in (-1, 0, 0.5, 1)]
    samples = ["word", ["word"], [], [["word"]], [{}], {}, {"no-such-key": []}, None]
    if "maximum" in KEYS[path]:
        samples += numbers

    judged = [(sample, *verdicts(document(path, sample))) for sample in samples]

    assert [sample for sample, by_schema, by_reader in judged if by_schema != by_reader] == []


@pytest.mark.parametrize(
    ("settings", "valid"),
    [
        (None, True),
        ({"landing": "queue", "bot_names": ["@lander[bot]", 7]}, True),
        ({"bot_names": ["two words"]}, False),
        ({"strict_approval": True}, False),
        ({"queue": {"required_checks": ["* / *"]}}, False),
        ({"viable_strict": {"branch": "a..b"}}, False),
        ({"summary": {"links": {"Docs": "https://example.com/{pull}"}}}, True),
        ({"summary": {"links": {"Docs": "example.com"}}}, False),
        ({"summary": {"links": dict.fromkeys("abcdefghijk", "https://example.com")}}, False),
        ({"log_rules": ["a", {"pattern": "b", "kind": "lint"}]}, True),
        ({"log_rules": ["a"] * 51}, False),
        ({"suites": {"two words": {"tests": "test"}}}, False),
        ({"suites": {"unit": {"shards": 2}}}, False),
        (document(("suites", "unit", "env"), {"LEVEL": 7, "DEBUG": True, "EMPTY": None}), True),
        (document(("suites", "unit", "env"), {"MASTER_PORT": 1}), False),
        (document(("suites", "unit", "python"), ".venv/bin/python"), False),
    ],
)
def test_the_schema_and_the_reader_agree_on_values(settings, valid):
    assert verdicts(settings) == (valid, valid)
