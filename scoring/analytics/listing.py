"""Lists of scores that ask the roll-ups at which times there are matches, and how many, and read only those times."""

from collections import Counter
from datetime import UTC, datetime
from functools import cached_property

from django.db.models import Count, Q, QuerySet, Sum

from evalhub.db import among
from scoring.models import Score
from scoring.scores.models import IS_CORRECTION

from .models import Rollup
from .rollups.cells import Kind
from .rollups.reading import Sums
from .rollups.slots import HOUR, SlotOf, around, start_of

EVER, NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
# Up to this many matches are fetched from their times. More are dense enough to be found by reading on.
_FEW = 500
_ENVIRONMENT, _START, _END = "environment__in", "timestamp__gte", "timestamp__lt"
Lookups = dict[str, object]


class Coverage(Sums):
    """The roll-ups that hold for a period, and the stretches of it that only the scores themselves tell of."""

    def __init__(self, project_id: int, start: datetime | None, end: datetime | None) -> None:
        super().__init__(project_id, [start or EVER, end or NEVER], with_trials=True)
        self.gaps = self._gaps

    def rollups(self, dimension: str) -> QuerySet[Rollup]:
        return self._rollups(0, {}, dimension)


def during(slots: range) -> Q:
    return Q(timestamp__gte=start_of(slots.start), timestamp__lt=start_of(slots.stop))


def is_summed(lookup: str) -> bool:
    return lookup in (_ENVIRONMENT, _START, _END) or lookup.partition("__")[0] in Kind._fields


class Listing:
    """The newest first. Like a QuerySet it can be counted and sliced, so paginators take it."""

    def __init__(self, project_id: int, rows: QuerySet[Score], lookups: Lookups, without: Q | None = None) -> None:
        """The rows are listed scores. They meet the lookups, of which `is_summed` holds, and to be counted no others.

        Those that `without` names, which an index must find, are left out.
        """
        self._all, self._lookups, self._without = rows, lookups, without
        self._rows = (rows.exclude(without) if without else rows).order_by("-timestamp", "-pk")
        start, end = (moment if isinstance(moment := lookups.get(key), datetime) else None for key in (_START, _END))
        self._coverage = Coverage(project_id, start, end)

    def narrowed(self) -> QuerySet[Score]:
        """The same rows, in a query that does not read a million others to find a rare one, or none."""
        stretches = sorted([*self._summed, *self._coverage.gaps], key=lambda slots: -slots.start)
        if self._summed.total() <= _FEW:
            ids: list[int] = []
            for slots in _joined(stretches):
                ids += self._rows.filter(during(slots)).values_list("pk", flat=True)[: _FEW + 1]
                if len(ids) > _FEW:
                    break
            else:
                return self._all.filter(among("pk", ids))
        return self._all.filter(during(range(stretches[-1].start, stretches[0].stop)))

    def count(self) -> int:
        return sum(self._sizes.values())

    def __getitem__(self, part: slice) -> list[Score]:
        passed, skipped, wanted = 0, 0, []
        for slots, size in self._sizes.items():
            if passed + size <= part.start:
                skipped += size
            elif passed < part.stop:
                wanted.append(slots)
            passed += size
        ids, offset = list[int](), part.start - skipped
        for slots in _joined(wanted):
            stop = offset + part.stop - part.start - len(ids)
            ids += self._rows.filter(during(slots)).values_list("pk", flat=True)[offset:stop]
            offset = 0
        return list(Score.objects.filter(among("pk", ids)).order_by("-timestamp", "-pk"))

    @cached_property
    def _sizes(self) -> dict[range, int]:
        """Of each stretch of time that has matches, the latest first."""
        sizes = self._summed + Counter({gap: self._rows.filter(during(gap)).count() for gap in self._coverage.gaps})
        return {slots: sizes[slots] for slots in sorted(sizes, key=lambda slots: -slots.start)}

    @cached_property
    def _summed(self) -> Counter[range]:
        """The sizes outside the gaps."""
        of_kind = {key: value for key, value in self._lookups.items() if key not in (_ENVIRONMENT, _START, _END)}
        rollups = self._coverage.rollups("")
        if _ENVIRONMENT in self._lookups:
            rollups = self._coverage.rollups("environment").filter(value__in=self._lookups[_ENVIRONMENT])
        sizes: Counter[range] = Counter()
        for slot, is_fine, n in rollups.filter(**of_kind).values_list("slot", "is_fine").annotate(total_n=Sum("n")):
            sizes[around(slot, 1 if is_fine else HOUR)] += n
        # Roll-ups have no corrections.
        changes = [(self._all.filter(IS_CORRECTION), 1)]
        if self._without:
            changes.append((self._all.filter(self._without), -1))
        for rows, sign in changes:
            for slot, n in rows.order_by().values_list(SlotOf("timestamp")).annotate(n=Count("*")):
                if not any(slot in gap for gap in self._coverage.gaps):
                    sizes[hour if (hour := around(slot, HOUR)) in sizes else around(slot, 1)] += sign * n
        return +sizes


def _joined(latest_first: list[range]) -> list[range]:
    """Stretches that touch become one."""
    joined: list[range] = []
    for slots in latest_first:
        stop = joined.pop().stop if joined and joined[-1].start == slots.stop else slots.stop
        joined.append(range(slots.start, stop))
    return joined
