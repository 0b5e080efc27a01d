"""Every route of LangSmith's API, by key, scope and project; and the addresses that the SDKs print."""

import pytest
from django.test import Client
from django.utils import timezone

from evalhub.projects.models import Role
from evalhub.projects.services import create_project, issue_key
from scoring.langsmith.api.urls import ENDPOINTS
from tests.scoring.langsmith.conftest import run, send

pytestmark = pytest.mark.without_database
MARK = "confidential"
SENDING = {"post runs", "patch runs/<uuid:id>", "post runs/batch", "post runs/multipart", "post feedback"}


@pytest.fixture
def ids(smith, http):
    dataset = smith.create_dataset(MARK)
    example = smith.create_example({"q": MARK}, dataset_id=dataset.id)
    experiment = smith.create_project(MARK, reference_dataset_id=dataset.id)
    send(http, [root := run(MARK)])
    feedback = smith.create_feedback(root["id"], MARK, score=1)
    named = {"datasets": dataset.id, "examples": example.id, "sessions": experiment.id, "feedback": feedback.id}
    return named | {"platform": dataset.id, "runs": root["id"]}


def answers(ids, secret, query=""):
    client = Client(headers={"X-API-Key": secret})
    for endpoint in ENDPOINTS:
        route = str(endpoint.pattern)
        path = "/api/langsmith/" + route.replace("<uuid:id>", str(ids.get(route.removeprefix("v2/").split("/")[0])))
        for method in [method for method in endpoint.callback.actions if method != "head" and route != "info"]:
            yield f"{method} {route}", client.generic(method, path + query, "{}", "application/json")


def test_a_key_opens_only_what_its_scope_and_its_project_allow(ids, project, secret):
    revoked = issue_key(project, "old", "full")
    project.keys.filter(pk=revoked.key.pk).update(revoked_at=timezone.now())
    for wrong in ("", "wrong", revoked.secret, revoked.key.public_key):
        assert {answer.status_code for _, answer in answers(ids, wrong)} == {401}
    for scope in ("ingest", "application"):
        allowed = {
            name for name, answer in answers(ids, issue_key(project, scope, scope).secret) if answer.status_code != 403
        }
        assert allowed == SENDING | {"post otel/v1/traces"}
    for name, answer in answers(ids, issue_key(create_project("Other", None), "other", "full").secret):
        assert answer.status_code < 500 and MARK not in answer.text, name
        assert "<" not in name or name in SENDING or answer.status_code in (400, 404), name
    for name, answer in answers(ids, secret, "?colour=red"):
        assert answer.status_code == 400 and "colour" in answer.text, name

    assert (project.datasets.get().active_items().count(), project.scores.count(), project.experiments.count()) == (
        1,
        1,
        1,
    )


def test_what_is_not_served_says_so(http):
    answer = http.post("/api/langsmith/annotation-queues", {}, "application/json")

    assert answer.status_code == 404 and "does not serve" in answer.json()["message"]


def test_printed_addresses_open_their_pages_for_members_only(ids, smith, member, project):
    home = smith.read_project(project_name="shop")
    workspace, viewer = f"/o/{home.tenant_id}", member(Role.VIEWER)
    stranger = member(Role.OWNER, other := create_project("Other", None))
    other.memberships.create(user=project.memberships.get().user, role=Role.VIEWER)
    viewer.cookies["evalhub_project"] = "other"
    for prefix, printed, page in [
        ("", smith.read_run(ids["runs"]).app_path.removeprefix(workspace) + "?poll=true", ids["runs"]),
        ("/langsmith", f"/projects/p/{home.id}", "environment"),
        ("/api/langsmith", f"/datasets/{ids['datasets']}/compare?selectedSessions={ids['sessions']}", "baseline="),
        ("", f"/projects/p/{ids['sessions']}", f"baseline={ids['sessions']}"),
        ("", f"/datasets/{ids['datasets']}", "?dataset="),
        ("", f"/datasets/{ids['datasets']}/e/{ids['examples']}", "/change/"),
    ]:
        answer = viewer.get(prefix + workspace + printed, follow=True)
        address = answer.redirect_chain[-1][0]
        assert answer.status_code == 200 and address.startswith("/project/shop/") and page in address, printed
        assert stranger.get(prefix + workspace + printed, follow=True).status_code == 404
        assert Client().get(prefix + workspace + printed, follow=True).redirect_chain[-1][0].startswith("/login/")
