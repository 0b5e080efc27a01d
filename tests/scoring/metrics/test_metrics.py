import json
from datetime import datetime

import pytest

from evalhub.projects.services import create_project
from scoring.metrics.views import VIEWS
from tests.support.spans import span, where

V1, V2 = "/api/public/metrics", "/api/public/v2/metrics"
PERIOD = {"fromTimestamp": "2026-01-31T00:00:00Z", "toTimestamp": "2026-02-03T00:00:00Z"}
A, B = "a" * 32, "b" * 32


def query(view, *metrics, by=(), unit=None, **more):
    asked = {
        "view": view,
        "dimensions": [{"field": name} for name in by],
        "timeDimension": unit and {"granularity": unit},
    }
    asked["metrics"] = [dict(zip(("aggregation", "measure"), one.split("_"), strict=True)) for one in metrics]
    return json.dumps(asked | PERIOD | more)


def table(api, *args, path=V1, **kwargs):
    return [tuple(row.values()) for row in api.call("GET", path, query=query(*args, **kwargs))["data"]]


@pytest.fixture(autouse=True)
def _traffic(api, api_of):
    """Trace A is of the last seconds of a Saturday, and B of the Monday after."""
    saturday, monday = (datetime.fromisoformat(t).timestamp() for t in ("2026-01-31T23:59:50Z", "2026-02-02T10:30Z"))
    call = {
        "type": "generation",
        "model": "m",
        "usage": {"input": 10, "output": 30},
        "cost": {"input": 0.1, "output": 0.2},
    }
    root = span("chat", trace=A, start=saturday, seconds=4, tags=["z"])
    first_token = {"completion_start_time": '"2026-02-01T00:59:51.5+01:00"', "prompt.name": "p", "prompt.version": 3}
    api.ingest(
        root,
        span(
            "call",
            parent=root,
            id="2" * 16,
            start=saturday + 1,
            seconds=2,
            user="ann",
            tags=["a"],
            **call,
            **first_token,
        ),
        span("call", trace=B, start=monday, seconds=1, metadata={"plan": "pro"}, **call),
        span("too late", start=monday + 86_400),
    )
    api_of(create_project("Other", None)).ingest(span(trace=A, start=saturday, tags=["other"], **call))
    scores = [
        {"traceId": A, "name": "quality", "value": 0.2, "metadata": {"by": "me"}},
        {"traceId": A, "observationId": "2" * 16, "name": "quality", "value": 0.8},
        {"traceId": B, "name": "tone", "value": "warm"},
        *({"traceId": B, "name": "safe", "value": value, "dataType": "BOOLEAN"} for value in (1, 1, 1, 0)),
        *({"sessionId": "s", "name": "huge", "value": 1.5e308} for _ in range(2)),
    ]
    api.call("POST", "/api/public/scores", [score | {"timestamp": "2026-02-01T12:00:00Z"} for score in scores])


def test_observations_are_counted_summed_and_ranked(api):
    def of(*args, **kwargs):
        return table(api, "observations", *args, path=V2, **kwargs)

    assert api.call(
        "GET", V2, query=query("observations", "count_count", "sum_totalCost", by=["providedModelName"])
    ) == {
        "data": [
            {"providedModelName": "m", "count_count": 2, "sum_totalCost": 0.6},
            {"providedModelName": None, "count_count": 1, "sum_totalCost": 0},
        ]
    }
    assert of("avg_totalTokens", "p50_latency", "p75_latency", "min_latency", "sum_inputCost") == [
        (40, 2000, 3000, 1000, 0.2)
    ]
    assert of("avg_timeToFirstToken", "max_streamingLatency", "avg_outputTokensPerSecond") == [(500, 1500, 20)]
    assert of("max_tokensPerSecond", "sum_countScores", "uniq_traceId", "uniq_uniqueUserIds") == [(40, 1, 2, 1)]
    assert of("histogram_latency", config={"bins": 3}) == [([[1000, 2000, 1], [2000, 3000, 1], [3000, 4000, 1]],)]
    assert of("sum_count", by=["tags", "promptVersion"]) == [([], None, 1), (["a", "z"], 3, 1), (["z"], None, 1)]
    assert of("sum_count", by=["isRootObservation"], filters=[where("name", "=", "call")]) == [(False, 1), (True, 1)]
    assert of("sum_count", "avg_latency", filters=[where("metadata", "=", "none", key="plan")]) == [(0, None)]
    slowest = {"orderBy": [{"field": "max_latency", "direction": "desc"}], "config": {"row_limit": 1}}
    assert of("sum_count", "max_latency", by=["name"], **slowest) == [("chat", 1, 4000)]


