"""The worker's step that moves a batch on: cut its next chunk, count its executions, or end it."""

import time
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from evalhub.db import SCORES, write_transaction
from evalhub.db.keyset import Keyset, Position
from evalhub.traces.sampling import sampling_point
from evalhub.work.wakeups import Work, wake
from scoring.executions.keys import Key
from scoring.executions.targets import GROUP_FIELDS, group_name
from scoring.models import Batch, Execution, Lane, TargetKind

from .counting import COUNTED_AT_ONCE, Counts, count_executions
from .selection import matching_observations
from .services import withdraw_some

_MAX_TARGETS_PER_CHUNK = 2000
_MAX_EXECUTIONS_PER_CHUNK = 10_000
# However large a batch is, only this many of its chunks exist at a time.
_MAX_CHUNKS = 4
# How many executions of one version may be pending before it counts as having work enough.
_WINDOW = 2000
# Counting takes at most this share of the time.
_COUNTING_SHARE = 0.02
_MIN_RECOUNT_SECONDS = 0.5
# Summing up its results takes about this many times as long as counting a batch.
_SUMMING_FACTOR = 5


def due_batches() -> list[int]:
    batches = Batch.objects.filter(Q(finished_at=None) | Q(is_stale=True)).defer("observation_ids")
    return [
        batch.pk
        for batch in batches
        if _is_to_count(batch)
        or _has_room(batch)
        or _is_to_withdraw(batch)
        or (not batch.finished_at and _is_over(batch))
    ]


def advance_batch(batch_id: int) -> None:
    batch = Batch.objects.get(pk=batch_id)
    if _has_room(batch):
        _cut_chunk(batch)
        return
    if batch.status == Batch.Status.CANCELLED and not batch.finished_at and withdraw_some(batch):
        return
    if _is_to_count(batch) or _is_over(batch):
        _recount(batch)


def _is_to_count(batch: Batch) -> bool:
    return batch.is_stale and batch.recount_at <= timezone.now()


def _is_to_withdraw(batch: Batch) -> bool:
    return batch.status == Batch.Status.CANCELLED and not batch.finished_at and batch.awaited.filter(lease="").exists()


def _is_over(batch: Batch) -> bool:
    return batch.is_queued and not batch.chunks.exists() and not batch.awaited.exists()


def _has_room(batch: Batch) -> bool:
    """Whether any of its evaluators is running out of work. A slow one does not hold the others back."""
    # The batch knows that it has met a trace or session only once that chunk is stored.
    if batch.is_queued or batch.chunks.count() >= (_MAX_CHUNKS if batch.target == TargetKind.OBSERVATION else 1):
        return False
    pending = Execution.objects.filter(lane=Lane.BATCH, due_at__isnull=False).values("pk")
    versions = batch.stored_assignments.values_list("version_id", flat=True)
    return any(not pending.filter(version_id=pk)[_WINDOW:].exists() for pk in versions)


def _cut_chunk(batch: Batch) -> None:
    size = min(_MAX_EXECUTIONS_PER_CHUNK // batch.stored_assignments.count(), _MAX_TARGETS_PER_CHUNK)
    position = Position(batch.cursor_time, batch.cursor_id or 0) if batch.cursor_time else None
    rows = Keyset("-start_time").after(matching_observations(batch), position)
    if field := GROUP_FIELDS.get(batch.target):
        page = dict(rows.values_list("pk", field)[:size])
        ids, keys = list(page), _new_groups(batch, list(page.values()))
    else:
        ids = list(rows.filter(sampling_point__lt=batch.sampling).values_list("pk", flat=True)[:size])
        keys = list(ids)
    if batch.limit:
        keys = keys[: batch.limit - batch.queued_targets]
    queued = batch.queued_targets + len(keys)
    progress: dict[str, object] = {"queued_targets": queued, "is_queued": len(ids) < size or queued == batch.limit}
    with write_transaction(batch.project_id, SCORES):
        if ids:
            # If the last one has just been deleted, the next step cuts again.
            if not (last := batch.project.observations.filter(pk=ids[-1]).values_list("start_time", "pk").first()):
                return
            progress["cursor_time"], progress["cursor_id"] = last
        # Another worker may have taken this step, or a person may have cancelled.
        if Batch.objects.filter(pk=batch.pk, is_queued=False, cursor_id=batch.cursor_id).update(**progress) and keys:
            batch.chunks.create(keys=keys)
            wake(Work.CHUNK)


def _new_groups(batch: Batch, identifiers: list[str]) -> list[Key]:
    """The sampled traces or sessions that the batch has not met in an earlier chunk, in the order given."""
    names = dict.fromkeys(group_name(batch.target, key) for key in identifiers if sampling_point(key) < batch.sampling)
    met = set(Execution.objects.of_groups(list(names)).of_batch(batch.pk).values_list("group", flat=True))
    return [name for name in names if name not in met]


def _recount(batch: Batch) -> None:
    stored = Batch.objects.filter(pk=batch.pk)
    # Whatever changes from here on marks the batch again.
    with write_transaction(batch.project_id, SCORES):
        stored.update(is_stale=False)
        batch = stored.get()
        is_ending = not batch.finished_at and _is_over(batch)
    started = time.monotonic()
    counts = count_executions(batch)
    pause = max((time.monotonic() - started) / _COUNTING_SHARE, _MIN_RECOUNT_SECONDS)
    with write_transaction(batch.project_id, SCORES):
        # After a cancellation or a retry in the meantime, another step follows.
        same = stored.filter(status=batch.status, is_queued=batch.is_queued)
        same.update(**counts.columns(), recount_at=timezone.now() + timedelta(seconds=pause))
        if is_ending and not counts.pending and _is_over(batch):
            same.update(finished_at=timezone.now(), status=_final_status(batch, counts))
        if counts.total > COUNTED_AT_ONCE or batch.results:
            due = timezone.now() + timedelta(seconds=0 if is_ending or batch.finished_at else pause * _SUMMING_FACTOR)
            stored.exclude(sum_up_at__lte=due).update(sum_up_at=due)
            wake(Work.SUM_UP)


def _final_status(batch: Batch, counts: Counts) -> str:
    """A cancelled batch whose errors were retried is complete only if the cancellation left nothing out."""
    is_cut_short = batch.status == Batch.Status.CANCELLED or (
        batch.was_cancelled and (counts.left_out or counts.cancelled)
    )
    return Batch.Status.CANCELLED if is_cut_short else Batch.Status.COMPLETED
