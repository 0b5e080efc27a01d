"""The summaries give the answers of the rows themselves, also while some of them are stale."""

import json
import random

import pytest

from evalhub.projects.services import create_project
from evalhub.traces.summaries import filling
from evalhub.traces.summaries.models import HourSum, TraceSummary
from evalhub.traces.summaries.sums import count_between
from scoring import tasks
from scoring.analytics.models import Rollup
from scoring.metrics import figures
from tests.support.scattered import add_observations, add_scores, moment
from tests.support.spans import where

SPENDING = ["count_count", "sum_totalTokens", "avg_totalCost", "avg_latency", "p90_latency"]
QUESTIONS = {
    "observations": (["name", "providedModelName", "environment", "isRootObservation", "startTimeMonth"], SPENDING),
    "traces": (["name", "userId", "environment", "timestampMonth"], [*SPENDING, "max_totalTokens"]),
    "scores-numeric": (["name", "source", "environment", "timestampDay"], ["count_count", "avg_value", "sum_value"]),
    "scores-categorical": (["name", "stringValue", "environment"], ["count_count"]),
}


def random_query(chance, view):
    dimensions, metrics = QUESTIONS[view]
    start, end = sorted([moment(chance), moment(chance)])
    unit = chance.choice([None, "hour", "day", "week"])
    return {
        "view": view,
        "dimensions": [{"field": name} for name in chance.sample(dimensions, chance.randrange(3))],
        "metrics": [dict(zip(("aggregation", "measure"), one.split("_"), strict=True)) for one in metrics],
        "filters": chance.choice([[], [where("environment", chance.choice(["any of", "none of"]), ["default"])]]),
        "timeDimension": unit and {"granularity": unit},
        "fromTimestamp": start.isoformat(),
        "toTimestamp": end.isoformat(),
    }


def nearly(row):
    return {key: pytest.approx(value, abs=1e-3) if isinstance(value, float) else value for key, value in row.items()}


def test_summaries_give_the_plain_answers(api, project, work, monkeypatch):
    chance = random.Random(1)
    for owner, count in ((create_project("Other", None), 30), (project, 600)):
        add_observations(owner, chance, count, gap=50)
        add_scores(owner, chance, count // 2)
        list(filling.catch_up(owner.pk))
    work(tasks.rollups)
    assert all(model.objects.filter(project=project).exists() for model in (HourSum, TraceSummary, Rollup))
    project.observations.filter(pk__in=project.observations.order_by("pk").values("pk")[200:210]).update(cost=9)
    project.observations.order_by("pk")[400].delete()
    add_scores(project, chance, 3)

    for view in list(QUESTIONS) * 6:
        query = json.dumps(random_query(chance, view))
        fast = api.call("GET", "/api/public/metrics", query=query)["data"]
        with monkeypatch.context() as patch:
            patch.setattr(figures, "_is_summed", lambda question: False)
            plain = api.call("GET", "/api/public/metrics", query=query)["data"]
        assert fast == list(map(nearly, plain)), query

    edges = sorted(moment(chance) for _ in range(4))
    starts = list(project.observations.values_list("start_time", flat=True))
    assert count_between(project.pk, edges) == [sum(edges[n] <= one < edges[n + 1] for one in starts) for n in range(3)]
