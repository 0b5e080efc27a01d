"""Lists of traces and of sessions from their summaries, joined by the few whose summaries do not hold."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from django.db.models import Count, F, Func, Max, Min, Q, QuerySet, Subquery
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce

from evalhub.db.planner import of_project, one_of

from ..filters.expressions import InCodeOrder
from ..groups import Edge, Groups
from .models import GroupSummary, SessionSummary, TraceSummary
from .stale import MAX_GROUPS, GroupColumn, stale_ids

# The value that a group is sorted by, and its id.
_Keyed = tuple[Any, str]
_MODELS: dict[str, type[TraceSummary | SessionSummary]] = {"trace_id": TraceSummary, "session_id": SessionSummary}
# A condition on the groups with some ids, or with None on all of them.
_Condition = Callable[[Collection[str] | None], Q]
# An early page is first sought among this many groups, so that a subquery need not be run for the whole project again.
_NEAR = 1000
_NEVER = datetime.max.replace(tzinfo=UTC)


class _Earliest(Func):
    """Unlike `Min`, this groups by nothing. The COALESCE keeps planners from going along the index of times for it."""

    template = "MIN(COALESCE(%(expressions)s, NULL))"


@dataclass
class SummarizedGroups:
    """It is counted and sliced as `Groups` is, with the same answers."""

    # Those that hold, and began in the period.
    summaries: QuerySet[GroupSummary]
    condition: _Condition
    column: GroupColumn
    order: Edge | Combinable
    descending: bool
    # The groups that match, among those that `summaries` leaves out.
    others: list[_Keyed]

    def count(self) -> int:
        return self._found["count"] + len(self.others)

    def __getitem__(self, part: slice) -> list[str]:
        """A page of the second half is read from the end."""
        total = self.count()
        start, stop = min(part.start, total), min(part.stop, total)
        if start == stop:
            return []
        if start <= total - stop:
            return self._read(start, stop, self.descending)
        return self._read(total - stop, total - start, not self.descending)[::-1]

    @cached_property
    def _chosen(self) -> Q:
        return self.condition(None)

    @cached_property
    def _found(self) -> dict[str, Any]:
        """How many summaries match, and between which times, so that no page looks beyond those."""
        rows = self.summaries.filter(self._chosen)
        if not (self._chosen and isinstance(self.order, str)):
            return {"count": rows.count(), "bounds": Q()}
        found = rows.aggregate(count=Count("*"), low=Min(self.order), high=Max(self.order))
        return found | {"bounds": Q((f"{self.order}__range", (found["low"], found["high"])))}

    def _in_order(self, part: slice, descending: bool) -> list[_Keyed]:
        """Some of the summaries that match."""
        if not (count := self._found["count"]):
            return []
        rows, sign = self.summaries.filter(self._found["bounds"]), "-" if descending else ""
        rows = rows.annotate(key=F(self.order) if isinstance(self.order, str) else self.order)
        keyed = rows.alias(tie=InCodeOrder(self.column)).order_by(f"{sign}key", f"{sign}tie")
        if self._found["bounds"] and part.stop < _NEAR < count:
            near = list(keyed.values_list(self.column, flat=True)[:_NEAR])
            found = keyed.filter(one_of(self.column, near), self.condition(near)).values_list("key", self.column)
            if len(read := list(found[part])) == part.stop - part.start:
                return read
        return list(keyed.filter(self._chosen).values_list("key", self.column)[part])

    def _read(self, start: int, stop: int, descending: bool) -> list[str]:
        # Each of the others that comes before the page moves it one summary earlier.
        skipped = max(start - len(self.others), 0)
        read = self._in_order(slice(skipped, stop), descending)
        # The others before the first that was read are not at their places here, but they are before the page.
        merged = sorted([*read, *self.others], reverse=descending)
        return [id for _, id in merged[start - skipped : stop - skipped]]


def find_groups(
    project_id: int,
    column: GroupColumn,
    plainly: Callable[[Collection[str] | None], Groups],
    condition: _Condition,
    labels: Collection[str] = (),
    order: Combinable | None = None,
) -> Groups | SummarizedGroups:
    """`plainly` finds the groups from their observations: those with some ids, or with None all of them.

    `condition` says the same of summaries, and `labels` names the texts that it and the order go by. `order` is needed
    where the groups' own does not suit summaries.
    """
    summaries: QuerySet[Any] = _MODELS[column].objects.filter(of_project(project_id))
    if (ids := stale_ids(project_id, column)) is not None and labels:
        mixed = summaries.filter(Q(*((name, None) for name in labels), _connector=Q.OR), is_mixed__isnull=False)
        ids.update(mixed.values_list(column, flat=True)[: MAX_GROUPS + 1])
    if ids is None or len(ids) > MAX_GROUPS:
        return plainly(None)
    others = plainly(ids)
    period = [Q((f"first__{lookup}", moment)) for lookup, moment in others.period]
    # Comparing times is quicker than looking an id up, and nearly all summaries are older than any that is left out.
    earliest = summaries.filter(one_of(column, ids)).values(time=_Earliest("first"))
    is_left_out = Q(first__gte=Coalesce(Subquery(earliest), _NEVER)) & one_of(column, ids)
    summaries = summaries.filter(*period, ~is_left_out if ids else Q())
    keyed = others.keyed() if ids else []
    return SummarizedGroups(summaries, condition, column, order or others.order, others.descending, keyed)
