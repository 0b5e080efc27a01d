"""Lists of traces and of sessions, which are no rows but groups of observations that share an id."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Window
from django.db.models.expressions import Combinable

from .filters.expressions import InCodeOrder
from .models import Observation

# This many groups are read with their count in one query. Of more, the early ones are found along the index of times.
_LEADING = 3000
# A period with fewer observations than this is quicker to start from than the index of ids.
_FEW_OBSERVATIONS = 30_000

Edge = Literal["first", "last"]


def is_edge(column: str, edge: Edge = "first") -> Q:
    """The condition that an observation is the first, or the last, to start among those with its value."""
    beyond = "lt" if edge == "first" else "gt"
    others = Observation.objects.filter(
        Q((column, OuterRef(column)), (f"start_time__{beyond}e", OuterRef("start_time"))),
        Q((f"start_time__{beyond}", OuterRef("start_time"))) | Q((f"pk__{beyond}", OuterRef("pk"))),
        project=OuterRef("project"),
    )
    return Q(~Exists(others))


@dataclass
class Groups:
    """The ids of some groups, in order. Like a QuerySet it can be counted and sliced, so paginators take it."""

    observations: QuerySet[Observation]
    column: Literal["trace_id", "session_id"]
    # It must hold for all of a group's observations or for none, as a condition on the id does.
    condition: Q = field(default_factory=Q)
    # Lookups such as "gte", each with a time, on when a group began.
    period: list[tuple[str, datetime]] = field(default_factory=list)
    # The start of its first or last observation, or a value of the first. Ties go by id.
    order: Edge | Combinable = "first"
    descending: bool = True
    # Turns the start of a group's first observation into the time when it began, if that may be earlier.
    predate: Callable[[Combinable], Combinable] | None = None

    def count(self) -> int:
        return self._count

    def __getitem__(self, part: slice) -> list[str]:
        if part.stop <= _LEADING and not self._is_plain:
            return [id for id, _ in self._leading[part]]
        is_early = self._count > _LEADING and part.stop <= max(_LEADING, self._count // 4)
        if self._is_plain and is_early and (ids := self._walk(part.stop)):
            return ids[part]
        return list(self._in_order.values_list(self.column, flat=True)[part]) if part.start < self._count else []

    def keyed(self) -> list[tuple[Any, str]]:
        """Every group's id, after the value that it is sorted by."""
        key = F(self.order if isinstance(self.order, str) else "key")
        return list(self._in_order.order_by().annotate(sorted_by=key).values_list("sorted_by", self.column))

    @property
    def _is_plain(self) -> bool:
        """Whether indexes alone give the count and the order."""
        return not self.condition and (self.order == "first" or (self.order == "last" and not self.period))

    @cached_property
    def _count(self) -> int:
        if not self._is_plain:
            return self._leading[0][1] if self._leading else 0
        return (self._grouped if self.period else self.observations.values(self.column).distinct()).count()

    @cached_property
    def _leading(self) -> list[tuple[str, int]]:
        return list(self._in_order.annotate(total=Window(Count("*"))).values_list(self.column, "total")[:_LEADING])

    def _walk(self, count: int) -> list[str]:
        """The first ids, found by going along the index of times. Empty where that cannot tell them."""
        edges = self._sorted(self._edges, "start_time")
        if not self.predate:
            return list(edges.values_list(self.column, flat=True)[:count])
        if not self.descending:
            return []
        rows = list(edges.annotate(began=F("first")).values_list("began", self.column, "start_time")[: 2 * count])
        latest = sorted(rows, reverse=True)[:count]
        # No group further along began after the last start that was read.
        return [id for _, id, _ in latest] if latest and latest[-1][0] > rows[-1][2] else []

    @cached_property
    def _in_period(self) -> QuerySet[Observation]:
        """These include the first observation of each group that began in the period."""
        bounds = [(lookup, moment) for lookup, moment in self.period if not self.predate or lookup.startswith("g")]
        return self.observations.filter(_within("start_time", bounds))

    @cached_property
    def _grouped(self) -> QuerySet[Observation, Any]:
        rows = self.observations.filter(self.condition)
        if self.period and not self._in_period[_FEW_OBSERVATIONS:].exists():
            rows = rows.filter(Q((f"{self.column}__in", self._in_period.values(self.column))))
        return self._begun(rows.values(self.column).annotate(start=Min("start_time")), F("start"))

    @property
    def _edges(self) -> QuerySet[Observation]:
        """One observation of each group."""
        edge = is_edge(self.column, "last" if self.order == "last" else "first")
        return self._begun(self._in_period.filter(self.condition, edge), F("start_time"))

    @property
    def _in_order(self) -> QuerySet[Observation, Any]:
        if isinstance(self.order, str):
            # Django would add a bare id in the order to the grouping, for which SQLite then sorts every row.
            return self._sorted(self._grouped.alias(last=Max("start_time")), self.order, Min(self.column))
        return self._sorted(self._edges.alias(key=self.order), "key")

    def _begun(self, rows: QuerySet[Observation, Any], start: F) -> QuerySet[Observation, Any]:
        return rows.alias(first=self.predate(start) if self.predate else start).filter(_within("first", self.period))

    def _sorted(self, rows: QuerySet[Observation, Any], key: str, id: Min | None = None) -> QuerySet[Observation, Any]:
        sign = "-" if self.descending else ""
        return rows.alias(tie=InCodeOrder(id or self.column)).order_by(sign + key, f"{sign}tie")


def _within(time: str, period: list[tuple[str, datetime]]) -> Q:
    return Q(*((f"{time}__{lookup}", moment) for lookup, moment in period))
