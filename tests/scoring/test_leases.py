"""What happens to a chunk whose worker falls silent, without real processes. `faults/` has those."""

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evaluators.models import Version
from rules.tasks import router
from scoring import health, leases, running
from scoring.committing import commit
from scoring.models import Lane
from tests.support.spans import span, with_output


@pytest.fixture
def queued(api, work):
    api.rule(api.evaluator())
    spans = [span(output="ok"), span(output="no"), span(output="no")]
    api.ingest(*spans)
    work(router)
    return Version.objects.get(), spans


def test_a_worker_that_wakes_after_its_lease_commits_nothing(api, queued, work, later):
    version, _ = queued
    with leases.claim(version, Lane.LIVE, 10) as lease:
        endings = running._run(version, Lane.LIVE, lease.jobs)
        work()
        assert api.scores() == []
        later(31)
        work()
        scores = api.scores()
        commit(version, lease, endings)

    assert len(scores) == 3
    assert api.scores() == scores
    assert [row["attempts"] for row in api.executions()] == [2, 2, 2]


def test_a_renewed_lease_is_not_taken_over(api, queued, work, later):
    with leases.claim(queued[0], Lane.LIVE, 10):
        later(20)
        leases.renew_all()
        later(20)
        work()

    assert {row["status"] for row in api.executions()} == {"PENDING"}


def test_an_item_that_kills_every_worker_ends_as_an_error_and_the_others_are_scored(api, queued, later):
    version, _ = queued
    deadly = int(api.executions()[0]["id"])
    for _ in range(20):
        with leases.claim(version, Lane.LIVE, 10) as lease:
            if not any(job.pk == deadly and job.attempts < running.MAX_ATTEMPTS for job in lease.jobs):
                commit(version, lease, running._run(version, Lane.LIVE, lease.jobs))
        later(31)

    assert [(row["status"], row["error"] and row["error"]["code"]) for row in api.executions()] == [
        ("ERROR", "INTERNAL_ERROR"),
        ("COMPLETED", None),
        ("COMPLETED", None),
    ]


def test_a_result_for_content_that_changed_meanwhile_is_not_stored(api, queued, work):
    version, (first, *_) = queued
    with leases.claim(version, Lane.LIVE, 10) as lease:
        endings = running._run(version, Lane.LIVE, lease.jobs)
        api.ingest(with_output(first, "changed"))
        commit(version, lease, endings)
    work()

    assert api.verdicts(observationId=first["spanId"]) == [(first["spanId"], False)]
    assert [row["status"] for row in api.executions(observationId=first["spanId"])] == ["COMPLETED", "SKIPPED"]


def test_pages_and_the_health_endpoint_show_a_stall_and_its_age(api, editor, work, later):
    def state():
        answer = api.call("GET", "/api/public/health")
        return answer["status"], answer["oldestJobSeconds"] and answer["oldestJobSeconds"] // 60

    api.rule(api.evaluator())
    api.ingest(span())
    later(120)

    assert state() == ("NO_WORKER", 2)
    assertContains(editor.get("/project/shop/rules/rule/"), "No worker is running")
    health.beat(1)
    assert state() == ("LATE", 2)
    assertContains(editor.get("/project/shop/sessions/"), "The oldest job has waited 2 min.")
    work()
    assert state() == ("OK", None)
    assertNotContains(editor.get("/project/shop/"), "banner")
