"""The worker's step for code: claim a chunk of one version's executions, run it for a moment, and commit."""

import time
from collections import defaultdict
from collections.abc import Sequence

from evaluators.judges import JUDGE
from evaluators.models import Version
from scoring.models import Lane

from .claiming import EXECUTIONS, claim, load_runnable, with_due_work
from .committing import commit
from .evaluation import evaluate
from .jobs import FinishedJob, Job
from .targets import LoadedTarget

_MIN_CHUNK, _FIRST_CHUNK, _MAX_CHUNK = 8, 64, 1000
# How long a chunk runs before its results are committed and other evaluators get their turn.
_SLICE_SECONDS: dict[str, float] = {Lane.LIVE: 0.5, Lane.BATCH: 1.0}

_chunk_sizes: dict[tuple[int, str], int] = {}
# When this process last began a step in each lane.
_last_steps: dict[str, float] = {}


def due_versions(lane: str) -> list[int]:
    return list(with_due_work(Version.objects.exclude(language=JUDGE.value), lane).values_list("pk", flat=True))


def has_run_lately(lane: str, seconds: float) -> bool:
    return lane in _last_steps and time.monotonic() - _last_steps[lane] < seconds


def run_jobs(version: Version, ready: Sequence[tuple[Job, LoadedTarget]], seconds: float) -> list[FinishedJob]:
    """Run jobs that have the same overrides, and return those that ended within the time."""
    program, samples = ready[0][0].overrides.apply(version.program), [loaded.sample for _, loaded in ready]
    results = evaluate(program, version.evaluator.name, samples, seconds=seconds)
    return [FinishedJob(job, result, loaded) for (job, loaded), result in zip(ready, results, strict=False)]


def run_pending(version_id: int, lane: str) -> None:
    _last_steps[lane] = time.monotonic()
    version = Version.objects.select_related("evaluator").get(pk=version_id)
    limit = _chunk_sizes.get((version_id, lane), _FIRST_CHUNK)
    with EXECUTIONS.leasing(version.evaluator.project_id) as lease:
        if not (jobs := claim(lease, version, lane, limit)):
            return
        finished_jobs, ready = load_runnable(version, jobs)
        alike = defaultdict(list)
        for job, loaded in ready:
            alike[job.overrides.key].append((job, loaded))
        for same in alike.values():
            finished_jobs += run_jobs(version, same, _SLICE_SECONDS[lane] / len(alike))
        commit(version, lease, finished_jobs)
    if len(jobs) == limit or len(finished_jobs) < len(jobs):
        _chunk_sizes[version_id, lane] = min(max(2 * len(finished_jobs), _MIN_CHUNK), _MAX_CHUNK)
