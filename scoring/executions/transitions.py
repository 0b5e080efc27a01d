"""Every change of an execution's state. Other modules decide which ones change, within a transaction on SCORES.

An execution is pending while it has a due time. Its outcome stays until it has another, so an execution that was
queued again and then withdrawn is as it was.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Greatest
from django.utils import timezone

from evalhub.db import among, insert_rows, update_rows
from evalhub.work.calls import CallError
from evalhub.work.leases import Lease
from evalhub.work.wakeups import Work, wake
from evaluators.contract.results import Result, Status
from evaluators.kinds import Scorer
from evaluators.models import Version
from scoring.models import Batch, BatchItem, Execution, GateCondition, GateState, Lane, SkipCause, WantedBy

from .jobs import Demand, FinishedJob
from .overrides import NO_OVERRIDES, Overrides
from .targets import Target

# The due time of what waits for a gate.
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_FRESH_RUN = {"attempts": 0, "crashes": 0, "delay_reason": ""}
_NOT_PENDING = {"due_at": None, "lease": "", "delay_reason": ""}


class Configuration(NamedTuple):
    """What an execution runs. Together with its target, this identifies it."""

    version: Version
    overrides: Overrides = NO_OVERRIDES

    @property
    def program(self) -> Scorer:
        return self.overrides.apply(self.version.program)

    @property
    def key(self) -> tuple[int, str]:
        """The same for all that share their executions."""
        return self.version.pk, self.overrides.key


def add(configuration: Configuration, targets: Sequence[Target], demand: Demand, *, is_gated: bool) -> list[int]:
    """Store new executions as pending, and return their ids."""
    version = configuration.version
    shared = _origin(version.evaluator.project_id, demand) | {
        "evaluator_id": version.evaluator_id,
        "version_id": version.pk,
        "overrides_key": configuration.overrides.key,
        "gate_state": GateState.WAITING if is_gated else "",
        "due_at": NEVER if is_gated else timezone.now(),
    }
    return insert_rows(Execution, [target._asdict() for target in targets], shared=shared)


def add_finished(project_id: int, ended: Sequence[tuple[Version, FinishedJob]], demand: Demand) -> list[int]:
    """Store new executions that have run already, and return their ids."""
    rows = []
    for version, finished in ended:
        row = _outcome(finished)
        row["evaluator_id"], row["version_id"] = version.evaluator_id, version.pk
        row["overrides_key"] = finished.job.overrides.key
        row["observation_id"], row["revision"], row["size"], row["group"] = finished.job.target
        rows.append(row)
    return insert_rows(Execution, rows, shared=_origin(project_id, demand) | {"finished_at": timezone.now()})


def join(ids: Collection[int], demand: Demand) -> None:
    """Record that one more asker wants these executions, whatever state they are in."""
    if demand.is_live:
        _rows(ids).filter(is_live=False).update(is_live=True)
    weaker = list(WantedBy)[: list(WantedBy).index(demand.wanted_by)]
    _rows(ids).filter(wanted_by__in=weaker).update(wanted_by=demand.wanted_by)
    # Live work goes ahead of a batch, and what a batch lets through a closed gate does not hold up live work.
    moving = Q(due_at__isnull=False) if demand.lane == Lane.LIVE else Q(pk=None)
    _rows(ids).filter(moving | Q(gate_state=GateState.CLOSED)).exclude(lane=demand.lane).update(lane=demand.lane)


def queue_again(ids: Collection[int], demand: Demand) -> None:
    """Queue ended executions for an asker. Their scores stay until they have ended once more."""
    _queue(ids, timezone.now(), lane=demand.lane, wanted_by=demand.wanted_by)


def queue_for_new_content(ids: Collection[int], due_at: datetime) -> None:
    """Queue ended executions again because what they read has changed."""
    lane = Case(When(is_live=True, then=Value(Lane.LIVE.value)), default=Value(Lane.BATCH.value))
    wanted_by = Case(When(is_live=True, then=Value(WantedBy.RULE.value)), default=Value(WantedBy.ALWAYS.value))
    _rows(ids).filter(wanted_by=WantedBy.BATCHES).update(wanted_by=wanted_by)
    _queue(ids, due_at, lane=lane, wanted_by=wanted_by)


def start_over(ids: Collection[int], target: Target, due_at: datetime) -> None:
    """Move executions to what is left of their target, forget their outcome, and queue them. That voids any lease.

    They leave their batches, as the executions of a deleted target do.
    """
    note_change(_rows(ids))
    BatchItem.objects.filter(among("execution_id", ids)).delete()
    blank = Execution.values_of(Result()) | {"status": Status.PENDING.value, "skip_cause": "", "later_status": ""}
    _rows(ids).update(**target._asdict(), **blank, **_NOT_PENDING, finished_at=None, retried_with=None)
    queue_for_new_content(ids, due_at)
    wait_for_gate(list(_rows(ids).exclude(gate_state="").values_list("pk", flat=True)))


def count_crash(ids: Collection[int]) -> None:
    """Charge these executions with the death of the worker that held them."""
    _rows(ids).update(attempts=F("attempts") + 1, crashes=F("crashes") + 1)


def postpone(lease: Lease, finished: FinishedJob, error: CallError) -> bool:
    """Release an execution until its next attempt, if the error is worth one. Return whether so."""
    job, logs = finished.job, finished.result.logs
    return lease.retry_later(job.pk, error, job.attempts + 1, logs=logs, delay_reason=str(error))


def finish(finished_jobs: Sequence[FinishedJob]) -> None:
    """End claimed executions with their results."""
    ended = _NOT_PENDING | {"finished_at": timezone.now()}
    update_rows(Execution, [{"id": one.job.pk} | _outcome(one) for one in finished_jobs], shared=ended)
    note_result([one.job.pk for one in finished_jobs])


def withdraw(ids: Collection[int], cause: SkipCause, reason: str) -> None:
    """End pending executions without running them. One that had ended before keeps that outcome."""
    rows = _rows(ids)
    stop_awaiting(BatchItem.objects.filter(execution__in=rows), cause, reason)
    note_change(rows)
    # A cancellation says less than any other reason, so it replaces none.
    never_ran = Q(status=Status.PENDING) | (Q(pk=None) if cause == SkipCause.CANCELLED else ~Q(skip_cause=""))
    skipped = Execution.values_of(Result(skip_reason=reason)) | {"skip_cause": cause, "finished_at": timezone.now()}
    rows.filter(never_ran).update(**skipped, attempts=0)
    rows.filter(skip_cause="").update(attempts=Greatest("attempts", 1))
    rows.filter(gate_state=GateState.WAITING).update(gate_state=GateState.OPEN)
    rows.filter(skip_cause=SkipCause.GATE).exclude(gate_state="").update(gate_state=GateState.CLOSED)
    GateCondition.objects.filter(execution__in=rows.filter(skip_cause=SkipCause.CANCELLED)).delete()
    drop_gates(ids)
    rows.update(**_NOT_PENDING)


def wait_for_gate(ids: Collection[int]) -> None:
    """Hold back pending executions until their gates have ended."""
    _rows(ids).update(gate_state=GateState.WAITING, due_at=NEVER)


def add_gates(ids: Collection[int]) -> None:
    """Make pending executions that had no gate conditions follow those that they now have."""
    _rows(ids).update(gate_state=GateState.OPEN)


def drop_gates(ids: Collection[int]) -> None:
    """Stop deciding by gates for those of the executions that have no conditions left."""
    _rows(ids).exclude(gate_state="").filter(gate_conditions=None).update(gate_state="")


def open_gates(ids: Collection[int]) -> None:
    """Let executions run that waited for their gates, or that those had closed."""
    now, rows = timezone.now(), _rows(ids)
    closed = list(rows.filter(gate_state=GateState.CLOSED).values_list("pk", flat=True))
    _queue(closed, now)
    of_running = BatchItem.objects.filter(batch__status=Batch.Status.RUNNING)
    of_running.filter(among("execution_id", closed), unrun_cause="").update(awaits=True)
    _rows(closed).filter(~is_awaited(), wanted_by=WantedBy.BATCHES).update(wanted_by=WantedBy.ALWAYS)
    if rows.update(gate_state=GateState.OPEN, due_at=now):
        _wake_all()


def close_gates(reasons: Mapping[int, str]) -> None:
    """Skip executions, each for its reason. One that had completed keeps its scores, which no longer count."""
    ended = _NOT_PENDING | {"gate_state": GateState.CLOSED, "skip_cause": SkipCause.GATE, "finished_at": timezone.now()}
    rows = [{"id": pk} | Execution.values_of(Result(skip_reason=reason)) for pk, reason in reasons.items()]
    update_rows(Execution, rows, shared=ended)
    note_result(reasons)


def restore(ids: Collection[int]) -> None:
    """Give executions their earlier result back, now that their gates have opened again."""
    _rows(ids).update(gate_state=GateState.OPEN, status=Status.COMPLETED.value, skip_reason="", skip_cause="")
    note_result(ids)


def mark_replaced(later_statuses: Mapping[int, str]) -> None:
    update_rows(Execution, [{"id": pk, "later_status": status} for pk, status in later_statuses.items()])
    note_change(_rows(later_statuses))


def mark_retried(keys: Mapping[int, str | None]) -> None:
    """Record the other overrides that each execution was retried with. None says that it stands for itself."""
    update_rows(Execution, [{"id": pk, "retried_with": key} for pk, key in keys.items()])


def stop_awaiting(items: QuerySet[BatchItem], cause: SkipCause, reason: str) -> None:
    """Record that batches get no result from these executions. A cancelled retry leaves its item as it was."""
    awaiting = items.filter(awaits=True)
    unrun = awaiting.filter(retried_id=None) if cause == SkipCause.CANCELLED else awaiting
    unrun.update(unrun_cause=cause, unrun_reason=reason)
    awaiting.update(awaits=False)


def note_result(ids: Collection[int]) -> None:
    """Give the batches that await these executions the outcome that those now have."""
    awaiting = BatchItem.objects.filter(among("execution_id", ids), awaits=True)
    awaiting.exclude(unrun_cause="").update(unrun_cause="", unrun_reason="")
    note_change(_rows(ids))


def note_change(executions: QuerySet[Execution]) -> None:
    """Have the batches that hold these executions count again."""
    holders = BatchItem.objects.filter(execution__in=executions).values("batch")
    if Batch.objects.filter(pk__in=holders).update(is_stale=True):
        wake(Work.QUEUE_BATCHES)


def is_awaited() -> Exists:
    """The condition that a running batch waits for the execution."""
    return Exists(BatchItem.objects.filter(execution=OuterRef("pk"), awaits=True, batch__status=Batch.Status.RUNNING))


def _rows(ids: Collection[int]) -> QuerySet[Execution]:
    return Execution.objects.filter(among("pk", ids)) if ids else Execution.objects.none()


def _origin(project_id: int, demand: Demand) -> dict[str, Any]:
    asker = {"trigger": demand.trigger, "is_live": demand.is_live, "lane": demand.lane, "wanted_by": demand.wanted_by}
    return asker | {"project_id": project_id, "queued_at": demand.asked_at or timezone.now()}


def _outcome(finished: FinishedJob) -> dict[str, Any]:
    row = Execution.values_of(finished.result)
    row["attempts"] = 0 if finished.skip_cause else finished.job.attempts + bool(finished.loaded)
    row["skip_cause"], row["spans_revision"] = finished.skip_cause, finished.spans_revision
    row["read_inherited"] = finished.result.read_inherited
    return row


def _queue(ids: Collection[int], due_at: datetime, **changes: object) -> None:
    if not ids:
        return
    ended = _rows(ids).filter(due_at=None)
    # The batches that hold them have had their result.
    BatchItem.objects.filter(execution__in=ended, awaits=True).update(awaits=False)
    if ended.update(**_FRESH_RUN, **changes, due_at=due_at, queued_at=timezone.now()):
        _wake_all()


def _wake_all() -> None:
    for work in (Work.LIVE, Work.BATCH, Work.JUDGE):
        wake(work)
