"""PostgreSQL's plans for a project that is newer than its statistics."""

import pytest
from django.db import connection

from evalhub.projects.services import create_project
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
