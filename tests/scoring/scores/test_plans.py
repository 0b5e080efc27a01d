"""PostgreSQL's plans for a project or a name that is newer than its statistics."""

import pytest
from django.db import connection

from evalhub.projects.services import create_project
from evalhub.traces.models import Observation
from scoring.analytics.calibration import beside
from scoring.models import Score
from scoring.scores.filters import LIST_COLUMNS
from tests.support import postgres
from tests.support.spans import span

pytestmark = pytest.mark.skipif(not postgres.WANTED, reason="This is part of the run on PostgreSQL.")


def test_the_scores_of_a_new_project_look_their_observations_up_by_id(api):
    api.ingest(*(span() for _ in range(400)))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE traces_observation")

    plan = Score.objects.filter(project=create_project("New", None)).values("observation__name").explain()

    lookups = [line for line in plan.splitlines() if "Index Cond" in line]
    assert any("trace_id = scoring_score.trace_id" in line for line in lookups), plan


def send_scores(api, name):
    bodies = [{"traceId": f"{n + 1:032x}", "name": name, "value": 1} for n in range(400)]
    events = [{"id": f"{name} {n}", "type": "score-create", "body": body} for n, body in enumerate(bodies)]
    batch = [event | {"timestamp": "2026-01-01T00:00:00Z"} for event in events]
    assert not api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"]
    return Score.objects.filter(name=name)


@pytest.fixture
def one_known_name(api):
    send_scores(api, "known")
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE scoring_score")


def test_two_new_names_are_not_compared_score_by_score(api, one_known_name):
    found = beside(send_scores(api, "judged"), send_scores(api, "labelled"))

    assert found.count() == 400
    assert "Rows Removed by Join Filter" not in found.explain(analyze=True)


def test_a_filter_on_a_new_name_looks_each_observations_scores_up_by_its_trace(api, one_known_name):
    api.ingest(span())
    send_scores(api, "thumbs")

    found = Observation.objects.filter(LIST_COLUMNS["scores"].q("numberObject", "=", 1, "thumbs"))

    assert "score_name" not in found.explain()
