"""A program that asks for something that evalhub does not have is told what to do."""

import json

import pytest
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status

from evalhub.api.missing import LEFT_OUT
from tests.support.api import RULES
from tests.support.spans import span

PROMPTS = "/api/public/v2/prompts"
CONFIGS = "/api/public/score-configs"
ITEMS, SCORES = "/api/public/dataset-items", "/api/public/scores"
SCORE = {"name": "q", "value": 1, "traceId": "t"}


@pytest.mark.parametrize(
    ("method", "path", "advice"),
    [
        ("POST", "/runs/multipart", "/api/langsmith"),
        ("POST", "/feedback", "/api/langsmith"),
        ("GET", "/info", "/api/langsmith"),
        ("GET", "/datasets", "/api/langsmith"),
        ("PATCH", "/api/v1/runs/1", "/api/langsmith"),
        ("POST", "/", "/api/public/otel/v1/traces"),
        ("POST", "/otel/v1/traces", "/api/public/otel/v1/traces"),
        ("GET", "/project/shop/api/public/projects", "Take /project/shop out"),
        ("GET", "/api/public/v2/datasets/", "ends in a slash"),
        ("GET", "/何もない", "/api/docs"),
        ("DELETE", "/login/", "/api/docs"),
        ("GET", "/api/public/scim/Users", "leaves out"),
        ("POST", "/api/public/projects", "leaves out"),
    ],
)
def test_an_unknown_address_gets_advice_as_json(api, method, path, advice):
    assert advice in api.refusal(method, path, {}, 404)


@pytest.mark.parametrize(("path", "allowed"), [(CONFIGS, "GET, POST"), ("/api/schema", "GET, HEAD")])
def test_an_unknown_method_names_the_known_ones(api, path, allowed):
    assert f"does not take PUT. It takes {allowed}" in api.refusal("PUT", path, {}, 405)


def test_people_are_still_led_to_the_sign_in_form(client, db):
    assert client.get("/").url == "/login/?next=/"
    assert client.get("/project/shop/").status_code == 302
    assert client.get("/nothing", headers={"Accept": "text/html"}).status_code == 302
    assert client.get("/", headers={"X-Api-Key": "sk"}).status_code == 404


def test_what_is_left_out_is_documented(settings):
    text = (settings.PACKAGE_DIR.parent / "docs/coming-from.md").read_text().lower()

    assert [name for _, name, _ in LEFT_OUT if name.lower() not in text] == []


def test_a_query_parameter_is_read_or_refused(api):
    assert api.refusal("GET", CONFIGS, colour="red") == (
        "colour: There is no such query parameter. The valid ones are limit, page."
    )
    assert "takes none" in api.refusal("POST", CONFIGS, {"name": "a", "dataType": "TEXT"}, dryRun="true")
    assert "takes one value" in api.refusal("GET", PROMPTS, name=["a", "b"])
    assert api.call("GET", CONFIGS, limit=1)["data"] == []


def test_a_patch_may_leave_out_fields_but_not_the_keys_of_an_object_in_it(api):
    config = api.call(
        "POST", CONFIGS, {"name": "a", "dataType": "categorical", "categories": [{"label": "x", "value": 1}]}
    )
    path = f"{CONFIGS}/{config['id']}"

    assert "categories.0.value" in api.refusal("PATCH", path, {"categories": [{"label": "y"}]})
    assert api.call("PATCH", path, {"description": "new"})["categories"] == config["categories"]
    assert "modules.0" in api.refusal("PATCH", f"/api/public/v2/evaluators/{api.evaluator()}", {"modules": [{}]})


@pytest.mark.parametrize(
    ("method", "path", "status", "code", "advice"),
    [
        ("POST", "/v1/metrics", 404, code_pb2.NOT_FOUND, "no metrics"),
        ("POST", "/api/public/otel", 404, code_pb2.NOT_FOUND, "/api/public/otel/v1/traces"),
        ("POST", "/", 404, code_pb2.NOT_FOUND, "/api/public/otel/v1/traces"),
        ("PUT", "/v1/traces", 405, code_pb2.UNIMPLEMENTED, "It takes POST"),
    ],
)
def test_a_protobuf_request_is_refused_in_protobuf(api, method, path, status, code, advice):
    answer = api.request(method, path, content=b"x", headers={"Content-Type": "Application/X-Protobuf; a=b"})

    assert (answer.status_code, answer.headers["Content-Type"]) == (status, "application/x-protobuf")
    assert (said := Status.FromString(answer.content)).code == code
    assert advice in said.message


@pytest.mark.parametrize(
    ("path", "body", "wrong", "right"),
    [
        (PROMPTS, {"name": "p", "prompt": "Hi"}, "label", "labels"),
        (ITEMS, {"datasetName": "d"}, "expected_output", "expectedOutput"),
        (SCORES, SCORE, "observation_id", "observationId"),
        (SCORES, SCORE, "ObservationID", "observationId"),
        (RULES, {"name": "r"}, "filters", "filter"),
    ],
)
def test_a_misspelled_field_is_refused(api, path, body, wrong, right):
    assert api.refusal("POST", path, body | {wrong: "x"}) == f"{wrong}: There is no such field. Use {right}."


def test_other_unknown_fields_are_ignored(api):
    extra = {"colour": "red", "commit_message": None, "label": "b", "labels": ["a"]}

    assert api.call("POST", PROMPTS, {"name": "p", "prompt": "Hi"} | extra)["labels"] == ["a", "latest"]
    assert api.call("POST", SCORES, SCORE | extra | {"id": "s", "trace_id": "t"}) == {"id": "s"}


def test_an_operator_needs_its_value(api):
    assert api.refusal("GET", "/api/public/v2/scores", operator=">") == "operator: It needs value."
    assert api.call("GET", "/api/public/v2/scores", operator=">", value=0)["data"] == []


def test_null_leaves_out_an_optional_field_that_cannot_be_null(api):
    config = api.call("POST", CONFIGS, {"name": "a", "dataType": "TEXT", "description": "old"})
    changed = api.call("PATCH", f"{CONFIGS}/{config['id']}", dict.fromkeys(["name", "isArchived", "description"]))

    assert (changed["name"], changed["isArchived"], changed["description"]) == ("a", False, None)
    assert "null" in api.refusal("POST", CONFIGS, {"name": None, "dataType": "TEXT"})


def test_a_dataset_item_takes_any_stored_trace_id_and_a_status_in_any_case(api):
    api.call("POST", "/api/public/v2/datasets", {"name": "d"})
    item = api.call("POST", ITEMS, body := {"datasetName": "d", "sourceTraceId": "t" * 800, "status": "archived"})

    assert (item["sourceTraceId"], item["status"]) == ("t" * 800, "ARCHIVED")
    assert "800 bytes" in api.refusal("POST", ITEMS, body | {"sourceTraceId": "語" * 267})


def test_known_words_may_be_in_any_letter_case(api):
    api.ingest(span())
    [kind] = [one["type"] for one in api.observations()]
    among = {"column": "type", "type": "stringOptions", "operator": "any of", "value": [kind.lower()]}
    equal = among | {"type": "string", "operator": "=", "value": kind.title()}
    rule = api.rule(api.evaluator(type="CODE", sourceCodeLanguage="python"), filter=[among, equal])

    assert len(api.observations(filter=json.dumps([among, equal]))) == 1
    assert [one["value"] for one in api.call("GET", f"{RULES}/{rule}")["filter"]] == [[kind], kind]
