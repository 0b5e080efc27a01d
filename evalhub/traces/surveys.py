"""How many observations, traces or sessions match. Where they are many, it goes by a sample, and says so.

The sample is of primary keys, so its cost does not grow with the project, and no rhythm or burst of traffic skews it.
"""

import random
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, F, QuerySet

from evalhub.db import among

from .models import Observation
from .sampling import sampling_point
from .summaries.matches import narrowed

# A table with up to this many rows is never sampled.
WHOLE = 30_000
# How many keys are tried across the whole table, and at most across the part of it that has the matches.
_GLANCE, _CLOSER = 3000, 12_000
# If a glance finds fewer than the first, all matches are read. If it finds the second, it needs no closer look.
_RARE, _PLENTY = 15, 1500
# The sizes of this many traces or sessions stand for those of all.
_SIZED_GROUPS = 250


class _Match(NamedTuple):
    pk: int
    start_time: datetime
    sampling_point: float
    # The id of its trace or session, or else its primary key.
    key: str


class Survey:
    def __init__(self, observations: QuerySet[Observation], field: str | None = None) -> None:
        """With a field, which is `trace_id` or `session_id`, it counts the groups that have any of the observations."""
        self._observations, self._field = observations.order_by(), field
        self._matches, self._weight = self._draw()
        self.is_exact = self._weight == 1
        # For some groups of the sample, the part of the count that each stands for.
        self._parts = self._size_groups(field) if field and not self.is_exact else {}
        self._weight *= sum(self._parts.values()) or 1

    def count(self) -> int:
        return self._number([one.key for one in self._matches])

    def count_between(self, start: datetime, end: datetime) -> int:
        return self._number([one.key for one in self._matches if start <= one.start_time < end])

    def count_sampled(self, rate: float) -> int:
        """How many of them a rule or a batch with this sampling rate takes."""
        if not self.is_exact:
            return _rounded(len(self._matches) * self._weight * rate)
        if self._field:
            return sum(rate >= 1 or sampling_point(key) < rate for key in {one.key for one in self._matches})
        return sum(one.sampling_point < rate for one in self._matches)

    @property
    def some_groups(self) -> Collection[str]:
        """The traces or sessions that stand for all, if it is not exact."""
        return self._parts.keys()

    def count_without(self, groups: Collection[str]) -> int:
        """The estimate, if those like these of `some_groups` are left out."""
        left = sum(part for key, part in self._parts.items() if key not in groups)
        return _rounded(len(self._matches) * self._weight * left / (sum(self._parts.values()) or 1))

    @property
    def observations(self) -> QuerySet[Observation]:
        """The matches again, so that finding the newest of a rare kind takes no second search."""
        if self.is_exact and len(self._matches) <= _CLOSER:
            return Observation.objects.filter(among("pk", (one.pk for one in self._matches)))
        return self._observations

    def _number(self, keys: list[str]) -> int:
        return len(set(keys)) if self.is_exact else _rounded(len(keys) * self._weight)

    def _draw(self) -> tuple[list[_Match], float]:
        """Some of the matches, and how many each stands for."""
        keys = Observation.objects.values_list("pk", flat=True)
        table = range(keys.order_by("pk").first() or 0, (keys.order_by("-pk").first() or 0) + 1)
        if len(table) <= WHOLE or len((glance := self._sample(table, _GLANCE))[0]) < _RARE:
            return self._read(narrowed(self._observations)), 1
        if len(ids := sorted(one.pk for one in glance[0])) >= _PLENTY:
            return glance
        margin = 5 * max((ids[-1] - ids[0]) // len(ids), len(table) // _GLANCE)
        part = range(max(ids[0] - margin, table.start), min(ids[-1] + margin, table.stop))
        size = min(_PLENTY * len(part) // round(len(ids) * glance[1]), _CLOSER)
        return self._sample(part, size) if len(part) > _CLOSER else (self._read(narrowed(self._observations)), 1)

    def _sample(self, keys: range, size: int) -> tuple[list[_Match], float]:
        """One key from each of so many equal stretches. The seed is fixed, so that the same question has one answer."""
        step, chance = max(len(keys) // size, 2), random.Random(0).random
        tried = (first + int(chance() * step) for first in keys[::step])
        return self._read(self._observations.filter(among("pk", tried))), step

    def _read(self, rows: QuerySet[Observation]) -> list[_Match]:
        return list(map(_Match._make, rows.values_list(*_Match._fields[:-1], F(self._field or "pk"))))

    def _size_groups(self, field: str) -> dict[str, float]:
        """A group with ten matches is drawn ten times as often, so it counts for a tenth."""
        drawn = Counter(one.key for one in self._matches[:: len(self._matches) // _SIZED_GROUPS + 1])
        members = self._observations.filter(**{f"{field}__in": drawn}).values_list(field).annotate(n=Count("*"))
        return {key: drawn[key] / size / drawn.total() for key, size in members}


def _rounded(estimate: float) -> int:
    """Two digits are all that a sample knows."""
    return round(float(f"{estimate:.2g}"))
