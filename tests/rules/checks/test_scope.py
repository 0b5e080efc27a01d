import pytest
from django.urls import get_resolver
from pytest_django.asserts import assertContains

from evalhub.api.viewsets import ProjectViewSet
from evalhub.projects.models import Role
from tests.evalhub.projects.test_every_url import walk

pytestmark = pytest.mark.without_database

SENDING = {
    ("post", "/api/public/otel/v1/traces"),
    ("post", "/v1/traces"),
    ("post", "/api/public/otel/v1/logs"),
    ("post", "/v1/logs"),
    ("post", "/api/public/media"),
    ("patch", "/api/public/media/1"),
    ("post", "/api/public/scores"),
    ("post", "/api/public/ingestion"),
    ("get", "/api/public/projects"),
}


def allowed(api):
    """Every method of every endpoint that needs a key, unless it refuses this one."""
    found = set()
    for pattern, route in walk(get_resolver().url_patterns):
        # LangSmith's have a test of their own.
        if issubclass(getattr(pattern.callback, "cls", object), ProjectViewSet) and "langsmith" not in route:
            path = "/".join("1" if "<" in part else part for part in route.split("/"))
            methods = pattern.callback.actions.keys() - {"head"}
            found |= {(method, path) for method in methods if api.request(method, path, json={}).status_code != 403}
    return found


def test_an_applications_key_sends_checks_and_fetches_prompts_and_an_ingestion_key_only_sends(project, api_of):
    assert allowed(api_of(project, "ingest")) == SENDING
    more = {("post", "/api/v1/checks"), ("get", "/api/public/v2/prompts/1")}
    assert allowed(api_of(project, "application")) == SENDING | more


def test_an_owner_makes_one_and_revoking_it_holds_at_once(project, api, member):
    rule, owner, keys = (
        api.rule(api.evaluator(), target="request"),
        member(Role.OWNER),
        "/project/shop/projects/apikey/",
    )
    assertContains(owner.get(f"{keys}add/"), 'value="application"')
    issued = owner.post(f"{keys}add/", {"name": "app", "scope": "application"}).context["issued"]
    api.auth, body = (
        (issued.key.public_key, issued.secret),
        {"ruleId": rule, "context": {"observation": {"output": "ok"}}},
    )

    assert api.call("POST", "/api/v1/checks", body)["results"][0]["status"] == "COMPLETED"
    owner.post(keys, {"action": "revoke", "_selected_action": [issued.key.pk], "confirmed": ""})
    assert "revoked" in api.refusal("POST", "/api/v1/checks", body, 401)
