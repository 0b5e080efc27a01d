import csv
import html
import io
import json
import re
from urllib.parse import parse_qs, urlencode

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from scoring.models import Execution, Score
from tests.support.spans import span, where

LIST = "/project/shop/traces/observation/"
HOSTILE = '<script>alert("x")</script>{{x}}'


def names(response):
    return sorted(row.name for row in response.context["cl"].result_list)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, ["child", "old", "root"]),
        ({"roots": "on"}, ["old", "root"]),
        ({"period": "7d"}, ["child", "root"]),
        ({"q": "こんにちは"}, ["child"]),
        ({"q": "ÉTÉ à"}, ["root"]),
        ({"q": "100%"}, []),
        ({"q": "CHILD"}, ["child"]),
        ({"filter": json.dumps([where("output", "contains", "にち")])}, ["child"]),
        ({"filter": json.dumps([where("scores", "<", 0.5, key="quality")])}, ["root"]),
        ({"filter": json.dumps([where("scores", "any of", ["rude"], key="tone", type="categoryOptions")])}, ["child"]),
        ({"filter": json.dumps([where("startTime", "<", "2020-01-01T00:00:00Z", type="datetime")])}, ["old"]),
    ],
)
def test_the_list_shows_what_its_url_selects(api, editor, query, found):
    root = span("root", input="Un été à Paris, 1000 fois")
    child = span("child", parent=root, output='{"t": "\\u3053\\u3093\\u306b\\u3061\\u306f"}')
    api.ingest(root, child, span("old", start=1e9))
    of_trace = {"traceId": root["traceId"]}
    scores = [
        of_trace | {"name": "quality", "value": 0.2},
        of_trace | {"name": "tone", "value": "rude", "observationId": child["spanId"]},
    ]
    api.call("POST", "/api/public/scores", scores)

    assert names(editor.get(LIST, query)) == found


def test_a_wrong_filter_lists_nothing_and_says_why(api, editor):
    api.ingest(span())

    response = editor.get(LIST, {"filter": json.dumps([where("colour", "=", "red")])})

    assert names(response) == []
    assertContains(response, "there is no column “colour” here. The columns are name, type,")


@pytest.mark.parametrize(
    "query",
    [
        {"environment": "langfuse-code-eval"},
        {"filter": json.dumps([where("environment", "any of", ["langfuse-code-eval"])])},
    ],
)
def test_choosing_their_environment_opens_the_execution_traces(editor, query):
    assert editor.get(LIST, query).url == "/project/shop/scoring/execution/?kind=code"


def test_escaped_letters_are_readable_in_pages_and_exports(api, editor):
    sent = span(output='{"t": "\\u3053\\u3093\\u306b\\u3061\\u306f", "order": 90071992547409931}', session="s")
    api.ingest(sent)

    for path in (
        "traces/observation/",
        f"traces/{sent['traceId']}",
        "sessions/?id=s",
        *(f"traces/observation/export.{e}" for e in ("csv", "jsonl")),
    ):
        text = editor.get(f"/project/shop/{path}").getvalue().decode()
        assert "こんにちは" in text and "90071992547409931" in text, path


def test_users_text_stays_text_on_every_page(api, editor, work):
    source = f"def evaluate(ctx):\n    print({HOSTILE!r})\n    return {{'scores': [dict.fromkeys(['name', 'value', 'comment'], {HOSTILE!r})]}}"
    evaluator = api.evaluator(source, name=HOSTILE, description=HOSTILE, note=HOSTILE)
    rule = api.rule(evaluator, name=HOSTILE, filter=[where("name", "any of", [HOSTILE])])
    sent = span(
        HOSTILE,
        output=HOSTILE,
        input=[{"role": HOSTILE, "content": HOSTILE}],
        metadata={HOSTILE: HOSTILE},
        session=HOSTILE,
        user=HOSTILE,
        tags=[HOSTILE],
    )
    api.ingest(sent)
    batch = api.batch(evaluator)
    work()
    pages = [
        *("", "traces/observation/", f"traces/{sent['traceId']}", "sessions/", f"sessions/?id={HOSTILE}"),
        *("evaluators/evaluator/", "evaluators/evaluator/samples/", f"evaluators/evaluator/{evaluator}/change/"),
        *(f"evaluators/evaluator/{evaluator}/versions/", f"evaluators/evaluator/{evaluator}/delete/"),
        *("rules/rule/", f"rules/rule/{rule}/change/", "scoring/score/", "scoring/execution/", "scoring/batch/"),
        *(f"scoring/execution/{Execution.objects.get().pk}/change/", "scoring/batch/add/"),
        *(f"scoring/batch/{batch}/change/", f"scoring/batch/{batch}/results/"),
    ]
    responses = [editor.get(f"/project/shop/{page}") for page in pages]
    responses.append(editor.post(f"/project/shop/evaluators/evaluator/{evaluator}/state/", follow=True))

    for response in responses:
        assertNotContains(response, "<script>alert")
        assertContains(response, "&lt;script&gt;alert")


