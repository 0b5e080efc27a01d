"""The worker's step: claim a chunk of one version's executions, run it for a moment, and commit."""

from django.db.models import Exists, OuterRef
from django.utils import timezone

from evalhub.wakeups import Work, wake
from evaluators.models import Evaluator, Version
from evaluators.results import Result
from evaluators.sandbox import ErrorCode, Failure
from evaluators.sandbox.program import MAX_PAYLOAD_BYTES

from . import leases
from .committing import CONTENT_CHANGED, Ending, commit
from .evaluation import evaluate
from .leases import Job
from .models import Batch, BatchItem, Execution, Lane
from .targets import load_targets

MAX_ATTEMPTS = 5

_MIN_CHUNK, _FIRST_CHUNK, _MAX_CHUNK = 8, 64, 500
# How long a chunk runs before its results are committed and other evaluators get their turn.
_SLICE_SECONDS: dict[str, float] = {Lane.LIVE: 0.5, Lane.BATCH: 1.0}
# Stored text takes at most three times as much room as the values in it, so this much cannot fit and is not loaded.
_HOPELESS_SIZE = 4 * MAX_PAYLOAD_BYTES

_chunk_sizes: dict[tuple[int, str], int] = {}


def due_versions(lane: str) -> list[int]:
    due = Execution.objects.filter(version=OuterRef("pk"), lane=lane, due_at__lte=timezone.now())
    return list(Version.objects.filter(Exists(due)).values_list("pk", flat=True))


def run_chunk(version_id: int, lane: str) -> None:
    version = Version.objects.select_related("evaluator").get(pk=version_id)
    limit = _chunk_sizes.get((version_id, lane), _FIRST_CHUNK)
    with leases.claim(version, lane, limit) as lease:
        if not lease.jobs:
            return
        endings = _run(version, lane, lease.jobs)
        commit(version, lease, endings)
    if len(lease.jobs) == limit or len(endings) < len(lease.jobs):
        _chunk_sizes[version_id, lane] = min(max(2 * len(endings), _MIN_CHUNK), _MAX_CHUNK)
    if lane == Lane.BATCH:
        wake(Work.QUEUE_BATCHES)


def _run(version: Version, lane: str, jobs: list[Job]) -> list[Ending]:
    """End as many of the jobs as the time slice allows."""
    program = version.program
    unwanted = _unwanted(version.evaluator, lane, jobs)
    endings, to_load = [], []
    for job in jobs:
        if reason := unwanted.get(job.pk):
            endings.append(Ending(job, Result(skip_reason=reason)))
        elif failure := _hopeless(job):
            endings.append(Ending(job, Result(failure=failure)))
        else:
            to_load.append(job)
    ready = []
    targets = [job.target for job in to_load]
    for job, loaded in zip(to_load, load_targets(version.evaluator.project_id, targets, program.form), strict=True):
        if loaded and loaded.revision == job.target.revision:
            ready.append((job, loaded))
        else:
            endings.append(Ending(job, Result(skip_reason=CONTENT_CHANGED)))
    samples = [loaded.sample for _, loaded in ready]
    results = evaluate(program, version.evaluator.name, samples, seconds=_SLICE_SECONDS[lane])
    return endings + [Ending(job, result, loaded) for (job, loaded), result in zip(ready, results, strict=False)]


def _hopeless(job: Job) -> Failure | None:
    if job.attempts >= MAX_ATTEMPTS:
        return Failure(
            ErrorCode.INTERNAL_ERROR, f"Its worker died or failed {job.attempts} times while it had this item."
        )
    if job.target.size > _HOPELESS_SIZE:
        return Failure(ErrorCode.PAYLOAD_TOO_LARGE, f"The context is larger than {MAX_PAYLOAD_BYTES / 2**20:g} MiB.")
    return None


def _unwanted(evaluator: Evaluator, lane: str, jobs: list[Job]) -> dict[int, str]:
    """The jobs that nobody wants run any more, each with the reason."""
    if evaluator.deleted_at:
        return {job.pk: "The evaluator was deleted." for job in jobs}
    if evaluator.state == Evaluator.State.BLOCKED:
        return {job.pk: f"The evaluator is blocked: {evaluator.blocked_reason}" for job in jobs}
    if lane == Lane.LIVE and evaluator.is_active:
        return {}
    doubtful = {job.pk for job in jobs if job.trigger != Execution.Trigger.RETRY}
    items = BatchItem.objects.filter(execution_id__in=doubtful, batch__status=Batch.Status.RUNNING)
    reason = "The evaluator was deactivated before its turn." if lane == Lane.LIVE else "The batch was cancelled."
    return dict.fromkeys(doubtful - set(items.values_list("execution_id", flat=True)), reason)
