import random
from datetime import timedelta

import pytest

from evalhub.traces import surveys
from evalhub.traces.surveys import Survey
from scoring.retention.expiry import count_expiring_traces
from tests.support.scattered import START, add_observations
from tests.support.spans import where


@pytest.fixture(autouse=True)
def _traffic(project, monkeypatch):
    add_observations(project, random.Random(1), 3000, gap=1)
    for name, size in {"WHOLE": 1000, "_GLANCE": 200, "_CLOSER": 700}.items():
        monkeypatch.setattr(surveys, name, size)


def test_many_are_estimated_and_few_are_counted(project):
    cutoff = START + timedelta(hours=40)
    for field in (None, "trace_id"):
        for rows in (project.observations.all(), project.observations.filter(name="chat", start_time__lt=cutoff)):
            survey, count = Survey(rows, field), rows.values(field or "pk").distinct().count()
            assert not survey.is_exact
            assert (survey.count(), survey.count_sampled(0.5)) == pytest.approx((count, count / 2), rel=0.12)
        rare = Survey(project.observations.filter(trace_id__in=["t1", "t2"]), field)
        assert (rare.is_exact, rare.count(), rare.observations.count()) == (True, 2 if field else 6, 6)
    old = project.observations.filter(start_time__lt=cutoff).values("trace_id").distinct().count()
    assert count_expiring_traces(project, cutoff) == (pytest.approx(old, rel=0.12), False)


def test_an_estimate_says_so_and_the_batch_counts_exactly(api, editor, project):
    evaluator, chats = api.evaluator(), {"filter": [where("name", "any of", ["chat"])]}
    count = project.observations.complete().filter(name="chat").count()

    estimate = api.call("POST", "/api/v1/batches/estimate", {"evaluatorIds": [evaluator]} | chats)
    page = editor.post("/project/shop/scoring/batch/estimate/", {"target": "trace", "sampling": 100, "period": "all"})

    assert (estimate["isExact"], estimate["targets"]) == (False, pytest.approx(count, rel=0.12))
    assert "<h2>About " in page.text
    assert api.progress(api.batch(evaluator, **chats))["total"] == count
