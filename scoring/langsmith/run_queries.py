"""Finds the runs that a query asks for, a page at a time."""

from datetime import datetime
from itertools import accumulate
from typing import Annotated, Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from msgspec import Meta
from rest_framework.exceptions import NotFound

from evalhub.db import among
from evalhub.db.keyset import Keyset, Position
from evalhub.lib.ids import parse_id
from evalhub.projects.models import Project
from evalhub.search.finding import text_search
from evalhub.traces.filters.columns import any_of
from evalhub.traces.filters.expressions import NamedBy
from evalhub.traces.models import Observation
from evalhub.traces.summaries.matches import Matches, narrowed

from .examples import items_of
from .reading import Strict, read
from .run_filters import FAILED, of_run_type, run_filter, with_ids
from .tracing_projects import find_tracing_project

# In characters. A page ends early rather than hold more.
_MAX_PAGE_SIZE = 16 * 2**20
Ids = Annotated[list[UUID], Meta(max_length=5000)]


class RunSelection(Strict):
    id: Ids | None = None
    session: Annotated[list[UUID], Meta(max_length=100)] = []
    # The Python SDK names the project so when it loads a run's children.
    session_id: UUID | None = None
    trace: UUID | None = None
    parent_run: UUID | None = None
    reference_example: Ids = []
    run_type: str = ""
    is_root: bool | None = None
    # As older SDKs ask for roots.
    execution_order: Literal[1] | None = None
    error: bool | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    query: str = ""
    filter: str = ""
    trace_filter: str = ""
    tree_filter: str = ""


def select_runs(project: Project, query: RunSelection) -> QuerySet[Observation]:
    everything, conditions = project.observations.sent(), []
    if sessions := [*query.session, *filter(None, [query.session_id])]:
        conditions.append(any_of([find_tracing_project(project, id).holds() for id in sessions]))
    for field, ids in (("trace_id", [query.trace]), ("parent_span_id", [query.parent_run]), ("span_id", query.id)):
        if ids is not None and None not in ids:
            conditions.append(with_ids(field, [id for id in ids if id]))
    if query.parent_run:
        # A parent's id has no index, but its trace's has.
        parents = everything.filter(with_ids("span_id", [query.parent_run]))
        conditions.append(Q(trace_id__in=list(parents.values_list("trace_id", flat=True))))
    if query.reference_example:
        items = items_of(project, query.reference_example).values("item_id")
        conditions.append(Q(item_id__in=items, is_item_root=True))
    if query.run_type:
        conditions.append(of_run_type(query.run_type))
    if (is_root := True if query.execution_order else query.is_root) is not None:
        conditions.append(Q(parent_span_id="") if is_root else ~Q(parent_span_id=""))
    if query.error is not None:
        conditions.append(FAILED if query.error else ~FAILED)
    bounds = (("start_time__gte", query.start_time), ("start_time__lte", query.end_time))
    conditions += [Q(bound) for bound in bounds if bound[1]]
    within = Q(*conditions)
    conditions.append(text_search(project.pk, query.query, within))
    conditions += [run_filter(project.pk, query.filter, within)] if query.filter else []
    for text, place in ((query.trace_filter, Q(is_root__in=[True])), (query.tree_filter, Q())):
        conditions += [_in_trace_with(place & run_filter(project.pk, text))] if text else []
    return everything.filter(*conditions)


def _in_trace_with(condition: Q) -> Q:
    def traces(project_id: int) -> QuerySet[Observation, tuple[str, str]]:
        return narrowed(Observation.objects.filter(condition, project=project_id)).values_list("trace_id", Value(""))

    same_trace = Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
    return Q(NamedBy(Q(Exists(same_trace.filter(condition))), traces))


def page_of_runs(
    runs: QuerySet[Observation], cursor: str, limit: int, *, oldest_first: bool = False
) -> tuple[list[Observation], str | None]:
    """The rows with their content, and the cursor of the next page if there is one."""
    keyset = Keyset("start_time" if oldest_first else "-start_time")
    moment, _, pk = cursor.partition("_")
    rows = keyset.after(runs, Position(read(datetime, moment), parse_id(pk)) if cursor else None)
    keys = Matches(rows).keys(0, limit + 1)
    found = list(keyset.after(Observation.objects.filter(among("pk", keys)), None).values_list("pk", "size"))
    sizes = accumulate((size for _, size in found), initial=0)
    ids = [pk for (pk, _), before in zip(found[:limit], sizes, strict=False) if before < _MAX_PAGE_SIZE]
    page = list(keyset.after(Observation.objects.filter(among("pk", ids)).select_related("content"), None))
    return page, f"{page[-1].start_time.isoformat()}_{page[-1].pk}" if page and len(found) > len(ids) else None


def find_run(runs: QuerySet[Observation], id: UUID) -> Observation:
    if row := runs.filter(with_ids("span_id", [id])).select_related("content").first():
        return row
    raise NotFound(f"This project has no run {id}.")
