"""The JSON Schema of `stackland.yml`, with which an editor completes and checks the file."""

import json

from stackland.core.config.bot import WHOLE_FILE
from stackland.core.config.keys import Schema


def json_schema() -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the draft that editors know best
        "title": "stackland.yml",
        "description": "Stackland's settings for one repository. `stackland check-config` checks them fully.",
        **WHOLE_FILE.schema,
    }


def schema_text() -> str:
    return json.dumps(json_schema(), indent=2) + "\n"
