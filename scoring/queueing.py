"""Puts executions on the work list. Wanting one that is already there adds nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from evalhub.db import insert_rows, write_transaction
from evalhub.wakeups import Work, wake
from evaluators.models import Version
from evaluators.results import Result, Status

from .models import Execution, Lane
from .targets import Target

# The name under which writers of executions and scores take turns.
SCORES = "scores"
WORK: dict[str, Work] = {Lane.LIVE: Work.LIVE, Lane.BATCH: Work.BATCH}

_RETRIES_PER_STEP = 1000


class Wanted(NamedTuple):
    ids: list[int]
    # How many of them had completed already.
    reused: int


def want_live(version: Version, targets: Sequence[Target]) -> None:
    """For rules, within a transaction on SCORES. What has run is not run again, however it ended."""
    existing = _add_missing(version, targets, Lane.LIVE, Execution.Trigger.RULE)[1]
    _requeue([row["pk"] for row in existing if row["status"] == Status.SKIPPED and not row["attempts"]], Lane.LIVE)
    Execution.objects.filter(pk__in=[row["pk"] for row in existing if row["lane"] != Lane.LIVE]).update(lane=Lane.LIVE)
    wake(Work.LIVE)


def want_for_batch(version: Version, targets: Sequence[Target], *, rerun: bool) -> Wanted:
    """Within a transaction on SCORES. Only a completed result is reused."""
    new_ids, existing = _add_missing(version, targets, Lane.BATCH, Execution.Trigger.BATCH)
    reused = {row["pk"] for row in existing if row["status"] == Status.COMPLETED and not rerun}
    ended = [row["pk"] for row in existing if row["status"] != Status.PENDING and row["pk"] not in reused]
    _requeue(ended, Lane.BATCH, trigger=Execution.Trigger.BATCH)
    wake(Work.BATCH)
    return Wanted(new_ids + [row["pk"] for row in existing], len(reused))


def retry_executions(project_id: int, executions: QuerySet[Execution]) -> int:
    """Queue the failed ones again, and return how many there were."""
    failed = executions.filter(status=Status.ERROR, evaluator__deleted_at=None).order_by("pk")
    count = last = 0
    while ids := list(failed.filter(pk__gt=last).values_list("pk", flat=True)[:_RETRIES_PER_STEP]):
        with write_transaction(project_id, SCORES):
            count += _requeue(ids, Lane.BATCH, trigger=Execution.Trigger.RETRY)
            wake(Work.BATCH)
        last = ids[-1]
    return count


def _add_missing(
    version: Version, targets: Sequence[Target], lane: Lane, trigger: str
) -> tuple[list[int], list[dict[str, Any]]]:
    """The ids of the executions that it added, and the rows of those that were there."""
    missing = {(target.observation_id, target.revision, target.group): target for target in targets}
    candidates = Execution.objects.filter(version=version, observation_id__in=[t.observation_id for t in targets])
    existing = [
        dict(row)
        for row in candidates.values("pk", "observation_id", "revision", "group", "status", "attempts", "lane")
        if missing.pop((row["observation_id"], row["revision"], row["group"]), None)
    ]
    now = timezone.now()
    shared = {
        "project_id": version.evaluator.project_id,
        "evaluator_id": version.evaluator_id,
        "version_id": version.pk,
        "lane": lane,
        "trigger": trigger,
        "due_at": now,
        "queued_at": now,
    }
    return insert_rows(Execution, [target._asdict() | shared for target in missing.values()]), existing


def _requeue(ids: list[int], lane: Lane, **changes: Any) -> int:
    """The scores of an earlier run stay until the new one ends."""
    now = timezone.now()
    blank = Execution.values_of(Result()) | {"status": Status.PENDING.value, "attempts": 0, "finished_at": None}
    ended = Execution.objects.filter(pk__in=ids).exclude(status=Status.PENDING)
    return ended.update(**blank, **changes, lane=lane, due_at=now, queued_at=now)
