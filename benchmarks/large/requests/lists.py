"""Lists of observations, traces and sessions: on the pages, and through Langfuse's and LangSmith's APIs."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tests.support.api import Api
from tests.support.spans import where

from ..cases import Case, get

_PAGE, _TRACES, _SESSIONS = "traces/observation/", "/api/public/traces", "/api/public/sessions"
_V1, _V2, _LANGSMITH = "/api/public/observations", "/api/public/v2/observations", "/api/langsmith"
# A column's common value, a rare one, and one that nothing has.
_TEXTS = {
    "name": ("chat", "close_account", "none"),
    "environment": ("production", "canary", "none"),
    "userId": ("user-1", "user-9000", "none"),
    "release": ("1.9", "1.0", "none"),
}


def _both_filters(middle: datetime, time: str) -> dict[str, list[dict[str, Any]]]:
    """Those that observations and traces have in common."""
    return {
        **{f"{name} is {value}": [where(name, "=", value)] for name, values in _TEXTS.items() for value in values},
        **{f"tag {tag}": [where("tags", "any of", [tag])] for tag in ("web", "escalated", "none")},
        **{f"plan is {plan}": [where("metadata", "=", plan, key="plan")] for plan in ("free", "enterprise", "none")},
        **{f"latency above {seconds} s": [where("latency", ">", seconds)] for seconds in (0.5, 10, 1000)},
        "errors": [where("level", "any of", ["ERROR"])],
        "environment is not production": [where("environment", "none of", ["production"])],
        "user contains 777": [where("userId", "contains", "777")],
        "user is empty": [where("userId", "is null", type="null")],
        "session contains zz": [where("sessionId", "contains", "zz")],
        "metadata has a key that none has": [where("metadata", "is set", key="none")],
        "cost above $1": [where("totalCost", ">", 1)],
        "the older half": [where(time, "<", middle.isoformat(), type="datetime")],
        "two common values that never meet": [where("tags", "any of", ["web"]), where("tags", "any of", ["mobile"])],
    }


def _observation_filters(middle: datetime) -> dict[str, list[dict[str, Any]]]:
    return _both_filters(middle, "startTime") | {
        "model is o3": [where("providedModelName", "=", "o3")],
        "tokens above 4,000": [where("totalTokens", ">", 4000)],
        "seconds to the first token above 1": [where("timeToFirstToken", ">", 1)],
        "a parent that none has": [where("parentObservationId", "=", "none")],
        "trace id starts with zz": [where("traceId", "starts with", "zz")],
        "output contains shipped": [where("output", "contains", "shipped")],
        "input contains chargeback": [where("input", "contains", "chargeback")],
        "quality below 0.5": [where("scores", "<", 0.5, key="quality")],
        "quality below 0.01": [where("scores", "<", 0.01, key="quality")],
        "quality above 2": [where("scores", ">", 2, key="quality")],
        "thumbs down": [where("scores", "=", 0, key="thumbs")],
        "tone is none": [where("scores", "any of", ["none"], key="tone", type="categoryOptions")],
        "a score that none has": [where("scores", "is set", key="none")],
    }


def _pages_of(api: Api, name: str, path: str, **query: Any) -> Iterator[Case]:
    pages = max(api.call("GET", path, **query)["meta"]["totalPages"], 1)
    for which, page in (("first", 1), ("middle", pages // 2 + 1), ("last", pages)):
        yield get(f"{name}: the {which} page", path, page=page, **query)


def _observations(api: Api, middle: datetime) -> Iterator[Case]:
    pages = api.call("GET", _V1)["meta"]["totalPages"]
    for name, query in {"the first page": {}, "a late page": {"p": pages * 3 // 4 + 1}, "counted": {"all": 1}}.items():
        yield get(f"Observations page: {name}", _PAGE, **query)
        yield get(f"Traces page: {name}", _PAGE, roots="on", **{key: value // 5 + 1 for key, value in query.items()})
    for name, order in {"oldest": 1, "by name": 2, "by name, reversed": -2, "quickest": 6, "slowest": -6}.items():
        yield get(f"Observations page: {name}", _PAGE, o=order)
    for column, key in (("name", ""), ("userId", ""), ("metadata", "plan"), ("scores", ""), ("scores", "none")):
        yield get(f"Suggestions: {column} {key}".strip(), f"{_PAGE}values/", column=column, key=key)
    for name, entries in _observation_filters(middle).items():
        yield get(f"Observations page: {name}", _PAGE, filter=entries)
        yield get(f"Observations API v1: {name}", _V1, filter=entries)
    for name, value in (("close_account", "rare"), ("none", "absent")):
        yield get(f"Observations API v2: a {value} name", _V2, name=name)
        for extension in ("csv", "jsonl"):
            yield get(
                f"Export: a {value} name, {extension}", f"{_PAGE}export.{extension}", filter=[where("name", "=", name)]
            )
    yield get("Observations API v2: the first page", _V2)
    yield from _pages_of(api, "Observations API v1", _V1)
    yield from _pages_of(api, "Observations API v1, model calls", _V1, type="GENERATION")


def _traces(api: Api, middle: datetime) -> Iterator[Case]:
    filters = _both_filters(middle, "timestamp") | {
        "name is support": [where("name", "=", "support")],
        "quality below 0.5": [where("scores_avg", "<", 0.5, key="quality")],
        "thumbs down": [where("scores_avg", "=", 0, key="thumbs")],
        "tone is warm": [where("score_categories", "any of", ["warm"], key="tone", type="categoryOptions")],
    }
    for name, entries in filters.items():
        yield get(f"Traces API: {name}", _TRACES, filter=entries)
    for order in ("timestamp.asc", "id.asc", "name.asc", "userId.desc", "public.desc"):
        yield get(f"Traces API: by {order}", _TRACES, orderBy=order)
    yield from _pages_of(api, "Traces API", _TRACES)


def _sessions(api: Api, middle: datetime) -> Iterator[Case]:
    yield from _pages_of(api, "Sessions API", _SESSIONS)
    yield get("Sessions API: the older half", _SESSIONS, toTimestamp=middle.isoformat())
    for environment in _TEXTS["environment"]:
        yield get(f"Sessions API: environment is {environment}", _SESSIONS, environment=environment)
    yield get("Sessions page: the first page", "sessions/")
    yield get("Sessions page: the last page", "sessions/", page=10**9)
    for text in ("user-1", "user-9000", "会话"):
        yield get(f"Sessions page: search for {text}", "sessions/", q=text)
    for name in _TEXTS["name"]:
        yield get(f"Sessions page: with an observation named {name}", "sessions/", filter=[where("name", "=", name)])


def _one_of_each(row: dict[str, Any]) -> Iterator[Case]:
    trace, session = row["traceId"], row["sessionId"]
    yield get("A trace's page", f"traces/{trace}")
    yield get("A session's page", "sessions/", id=session)
    for name, path in (("trace", f"{_TRACES}/{trace}"), ("session", f"{_SESSIONS}/{session}")):
        yield get(f"A {name} through the API", path)
    yield get("Traces API: of a session", _TRACES, sessionId=session)
    yield get("Observations API v2: the children of a span", _V2, parentObservationId=row["parentObservationId"])
    for reading in ("conversation", "trajectory", "target-scores"):
        yield get(f"A session's {reading}", f"/api/v1/{reading}", sessionId=session)


def _runs(middle: datetime) -> Iterator[Case]:
    queries: dict[str, dict[str, Any]] = {
        "all": {},
        "roots": {"is_root": True},
        "errors": {"error": True},
        "a rare name": {"filter": 'eq(name, "close_account")'},
        "an absent name": {"filter": 'eq(name, "none")'},
        "an absent tag": {"filter": 'has(tags, "none")'},
        "prompts, of which there are none": {"run_type": "prompt"},
        "in traces with a rare name": {"tree_filter": 'eq(name, "close_account")'},
        "in traces with an absent root": {"trace_filter": 'eq(name, "none")'},
        "more tokens than any has": {"filter": "gt(total_tokens, 1000000)"},
        "of one day": {"start_time": middle.isoformat(), "end_time": (middle + timedelta(days=1)).isoformat()},
    }
    for name, query in queries.items():
        yield Case(f"LangSmith's list_runs: {name}", f"{_LANGSMITH}/runs/query", query)
    for name in ("roots", "a rare name", "of one day"):
        yield Case(f"LangSmith's run statistics: {name}", f"{_LANGSMITH}/runs/stats", queries[name])


def cases(api: Api) -> Iterator[Case]:
    newest = api.call("GET", _V2, type="GENERATION", limit=1)["data"][0]
    middle = datetime.fromisoformat(newest["startTime"]) - timedelta(days=14)
    yield from _observations(api, middle)
    yield from _traces(api, middle)
    yield from _sessions(api, middle)
    yield from _one_of_each(newest)
    yield from _runs(middle)
