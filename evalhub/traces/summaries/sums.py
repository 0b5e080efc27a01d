"""Each block's sums by the hour, from which the usual metrics and the count of traffic are added up."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from django.db.models import Case, F, Q, QuerySet, Sum, Value, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce

from evalhub.db import among, insert_rows
from evalhub.db.planner import of_project

from ..filters.columns import any_of
from ..filters.derived import LATENCY_MS
from ..models import Observation
from .bitmaps import BLOCK_SIZE, ids_of
from .models import HourSum
from .stale import looked_up, marked_blocks, rows_in

LABELS = (
    *("type", "name", "level", "environment", "model", "trace_name", "release", "version", "prompt_name"),
    "is_root",
)
_NUMBERS: dict[str, Combinable] = {
    "latency": LATENCY_MS,
    **{name: F(name) for name in ("input_tokens", "output_tokens", "total_tokens", "cost")},
}
# With more blocks to read than this, the index of times is the better way to a period's rows.
_MAX_UNSUMMED = 60


def read(project_id: int, ids: range) -> list[dict[str, Any]]:
    rows = looked_up(project_id, Observation.objects.sent().filter(pk__range=(ids.start, ids.stop - 1)))
    alike, count = defaultdict(list), len(LABELS)
    for row in rows.values_list(*LABELS, "start_time", *_NUMBERS.values()):
        alike[row[count].toordinal(), row[count].hour, row[:count]].append(row[count:])
    return [dict(zip(LABELS, labels, strict=True)) | _summed(own) for (*_, labels), own in alike.items()]


def _summed(rows: list[tuple[Any, ...]]) -> dict[str, Any]:
    times, *columns = zip(*rows, strict=True)
    known = {name: [one for one in own if one is not None] for name, own in zip(_NUMBERS, columns, strict=True)}
    return (
        {"first": min(times), "last": max(times), "n": len(rows)}
        | {f"{name}_sum": float(sum(numbers)) for name, numbers in known.items()}
        | {f"{name}_n": len(numbers) for name, numbers in known.items()}
        | {"latencies": array("d", sorted(known["latency"])).tobytes()}
    )


def store(project_id: int, ids: range, rows: list[dict[str, Any]]) -> None:
    HourSum.objects.filter(of_project(project_id), block=ids.start).delete()
    insert_rows(HourSum, rows, shared={"project_id": project_id, "block": ids.start})


def divide(project_id: int, edges: Sequence[datetime]) -> tuple[QuerySet[HourSum], QuerySet[Observation]] | None:
    """The period's sums, none of which reaches across an edge, and its sent observations that those leave out.

    None if the sums leave out too much to be of use.
    """
    if (blocks := marked_blocks(project_id)) is None:
        return None
    sums, edges = HourSum.objects.filter(of_project(project_id)), [edge.astimezone(UTC) for edge in edges]
    cuts = [
        Q(first__gte=hour, first__lt=edge, last__gte=edge)
        for edge in edges
        if (hour := edge - timedelta(minutes=edge.minute, seconds=edge.second, microseconds=edge.microsecond)) != edge
    ]
    if cuts:
        blocks |= {first_id // BLOCK_SIZE for first_id in sums.filter(any_of(cuts)).values_list("block", flat=True)}
    if len(blocks) > _MAX_UNSUMMED:
        return None
    whole = sums.filter(first__gte=edges[0], first__lt=edges[-1])
    # Given the bare column, SQLite would walk the whole period's index instead of the blocks.
    rest = rows_in(project_id, blocks).alias(began=Coalesce("start_time", "end_time"))
    rest = rest.filter(began__gte=edges[0], began__lt=edges[-1], is_stand_in=None)
    return whole.filter(~among("block", (ids_of(block).start for block in blocks))), rest


def count_between(project_id: int, edges: Sequence[datetime]) -> list[int]:
    """How many observations began from each of the edges up to the next."""
    own = Observation.objects.filter(project_id=project_id)
    if (divided := divide(project_id, edges)) is None:
        return [own.filter(start_time__gte=start, start_time__lt=end).count() for start, end in pairwise(edges)]
    counts: Counter[int | None] = Counter()
    unsummed = [(rows, "start_time", Value(1)) for rows in (divided[1], own.stand_ins())]
    for rows, time, size in [(divided[0], "first", F("n")), *unsummed]:
        place = Case(*(When(Q((f"{time}__lt", edge)), then=number) for number, edge in enumerate(edges)))
        counts.update(dict(rows.values_list(place).annotate(total=Sum(size))))
    return [counts[number] for number in range(1, len(edges))]
