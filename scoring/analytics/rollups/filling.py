"""A worker makes the roll-ups of marked slots anew. It reads outside any transaction, so no writer waits for it."""

import time
from array import array
from base64 import b64encode
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Max, QuerySet
from django.utils import timezone

from evalhub.db import OBSERVATIONS, among, insert_rows, write_transaction
from evaluators.contract.values import DataType
from scoring.models import Score
from scoring.scores.dimensions import DIMENSIONS
from scoring.scores.models import ScoreQuerySet

from ..models import NUMBERS, Rollup, StaleSlot
from .cells import Kind, Tally, cells_of
from .slots import DAY, HOUR, SlotOf, around, start_of, stretches

# An hour with more scores than this gets a roll-up for each slot, so that a change in it leaves little to read.
DENSE = 3000
# A step covers a day, or an hour of a day that has more scores than this.
_PER_STEP = 20_000
_LOCK = "rollups"
# More new scores a second than this are a large batch or an import, which roll-ups should not slow down.
_POURING = 2000
# After a step during which the project's scores changed again, the worker rests this many times as long.
_REST_FACTOR, _MAX_REST_SECONDS = 20, 10
_resting: dict[int, float] = {}


class _Pace:
    """How fast scores are being added, going by the newest id."""

    seen_at, newest, per_second = 0.0, 0, 0.0

    def is_pouring(self) -> bool:
        if (now := time.monotonic()) - self.seen_at >= 1:
            newest = Score.objects.aggregate(pk=Max("pk", default=0))["pk"]
            self.per_second = (newest - self.newest) / (now - self.seen_at) if self.seen_at else 0
            self.seen_at, self.newest = now, newest
        return self.per_second > _POURING


_pace = _Pace()


def due_projects() -> list[int]:
    if _pace.is_pouring():
        return []
    marked = StaleSlot.objects.exclude(project__in=_claimed().values("project")).values_list("project", flat=True)
    return [pk for pk in marked.distinct() if _resting.get(pk, 0) <= time.monotonic()]


def roll_up(project_id: int) -> None:
    """Do the day or the hour of the project's oldest mark."""
    started, token, marks = time.monotonic(), timezone.now(), StaleSlot.objects.filter(project_id=project_id)
    if (oldest := marks.order_by("pk").values_list("slot", flat=True).first()) is None:
        return
    window = around(oldest, HOUR if _has_more(project_id, around(oldest, DAY), _PER_STEP) else DAY)
    in_window = {"slot__gte": window.start, "slot__lt": window.stop}
    # A span that was being stored while a score arrived has marked nothing. Its lock waits for it to be there.
    with write_transaction(project_id, OBSERVATIONS, _LOCK):
        if _claimed().filter(project_id=project_id).exists():
            return
        marks.filter(claimed_at__isnull=False).update(claimed_at=None)
        marks.filter(**in_window).update(claimed_at=token)
    mine, stored = marks.filter(claimed_at=token), Rollup.objects.filter(project_id=project_id)
    stale = set(mine.values_list("slot", flat=True))
    was_fine = stored.fine_hours(window)
    hours = {around(slot, HOUR) for slot in stale}
    fine = was_fine | {hour for hour in hours - was_fine if _has_more(project_id, hour, DENSE)}
    slots = [slot for hour in hours for slot in hour if slot in stale or hour not in was_fine]
    rows = _rollups(project_id, slots, fine)
    with write_transaction(project_id, _LOCK):
        # The claim is gone if it took so long that another worker has taken over.
        if mine.delete()[0]:
            stored.filter(among("slot", slots)).delete()
            insert_rows(Rollup, rows, shared={"project_id": project_id})
    if marks.filter(**in_window).exists():
        _resting[project_id] = time.monotonic() + min((time.monotonic() - started) * _REST_FACTOR, _MAX_REST_SECONDS)


def _claimed() -> QuerySet[StaleSlot]:
    return StaleSlot.objects.filter(claimed_at__gt=timezone.now() - timedelta(seconds=settings.LEASE_SECONDS))


def _scores_in(project_id: int, slots: range) -> ScoreQuerySet:
    period = {"timestamp__gte": start_of(slots.start), "timestamp__lt": start_of(slots.stop)}
    return Score.objects.filter(project_id=project_id, **period)


def _has_more(project_id: int, slots: range, than: int) -> bool:
    return bool(_scores_in(project_id, slots).values("timestamp")[than : than + 1])


def _rollups(project_id: int, slots: list[int], fine: set[range]) -> list[dict[str, Any]]:
    tallies: dict[tuple[int, Kind, str, str], Tally] = defaultdict(Tally)
    numbers: dict[tuple[object, ...], list[float]] = defaultdict(list)
    homes = {slot: slot if around(slot, HOUR) in fine else around(slot, HOUR).start for slot in slots}
    for stretch in stretches(slots):
        scores = _scores_in(project_id, stretch).current()
        for slot, kind, dimension, value, tally in cells_of(scores, SlotOf("timestamp"), ["", *DIMENSIONS]):
            tallies[homes[slot], kind, dimension, value] += tally
        numeric = scores.filter(data_type=DataType.NUMERIC.value)
        for number, slot, *alike in numeric.values_list("number", SlotOf("timestamp"), *Kind._fields).iterator():
            numbers[homes[slot], *alike].append(number)
    tallies |= {(slot, kind, NUMBERS, ""): Tally() for slot, kind, *_ in tallies if (slot, *kind) in numbers}
    # Rows that are read together are stored together.
    keys = sorted(tallies, key=lambda key: (key[2], key[1].name, key[0]))
    return [
        {"slot": slot, "is_fine": around(slot, HOUR) in fine, "dimension": dimension, "value": value}
        | kind._asdict()
        | vars(tallies[slot, kind, dimension, value])
        | {"numbers": b64encode(array("d", sorted(numbers[slot, *kind]) if dimension == NUMBERS else [])).decode()}
        for slot, kind, dimension, value in keys
    ]
