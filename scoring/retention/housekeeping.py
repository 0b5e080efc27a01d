"""A project's upkeep: old test runs, retention, unused media, repricing and its own deletion, in small steps."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db.models import ForeignKey, ManyToOneRel, Model, Q, QuerySet
from django.utils import timezone

from evalhub.datasets.models import Item
from evalhub.db import OBSERVATIONS, SCORES, delete_in_steps, space, write_transaction
from evalhub.db.keyset import Keyset
from evalhub.lib.text import dump_json
from evalhub.llm.models import Repricing
from evalhub.llm.pricing.repricing import reprice_some
from evalhub.media import sweeping
from evalhub.projects.models import Project, TraceDeletion
from evalhub.traces.ingest.upkeep import forget_unclaimed_pieces
from evalhub.traces.models import Assembly, Observation, Trace
from evalhub.traces.services import delete_ordered_traces, delete_whole
from evalhub.work.leases import Lease, WorkList
from evalhub.work.scheduler import stopping
from evaluators.models import Evaluator
from scoring.experiments.models import RunItem
from scoring.models import Batch, BatchChunk, BatchItem, Execution, JudgeCall, Score, TestRun

from .expiry import traces_to_keep

_PROJECTS = WorkList(Project, due="tidy_at", is_revocable=True)
_EVERY = timedelta(minutes=10)
_TEST_RUNS_KEPT = timedelta(days=7)
_TRACES_PER_STEP = 100
_STEP_SECONDS = 0.1
_FEWEST_ROWS, _MOST_ROWS = 10, 2000
# Between two steps, so that SQLite's other writers get their turn.
_PAUSE_SECONDS = 0.02


def due_projects() -> list[int]:
    is_due = (
        Q(tidy_at__lte=timezone.now())
        | Q(pk__in=Repricing.objects.values("project"))
        | Q(pk__in=TraceDeletion.objects.values("project"))
        | Q(pk__in=sweeping.due_projects())
    )
    return list(Project.objects.filter(is_due).values_list("pk", flat=True))


def run_upkeep(project_id: int) -> None:
    reprice_some(project_id)
    delete_ordered_traces(project_id)
    cases = Evaluator.objects.filter(project=project_id).values_list("cases", flat=True)
    sweeping.sweep(project_id, map(dump_json, cases.iterator(20)))
    with _PROJECTS.leasing() as lease:
        if lease.take_if_due(project_id):
            _delete_what_is_old(Project.objects.get(pk=project_id), lease)
            # A worker that is stopping may not have finished, so the job stays due for the next one.
            if not stopping.is_set():
                lease.release([project_id], timezone.now() + _EVERY)


def _delete_what_is_old(project: Project, lease: Lease) -> None:
    now = timezone.now()
    may_go_on = partial(_may_go_on, project, lease)
    if project.is_deleted:
        _erase(project, may_go_on)
        return
    delete_in_steps(project.test_runs.filter(created_at__lt=now - _TEST_RUNS_KEPT))
    forget_unclaimed_pieces(project)
    if project.retention_days:
        cutoff = now - timedelta(days=project.retention_days)
        _expire(project, cutoff, lease)
        # Retention is a day or more, so none of these counts toward today's budgets.
        delete_in_steps(project.judge_calls.filter(execution=None, created_at__lt=cutoff))
    if (stored := space.measure()) and stored.is_wasteful:
        space.give_back(may_go_on)


def _may_go_on(project: Project, lease: Lease) -> bool:
    """Pause for other writers. Return False if the worker is stopping, or the project's retention has changed."""
    time.sleep(_PAUSE_SECONDS)
    return not stopping.is_set() and lease.held([project.pk]).filter(retention_days=project.retention_days).exists()


def _expire(project: Project, cutoff: datetime, lease: Lease) -> None:
    """A trace goes whole, once all of it is old. Scores go with it, or by their own time if it never arrived."""
    for rows, time_field in (
        (project.observations.all(), "start_time"),
        (project.scores.filter(experiment_id=""), "timestamp"),
    ):
        old: QuerySet = rows.filter(**{f"{time_field}__lt": cutoff})
        for page in Keyset(time_field).pages(
            old.values_list(time_field, "pk", "trace_id", named=True), _TRACES_PER_STEP
        ):
            if not _may_go_on(project, lease):
                return
            with write_transaction(project.pk, OBSERVATIONS, SCORES):
                traces = {row.trace_id for row in page if row.trace_id}
                delete_whole(project, traces - traces_to_keep(project, cutoff, traces))
                if time_field == "timestamp":
                    _expire_session_scores(project, [row.pk for row in page if not row.trace_id])


def _expire_session_scores(project: Project, ids: list[int]) -> None:
    scores = project.scores.filter(pk__in=ids).exclude(source=Score.Source.ANNOTATION)
    scores.exclude(
        session_id__in=project.observations.filter(session_id__in=scores.values("session_id")).values("session_id")
    ).delete()


def _erase(project: Project, may_go_on: Callable[[], bool]) -> None:
    """Delete the project, its large tables first, so that the cascade from the project's own row is small."""
    project.rules.update(enabled=False)
    project.alerts.update(enabled=False)
    project.experiments.update(stopped="Deleted.", queued_to=None)
    project.batches.update(status=Batch.Status.CANCELLED, is_queued=True)
    BatchChunk.objects.filter(batch__project=project).delete()
    project.evaluators.update(deleted_at=timezone.now())
    owned = (Score, RunItem, JudgeCall, Execution, Observation, Assembly, Trace, Item, TestRun)
    large = [
        BatchItem.objects.filter(batch__project=project),
        *(QuerySet(model).filter(project=project) for model in owned),
    ]
    # Rows that nothing refers to can go in any order, whichever app has them. Deleting the large ones adds some.
    loose = [
        QuerySet[Any](key.model).filter(**{key.name: project}) for key in _keys_to(Project) if not _keys_to(key.model)
    ]
    for rows in (*large, *loose):
        _delete_gently(rows, may_go_on)
    if may_go_on():
        sweeping.erase(project.pk)
    # The project's row is the job, so it goes last.
    space.give_back(may_go_on)
    if may_go_on():
        project.delete()


def _keys_to(model: type[Model]) -> list[ForeignKey]:
    references = model._meta.get_fields(include_hidden=True)
    return [reference.field for reference in references if isinstance(reference, ManyToOneRel)]


def _delete_gently(rows: QuerySet[Any], may_go_on: Callable[[], bool]) -> None:
    """A row may have a few bytes or megabytes, so each step is sized by the time that the last one took."""
    size = _FEWEST_ROWS
    while (ids := list(rows.order_by().values_list("pk", flat=True)[:size])) and may_go_on():
        started = time.monotonic()
        rows.filter(pk__in=ids).only("pk").delete()
        growth = min(_STEP_SECONDS / (time.monotonic() - started), 2)
        size = min(max(int(size * growth), _FEWEST_ROWS), _MOST_ROWS)
