"""Takes executions off the work list, and sorts out those that need not or cannot run."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from evalhub.db import SCORES, among
from evalhub.work.leases import Lease, WorkList
from evaluators.contract.results import Result
from evaluators.models import Evaluator, Version
from evaluators.sandbox import ErrorCode, Failure
from scoring.models import Execution, Lane, SkipCause, StoredOverrides, WantedBy

from . import transitions
from .jobs import FinishedJob, Job
from .targets import LoadedTarget, Target, load_targets

EXECUTIONS = WorkList(Execution, queued="queued_at", subjects=(SCORES,))
MAX_CRASHES = 5
CANCELLED = "The batch was cancelled."
# The most content, in characters, that is loaded for one chunk.
MAX_CHUNK_SIZE = 16 * 2**20
# After this many deaths of its worker an execution runs alone, so that the next death is charged to no other.
_ALONE_FROM = 2


def with_due_work(versions: QuerySet[Version], lane: str) -> QuerySet[Version]:
    return versions.filter(
        Exists(Execution.objects.filter(version=OuterRef("pk"), lane=lane, due_at__lte=timezone.now()))
    )


def claim(lease: Lease, version: Version, lane: str, limit: int) -> list[Job]:
    """Lease the executions that are due first."""
    due = Execution.objects.filter(version=version, lane=lane, due_at__lte=timezone.now()).order_by("due_at")
    columns = ("pk", "lease", "attempts", "crashes", "gate_state", "overrides_key", "logs", *Target._fields)
    jobs: list[Job] = []
    abandoned, size = [], 0
    with transaction.atomic():
        rows = list(due.select_for_update(skip_locked=True).values_list(*columns)[:limit])
        overrides = StoredOverrides.objects.by_key(version.evaluator_id, (row[5] for row in rows))
        for pk, expired, attempts, crashes, gate_state, key, logs, *target in rows:
            died = bool(expired)
            job = Job(
                Target(*target),
                pk,
                attempts + died,
                crashes + died,
                gate_state,
                overrides[key],
                logs if attempts else "",
            )
            size += job.target.size
            if jobs and (size > MAX_CHUNK_SIZE or max(job.crashes, jobs[0].crashes) >= _ALONE_FROM):
                break
            jobs.append(job)
            if expired:
                abandoned.append(pk)
        transitions.count_crash(abandoned)
        lease.take([job.pk for job in jobs])
    return jobs


def load_runnable(version: Version, jobs: Sequence[Job]) -> tuple[list[FinishedJob], list[tuple[Job, LoadedTarget]]]:
    """Return the jobs that end without running, and the others with their samples."""
    unwanted = _unwanted(version.evaluator, jobs)
    finished_jobs, to_load, ready = [], [], []
    for job in jobs:
        if skip := unwanted.get(job.pk):
            finished_jobs.append(FinishedJob(job, Result(skip_reason=skip[1]), skip_cause=skip[0]))
        elif failure := _certain_failure(job):
            finished_jobs.append(FinishedJob(job, Result(failure=failure)))
        else:
            to_load.append(job)
    found = load_targets(version.evaluator.project_id, [job.target for job in to_load], [version.program])
    for job, loaded in zip(to_load, found, strict=True):
        if loaded and loaded.revision == job.target.revision:
            ready.append((job, loaded))
        else:
            finished_jobs.append(outdated(job))
    return finished_jobs, ready


def outdated(job: Job) -> FinishedJob:
    reason = "The span was sent again with other content before this ended."
    return FinishedJob(job, Result(skip_reason=reason), skip_cause=SkipCause.OUTDATED)


def is_stopped(evaluator: Evaluator, lane: str) -> bool:
    """Whether the evaluator runs nothing in this lane, unless a batch or a person asks for it."""
    return bool(evaluator.deleted_at) or evaluator.is_blocked or (lane == Lane.LIVE and not evaluator.is_active)


def _certain_failure(job: Job) -> Failure | None:
    if job.crashes >= MAX_CRASHES:
        return Failure(
            ErrorCode.INTERNAL_ERROR, f"Its worker died or failed {job.crashes} times while it had this item."
        )
    return None


def _unwanted(evaluator: Evaluator, jobs: Sequence[Job]) -> dict[int, tuple[SkipCause, str]]:
    """Return the jobs that nobody wants run any more, each with the cause and its wording."""
    ids = [job.pk for job in jobs]
    if evaluator.deleted_at:
        return dict.fromkeys(ids, (SkipCause.STOPPED, "The evaluator was deleted."))
    if evaluator.is_blocked:
        return dict.fromkeys(ids, (SkipCause.BLOCKED, f"The evaluator is blocked: {evaluator.blocked_reason}"))
    lapsed = {WantedBy.BATCHES.value: (SkipCause.CANCELLED, CANCELLED)}
    if not evaluator.is_active:
        lapsed[WantedBy.RULE.value] = (SkipCause.STOPPED, "The evaluator was deactivated before its turn.")
    rows = Execution.objects.filter(among("pk", ids), ~transitions.is_awaited(), wanted_by__in=lapsed)
    return {pk: lapsed[wanted_by] for pk, wanted_by in rows.values_list("pk", "wanted_by")}
