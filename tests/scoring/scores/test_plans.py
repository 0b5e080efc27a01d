"""PostgreSQL's plans for a project or a name that is newer than its statistics."""

import pytest
from django.db import connection

from evalhub.projects.services import create_project
from scoring.analytics.calibration import beside
from scoring.models import Score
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


def test_two_new_names_are_not_compared_score_by_score(api):
    def scores(name):
        bodies = [{"traceId": f"{n + 1:032x}", "name": name, "value": 1} for n in range(200)]
        events = [{"id": f"{name} {n}", "type": "score-create", "body": body} for n, body in enumerate(bodies)]
        batch = [event | {"timestamp": "2026-01-01T00:00:00Z"} for event in events]
        assert not api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"]
        return Score.objects.filter(name=name)

    scores("known")
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE scoring_score")

    found = beside(scores("judged"), scores("labelled"))

    assert found.count() == 200
    assert "Rows Removed by Join Filter" not in found.explain(analyze=True)
