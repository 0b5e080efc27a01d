"""What the pages and the API say of sessions."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Max, Min, Q, QuerySet, Sum

from evalhub.masking.masks import stored_ids
from evalhub.projects.models import Project

from .filters.expressions import InCodeOrder
from .groups import Edge, Groups
from .models import Observation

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
    project: Project, *having: QuerySet[Observation], order: Edge, period: list[tuple[str, datetime]] | None = None
) -> Groups:
    """The sessions with an observation in each of `having`, the newest first."""
    condition = Q(*(Q(session_id__in=observations.values("session_id")) for observations in having))
    # With `in_sessions`, SQLite would take the index of sessions even where the one of times gives the order.
    return Groups(project.observations.exclude(session_id=""), "session_id", condition, period or [], order)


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
