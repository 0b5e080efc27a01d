"""The worker's step for a chunk of a batch: load it once, run the quick code on it, and store its executions.

Code has no effects, so it can run before its executions exist, and those are then written once, already finished.
Everything else is stored as pending: judges, what is gated or slow, and all of a chunk whose worker has died.
"""

import threading
import time
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from evalhub.db import SCORES, write_transaction
from evalhub.traces.models import Observation
from evalhub.work.leases import Lease, WorkList, is_holding
from evalhub.work.scheduler import stopping
from evalhub.work.wakeups import Work, wake
from evaluators.models import Version
from scoring.executions.claiming import MAX_CHUNK_SIZE, is_stopped
from scoring.executions.code_worker import has_run_lately, run_jobs
from scoring.executions.jobs import Demand, FinishedJob, Job
from scoring.executions.keys import Key, current_targets
from scoring.executions.queueing import Request, ensure_executions, existing_executions, requests_for, sort_out
from scoring.executions.targets import LoadedTarget, Target, load_targets
from scoring.executions.transitions import Configuration
from scoring.models import Batch, BatchChunk, Execution, Lane

_CHUNKS = WorkList(BatchChunk, subjects=(SCORES,))
_EXECUTIONS_PER_TRANSACTION = 2000
# A live span needs the interpreter, and the write lock four times, on the way to its score. So while spans arrive, a
# worker runs a part of one chunk at a time, takes the lock briefly, and leaves it free for the writers that wait.
_ARRIVED_WITHIN = timedelta(seconds=0.25)
_SCORED_WITHIN_SECONDS = 10
_TARGETS_BESIDE_TRAFFIC = _EXECUTIONS_BESIDE_TRAFFIC = 400
_PAUSE_BESIDE_TRAFFIC_SECONDS = 0.03
# How long one evaluator may run on a chunk. What it has not reached by then is stored as pending.
_SLICE_SECONDS = 1.0

# It is sent with `batch_id` and `targets`, inside the transaction in which a batch takes on what a rule has missed.
caught_up = Signal()

# The versions that have spent a slice on their own work, and would hold up the other evaluators of a chunk.
_slow_versions: set[int] = set()
# Threads take turns to store, so that one's pause is not filled by another.
_storing = threading.Lock()


def due_chunks() -> list[int]:
    if is_holding(_CHUNKS) and _is_traffic_arriving():
        return []
    return list(BatchChunk.objects.filter(due_at__lte=timezone.now()).order_by("pk").values_list("pk", flat=True))


