"""EVALHUB_TEST_PATHS, a regular expression, limits schemathesis to the paths in which it is found."""

import os
import re
from contextlib import suppress
from unittest import SkipTest

import pytest
import schemathesis
from django.core.management import call_command
from drf_spectacular.management.commands import spectacular
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error
from schemathesis.generation import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.evalhub.projects.test_every_url import KNOWN_ENDPOINTS
from tests.support import postgres
from tests.support.everything import fill_server
from tests.support.server import KEYS

EXAMPLES = int(os.environ.get("EVALHUB_TEST_EXAMPLES", 4))
PATHS = os.environ.get("EVALHUB_TEST_PATHS", "")
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_the_schema_is_valid_and_is_made_without_a_warning():
    call_command(spectacular.Command(), "--validate", "--fail-on-warn", "--file", os.devnull)


def test_the_schema_covers_the_api(client):
    assert len(client.get("/api/schema").json()["paths"]) == len(KNOWN_ENDPOINTS) - 2


def test_every_answer_is_typed(client):
    untyped = [
        f"{method.upper()} {path}"
        for path, operations in client.get("/api/schema").json()["paths"].items()
        for method, operation in operations.items()
        if not all(is_typed(response) for status, response in operation["responses"].items() if status != "204")
    ]

    # An upload is answered as S3 answers it, with 200 and no body.
    assert untyped == ["PUT /api/public/media-files/{token}"]


def is_typed(response):
    schemas = [content.get("schema", {}) for content in response.get("content", {}).values()]
    return schemas and all(
        schema.keys() & {"$ref", "properties", "oneOf"} or schema.get("type") == "string" for schema in schemas
    )


@pytest.mark.skipif(not postgres.WANTED, reason="This is part of the run on PostgreSQL, which refuses more.")
def test_schemathesis_gets_only_answers_that_the_schema_describes(server, provider):
    fill_server(server.start(), provider)
    found = schemathesis.openapi.from_dict(server.api.call("GET", "/api/schema")).get_all_operations()
    operations = [result.ok() for result in found if re.search(PATHS, result.ok().path)]
    assert operations

    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        for mode in GenerationMode:
            try_operation(server, provider, operation, mode)
    assert "ERROR" not in server.log


def try_operation(server, provider, operation, mode):
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(case=operation.as_strategy(generation_mode=mode))
    def call(case):
        # A judge must never be pointed at a made-up host.
        if operation.path.endswith("llm-connections") and isinstance(case.body, dict):
            case.body["baseURL"] = provider.url
        response = case.call(base_url=server.url, auth=KEYS)
        assert response.status_code < 500, server.log[-3000:]
        case.validate_response(response, checks=CHECKS)

    with suppress(SkipTest, Unsatisfiable):
        call()
