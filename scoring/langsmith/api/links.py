"""Leads from the addresses that the SDKs print to evalhub's pages."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.datasets.models import Dataset, Item
from evalhub.lib.text import dump_json
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.traces.filters import entry
from evalhub.traces.models import Observation
from scoring.experiments.models import Experiment

from ..examples import items_of
from ..ids import Kind, is_uuid, spellings
from ..tracing_projects import tracing_projects


def to_the_pages(request: HttpRequest, rest: str) -> HttpResponse:
    """The API knows nobody's session, so the pages look at the address."""
    return redirect(request.get_full_path().removeprefix("/api"))


def open_link(request: ProjectRequest, workspace: UUID, **named: UUID | str) -> HttpResponse:
    project = Project.objects.open_to(request.user).filter(pk=Kind.WORKSPACE.number(workspace)).first()
    ids = {name: id for name, id in named.items() if isinstance(id, UUID)}
    if project and project != request.project:
        inside = request.get_full_path().removeprefix(request.project.get_absolute_url())
        return redirect(project.get_absolute_url() + inside)
    if not project or not (address := _address(project, request.GET.get("selectedSessions", ""), **ids)):
        raise Http404("There is no such run, project or dataset yet, or you are not a member of its project.")
    return redirect(address)


def _address(
    project: Project,
    compared: str,
    session: UUID | None = None,
    run: UUID | None = None,
    dataset: UUID | None = None,
    example: UUID | None = None,
) -> str | None:
    if ids := [id for id in compared.split(",") if is_uuid(id)]:
        return reverse("admin:experiment_results", query={"baseline": ids[0], "candidate": ids[1:]})
    found: Observation | Item | Dataset | Experiment | None = None
    if run:
        found = project.observations.filter(span_id__in=spellings([run])).first()
    elif example:
        found = items_of(project, [example]).published().first()
    elif dataset:
        found = project.datasets.filter(pk=Kind.DATASET.number(dataset)).first()
    elif session and (home := tracing_projects(project).filter(uuid=session).first()):
        own = [entry("environment", "stringOptions", "any of", [home.environment])]
        runs = reverse("admin:traces_observation_changelist", query={"filter": dump_json(own), "roots": "on"})
        return home.experiment.get_absolute_url() if home.experiment else runs
    return found.get_absolute_url() if found else None
