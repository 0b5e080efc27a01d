"""Fills the index behind ingestion, newest observations first."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Exists, Max, OuterRef
from django.utils import timezone

from evalhub.db import among, insert_missing_rows, insert_rows, write_transaction
from evalhub.db.flushing import unflushed
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evalhub.work.scheduler import stopping

from . import grams
from .models import Backlog, Change, Occurrence, Passage
from .pacing import choose_pace
from .passages import read_passages

# The name under which writers of a project's index take turns. On PostgreSQL, ingestion does not wait for them.
_INDEX = "search"
# The scheduler's key for the backlog. The others are projects' ids.
_BACKLOG = 0
_BACKLOG_STEP = 5000
# What a step reads at most, in characters for each observation that its pace allows.
_SIZE_PER_OBSERVATION = 8000
# An occurrence takes as long to write as this many characters.
_OCCURRENCE_SIZE = 15
# Between two transactions, so that SQLite's other writers get their turn.
_PAUSE_SECONDS = 0.01
_LONGEST_REST_SECONDS = 3
_FLOOD_SPANS, _FLOOD_SECONDS, _FLOOD_SAMPLE = 2000, 2, 20


def due_keys() -> list[int]:
    changed = Project.objects.filter(Exists(Change.objects.filter(project=OuterRef("pk"))), is_deleted=False)
    return list(changed.values_list("pk", flat=True)) or [_BACKLOG] * Backlog.objects.exists()


def index_some(key: int) -> None:
    if key == _BACKLOG:
        _take_from_backlog()
        return
    started, pace = time.monotonic(), choose_pace(is_flooded=_is_flooded())
    changes = Change.objects.filter(project=key)
    ids = set(changes.order_by("-observation_id").values_list("observation_id", flat=True)[: pace.observations])
    if ids:
        fitting = ids.difference(beyond_size(ids, pace.observations * _SIZE_PER_OBSERVATION))
        _index(key, fitting or {max(ids)}, pace.transaction_size)
    stopping.wait(min(pace.rest * (time.monotonic() - started), _LONGEST_REST_SECONDS))


def _is_flooded() -> bool:
    """Whether so many spans have just arrived that the index should fall behind rather than slow them down."""
    recent = timezone.now() - timedelta(seconds=_FLOOD_SECONDS)
    # Ids have gaps. An old span that was sent again looks new, so one row alone does not decide.
    earlier = Observation.objects.order_by("-pk").values_list("received_at", flat=True)[_FLOOD_SPANS:]
    return sum(received_at > recent for received_at in earlier[:_FLOOD_SAMPLE]) > _FLOOD_SAMPLE / 2


def beyond_size(ids: Iterable[int], size: int) -> Iterator[int]:
    """Yield the observations for which this many characters leave no room, when the newest are taken first."""
    for pk, own in Observation.objects.filter(among("pk", ids)).order_by("-pk").values_list("pk", "size"):
        if own > size:
            yield pk
        else:
            size -= own


def withdraw(project: Project, trace_ids: set[str], **_: object) -> None:
    """These traces are being deleted. Without their changes, a worker that has read them already stores nothing."""
    with write_transaction(project.pk, _INDEX):
        ids = project.observations.filter(trace_id__in=trace_ids).values("pk")
        Change.objects.filter(project=project, observation_id__in=ids).delete()


def newest_id() -> int:
    return Observation.objects.aggregate(last=Max("pk", default=0))["last"]


@transaction.atomic
def _take_from_backlog() -> None:
    for backlog in Backlog.objects.select_for_update():
        older = Observation.objects.filter(pk__lte=backlog.last_id).order_by("-pk")
        if rows := list(older.values_list("project", "pk")[:_BACKLOG_STEP]):
            insert_rows(Change, [{"project_id": project_id, "observation_id": pk} for project_id, pk in rows])
            backlog.last_id = rows[-1][1] - 1
            backlog.save()
        if len(rows) < _BACKLOG_STEP:
            backlog.delete()


def _index(project_id: int, ids: set[int], transaction_size: int) -> None:
    """The changes are read before the texts and deleted last, so one that comes meanwhile stays for the next step."""
    changes = Change.objects.filter(among("observation_id", ids), project=project_id)
    is_seen = among("pk", changes.values_list("pk", flat=True))
    seen = changes.filter(is_seen).values_list("observation_id", flat=True)
    passages = read_passages(ids)
    digests = {text: _digest(text) for text in set().union(*passages.values())}
    known = _stored(project_id, digests.values())
    # The occurrences of a changed observation that are still right.
    kept: dict[int, set[int]] = {pk: set() for pk in ids}
    new = {text for text, digest in digests.items() if digest not in known}
    for part, first_seen in _parts(passages, new, transaction_size):
        prepared = grams.prepare(project_id, first_seen)
        # What a power cut undoes is done again, since the changes are deleted after it.
        with unflushed(), write_transaction(project_id, _INDEX):
            waiting = set(seen.all())
            wanted = [(pk, text) for pk, text in part if pk in waiting]
            stored = _store(project_id, {digests[text]: text for _, text in wanted}, prepared)
            pairs = {(pk, stored[digests[text]]) for pk, text in wanted}
            rows = [{"observation_id": pk, "passage_id": passage} for pk, passage in sorted(pairs)]
            insert_missing_rows(Occurrence, rows)
        for pk, passage in pairs:
            kept[pk].add(passage)
    counts = Occurrence.objects.values_list("observation_id").annotate(count=Count("passage_id"))
    with unflushed(), write_transaction(project_id, _INDEX):
        # Another worker may be storing the text of a later change, which must stay.
        settled = set(seen.all()).difference(changes.exclude(is_seen).values_list("observation_id", flat=True))
        for pk, count in counts.filter(among("observation", settled)):
            if count > len(kept[pk]):
                Occurrence.objects.filter(observation=pk).exclude(among("passage_id", kept[pk])).delete()
        Change.objects.filter(is_seen).delete()


def _parts(
    passages: dict[int, set[str]], new: set[str], most: int
) -> Iterator[tuple[list[tuple[int, str]], list[str]]]:
    """Yield as much as one short transaction can write: observations' ids with their passages, and the new passages."""
    part: list[tuple[int, str]] = []
    first_seen: list[str] = []
    size = 0
    for pk, texts in passages.items():
        for text in texts:
            if size > most:
                yield part, first_seen
                part, first_seen, size = [], [], 0
                time.sleep(_PAUSE_SECONDS)
            part.append((pk, text))
            size += _OCCURRENCE_SIZE
            if text in new:
                new.remove(text)
                first_seen.append(text)
                size += len(text)
    yield part, first_seen


def _store(project_id: int, texts: dict[int, str], prepared: dict[str, str]) -> dict[int, int]:
    """Add the passages that are missing, and return the id for each digest."""
    stored = _stored(project_id, texts)
    new = {digest: text for digest, text in texts.items() if digest not in stored}
    rows = [{"digest": digest, "text": text} for digest, text in new.items()]
    added = dict(zip(new, insert_rows(Passage, rows, shared={"project_id": project_id}), strict=True))
    prepared |= grams.prepare(project_id, [text for text in new.values() if text not in prepared])
    grams.add({added[digest]: prepared[text] for digest, text in new.items()})
    return stored | added


def _stored(project_id: int, digests: Iterable[int]) -> dict[int, int]:
    return dict(Passage.objects.filter(among("digest", digests), project=project_id).values_list("digest", "pk"))


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big", signed=True)
