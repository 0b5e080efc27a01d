"""The sums of a project's scores in buckets of time: from roll-ups where those hold, and else from the scores."""

from array import array
from base64 import b64decode
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from django.db.models import Case, IntegerField, Q, QuerySet, Sum, Value, When
from django.db.models.expressions import RawSQL

from scoring.models import Score
from scoring.scores.models import is_of_production

from ..models import NUMBERS, Rollup, StaleSlot
from .cells import Cell, Kind, Tally, cells_of
from .slots import HOUR, around, slot_from, slot_of, start_of, stretches

# Each stretch without roll-ups is a query, so the closest ones are joined where there are more.
_MAX_STRETCHES = 40


class Sums:
    """Bucket n runs from edge n up to the next. The methods' conditions are on the fields of `Kind`."""

    def __init__(self, project_id: int, edges: Sequence[datetime], with_trials: bool) -> None:
        self._edges, self._slots = edges, [slot_from(edge) for edge in edges]
        self._counted = Q(project_id=project_id) & (Q() if with_trials else is_of_production(project_id))
        whole = range(around(slot_of(edges[0]), HOUR).start, around(slot_of(edges[-1]), HOUR).stop)
        cuts = list(edges)
        later = {"timestamp__gte": edges[-1], "timestamp__lt": start_of(whole.stop)}
        if not Score.objects.filter(project_id=project_id, **later).exists():
            # Nothing is dated after the end, so the roll-ups of the last hour hold no more than is asked for.
            cuts.pop()
        marks = StaleSlot.objects.filter(project_id=project_id, slot__gte=whole.start, slot__lt=whole.stop)
        stale = set(marks.values_list("slot", flat=True).distinct())
        hours = {around(slot, HOUR) for slot in stale}
        hours |= {hour for cut in cuts if start_of((hour := around(slot_of(cut), HOUR)).start) != cut}
        stale |= {slot_of(cut) for cut in cuts if slot_of(cut) != slot_from(cut)}
        fine = Rollup.objects.filter(project_id=project_id).fine_hours(slot for hour in hours for slot in hour)
        self._gaps = _fewer(stretches([*stale, *(slot for hour in hours - fine for slot in hour)]))

    def cells(self, dimension: str = "", first: int = 0, **conditions: object) -> Iterator[Cell]:
        """The cells of the buckets from `first` on. Several may be alike."""
        ends = " ".join(f"WHEN slot < {slot:d} THEN {bucket}" for bucket, slot in enumerate(self._slots[1:]))
        place = RawSQL(f"CASE {ends} END", [], output_field=IntegerField())
        groups = self._rollups(first, conditions, dimension).annotate(place=place)
        sums = [Sum(field) for field in ("n", "total", "squares", "unsquared")]
        for bucket, value, *row in groups.values_list("place", "value", *Kind._fields).annotate(*sums):
            yield Cell(bucket, Kind(*row[: -len(sums)]), dimension, value, Tally(*row[-len(sums) :]))
        for scores, start, end in self._scores(first, conditions):
            buckets = range(bisect_right(self._edges, start) - 1, bisect_left(self._edges, end))
            cases = [When(timestamp__lt=self._edges[bucket + 1], then=bucket) for bucket in buckets]
            yield from cells_of(scores, Case(*cases, default=Value(buckets[-1])), [dimension])

    def numbers(self, first: int, **conditions: object) -> list[Sequence[float]]:
        """All the numbers of the buckets from `first` on, in sorted runs."""
        stored = self._rollups(first, conditions, NUMBERS).values_list("numbers", flat=True)
        runs: list[Sequence[float]] = [array("d", b64decode(text)) for text in stored]
        for scores, *_ in self._scores(first, conditions):
            runs.append(sorted(number or 0.0 for number in scores.values_list("number", flat=True)))
        return [run for run in runs if run]

    def _rollups(self, first: int, conditions: dict[str, object], dimension: str) -> QuerySet[Rollup]:
        period = {"slot__gte": self._slots[first], "slot__lt": self._slots[-1]}
        outside = [~Q(slot__range=(gap.start, gap.stop - 1)) for gap in self._gaps]
        return Rollup.objects.filter(self._counted, *outside, dimension=dimension, **period, **conditions)

    def _scores(
        self, first: int, conditions: dict[str, object]
    ) -> Iterator[tuple[QuerySet[Score], datetime, datetime]]:
        scores = Score.objects.current().filter(self._counted, **conditions)
        for gap in self._gaps:
            start, end = max(start_of(gap.start), self._edges[first]), min(start_of(gap.stop), self._edges[-1])
            if start < end:
                yield scores.filter(timestamp__gte=start, timestamp__lt=end), start, end


def _fewer(gaps: list[range]) -> list[range]:
    if len(gaps) <= _MAX_STRETCHES:
        return gaps
    between = sorted((range(one.stop, other.start) for one, other in pairwise(gaps)), key=len)[1 - _MAX_STRETCHES :]
    ends = sorted([gaps[0].start, gaps[-1].stop, *(end for kept in between for end in (kept.start, kept.stop))])
    return [range(start, stop) for start, stop in zip(ends[::2], ends[1::2], strict=True)]
