import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from pytest_django.asserts import assertContains

from evalhub.projects.models import Project, Role
from evalhub.projects.services import create_project
from evalhub.traces.models import Observation
from evalhub.work.scheduler import stopping
from scoring.retention import housekeeping
from tests.support.experiments import DATASETS, ITEMS, item_span
from tests.support.spans import span

SETTINGS = "/project/shop/projects/project"


def test_retention_is_off_until_set_and_spares_what_is_referred_to(api, member, project, work, later):
    owner, old = member(Role.OWNER), time.time() - 40 * 86_400
    kept = {
        name: span(name, start=old, session=name)
        for name in ("dataset", "queue", "comment", "session", "partly recent")
    }
    gone = [span("old", start=old + n) for n in range(230)]
    api.rule(api.evaluator())
    api.ingest(
        *kept.values(),
        *gone,
        span("recent", parent=kept["partly recent"]),
        item_span("", "run", "1", "x", name="experiment", start=old),
    )
    api.call(
        "POST",
        "/api/public/scores",
        [
            {"name": "orphan", "value": 1, "timestamp": "2020-01-01T00:00:00Z", key: "never"}
            for key in ("traceId", "sessionId")
        ],
    )
    api.call("POST", DATASETS, {"name": "d"})
    api.call("POST", ITEMS, {"datasetName": "d", "sourceTraceId": kept["dataset"]["traceId"]})
    ids = dict(project.observations.values_list("name", "pk"))
    project.queues.create(name="q").items.create(project=project, observation_id=ids["queue"])
    for name, kind in (("comment", "observation"), ("session", "session")):
        owner.post(f"/project/shop/review/queue/annotate/?observation={ids[name]}&kind={kind}", {"comment": "Keep"})
    work()
    assertContains(owner.post(f"{SETTINGS}/", {"name": "Shop", "retention_days": 30}), "This deletes 230 traces now")
    later(700)
    work()
    assert len(api.observations()) == 237

    owner.post(f"{SETTINGS}/", {"name": "Shop", "retention_days": 30, "confirmed": ""})
    work()
    assert {row["name"] for row in api.observations()} == {*kept, "recent", "experiment"}
    assert len(api.scores()) == len(api.executions()) == 7


def test_of_two_workers_that_find_a_periodic_job_due_one_does_it(project, django_assert_num_queries):
    [first], [second] = housekeeping.due_projects(), housekeeping.due_projects()
    housekeeping.run_upkeep(first)

    # It looks for repricing to do, and for traces and media to delete, and fails to claim the rest.
    with django_assert_num_queries(4):
        housekeeping.run_upkeep(second)


@pytest.mark.parametrize("job", [{"retention_days": 30}, {"is_deleted": True}], ids=["retention", "deletion"])
@pytest.mark.parametrize(("end", "pause"), [(sys.exit, 31), (stopping.set, 0)], ids=["killed", "stopped"])
def test_a_job_whose_worker_ends_midway_resumes_with_the_lease(api, project, work, later, monkeypatch, job, end, pause):
    api.ingest(*(span(start=1e9 + number) for number in range(120)))
    Project.objects.update(**job)

    def sleep(seconds):
        if Observation.objects.count() < 120:
            end()

    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(housekeeping, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
        housekeeping.run_upkeep(project.pk)
    stopping.clear()
    assert 0 < Observation.objects.count() < 120

    later(pause)
    work()
    assert (Observation.objects.count(), Project.objects.filter(is_deleted=True).count()) == (0, 0)


def test_a_project_is_closed_at_once_and_deleted_whole(api, api_of, member, everything, work):
    owner, other = member(Role.OWNER), api_of(create_project("Other", None))
    other.ingest(span())
    assertContains(owner.post(f"{SETTINGS}/delete/", {"name": "shop?"}), "not this project")
    User.objects.update(is_superuser=True)
    assertContains(owner.post(f"{SETTINGS}/delete/", {"name": "Shop"}, follow=True), "Deleted the project “Shop”")
    assertContains(owner.get("/project/other/projects/project/"), "removing the data of the deleted project “Shop”")

    assert (api.get("/api/public/projects").status_code, owner.get("/project/shop/").status_code) == (401, 404)
    work()
    ours = [
        model
        for model in apps.get_models()
        if model.__module__.startswith(("evalhub", "evaluators", "scoring", "rules"))
    ]
    assert {model.__name__: count for model in ours if (count := model.objects.count())} == dict.fromkeys(
        ["Project", "ApiKey", "AuditEntry", "Observation", "Content", "Mark"], 1
    ) | {"Passage": 3, "Occurrence": 3}
    assert Project.objects.get().name == "Other"
