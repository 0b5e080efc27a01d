"""`/info`, `/settings`, and `/sessions`, which are LangSmith's projects."""

from collections import defaultdict
from typing import Annotated
from uuid import UUID

from django.db.models import F
from msgspec import Meta
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.viewsets import OpenViewSet
from evalhub.traces.filters.expressions import search

from .. import tracing_projects as projects
from ..examples import as_examples
from ..feedback_stats import feedback_stats
from ..filter_language import json_object
from ..ids import Kind
from ..models import TracingProject
from ..reading import Json, Strict, contains
from ..stored_runs import as_runs, run_stats
from .base import LangSmithViewSet, One, Page

_INFO = {
    # The SDKs want this version of LangSmith before they use `client.runs` or send feedback along with runs.
    "version": "0.16.0",
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "size_limit": 100,
        "size_limit_bytes": 20 * 2**20,
        "scale_up_qsize_trigger": 1000,
        "scale_up_nthreads_limit": 4,
        "scale_down_nempty_trigger": 4,
    },
    "instance_flags": dict.fromkeys(
        ["zstd_compression_enabled", "gzip_body_enabled", "dataset_examples_multipart_enabled"], True
    ),
}


class InfoViewSet(OpenViewSet):
    schema = None

    def retrieve(self, request: Request) -> Response:
        return Response(_INFO)


class WithStats(One):
    include_stats: bool = False


class Upsert(Strict):
    upsert: bool = False


class ProjectQuery(Page):
    id: list[UUID] = []
    name: str | None = None
    name_contains: str = ""
    reference_dataset: list[UUID] = []
    reference_free: bool | None = None
    dataset_version: str = ""
    metadata: str = "{}"
    include_stats: bool = False


class ResultsBody(Page, kw_only=True):
    session_ids: Annotated[list[UUID], Meta(min_length=1, max_length=20)]
    # A preview may be shortened, and here it never is.
    preview: bool = False


class TracingProjectViewSet(LangSmithViewSet):
    with_parameters = ("list", "retrieve", "create")

    def workspace(self, request: Request) -> Response:
        project = self.project
        id = Kind.WORKSPACE.uuid(project.pk)
        return Response(
            {"id": id, "slug": project.slug, "display_name": project.name, "created_at": project.created_at}
        )

    def create(self, request: Request) -> Response:
        new, may_exist = self.sent(projects.NewProject), self.parameters(Upsert).upsert
        return Response(projects.as_session(projects.create_tracing_project(self.project, new, may_exist=may_exist)))

    def retrieve(self, request: Request, id: UUID) -> Response:
        return Response(self._shown(self.tracing_project(id), self.parameters(WithStats).include_stats))

    def partial_update(self, request: Request, id: UUID) -> Response:
        projects.change_tracing_project(row := self.tracing_project(id), self.sent(projects.ProjectChange))
        return Response(projects.as_session(row))

    def destroy(self, request: Request, id: UUID) -> Response:
        projects.delete_tracing_project(self.tracing_project(id))
        return Response({"message": "Deleted the project and its runs."}, 202)

    def results(self, request: Request, id: UUID) -> Response:
        """A page of the dataset's examples that these experiments ran on, each with its runs."""
        dataset, body = self.dataset(id), self.sent(ResultsBody)
        experiments = [self.tracing_project(session).experiment_id for session in body.session_ids]
        results = self.project.run_items.filter(experiment__in=experiments, source__dataset=dataset)
        results = results.exclude(observation=None)
        page = body.of(results.values_list("source__position", flat=True).distinct().order_by("source__position"))
        by_item = defaultdict(list)
        own = [
            *results.filter(source__position__in=page)
            .select_related("source", "observation__content")
            .order_by("source__position", "pk")
        ]
        runs = as_runs([one.observation for one in own if one.observation], self.attachments)
        for result, run in zip(own, runs, strict=True):
            by_item[result.item_id].append(run)
        items = {one.item_id: one.source for one in own if one.source}
        examples = as_examples([*items.values()], self.attachments)
        return Response(
            [example | {"runs": by_item[item_id]} for item_id, example in zip(items, examples, strict=True)]
        )

    def _shown(self, row: TracingProject, with_stats: bool) -> Json:
        if not with_stats:
            return projects.as_session(row)
        stats = run_stats(self.project, self.project.observations.roots().filter(row.holds()))
        summary = feedback_stats(self.project.scores.filter(experiment_id=str(row.uuid))) if row.experiment else {}
        return projects.as_session(row) | stats | {"session_feedback_stats": summary}

    def list(self, request: Request) -> Response:
        query, rows = self.parameters(ProjectQuery), projects.tracing_projects(self.project).order_by("-pk")
        datasets = [Kind.DATASET.number(id) for id in query.reference_dataset]
        lookups: Json = {"uuid__in": query.id, "name": query.name, "experiment__dataset__in": datasets}
        lookups |= {"experiment__isnull": query.reference_free}
        rows = rows.filter(**{lookup: value for lookup, value in lookups.items() if value not in (None, [])})
        if query.name_contains:
            rows = rows.filter(search(F("name"), query.name_contains))
        wanted = json_object(query.metadata)
        wanted |= {"dataset_version": query.dataset_version} if query.dataset_version else {}
        found = (row for row in rows.iterator() if contains((row.extra or {}).get("metadata") or {}, wanted))
        return Response([self._shown(row, query.include_stats) for row in query.of(found)])