def test_time_is_split_in_utc_and_spans_without_data_are_filled(api):
    def series(unit, **more):
        return table(api, "observations", "count_count", "max_latency", unit=unit, **more)

    assert series("day") == [("2026-01-31", 2, 4000), ("2026-02-01", 0, None), ("2026-02-02", 1, 1000)]
    assert series("auto") == series("day")
    assert series("week") == [("2026-01-26", 2, 4000), ("2026-02-02", 1, 1000)]
    assert series("month") == [("2026-01-01", 2, 4000), ("2026-02-01", 1, 1000)]
    assert (len(series("hour")), series("hour")[23]) == (72, ("2026-01-31T23:00:00Z", 2, 4000))
    assert series("minute", path=V2) == [("2026-01-31T23:59:00Z", 2, 4000), ("2026-02-02T10:30:00Z", 1, 1000)]


def test_traces_and_scores_have_the_fields_of_the_whole_trace(api):
    totals = ("sum_observationsCount", "sum_scoresCount", "avg_latency", "sum_totalTokens")
    assert table(api, "traces", *totals, by=["name", "userId", "tags"]) == [
        ("chat", "ann", ["a", "z"], 2, 2, 4000, 40),
        ("call", None, [], 1, 5, 1000, 40),
    ]
    assert table(api, "traces", "count_count", by=["id"], filters=[where("metadata", "=", "pro", key="plan")]) == [
        (B, 1)
    ]
    assert table(api, "scores-numeric", "avg_value", by=["name"]) == [
        ("huge", 1.5e308),
        ("safe", 0.75),
        ("quality", 0.5),
    ]
    tagged = [where("tags", "all of", ["a", "z"]), where("userId", "=", "ann")]
    assert table(api, "scores-numeric", "p50_value", by=["observationModelName"], filters=tagged) == [
        ("m", 0.8),
        (None, 0.2),
    ]
    assert table(api, "scores-numeric", "sum_value", filters=[where("metadata", "=", "me", key="by")]) == [(0.2,)]
    assert table(api, "scores-boolean", "count_count", by=["booleanValue"]) == [(True, 3), (False, 1)]
    assert table(api, "scores-categorical", "count_count", by=["stringValue", "traceName"]) == [("warm", "call", 1)]


def test_every_dimension_groups_and_filters_and_every_measure_adds_up(api):
    rows = {"traces": 2, "observations": 3, "scores-numeric": 8, "scores-boolean": 4, "scores-categorical": 1}
    for name, view in VIEWS.items():
        metrics = [f"{'uniq' if one.is_id else 'avg'}_{measure}" for measure, one in view.measures.items()]
        grouped = api.call("GET", V1, query=query(name, "count_count", "p90_count", *metrics, by=view.dimensions))[
            "data"
        ]
        assert sum(row["count_count"] for row in grouped) == rows[name]
        same = [
            where(column, "all of" if isinstance(value, list) else "=", value)
            for column in view.dimensions
            if (value := grouped[0][column]) not in (None, [])
        ]
        assert table(api, name, "count_count", filters=same) == [(grouped[0]["count_count"],)]


@pytest.mark.without_database
def test_a_wrong_query_is_refused_with_its_cause(api):
    wrong = {
        "not valid JSON": "{",
        "dictionary": "[]",
        "billable-units": query("billable-units", "count_count"),
        "view of traces": query("traces", "count_count"),
        "only filters by userId": query("observations", "count_count", by=["userId"]),
        "no dimension “colour”": query("observations", "count_count", by=["colour"]),
        "no measure “value”": query("scores-categorical", "avg_value"),
        "only be counted": query("observations", "avg_traceId"),
        "at least one metric": query("observations"),
        "no column “colour”": query("observations", "count_count", filters=[where("colour", "=", "red")]),
        "order by “name”": query("observations", "count_count", orderBy=[{"field": "name"}]),
        "no key “filter”": query("observations", "count_count", filter=[]),
        "must be before": query("observations", "count_count", toTimestamp="2020-01-01T00:00:00Z"),
    }

    for cause, asked in wrong.items():
        assert cause in api.refusal("GET", V2, query=asked)
