"""The bot's calls are ones that the oldest supported GitHub Enterprise Server has too."""

import json
import re

import pytest

from stackland.cli.doctor.queries import documents
from stackland_sandbox.rest import router
from tests.contract.descriptions import EARLIER_GRAPHQL, ENTERPRISE_REST
from tests.contract.documents import GraphQLContract
from tests.contract.rest import RestContract


def test_every_graphql_document_needs_nothing_that_github_gained_lately(contract):
    earlier = GraphQLContract(EARLIER_GRAPHQL.path().read_text(encoding="utf-8"))
    lacking = '{ node(id: "1") { ... on WorkflowRun { runAttempt } } }'  # in no server up to 3.21

    assert (bool(contract.graphql.problems(lacking)), bool(earlier.problems(lacking))) == (False, True)
    assert {name: earlier.problems(text) for name, text in documents().items()} == {
        name: [] for name in documents()
    }


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "PUT", "DELETE"])
def test_every_rest_route_exists_with_the_same_parameters(contract, method):
    """The bot uses only routes that the sandbox serves, or its scenarios would fail."""
    enterprise = RestContract(json.loads(ENTERPRISE_REST.path().read_bytes()))
    paths = [
        re.sub(r"\{\w+\}", "1", route.template.replace("{repo}", "owner/name"))
        for route in router._ROUTES[method]
    ]
    on_github = {path: found for path in paths if (found := contract.rest.operation(method, path))}

    assert on_github
    for path, operation in on_github.items():
        there = enterprise.operation(method, path)
        assert there, path
        assert there["operationId"] == operation["operationId"], path
        assert names(there) >= names(operation), path


def names(operation):
    return {parameter.get("name") or parameter["$ref"] for parameter in operation.get("parameters", ())}
