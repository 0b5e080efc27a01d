"""What the pages and the API say of sessions."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Max, Min, Q, QuerySet, Sum

from evalhub.db.planner import one_of
from evalhub.masking.masks import stored_ids
from evalhub.projects.models import Project

from .filters.expressions import InCodeOrder
from .groups import Edge, Groups
from .models import Observation
from .summaries.groups import SummarizedGroups, find_groups
from .summaries.matches import narrowed

_TOTALS = {
    "first": Min("start_time"),
    "last": Max("start_time"),
    "traces": Count("trace_id", distinct=True),
    "user": Max(InCodeOrder("user_id")),
    "main_environment": Min(InCodeOrder("environment")),
    "tokens": Sum("total_tokens"),
    "total_cost": Sum("cost"),
}


@dataclass
class Session:
    """The totals of the observations that share a session id."""

    session_id: str
    first: datetime
    last: datetime
    traces: int
    user: str
    main_environment: str
    tokens: int | None
    total_cost: float | None


def find_sessions(
    project: Project,
    labelled: Q,
    having: QuerySet[Observation] | None = None,
    *,
    order: Edge,
    period: list[tuple[str, datetime]] | None = None,
) -> Groups | SummarizedGroups:
    """The newest first, of the sessions with an observation that is `labelled` so, and with one in `having`.

    `labelled` may name only the session, the user and the environment.
    """
    having = None if having is None else narrowed(having)

    def has_one(ids: Collection[str] | None) -> Q:
        own = Q() if ids is None else one_of("session_id", ids)
        return Q() if having is None else Q(session_id__in=having.filter(own).values("session_id"))

    def plainly(ids: Collection[str] | None) -> Groups:
        # With `in_sessions`, SQLite would take the index of sessions even where the one of times gives the order.
        rows = project.observations.filter(~Q(session_id="") if ids is None else one_of("session_id", ids))
        condition = Q(session_id__in=rows.filter(labelled).values("session_id")) if labelled else Q()
        return Groups(rows, "session_id", condition & has_one(ids), period or [], order)

    labels = labelled.referenced_base_fields - {"session_id"}
    return find_groups(project.pk, "session_id", plainly, lambda ids: labelled & has_one(ids), labels)


def read_sessions(project: Project, ids: list[str]) -> list[Session]:
    """In the order of the ids. Those that no observation has are left out."""
    rows = project.observations.filter(session_id__in=filter(None, ids)).values("session_id").annotate(**_TOTALS)
    found = {row["session_id"]: Session(**row) for row in rows}
    return [found[id] for id in ids if id in found]


def find_session(project: Project, sent_id: str) -> Session | None:
    """Masking may have stored its id as a pseudonym."""
    return next(iter(read_sessions(project, stored_ids(project.pk, sent_id))), None)


def traces_of(project: Project, session_id: str) -> QuerySet[Observation, str]:
    """The ids of a session's traces, the oldest first."""
    traces = project.observations.filter(session_id=session_id).values("trace_id").annotate(start=Min("start_time"))
    return traces.order_by("start", InCodeOrder("trace_id")).values_list("trace_id", flat=True)
