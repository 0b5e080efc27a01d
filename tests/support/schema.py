"""Checks an answer of Django's test client against the OpenAPI schema, so that every test of the API does."""

import json
from functools import cache

import jsonschema_rs
from django.urls import path
from drf_spectacular.generators import SchemaGenerator


def check_answer(method, answer):
    match = answer.wsgi_request.resolver_match
    if match is None or not hasattr(match.func, "cls"):
        return
    responses = _responses(match.route, match.func).get(method.lower())
    if responses is None:
        return
    status, where = str(answer.status_code), f"{method} /{match.route} answered {answer.status_code}"
    validators = responses.get(status, responses.get(f"{status[0]}XX"))
    assert validators is not None, f"{where}, which the schema does not list."
    if "*/*" in validators or not (validators or answer.getvalue()):
        return
    content_type = answer["Content-Type"].partition(";")[0]
    assert content_type in validators, f"{where} as {content_type}, which the schema does not list."
    if content_type == "application/json":
        problems = [
            f"{'.'.join(map(str, error.instance_path))}: {error.message[:300]}"
            for error in validators[content_type].iter_errors(json.loads(answer.content))
        ]
        assert not problems, f"{where} with a body that the schema does not describe: {problems[:5]}"


@cache
def _responses(route, view):
    """Validators by method, status and content type. Only this route's schema is made, which keeps short runs short."""
    document = SchemaGenerator(patterns=[path(route, view)]).get_schema(public=True)
    components = _strict(document["components"])
    [operations] = document["paths"].values()
    return {
        method: {
            status: {
                kind.partition(";")[0]: jsonschema_rs.Draft4Validator(
                    {"allOf": [_strict(content.get("schema", {}))], "components": components}, validate_formats=True
                )
                for kind, content in response.get("content", {}).items()
            }
            for status, response in operation["responses"].items()
        }
        for method, operation in operations.items()
    }


def _strict(schema):
    """OpenAPI's schema as a JSON Schema, in which a key that is not declared is an error."""
    if isinstance(schema, list | tuple):
        return [_strict(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {key: _strict(inner) for key, inner in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        strict.setdefault("additionalProperties", False)
    return {"anyOf": [strict, {"type": "null"}]} if schema.get("nullable") is True else strict