def run_chunk(chunk_id: int) -> None:
    stored = BatchChunk.objects.filter(pk=chunk_id)
    if (chunk := stored.select_related("batch").defer("keys", "batch__observation_ids").first()) is None:
        return
    batch, is_abandoned = chunk.batch, bool(chunk.lease)
    with _CHUNKS.leasing(batch.project_id) as lease:
        if not lease.take_if_due(chunk_id) or not (keys := stored.values_list("keys", flat=True).first()):
            return
        assigned = batch.stored_assignments.select_related("evaluator", "version__evaluator")
        requests = requests_for((one.version, one.assignment) for one in assigned)
        # What a blocked evaluator missed is live traffic, and counts for its rule.
        is_live = batch.missed_by_id is not None
        demand = Demand(Execution.Trigger.BATCH, is_live, batch.pk, rerun=batch.rerun, asked_at=timezone.now())
        count = len(keys)
        if not is_abandoned and (quick := [one for one in requests if _is_quick(one)]):
            count, targets = _fitting(
                batch.project_id, keys[:_TARGETS_BESIDE_TRAFFIC] if _is_traffic_arriving() else keys
            )
            evaluated = _evaluate(batch, quick, targets)
            requests = [one._replace(finished=evaluated.get(one.configuration.version, {})) for one in requests]
        done = 0
        while done < count:
            with _storing:
                has_traffic = _is_traffic_arriving()
                size = _EXECUTIONS_BESIDE_TRAFFIC if has_traffic else _EXECUTIONS_PER_TRANSACTION
                start, done = done, min(done + max(size // len(requests), 1), count)
                if not _store(demand, lease, chunk_id, requests, keys[start:done], keys[done:]):
                    return
                time.sleep(_PAUSE_BESIDE_TRAFFIC_SECONDS if _is_traffic_arriving() else 0)


def _is_traffic_arriving() -> bool:
    if has_run_lately(Lane.LIVE, _SCORED_WITHIN_SECONDS):
        return True
    latest = Observation.objects.order_by("-pk").values_list("received_at", flat=True).first()
    return latest is not None and timezone.now() - latest < _ARRIVED_WITHIN


def _is_quick(request: Request) -> bool:
    version = request.configuration.version
    can_run = not request.conditions and not is_stopped(version.evaluator, Lane.BATCH)
    return can_run and not version.is_judge and version.pk not in _slow_versions


def _fitting(project_id: int, keys: Sequence[Key]) -> tuple[int, list[Target]]:
    """Return how many of the first keys fit in memory together, and their targets."""
    targets: list[Target] = []
    size = 0
    for key, target in current_targets(project_id, keys).items():
        size += target.size
        if targets and size > MAX_CHUNK_SIZE:
            return keys.index(key), targets
        targets.append(target)
    return len(keys), targets


def _evaluate(batch: Batch, requests: list[Request], targets: list[Target]) -> dict[Version, dict[Target, FinishedJob]]:
    """Run each request's evaluator on the targets where it has no execution yet."""
    requests = [request._replace(targets=targets) for request in requests]
    existing = existing_executions(requests)
    missing = [sort_out(request, existing)[0] for request in requests]
    needed = list(dict.fromkeys(target for of_one in missing for target in of_one))
    configurations = [request.configuration for request in requests]
    found = load_targets(batch.project_id, needed, [one.version.program for one in configurations])
    ready = {
        one: loaded for one, loaded in zip(needed, found, strict=True) if loaded and loaded.revision == one.revision
    }
    return {
        configuration.version: _run(configuration, {target: ready[target] for target in of_one if target in ready})
        for configuration, of_one in zip(configurations, missing, strict=True)
    }


def _run(configuration: Configuration, ready: dict[Target, LoadedTarget]) -> dict[Target, FinishedJob]:
    if not ready or stopping.is_set():
        return {}
    version, overrides = configuration
    jobs = [(Job(target, overrides=overrides), loaded) for target, loaded in ready.items()]
    ended = run_jobs(version, jobs, _SLICE_SECONDS)
    if len(ended) < len(ready) and sum(one.result.latency_ms or 0 for one in ended) > _SLICE_SECONDS * 1000 / 2:
        _slow_versions.add(version.pk)
    return {one.job.target: one for one in ended}


def _store(
    demand: Demand, lease: Lease, chunk_id: int, requests: list[Request], keys: Sequence[Key], rest: Sequence[Key]
) -> bool:
    """Move some targets from the chunk to their executions. Return False if the chunk was cancelled or taken over."""
    with write_transaction(lease.project_id, SCORES):
        held = lease.held([chunk_id])
        if not (held.update(keys=rest) if rest else held.delete()[0]):
            lease.ids.clear()
            return False
        # A target that has changed since it was evaluated finds no result, and is stored as pending.
        targets = list(current_targets(lease.project_id, keys).values())
        ensured = ensure_executions([request._replace(targets=targets) for request in requests], demand)
        if demand.is_live:
            caught_up.send(Batch, batch_id=demand.batch_id, targets=targets)
        Batch.objects.filter(pk=demand.batch_id or 0).update(reused=F("reused") + ensured.reused, is_stale=True)
        if not rest:
            wake(Work.QUEUE_BATCHES)
    if not rest:
        lease.ids.clear()
    return True
