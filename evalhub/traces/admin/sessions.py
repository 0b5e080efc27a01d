"""The list of sessions, and one session's page."""

from dataclasses import dataclass
from datetime import datetime

from django.core.paginator import Paginator
from django.db.models import Count, F, Max, Min, Sum
from django.http import Http404, HttpResponse
from django.urls import reverse

from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import show

from ..filters.expressions import search
from ..signals import showing
from .selection import SelectionForm

_PER_PAGE = 50
_TOTALS = {
    "first": Min("start_time"),
    "last": Max("start_time"),
    "traces": Count("trace_id", distinct=True),
    "user": Max("user_id"),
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
    tokens: int | None
    total_cost: float | None


def sessions(request: ProjectRequest) -> HttpResponse:
    if "id" in request.GET:
        return _session(request, clean(request.GET["id"]))
    observations = request.project.observations.in_sessions()
    if text := clean(request.GET.get("q", "")).strip()[:200]:
        observations = observations.filter(search(F("session_id"), text) | search(F("user_id"), text))
    selection = SelectionForm({"filter": request.GET.get("filter", "")})
    if selection.data["filter"]:
        observations = observations.filter(session_id__in=selection.observations(request.project).values("session_id"))
    totals = observations.values("session_id").annotate(**_TOTALS).order_by("-last", "session_id")
    page = Paginator(totals, _PER_PAGE).get_page(request.GET.get("page"))
    rows = [Session(**row) for row in page]
    showing.send(Session, project=request.project, rows=rows)
    return show(request, "traces/sessions.html", "Sessions", page=page, rows=rows, selection=selection)


def _session(request: ProjectRequest, session_id: str) -> HttpResponse:
    observations = request.project.observations.in_sessions().filter(session_id=session_id)
    traces = observations.values("trace_id").annotate(start=Min("start_time")).order_by("start", "trace_id")
    page = Paginator(traces, _PER_PAGE).get_page(request.GET.get("page"))
    if not page:
        raise Http404("This project has no such session.")
    session = Session(session_id, **observations.aggregate(**_TOTALS))
    showing.send(Session, project=request.project, rows=[session])
    context = {"page": page, "session": session, "trace_ids": [row["trace_id"] for row in page]}
    return show(request, "traces/session.html", session_id, [("Sessions", reverse("admin:sessions"))], **context)
