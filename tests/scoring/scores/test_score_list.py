import csv
import json

import pytest
from django.utils.html import strip_tags
from pytest_django.asserts import assertContains

from tests.support.spans import span, where


@pytest.fixture
def act(api, editor, project, work):
    """Runs an action on two scores: one that was sent, and one of an evaluator."""
    api.rule(api.evaluator())
    api.ingest(span(output="ok"))
    work()
    api.call("POST", "/api/public/scores", {"name": "tone", "value": 0.5, "traceId": "t", "comment": "=1+1"})
    ticked = list(project.scores.values_list("pk", flat=True))
    return lambda action, **more: editor.post(
        "/project/shop/scoring/score/", {"action": action, "_selected_action": ticked, **more}
    )


def test_the_export_as_json_lines_has_what_the_api_answers(api, act):
    exported = [json.loads(line) for line in act("export_jsonl").getvalue().splitlines()]

    assert exported == api.call("GET", "/api/public/v2/scores", fields="score")["data"]


def test_the_export_as_csv_holds_no_formula(act):
    rows = csv.DictReader(act("export_csv").getvalue().decode("utf-8-sig").splitlines())

    assert {row["name"]: (row["value"], row["comment"]) for row in rows}["tone"] == ("0.5", "'=1+1")


def test_delete_asks_first_and_keeps_the_scores_of_evaluators(act, project):
    assertContains(act("delete_sent"), "Delete 1 score?")
    assert project.scores.count() == 2

    act("delete_sent", confirmed="")

    assert [score.source for score in project.scores.all()] == ["EVAL"]


def test_the_search_finds_the_ids_that_the_list_shows(api, editor):
    one = span()
    targets = [{"traceId": one["traceId"]}, {"traceId": "t", "observationId": one["spanId"]}, {"sessionId": "会話-17"}]
    api.call("POST", "/api/public/scores", [{"name": str(n), "value": 1} | target for n, target in enumerate(targets)])

    for name, text in enumerate([one["traceId"][:8], one["spanId"][:8], "会話-17"]):
        found = editor.get("/project/shop/scoring/score/", {"q": text}).context["cl"].result_list
        assert [score.name for score in found] == [str(name)]


def test_a_filter_matches_the_value_that_the_list_displays(api, editor):
    values = {"yes": True, "no": False, "half": 0.5, "third": 1 / 3, "one": 1, "word": "false", "big": 12_344.6}
    spans = [span(name) for name in values]
    api.ingest(*spans, span("unscored"))
    types = {bool: "BOOLEAN", str: "CATEGORICAL"}
    scores = [
        {"name": "s", "value": value, "dataType": types.get(type(value), "NUMERIC"), "traceId": one["traceId"]}
        for one, value in zip(spans, values.values(), strict=True)
    ]
    api.call("POST", "/api/public/scores", scores)

    def matching(operator, value, type=None):
        query = {"filter": json.dumps([where("scores", operator, value, key="s", type=type)])}
        return {row.name for row in editor.get("/project/shop/traces/observation/", query).context["cl"].result_list}

    assert matching("=", "false") == {"no", "word"}
    assert matching("=", "False") == {"no"}
    assert matching("none of", ["true"], "categoryOptions") == set(values) - {"yes"}
    assert matching("any of", ["0.5", "0.3333", "12345", "nan"], "categoryOptions") == {"half", "third", "big"}
    assert (matching("=", "0.5"), matching("=", "0.33"), matching("starts with", "tr")) == ({"half"}, set(), {"yes"})


def test_a_turn_shows_each_score_beside_the_name_of_its_span(api, editor):
    root = span("ask", session="s")
    children = [span(name, parent=root, start=1e9 + place) for place, name in enumerate(["search", "answer"])]
    api.ingest(root, *children)
    scores = [
        {"name": "ok", "value": 1, "traceId": root["traceId"], "observationId": one["spanId"]} for one in children
    ]
    api.call("POST", "/api/public/scores", scores)

    text = " ".join(strip_tags(editor.get("/project/shop/sessions/", {"id": "s"}).text).split())

    assert "search ok 1 answer ok 1" in text


def test_a_stray_parameter_leads_back_to_the_list(editor):
    assert editor.get("/project/shop/scoring/score/", {"observation": "1"}).url.endswith("?e=1")
