"""Scores, executions, rules and the figures about them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from evalhub.lib.text import dump_json
from tests.support.api import EVALUATORS, RULES, Api
from tests.support.spans import where

from ..cases import Case, get

_SCORES, _LOG = "scoring/score/", "scoring/execution/"
_V2, _V3 = "/api/public/v2/scores", "/api/public/v3/scores"
_FILTERS = {
    "everything": [],
    "a common type": [where("type", "any of", ["GENERATION"])],
    "a rare name": [where("name", "any of", ["close_account"])],
    "a name that nothing has": [where("name", "any of", ["absent"])],
}


def cases(api: Api) -> Iterator[Case]:
    evaluators = {row["name"]: row["id"] for row in api.rows(EVALUATORS)}
    rule, batch = api.rows(RULES)[-1]["id"], api.rows("/api/v1/batches")[-1]["id"]
    [chat] = api.call("GET", "/api/public/v2/observations", name="chat", limit=1)["data"]
    yield from _figures()
    yield from _scores(api, evaluators, chat)
    yield from _executions(api, evaluators, rule, batch, chat)
    yield from _evaluators(evaluators["quality"], chat)
    yield from _rules_and_batches(evaluators["concise"], rule, batch, chat)
    yield from _metrics()
    yield from _settings(evaluators["concise"], rule)


def _figures() -> Iterator[Case]:
    for period in ("24h", "7d", "30d"):
        yield get(f"Overview, {period}", "", period=period)
    for name in ("quality", "concise", "tone"):
        yield get(f"Trend of {name}, 30d", "analytics/", name=name, period="30d")
        yield get(f"Causes of {name}, 7d", "analytics/causes/", name=name)
    yield get("Trend by model, 30d", "analytics/", name="concise", period="30d", split="model")
    yield get("Trend in the API, 30d", "/api/v1/score-analytics", name="quality", period="30d")
    yield get("Causes of concise, 30d", "analytics/causes/", name="concise", period="30d")
    yield get("Causes in the API", "/api/v1/score-causes", name="quality", withThemes="false")
    yield get("Causes' failures in the API", "/api/v1/score-failures", name="concise")
    yield get("Causes of every score in the API", "/api/v1/score-summaries")
    yield get("Themes of failures", "analytics/causes/themes/", name="quality")
    yield get("True rate", "/api/v1/true-rate", name="concise", reference="API:thumbs", period="30d")
    yield get("Calibration", "analytics/calibration/", candidate="concise", reference="API:thumbs")
    yield get("Calibration in the API", "/api/v1/calibration", candidate="concise", reference="thumbs")
    yield get("Dashboards", "analytics/dashboard/")
    yield get("Alerts", "alerts/alert/")
    yield get("Alert's form", "alerts/alert/add/")
    alert = {"name": "a", "threshold": 0.5, "is_above": "False", "min_count": 1, "window_seconds": 3600}
    for measure, score in (("score", "concise"), ("error_rate", ""), ("no_data", ""), ("cost", "")):
        yield Case(f"Alert's preview, {measure}", "alerts/alert/preview/", alert | {"measure": measure, "score": score})


def _scores(api: Api, evaluators: dict[str, str], chat: dict[str, Any]) -> Iterator[Case]:
    on_page: dict[str, dict[str, Any]] = {
        "all": {},
        "page 1,000": {"p": min(1000, api.call("GET", _V2, limit=50)["meta"]["totalPages"])},
        "a common name": {"score": "concise"},
        "a rare name": {"score": "thumbs"},
        "an evaluator": {"evaluator": evaluators["quality"]},
        "a source that none has": {"source__exact": "ANNOTATION"},
        "a type that none has": {"data_type__exact": "TEXT"},
        "a variant that none has": {"variant": "limit=1"},
        "superseded": {"history": "superseded"},
        "by value": {"o": "3"},
        "search for an id": {"q": chat["traceId"]},
        "search for a word that none has": {"q": "absent"},
    }
    for name, query in on_page.items():
        yield get(f"Scores, {name}", _SCORES, **query)
    in_api: dict[str, dict[str, Any]] = {
        "all": {},
        "a common name": {"name": "concise"},
        "a rare name": {"name": "thumbs"},
        "a rare source": {"source": "API"},
        "a type that none has": {"dataType": "TEXT"},
        "a rare environment": {"environment": "canary"},
        "an environment that none has": {"environment": "absent"},
        "a trace": {"traceId": chat["traceId"]},
        "an observation": {"observationId": chat["id"]},
        "a session": {"sessionId": chat["sessionId"]},
        "a config that none has": {"configId": "999"},
        "a queue that none has": {"queueId": "999"},
    }
    for name, query in in_api.items():
        yield get(f"Scores v2, {name}", _V2, **query)
        yield get(f"Scores v3, {name}", _V3, **query)
    yield get("Scores v1, all", "/api/public/scores")
    yield get("Scores v2, the last page", _V2, page=api.call("GET", _V2)["meta"]["totalPages"])
    yield get("Scores v2, a rare user", _V2, userId="user-5000")
    yield get("Scores v2, a rare tag", _V2, traceTags="escalated")
    yield get("Scores v2, a value", _V2, name="quality", operator="<", value=0.1)
    yield get("Scores v3, a value that none has", _V3, valueMin=5)
    yield get("Scores v3, a label that none has", _V3, dataType="CATEGORICAL", value="absent")
    yield get("Scores v3, an author that none has", _V3, authorUserId=999)
    yield get("Scores v3, an experiment that none has", _V3, experimentId="absent")
    yield get("Scores of a session with all that it holds", "/api/v1/target-scores", sessionId=chat["sessionId"])
    yield get("Score configs", "scoring/scoreconfig/")
    yield get("Score config's form", "scoring/scoreconfig/add/")


def _executions(api: Api, evaluators: dict[str, str], rule: str, batch: str, chat: dict[str, Any]) -> Iterator[Case]:
    on_page: dict[str, dict[str, Any]] = {
        "all": {},
        "page 100": {"p": 100},
        "errors": {"status__exact": "ERROR"},
        "pending": {"status__exact": "PENDING"},
        "completed": {"status__exact": "COMPLETED"},
        "an evaluator": {"evaluator": evaluators["quality"]},
        "judges": {"kind": "judge"},
        "started by a rule": {"trigger__exact": "rule"},
        "started by an experiment": {"trigger__exact": "experiment"},
        "live": {"counted": "live"},
        "resolved": {"counted": "resolved"},
        "a batch": {"batch": batch},
        "a batch's errors": {"batch": batch, "status__exact": "ERROR"},
        "a rule's completed": {"rule": rule, "counted": "live", "status__exact": "COMPLETED"},
        "a rule's errors": {"rule": rule, "counted": "live", "status__exact": "ERROR"},
        "search": {"q": "absent"},
    }
    for name, query in on_page.items():
        yield get(f"Executions, {name}", _LOG, **query)
    in_api: dict[str, dict[str, Any]] = {
        "all": {},
        "errors": {"status": "ERROR"},
        "skipped": {"status": "SKIPPED"},
        "pending": {"status": "PENDING"},
        "an evaluator": {"evaluatorId": evaluators["quality"]},
        "an observation": {"observationId": chat["id"]},
        "a batch": {"batchId": batch},
        "a batch's errors": {"batchId": batch, "status": "ERROR"},
    }
    for name, query in in_api.items():
        yield get(f"Executions in the API, {name}", "/api/v1/executions", **query)
    [execution] = api.call("GET", "/api/v1/executions", limit=1)["data"]
    yield get("Execution's page", f"{_LOG}{execution['id']}/change/")
    yield get("Test runs", "scoring/testrun/")


def _evaluators(evaluator: str, chat: dict[str, Any]) -> Iterator[Case]:
    yield get("Evaluators", "evaluators/evaluator/")
    yield get("Evaluators in the API", EVALUATORS)
    yield get("Evaluator's editor", f"evaluators/evaluator/{evaluator}/change/")
    yield get("Evaluator's versions", f"evaluators/evaluator/{evaluator}/versions/")
    for name, entries in _FILTERS.items():
        yield get(f"Editor's samples, {name}", "evaluators/evaluator/samples/", filter=entries)
    for target in ("observation", "session"):
        yield Case(f"Impact on each {target}", "/api/v1/impact-previews", {"evaluatorId": evaluator, "target": target})
    yield get("Explanation of an observation's scores", f"/api/v1/observations/{chat['id']}/explanation")


def _rules_and_batches(evaluator: str, rule: str, batch: str, chat: dict[str, Any]) -> Iterator[Case]:
    yield get("Rules", "rules/rule/")
    yield get("Rule's page", f"rules/rule/{rule}/change/")
    yield get("Rule's counts", f"rules/rule/{rule}/counts/")
    variants = [(name, entries, "observation") for name, entries in _FILTERS.items()]
    for name, entries, target in [*variants, ("traces", [], "trace"), ("sessions", [], "session")]:
        form = {"filter": dump_json(entries), "target": target, "sampling": 50, "evaluators": evaluator}
        yield Case(f"Rule's preview, {name}", "rules/rule/preview/", form)
        yield Case(f"Batch's estimate, {name}", "scoring/batch/estimate/", form | {"period": "all"})
    yield get("Batches", "scoring/batch/")
    yield get("Batch's page", f"scoring/batch/{batch}/change/")
    yield get("Batch's results", f"scoring/batch/{batch}/results/")
    yield get("Batch's results in the API", f"/api/v1/batches/{batch}/results")
    yield get("Batch's causes", "analytics/causes/", batch=batch, evaluator=evaluator, name="concise", type="BOOLEAN")
    yield get("Review queues", "review/queue/")
    yield get("Review queue's form", "review/queue/add/")


def _metrics() -> Iterator[Case]:
    now = datetime.now(UTC)
    period = {"fromTimestamp": (now - timedelta(days=30)).isoformat(), "toTimestamp": now.isoformat()}
    usual = ["count count", "sum totalCost", "sum totalTokens", "avg latency"]
    by_day = {"timeDimension": {"granularity": "day"}}
    in_staging = {"filters": [where("environment", "any of", ["staging"])]}
    questions: list[tuple[str, str, list[str], list[str], dict[str, Any]]] = [
        ("spending by day", "observations", [], usual, by_day),
        ("spending by model and day", "observations", ["providedModelName"], usual, by_day),
        ("spending by name in one environment", "observations", ["name"], usual, in_staging),
        ("spending by user", "observations", ["userId"], ["sum totalCost"], {}),
        ("95th percentile of latency by name", "observations", ["name"], ["p95 latency"], {}),
        ("traces by day", "traces", [], ["count count"], by_day),
        ("traces' spending by name", "traces", ["name"], usual, {}),
        ("mean scores by name and day", "scores-numeric", ["name"], ["avg value", "count count"], by_day),
        ("mean scores in one environment", "scores-numeric", ["name"], ["avg value"], in_staging),
        ("labels", "scores-categorical", ["name", "stringValue"], ["count count"], {}),
    ]
    for name, view, dimensions, metrics, more in questions:
        query = {
            "view": view,
            "dimensions": [{"field": field} for field in dimensions],
            "metrics": [dict(zip(("aggregation", "measure"), one.split(), strict=True)) for one in metrics],
        }
        yield get(f"Metrics, {name}", "/api/public/metrics", query=query | period | more)


def _settings(evaluator: str, rule: str) -> Iterator[Case]:
    yield get("Health", "/api/public/health")
    yield get("Figures for monitoring", "/api/v1/metrics")
    yield get("Prices", "llm/modelprice/")
    yield get("Question before repricing", "llm/modelprice/reprice/")
    yield get("Settings", "projects/project/")
    yield get("Masking", "masking/masking/")
    yield Case("Masking's preview", "masking/masking/preview/", {"kinds": "email"})
    yield get("Question before deleting an evaluator", f"evaluators/evaluator/{evaluator}/delete/")
    yield get("Question before deleting a rule", f"rules/rule/{rule}/delete/")
    yield get("Question before deleting the project", "projects/project/delete/")
    for name, user in (("a usual user", "user-5000"), ("the busiest user", "user-1")):
        yield Case(f"Question before erasing {name}", "/api/v1/erasures/preview", {"userId": user})
