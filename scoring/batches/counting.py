"""Counts a batch's executions. A worker keeps the counts in its row, since counting a large batch takes a while."""

from collections import Counter
from typing import NamedTuple

from django.db.models import Count

from evaluators.contract.results import Status
from scoring.models import Batch, SkipCause

# A batch of up to this many executions is counted whenever it is shown.
COUNTED_AT_ONCE = 5000


class Counts(NamedTuple):
    """The counts that `Batch` has fields for, and two more."""

    total: int
    completed: int
    errors: int
    skipped: int
    resolved: int
    blocked: int
    left_out: int
    cancelled: int
    pending: int

    def columns(self) -> dict[str, int]:
        return {name: count for name, count in self._asdict().items() if name not in ("cancelled", "pending")}


def count_executions(batch: Batch) -> Counts:
    statuses, causes, resolved = Counter[str](), Counter[str](), 0
    # This is asked first, so that a chunk that is stored in between is not missing from the total.
    is_whole = batch.is_queued and not batch.was_cancelled and not batch.chunks.exists()
    groups = batch.executions.values_list("shown_status", "unrun_cause", "skip_cause", "later_status").annotate(
        n=Count("*")
    )
    for status, unrun_cause, skip_cause, later, count in groups:
        statuses[status] += count
        causes[unrun_cause or skip_cause] += count if status == Status.SKIPPED else 0
        resolved += count if (status, later) == (Status.ERROR, Status.COMPLETED) else 0
    # Until every target has its executions, the total is that of the start.
    total = statuses.total() if is_whole else max(batch.total, statuses.total())
    left_out = total - statuses.total() if batch.was_cancelled else 0
    return Counts(
        total=total,
        completed=statuses[Status.COMPLETED],
        errors=statuses[Status.ERROR],
        skipped=statuses[Status.SKIPPED] + left_out,
        resolved=resolved,
        blocked=causes[SkipCause.BLOCKED],
        left_out=left_out,
        cancelled=causes[SkipCause.CANCELLED],
        pending=statuses[Status.PENDING],
    )


def freshly_counted(batch: Batch) -> Batch:
    """Return the batch with counts that agree with its executions now, if it is small enough to wait for."""
    if (batch.is_stale or not batch.finished_at) and batch.total <= COUNTED_AT_ONCE:
        vars(batch).update(count_executions(batch).columns())
    return batch
