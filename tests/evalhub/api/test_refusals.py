"""A program that asks for something that evalhub does not have is told what to do."""

import pytest

from evalhub.api.missing import LEFT_OUT

PROMPTS = "/api/public/v2/prompts"
CONFIGS = "/api/public/score-configs"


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
