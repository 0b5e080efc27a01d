"""Scores of one name are kept apart by their source and their variant."""

import json

import pytest
from pytest_django.asserts import assertContains

from tests.support.api import EVALUATORS
from tests.support.spans import span, where

PROJECT, SCORES = "/project/shop", "/api/public/scores"
SHORT = """def evaluate(ctx):
    if ctx.observation.output == "boom" and ctx.parameters["most"] == 5:
        raise ValueError
    return EvaluationResult(scores=[Score(name="short", value=len(ctx.observation.output) <= ctx.parameters["most"])])
"""


@pytest.fixture
def evaluator(api, work):
    evaluator = api.evaluator(SHORT, parameters={"most": 1})
    api.rule(evaluator)
    api.rule(name="lenient", evaluatorAssignments=[{"evaluatorId": evaluator, "parameters": {"most": 5}}])
    api.ingest(first := span("first", output="abc"), span("second", output="boom"))
    work()
    review = {"name": "short", "value": 1, "dataType": "BOOLEAN", "source": "ANNOTATION"}
    api.call("POST", SCORES, review | {"traceId": first["traceId"], "observationId": first["spanId"]})
    return evaluator


def test_the_api_answers_for_one_source_and_variant_and_names_the_others(api, evaluator):
    def figures(**query):
        found = api.call("GET", "/api/v1/score-analytics", name="short", **query)
        return tuple(found[key] for key in ("source", "variant", "n", "mean", "errors"))

    assert figures() == figures(variant="") == ("EVAL", None, 2, 0, 0)
    assert figures(variant="most=5") == ("EVAL", "most=5", 1, 1, 1)
    assert figures(source="ANNOTATION") == ("ANNOTATION", None, 1, 1, 0)
    assert figures(source="API") == ("API", None, 0, None, 0)
    assert len(api.call("GET", "/api/v1/score-analytics", name="short")["origins"]) == 3
    assert sorted(score["metadata"].get("variant", "") for score in api.scores()) == ["", "", "", "most=5"]
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"most": 2}})
    assert [edit["version"] for edit in api.call("GET", "/api/v1/score-analytics", name="short")["edits"]] == [2]


def test_pages_pins_filters_and_exports_keep_them_apart(editor, evaluator):
    cards = editor.get(f"{PROJECT}/").context["cards"]
    assert [(card.n, card.figure) for card in cards] == [(2, "0 %"), (1, "100 %"), (1, "100 %")]
    assertContains(editor.get(cards[1].url), "From an evaluator, most=5 (1)")
    board = editor.post(f"{PROJECT}/analytics/dashboard/pin/", cards[1].pin | {"dashboard": "Team"}, follow=True)
    assert [card.trend.variant for card in board.context["cards"]] == ["most=5"]

    def passing(key, **query):
        query["filter"] = json.dumps([where("scores", "=", 1, key=key)])
        return [row.name for row in editor.get(f"{PROJECT}/traces/observation/", query).context["cl"].result_list]

    assertContains(editor.get(f"{PROJECT}/scoring/score/", {"variant": "most=5"}), "short (most=5)")
    assert editor.get(f"{PROJECT}/scoring/score/", {"variant": "defaults"}).context["cl"].result_count == 3
    assert b'"score: short (most=5)"' in editor.get(f"{PROJECT}/traces/observation/export.csv").getvalue()
    cards[2].trend.selection.scores().delete()
    assert (passing("short"), passing("short (most=5)")) == ([], ["first"])


def test_a_figure_says_when_its_scores_were_made_with_different_defaults(api, editor, work, evaluator):
    def warning(**query):
        return api.call("GET", "/api/v1/score-analytics", name="short", **query)["mixedDefaults"]

    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"most": 2}})
    assert warning() is None
    api.ingest(span(output="ab"))
    work()

    assert warning() == "These scores were made with different defaults: most=1 (v1) and most=2 (v2)."
    assert warning(variant="most=5") is None
    assertContains(editor.get(f"{PROJECT}/"), "most=1 (v1) and most=2 (v2)", count=1)