def test_the_export_has_every_matching_row_with_its_scores_and_runs_no_formula(api, editor, work):
    api.rule(api.evaluator())
    api.ingest(*(span("=1+1", output="ok" if n % 2 else "@cmd", start=1e9 + n // 7) for n in range(450)), span("other"))
    work()
    query = {"filter": json.dumps([where("name", "any of", ["=1+1"])])}

    response = editor.get(f"{LIST}export.csv", query)
    rows = list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))
    records = [json.loads(line) for line in editor.get(f"{LIST}export.jsonl", query).getvalue().splitlines()]

    assert response.streaming
    assert len({row["id"] for row in rows}) == len(rows) == len(records) == 450
    assert {(row["name"], row["output"], row["score: ok"]) for row in rows} == {
        ("'=1+1", "ok", "true"),
        ("'=1+1", "'@cmd", "false"),
    }
    assert {(r["name"], r["output"], r["scores"][0]["value"]) for r in records} == {
        ("=1+1", "ok", True),
        ("=1+1", "@cmd", False),
    }


def test_deleting_a_trace_takes_its_scores_and_executions_and_leaves_other_traces(api, editor, project, work):
    api.rule(api.evaluator())
    root, kept = span("root"), span("kept")
    api.ingest(root, span("child", parent=root), kept)
    api.call("POST", "/api/public/scores", {"traceId": root["traceId"], "name": "sent", "value": 1})
    work()
    action = {"action": "delete_traces", "index": 0, "_selected_action": project.observations.get(name="child").pk}

    assertContains(editor.post(LIST, action), "Delete 1 trace?")
    assert project.observations.count() == 3
    assertContains(editor.post(LIST, action | {"confirmed": ""}, follow=True), "Deleted 1 trace")

    assert [observation["name"] for observation in api.observations()] == ["kept"]
    assert (Score.objects.get().span_id, Execution.objects.get().observation.name) == (kept["spanId"], "kept")


def test_the_api_deletes_a_trace(api):
    gone = span("gone")
    api.ingest(gone, span("kept"))

    api.call("DELETE", f"/api/public/traces/{gone['traceId']}")

    assert [observation["name"] for observation in api.observations()] == ["kept"]


def test_the_tree_shows_every_span_even_when_parents_are_missing_or_circular(api, editor):
    root = span("root", start=100)
    child = span("child", parent=root, start=101)
    trace = root["traceId"]
    circle = [
        span("a", trace=trace, id="aa" * 8, parent="bb" * 8, start=104),
        span("b", trace=trace, id="bb" * 8, parent="aa" * 8, start=105),
    ]
    api.ingest(
        *circle,
        span("orphan", trace=trace, parent="cc" * 8, start=99),
        span("leaf", parent=child, start=102),
        child,
        root,
    )

    nodes = editor.get(f"/project/shop/traces/{trace}").context["nodes"]

    assert [(n.observation.name, n.depth) for n in nodes] == [
        ("root", 0),
        ("child", 1),
        ("leaf", 2),
        ("orphan", 0),
        ("a", 0),
        ("b", 1),
    ]


def test_a_session_reads_as_a_conversation_even_when_its_roots_have_no_content(api, editor):
    first, second = (
        span("turn", session="a/b", start=100, input="One?", output="One."),
        span("turn", session="a/b", start=200),
    )
    api.ingest(second, span(parent=second, type="generation", start=201, input="Two?", output="Two."), first)

    turns = editor.get("/project/shop/sessions/", {"id": "a/b"}).context["turns"]

    assert [[message.text for message in turn.messages] for turn in turns] == [["One?", "One."], ["Two?", "Two."]]


def test_the_filter_builder_offers_what_the_data_holds(api, editor):
    api.ingest(span(metadata={"plan": "pro", "geo": {"zone": "eu"}}, tags=["web"]))

    def offered(**query):
        return editor.get(f"{LIST}values/", query).json()["values"]

    assert offered(column="metadata") == ["plan", "geo.zone"]
    assert offered(column="metadata", key="geo.zone") == ["eu"]
    assert offered(column="tags") == ["web"]


def test_a_long_list_is_counted_ahead_of_its_page_or_wholly_on_request(api, editor, monkeypatch):
    monkeypatch.setattr("evalhub.ui.admin.COUNTED_AHEAD", 250)
    api.ingest(*[span() for _ in range(320)])

    first = editor.get(LIST, {"period": "7d"})

    assertContains(first, "Select all 250+ observations")
    assertContains(first, 'href="?period=7d&amp;all=1">Count them')
    assertContains(editor.get(LIST, {"p": 2}), "Select all 300+ observations")
    for query in ({"p": 3}, {"all": 1}):
        assertContains(editor.get(LIST, query), "Select all 320 observations")
        assertNotContains(editor.get(LIST, query), "Count them")
    assert len(names(editor.get(LIST, {"p": 7}))) == 20


def test_the_list_shows_the_last_message_of_a_long_history(api, editor):
    history = [{"role": "user", "content": f"Earlier {number} " + "x" * 1000} for number in range(50)]
    api.ingest(span(input="Plain " + "y" * 50_000, output=[*history, {"role": "assistant", "content": "The end"}]))

    page = editor.get("/project/shop/traces/observation/")

    assertContains(page, ">The end<")
    assertContains(page, ">Plain yyy")


WRONG = urlencode({"filter": json.dumps([where("colour", "=", "red")])})


@pytest.mark.parametrize("button", ["CSV", "JSONL", "Make a rule", "New evaluator", "Evaluate all that match"])
def test_a_button_refuses_a_wrong_filter(api, editor, button):
    api.ingest(span())

    answer = editor.get(f"{LIST}?{WRONG}&then={button}", follow=True)

    assert answer.redirect_chain == [(f"{LIST}?{WRONG}", 302)]
    assertContains(answer, "Nothing was done, because the filter has an error.")


@pytest.mark.parametrize("action", ["evaluate", "add_to_dataset", "add_to_queue", "export_csv", "delete_traces"])
def test_an_action_refuses_a_wrong_filter(api, editor, project, action):
    api.ingest(span())
    ticked = {"_selected_action": project.observations.get().pk, "select_across": 1, "index": 0, "confirmed": ""}

    answer = editor.post(f"{LIST}?{WRONG}", ticked | {"action": action}, follow=True)

    assertContains(answer, "Nothing was done, because the filter has an error.")
    assert project.observations.count() == 1


def test_a_button_hands_the_selection_over(editor):
    answer = editor.get(LIST, {"q": "hi", "period": "7d", "roots": "on", "then": "Evaluate all that match"})

    path, _, query = answer.url.partition("?")
    assert (path, parse_qs(query).keys()) == ("/project/shop/scoring/batch/add/", {"q", "period", "filter"})
    assert "isRootObservation" in query


def test_the_ticked_rows_are_exported(api, editor, project):
    api.ingest(span("ticked"), span("other"))
    action = {"action": "export_jsonl", "index": 0, "_selected_action": project.observations.get(name="ticked").pk}

    assert json.loads(editor.post(LIST, action).getvalue())["name"] == "ticked"


def test_only_an_unscored_observation_is_asked_why_it_was_not_scored(api, editor, work):
    api.rule(api.evaluator(), filter=[where("name", "any of", ["wanted"])])
    api.ingest(wanted := span("wanted"), other := span("other"))
    work()

    scored, unscored = (editor.get(f"/project/shop/traces/{sent['traceId']}") for sent in (wanted, other))

    assertContains(unscored, "Why wasn't this scored?")
    assertNotContains(scored, "Why wasn't this scored?")
    assertNotContains(scored, "Scored.")


@pytest.mark.without_database
def test_a_viewer_is_offered_nothing_that_is_refused(project, everything, member):
    viewer, dataset = member(Role.VIEWER), everything["dataset"]
    pages = [
        *("traces/observation/", f"traces/{everything['trace']}", "sessions/", "datasets/dataset/"),
        *(f"datasets/dataset/{dataset}/{tab}/" for tab in ("runs", "evaluators", "versions", "change")),
        *(f"datasets/item/?dataset={dataset}", f"datasets/item/{project.dataset_items.first().pk}/change/"),
        *("experiments/experiment/", f"experiments/results?baseline={everything['run']}"),
    ]
    text = "".join(viewer.get(f"/project/shop/{page}").text for page in pages)
    links = set(re.findall(r'href="(/project/shop/[^"]+)"', text))

    assert [link for link in links if viewer.get(html.unescape(link)).status_code == 403] == []
    assert "Evaluate all that match" not in text
