"""Stores executions' endings together with their scores, and keeps exactly one result per target current."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, Q
from django.utils import timezone

from evalhub.db import insert_rows, update_rows, write_transaction
from evaluators.models import Version
from evaluators.results import Result, Status

from .leases import Job, Lease
from .models import Execution, Score, TargetKind
from .queueing import SCORES
from .targets import Loaded

CONTENT_CHANGED = "The span was sent again with other content before this ended."


class Ending(NamedTuple):
    job: Job
    result: Result
    # None if the evaluator did not run.
    loaded: Loaded | None = None


def commit(version: Version, lease: Lease, endings: list[Ending]) -> None:
    """End what the lease still holds, and put back the rest of its chunk."""
    with write_transaction(lease.project_id, SCORES):
        revisions = dict(lease.held().select_for_update(of=["self"]).values_list("pk", "observation__revision"))
        endings = [_unless_stale(ending, revisions[ending.job.pk]) for ending in endings if ending.job.pk in revisions]
        now = timezone.now()
        update_rows(Execution, [_execution_row(ending, now) for ending in endings])
        # Of a run before this one.
        Score.objects.filter(execution_id__in=[ending.job.pk for ending in endings]).delete()
        insert_rows(Score, [row for ending in endings for row in _score_rows(version, ending, now)])
        _settle_current(version, [ending.job for ending in endings])
        if len(endings) < len(revisions):
            lease.release()


def supersede_outdated(observation_ids: Collection[int]) -> None:
    """Retire the scores of content that has since been replaced. Within a transaction on SCORES."""
    outdated = Execution.objects.filter(
        observation_id__in=observation_ids, group="", revision__lt=F("observation__revision")
    )
    Score.objects.filter(execution__in=outdated).update(superseded=True)


def _unless_stale(ending: Ending, revision: int) -> Ending:
    is_stale = not ending.job.target.group and ending.job.target.revision != revision
    return Ending(ending.job, Result(skip_reason=CONTENT_CHANGED)) if is_stale else ending


def _execution_row(ending: Ending, now: datetime) -> dict[str, Any]:
    attempts = ending.job.attempts + 1 if ending.loaded else ending.job.attempts if ending.result.failure else 0
    ended = {"id": ending.job.pk, "attempts": attempts, "lease": "", "due_at": None, "finished_at": now}
    return ended | Execution.values_of(ending.result)


def _score_rows(version: Version, ending: Ending, now: datetime) -> list[dict[str, Any]]:
    if not ending.loaded:
        return []
    sample, kind = ending.loaded.sample, ending.job.target.group.partition(":")[0]
    shared = {
        "project_id": version.evaluator.project_id,
        "evaluator_id": version.evaluator_id,
        "execution_id": ending.job.pk,
        "source": Score.Source.EVAL,
        "trace_id": "" if kind == TargetKind.SESSION else sample.trace_id,
        "span_id": "" if kind else sample.id,
        "session_id": sample.session_id if kind == TargetKind.SESSION else "",
        "environment": ending.loaded.environment,
        # So that a backfill fills the past, and not today.
        "timestamp": sample.start_time,
        "created_at": now,
        "updated_at": now,
    }
    return [shared | Score.values_of(score) for score in ending.result.scores]


def _settle_current(version: Version, jobs: list[Job]) -> None:
    """Of a target's results from this evaluator, that of the newest content and then the newest version counts."""
    singles = Q(observation_id__in=[job.target.observation_id for job in jobs if not job.target.group], group="")
    groups = Q(group__in=[job.target.group for job in jobs if job.target.group], group__gt="")
    columns = ("pk", "group", "observation_id", "revision", "observation__revision", "version_id", "status")
    rivals: dict[int | str, list[Any]] = {}
    for targets in (singles, groups):
        same = Execution.objects.filter(targets, evaluator_id=version.evaluator_id)
        for row in same.values_list(*columns, named=True):
            rivals.setdefault(row.group or row.observation_id, []).append(row)
    contested = [rows for rows in rivals.values() if len(rows) > 1]
    winners = set()
    for rows in contested:
        # A trace's last result stands until there is a newer one. A span's falls with the content that it saw.
        valid = [r for r in rows if r.status == Status.COMPLETED and (r.group or r.revision == r.observation__revision)]
        if valid:
            winners.add(max(valid, key=lambda row: (row.revision, row.version_id)).pk)
    losers = {row.pk for rows in contested for row in rows} - winners
    Score.objects.filter(execution_id__in=losers, superseded=False).update(superseded=True)
    Score.objects.filter(execution_id__in=winners, superseded=True).update(superseded=False)
