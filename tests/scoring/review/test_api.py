"""Comments, annotation queues and corrections are the same through Langfuse's API and in the pages."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from evalhub.projects.services import create_project
from tests.support.spans import span

COMMENTS, QUEUES, SCORES = "/api/public/comments", "/api/public/annotation-queues", "/api/public/scores"
PAGES = "/project/shop/review/queue"


@pytest.fixture
def queue(api, config):
    return api.call("POST", QUEUES, {"name": "Q", "description": None, "scoreConfigIds": [config]})["id"]


def add(api, queue, kind, id, **fields):
    return api.call("POST", f"{QUEUES}/{queue}/items", {"objectType": kind, "objectId": id} | fields)


def ids_with(api, queue, status):
    return [item["objectId"] for item in api.call("GET", f"{QUEUES}/{queue}/items", status=status)["data"]]


def test_comments_from_the_api_and_the_pages_are_in_both(api, editor, project):
    api.ingest(root := span(session="会话"))
    prompt = api.call("POST", "/api/public/v2/prompts", {"name": "p", "prompt": "Hi"})["id"]
    objects = {"TRACE": root["traceId"], "OBSERVATION": root["spanId"], "SESSION": "会话", "PROMPT": prompt}
    for kind, id in objects.items():
        body = {"objectType": kind.lower(), "objectId": id, "content": f"<b>{kind}", "authorUserId": "user-7"}
        api.call("POST", COMMENTS, body | {"projectId": "from-langfuse"})
    panel = f"{PAGES}/annotate/?observation={project.observations.get().pk}"
    editor.post(panel, {"comment": "typed"})
    editor.post(f"{PAGES}/prompts/{prompt}/comment/", {"comment": "typed"})

    def said(**query):
        return [comment["content"] for comment in api.call("GET", COMMENTS, **query)["data"]]

    assert {kind: said(objectType=kind, objectId=id) for kind, id in objects.items()} == {
        "TRACE": ["<b>TRACE"],
        "OBSERVATION": ["<b>OBSERVATION", "typed"],
        "SESSION": ["<b>SESSION"],
        "PROMPT": ["<b>PROMPT", "typed"],
    }
    assert (len(said(authorUserId="user-7")), said(authorUserId=project.memberships.get().user_id)) == (
        4,
        ["typed"] * 2,
    )
    assertContains(editor.get(panel), "user-7", count=2)
    assertContains(editor.get(f"{panel}&kind=session"), "&lt;b&gt;SESSION")
    assertContains(editor.get(f"/project/shop/llm/prompt/{prompt}/change/"), "&lt;b&gt;PROMPT")
    assert "needs objectType" in api.refusal("GET", COMMENTS, objectId=prompt)
    assert "flush" in api.refusal("POST", COMMENTS, {"objectType": "TRACE", "objectId": "x", "content": "a"}, 404)


def test_a_trace_that_is_queued_before_it_arrives_is_reviewed_as_a_whole(api, editor, config, queue):
    root = span(output="The whole reply")
    item = add(api, queue, "TRACE", root["traceId"])
    assertContains(editor.post(f"{PAGES}/{queue}/next/", follow=True), "1 of the items that the API added has not")
    api.ingest(span("step", parent=root, output="A step"))
    page = editor.post(f"{PAGES}/{queue}/next/").url
    api.ingest(root)

    assertContains(editor.get(page), "The whole reply")
    editor.post(page, {f"config_{config}": "True"})

    again = add(api, queue, "TRACE", root["traceId"])
    assert (again["id"], again["status"], bool(again["completedAt"])) == (item["id"], "COMPLETED", True)
    assert [score["subject"] for score in api.scores(queueId=queue)] == [{"kind": "trace", "id": root["traceId"]}]


def test_a_session_is_shown_whole_and_gets_the_answers(api, editor, config, queue):
    api.ingest(span(session="s", output="First turn", start=10), span(session="s", output="Second turn", start=20))
    add(api, queue, "SESSION", "s")
    page = editor.post(f"{PAGES}/{queue}/next/").url

    editor.post(page, {f"config_{config}": "False"})

    text = editor.get(page).text
    assert 0 < text.index("First turn") < text.index("Second turn")
    assert api.verdicts() == [("s", False)]


def test_the_status_that_a_program_sets_decides_what_reviewers_get(api, editor, config, queue):
    api.ingest(done := span(), answered := span())
    add(api, queue, "OBSERVATION", done["spanId"], status="COMPLETED")
    path = f"{QUEUES}/{queue}/items/{add(api, queue, 'OBSERVATION', answered['spanId'])['id']}"
    editor.post(page := editor.post(f"{PAGES}/{queue}/next/").url, {f"config_{config}": "True"})
    assert (ids_with(api, queue, "pending"), len(ids_with(api, queue, "COMPLETED"))) == ([], 2)

    assert api.call("PATCH", path, {})["status"] == "COMPLETED"
    assert api.call("PATCH", path, {"status": "PENDING"})["completedAt"] is None
    assert editor.post(f"{PAGES}/{queue}/next/").url == page
    api.call("DELETE", path)

    assert (ids_with(api, queue, "PENDING"), api.verdicts()) == ([], [(answered["spanId"], True)])
    assert "bytes" in api.refusal("POST", f"{QUEUES}/{queue}/items", {"objectType": "TRACE", "objectId": "😀" * 700})


def test_only_a_member_can_be_assigned_and_no_other_project_reaches_the_queue(
    api, api_of, editor, member, config, queue
):
    member(Role.EDITOR, other := create_project("Other", None))
    path, outsider = f"{QUEUES}/{queue}/assignments", other.memberships.get().user
    item = add(api, queue, "TRACE", "t")["id"]

    api.call("POST", path, {"userId": "editor-0"})
    assertContains(editor.get(f"{PAGES}/"), 'title="editor-0"')
    api.call("DELETE", path, {"userId": "editor-0"})
    assertNotContains(editor.get(f"{PAGES}/"), 'title="editor-0"')

    assert "no member" in api.refusal("POST", path, {"userId": str(outsider.pk)}, 404)
    api_of(other).refusal("GET", f"{QUEUES}/{queue}/items/{item}", status=404)
    api_of(other).refusal("POST", QUEUES, {"name": "Q", "scoreConfigIds": [config]})
    assert "already exists" in api.refusal("POST", QUEUES, {"name": "Q", "scoreConfigIds": []})


def test_a_correction_is_one_thing_in_the_api_and_for_reviewers_and_counts_nowhere(
    api, editor, project, config, item_page
):
    observation = project.observations.get()
    body = {"name": "any", "dataType": "correction", "traceId": observation.trace_id}
    api.call("POST", SCORES, body | {"value": "From the program"})
    assertNotContains(editor.get(item_page), "From the program")
    editor.post(item_page, {f"config_{config}": "False"})
    assertContains(editor.get(item_page), "From the program</textarea>")

    editor.post(f"{item_page}correct/", {"opened_with": "From the program", "correction": "From a person"})

    assert sorted((one["name"], one["source"], one["value"]) for one in api.scores(dataType="CORRECTION")) == [
        ("output", "ANNOTATION", "From a person"),
        ("output", "API", "From the program"),
    ]
    page = editor.get(observation.get_absolute_url(), follow=True).text
    assert page.index(">Output<") < page.index(">Corrected output<") < page.index("From a person")
    assert [score.name for score in project.scores.current()] == ["acceptable"]
    editor.post(f"{item_page}correct/", {"opened_with": "From a person", "correction": ""})
    assert api.scores(dataType="CORRECTION") == []
    assert "must be text" in api.refusal("POST", SCORES, body | {"value": 1})
    assert "no configId" in api.refusal("POST", SCORES, body | {"value": "a", "configId": config})


def test_a_member_s_comments_are_found_by_id_user_name_or_email(api, editor, project):
    api.ingest(root := span())
    member = project.memberships.get().user
    member.email = "zoë@example.com"
    member.save()
    panel, names = f"{PAGES}/annotate/?observation={project.observations.get().pk}", (member.username, member.email)
    editor.post(panel, {"comment": "typed"})
    for content, author in (("sent", member.email), ("unsigned", None)):
        body = {"objectType": "TRACE", "objectId": root["traceId"], "content": content, "authorUserId": author}
        api.call("POST", COMMENTS, body)

    for name in (member.pk, *names):
        assert [one["content"] for one in api.call("GET", COMMENTS, authorUserId=name)["data"]] == ["typed", "sent"]
    assertContains(editor.get(panel), "The API,", count=1)


def test_every_id_that_can_be_stored_can_be_queued(api, queue):
    api.ingest(span(session=(session := "".join(chr(0x20000 + 37 * n) for n in range(500)))))
    items = f"{QUEUES}/{queue}/items"

    assert add(api, queue, "SESSION", session)["objectId"] == session
    assert "500 characters" in api.refusal("POST", items, {"objectType": "SESSION", "objectId": "s" * 501})
    assert "800 bytes" in api.refusal("POST", items, {"objectType": "TRACE", "objectId": "語" * 300})


def test_the_corrections_of_an_earlier_release_become_scores(api, project, item_page):
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE" if connection.vendor == "postgresql" else "SELECT 1")
        cursor.execute("ALTER TABLE review_queueitem ADD COLUMN correction text NOT NULL DEFAULT 'Γεια'")
    name = "0008_corrections_as_scores"
    apps = MigrationLoader(connection).project_state(("review", name)).apps

    import_module(f"scoring.review.migrations.{name}").move_corrections(apps, SimpleNamespace(connection=connection))

    assert project.queues.get().items.get().correction == "Γεια"
    assert api.verdicts(dataType="CORRECTION") == [(project.observations.get().span_id, "Γεια")]
