"""The list of sessions, and one session's page."""

from collections.abc import Sequence
from typing import cast

from django.core.paginator import Paginator
from django.db.models import F, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import show

from ..filters.expressions import search
from ..sessions import Session, find_session, find_sessions, read_sessions, traces_of
from ..signals import showing
from .selection import SelectionForm

_PER_PAGE = 50


def sessions(request: ProjectRequest) -> HttpResponse:
    if "id" in request.GET:
        return _session(request, clean(request.GET["id"]))
    project = request.project
    text = clean(request.GET.get("q", "")).strip()[:200]
    labelled = search(F("session_id"), text) | search(F("user_id"), text) if text else Q()
    selection = SelectionForm({"filter": request.GET.get("filter", "")})
    having = selection.observations(project) if selection.data["filter"] else None
    ids = cast(Sequence[str], find_sessions(project, labelled, having, order="last"))
    page = Paginator(ids, _PER_PAGE).get_page(request.GET.get("page"))
    rows = read_sessions(project, list(page))
    showing.send(Session, project=project, rows=rows)
    return show(request, "traces/sessions.html", "Sessions", page=page, rows=rows, selection=selection)


def langfuse_address(request: ProjectRequest, session_id: str) -> HttpResponse:
    return redirect(reverse("admin:sessions", query={"id": session_id}))


def _session(request: ProjectRequest, session_id: str) -> HttpResponse:
    if not (session := find_session(request.project, session_id)):
        raise Http404("This project has no such session.")
    page = Paginator(traces_of(request.project, session.session_id), _PER_PAGE).get_page(request.GET.get("page"))
    showing.send(Session, project=request.project, rows=[session])
    context = {"page": page, "session": session, "trace_ids": list(page)}
    return show(request, "traces/session.html", session_id, [("Sessions", reverse("admin:sessions"))], **context)
