import json

import pytest

from tests.support.spans import span, where

V1, V2 = "/api/public/scores", "/api/public/v2/scores"


@pytest.fixture(autouse=True)
def _scores(api):
    root = span(user="ann", tags=["a"])
    api.ingest(root, span(parent=root, tags=["b"]), other := span(user="bob"))
    bodies = [
        {"name": "ann's", "value": 1, "traceId": root["traceId"], "metadata": {"语言": "中文", "n": 2, "on": True}},
        {"name": "bob's", "value": "good", "traceId": other["traceId"]},
        {"name": "session's", "value": 3, "sessionId": "s"},
    ]
    api.call("POST", V1, bodies)


def names(api, *conditions, path=V2, **query):
    return sorted(score["name"] for score in api.call("GET", path, filter=json.dumps(conditions), **query)["data"])


def test_each_version_lists_its_scores_and_takes_words_in_any_case(api):
    assert names(api, path=V1) == ["ann's", "bob's"]
    assert names(api, source="api", dataType="numeric") == ["ann's", "session's"]
    assert [score["name"] for score in api.scores(source="api", dataType="categorical")] == ["bob's"]
    assert "Use one of NUMERIC" in api.refusal("GET", V2, dataType="number")


def test_a_condition_replaces_the_parameter_on_its_field_and_no_other(api):
    assert names(api, where("name", "=", "ann's"), name="bob's") == ["ann's"]
    assert names(api, where("name", "=", "ann's"), userId="bob") == []
    assert names(api, where("userId", "=", "ann"), userId="bob") == ["ann's"]
    assert names(api, where("value", ">", 2), value=1) == ["session's"]
    assert names(api, where("tags", "none of", ["b"]), where("source", "any of", ["api"])) == ["bob's", "session's"]
    for key, value in {"语言": "中文", "n": "2", "on": "true"}.items():
        assert names(api, where("metadata", "=", value, key)) == ["ann's"]


def test_a_listed_score_has_its_trace_unless_that_is_left_out(api):
    [score] = api.call("GET", V2, traceTags=["a", "b"])["data"]

    assert score["trace"] == {"userId": "ann", "sessionId": None, "environment": "default", "tags": ["a", "b"]}
    assert "trace" not in api.call("GET", V2, fields="score")["data"][0]
