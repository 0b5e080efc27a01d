"""Finds the traces that a filter holds for, in one of the API's orders."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from django.db.models import Q
from django.db.models.expressions import Combinable

from evalhub.db.planner import one_of
from evalhub.projects.models import Project
from evalhub.traces.filters import Condition, Filter
from evalhub.traces.filters.columns import COMPARISONS
from evalhub.traces.filters.expressions import InCodeOrder
from evalhub.traces.filters.of_traces import IS_PUBLIC, TEXTS, stated_times, timestamp_of, value_of
from evalhub.traces.groups import Edge, Groups
from evalhub.traces.summaries.group_rows import on_summary
from evalhub.traces.summaries.groups import SummarizedGroups, find_groups

from .filters import scored_trace_columns

ORDERS: dict[str, Edge | Combinable] = {
    "timestamp": "first",
    "id": InCodeOrder("trace_id"),
    **{name: InCodeOrder(value_of(field)) for name, field in TEXTS.items() if name != "environment"},
    "public": IS_PUBLIC,
    # Nothing is bookmarked, so all traces tie.
    "bookmarked": "first",
}


def find_traces(project: Project, filter: Filter, order: str, *, descending: bool) -> Groups | SummarizedGroups:
    times = [one for one in filter.conditions if one.type == "datetime"]
    period = [(COMPARISONS[one.operator].lookup_name, one.value) for one in times]
    since = max((one.value for one in times if ">" in one.operator), default=None)
    predate = partial(timestamp_of, project.pk) if stated_times(project.pk).exists() else None

    def conditions(ids: Collection[str] | None) -> list[Condition]:
        columns = scored_trace_columns(project.pk, since, ids)
        return [replace(one, column=columns[one.column.name]) for one in filter.conditions if one not in times]

    def plainly(ids: Collection[str] | None) -> Groups:
        rows = project.observations.filter(Q() if ids is None else one_of("trace_id", ids))
        condition = Q(*(one.q() for one in conditions(ids)))
        return Groups(rows, "trace_id", condition, period, ORDERS[order], descending, predate)

    def summarily(ids: Collection[str] | None) -> Q:
        return Q(*map(on_summary, conditions(ids)))

    labels = {TEXTS[name] for name in (order, *(one.column.name for one in filter.conditions)) if name in TEXTS}
    by_label = InCodeOrder(TEXTS[order]) if order in TEXTS else None
    return find_groups(project.pk, "trace_id", plainly, summarily, labels, by_label)
