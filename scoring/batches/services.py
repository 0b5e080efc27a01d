"""Starts, cancels and retries batches."""

from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet

from evalhub.db import SCORES, among, update_rows, write_transaction
from evalhub.traces.models import Observation
from evalhub.work.wakeups import Work, wake
from evaluators.contract.results import Status
from scoring.executions import gates, retrying, transitions
from scoring.executions.assignments import Assignment, validate_assignments
from scoring.executions.claiming import CANCELLED
from scoring.models import Batch, BatchAssignment, BatchItem, Execution, GateCondition, SkipCause, WantedBy
from scoring.scores.superseding import settle

from .selection import count_targets

_WITHDRAWALS_PER_STEP = 1000
# A request takes this many steps itself, which is all that most batches have queued. A worker takes the rest.
_STEPS_PER_REQUEST = 5


def start_batch(batch: Batch, assignments: Sequence[Assignment]) -> Batch:
    """Start an unsaved batch with the evaluators' current versions, whether they are active or not."""
    if not (assignments := validate_assignments(assignments)):
        raise ValidationError("Choose at least one evaluator.")
    return store_batch(measure_batch(batch, assignments), assignments)


def measure_batch(batch: Batch, assignments: Sequence[Assignment]) -> Batch:
    """Name an unsaved batch and count its work. Counting runs the user's filter, so no transaction may be open."""
    batch.name = batch.name or ", ".join(assignment.evaluator.name for assignment in assignments)
    batch.last_observation_id = Observation.objects.aggregate(last=Max("pk"))["last"] or 0
    batch.total = count_targets(batch) * len(assignments)
    return batch


def store_batch(batch: Batch, assignments: Sequence[Assignment]) -> Batch:
    """Save a measured batch with its valid assignments, and wake a worker."""
    with transaction.atomic():
        batch.save()
        BatchAssignment.objects.bulk_create(
            BatchAssignment(batch=batch, version=s.evaluator.current, **s.columns()) for s in assignments
        )
        wake(Work.QUEUE_BATCHES)
    return batch


def cancel_batches(batches: QuerySet[Batch]) -> list[Batch]:
    """Stop all the work that only these batches want. Return those that were running."""
    cancelled = []
    for batch in batches.filter(status=Batch.Status.RUNNING):
        with write_transaction(batch.project_id, SCORES):
            running = Batch.objects.filter(pk=batch.pk, status=Batch.Status.RUNNING)
            if not running.update(status=Batch.Status.CANCELLED, was_cancelled=True, is_queued=True, is_stale=True):
                continue
            batch.chunks.all().delete()
            wake(Work.QUEUE_BATCHES)
        cancelled.append(batch)
        for _ in range(_STEPS_PER_REQUEST):
            if not withdraw_some(batch):
                break
    return cancelled


def withdraw_some(batch: Batch) -> bool:
    """Take back some of what a cancelled batch awaits, and return whether there was any. What is running may end."""
    with write_transaction(batch.project_id, SCORES):
        if not Batch.objects.filter(pk=batch.pk, status=Batch.Status.CANCELLED).exists():
            return False
        waiting = batch.awaited.filter(lease="").select_for_update(of=["self"]).order_by("observation_id")
        rows = list(waiting.only("observation_id", "group", "evaluator_id")[:_WITHDRAWALS_PER_STEP])
        chosen = Execution.objects.filter(among("pk", (row.pk for row in rows)))
        observation_ids = {row.observation_id for row in rows}
        without_result = chosen.filter(
            Q(status=Status.PENDING) | Q(skip_cause__in=[SkipCause.GATE, SkipCause.CANCELLED])
        )
        GateCondition.objects.filter(batch=batch, execution__in=without_result).delete()
        transitions.stop_awaiting(batch.items.filter(execution__in=chosen), SkipCause.CANCELLED, CANCELLED)
        transitions.drop_gates([row.pk for row in rows])
        gates.decide(observation_ids)
        unwanted = chosen.filter(~transitions.is_awaited(), wanted_by=WantedBy.BATCHES, due_at__isnull=False)
        transitions.withdraw(list(unwanted.values_list("pk", flat=True)), SkipCause.CANCELLED, CANCELLED)
        gates.decide(observation_ids)
        settle({row.evaluator_id for row in rows}, rows)
        _go_back_to_retried(batch)
        Batch.objects.filter(pk=batch.pk).update(is_stale=True)
    return bool(rows)


def _go_back_to_retried(batch: Batch) -> None:
    """Where a retry with a newer version has not run, the batch has its failed execution again."""
    unrun = Q(execution__status=Status.PENDING) | Q(execution__skip_cause=SkipCause.CANCELLED)
    retried = Execution.objects.filter(pk=OuterRef("retried_id"))
    batch.items.filter(unrun, Exists(retried), awaits=False).update(execution=F("retried_id"), retried_id=None)


def retry_batch(batch: Batch) -> int:
    """Run what failed, and what a blocked evaluator skipped, with the newest versions. Return how many those are."""
    count = 0
    was_blocked = Q(unrun_cause=SkipCause.BLOCKED) | Q(unrun_cause="", skip_cause=SkipCause.BLOCKED)
    failed = batch.executions.filter(Q(shown_status=Status.ERROR) | Q(was_blocked, shown_status=Status.SKIPPED))
    for ids in retrying.in_steps(failed):
        with write_transaction(batch.project_id, SCORES):
            reopened = Batch.objects.filter(pk=batch.pk)
            # A cancellation during the retry stops it.
            if count and reopened.filter(status=Batch.Status.CANCELLED).exists():
                break
            reopened.update(status=Batch.Status.RUNNING, finished_at=None, is_stale=True)
            retries = retrying.retry(batch.project_id, failed.filter(among("pk", ids)), batch)
            replaced = {new: old for old, new in retries.items()}
            batch.items.filter(among("execution_id", retries.keys() - retries.values())).delete()
            items = batch.items.filter(among("execution_id", replaced)).values_list("pk", "execution_id")
            update_rows(BatchItem, [{"id": pk, "retried_id": replaced[new]} for pk, new in items])
            count += len(retries)
            wake(Work.QUEUE_BATCHES)
    return count
