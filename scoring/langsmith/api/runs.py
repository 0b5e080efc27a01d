"""Reading runs: `/runs` for `read_run` and `list_runs`, and `/v2/runs` for the SDKs' `client.runs`."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal
from uuid import UUID

from django.utils import timezone
from msgspec import Meta
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.traces.models import Observation

from ..reading import Json, Strict
from ..run_queries import Ids, RunSelection, find_run, page_of_runs, select_runs
from ..stored_runs import FIELDS, SPENT, app_path, as_runs, run_stats
from ..tracing_projects import tracing_projects
from .base import MAX_PAGE, LangSmithViewSet
from .sending import SentRunViewSet

_USUAL_PAGE = 100
# The fields of the second version that have another name in the first, and those that only the second has.
_RENAMED = {"project_id": "session_id", "attachments": "s3_urls", "manifest": "serialized"}
_ADDED = ("latency_seconds", "metadata", "is_root", "ls_user_id", "inserted_at")
_V2_FIELDS = (FIELDS - {*_RENAMED.values()}).union(_RENAMED, _ADDED)


class RunQuery(RunSelection):
    select: list[str] = []
    order: Literal["asc", "desc"] = "desc"
    limit: Annotated[int, Meta(ge=1)] = _USUAL_PAGE
    cursor: str = ""


class V2RunQuery(Strict):
    project_ids: Annotated[list[UUID], Meta(max_length=100)] = []
    reference_dataset_id: UUID | None = None
    ids: Ids | None = None
    trace_id: UUID | None = None
    reference_examples: Ids = []
    run_type: str = ""
    is_root: bool | None = None
    has_error: bool | None = None
    min_start_time: datetime | None = None
    max_start_time: datetime | None = None
    filter: str = ""
    trace_filter: str = ""
    tree_filter: str = ""
    selects: list[str] = []
    include_subtree_usage: bool = False
    page_size: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = _USUAL_PAGE
    cursor: str = ""


class V2Place(Strict):
    project_id: UUID
    # This tells LangSmith where to look, which evalhub need not be told.
    start_time: datetime | None = None


class V2Run(V2Place):
    selects: list[str] = []


class V2Address(V2Place):
    trace_id: UUID | None = None


def _checked(names: Collection[str], known: frozenset[str]) -> Collection[str]:
    if unknown := {*names} - known:
        raise ValidationError(f"A run has no field “{min(unknown)[:60]}” here. It has {', '.join(sorted(known))}.")
    return names


class RunViewSet(SentRunViewSet):
    def retrieve(self, request: Request, id: UUID) -> Response:
        return Response(as_runs([find_run(self.project.observations.sent(), id)], self.attachments)[0])

    def stats(self, request: Request) -> Response:
        return Response(run_stats(self.project, select_runs(self.project, self.sent(RunSelection))))

    def search(self, request: Request) -> Response:
        query = self.sent(RunQuery)
        runs, select = select_runs(self.project, query), _checked(query.select, FIELDS) or FIELDS
        # The SDKs send the number of all runs that they want, and follow the cursor until they have them.
        limit = min(query.limit, _USUAL_PAGE)
        page, cursor = page_of_runs(runs, query.cursor, limit, oldest_first=query.order == "asc")
        return Response({"runs": as_runs(page, self.attachments, select), "cursors": {"next": cursor}})


class V2RunViewSet(LangSmithViewSet):
    with_parameters = ("retrieve", "address")

    def retrieve(self, request: Request, id: UUID) -> Response:
        query = self.parameters(V2Run)
        row = find_run(select_runs(self.project, RunSelection(session=[query.project_id])), id)
        return Response(self._shown([row], query.selects, with_subtree=False)[0])

    def address(self, request: Request, id: UUID) -> Response:
        """The run need not have arrived yet."""
        home = self.tracing_project(self.parameters(V2Address).project_id)
        return Response({"url": request.build_absolute_uri(app_path(self.project, str(home.uuid), str(id)))})

    def search(self, request: Request) -> Response:
        query = self.sent(V2RunQuery)
        if bool(query.project_ids) == bool(query.reference_dataset_id):
            raise ValidationError("Give exactly one of project_ids and reference_dataset_id.")
        selection = RunSelection(
            id=query.ids,
            session=query.project_ids,
            trace=query.trace_id,
            reference_example=query.reference_examples,
            run_type=query.run_type,
            is_root=query.is_root,
            error=query.has_error,
            start_time=query.min_start_time or (timezone.now() - timedelta(days=1) if query.project_ids else None),
            filter=query.filter,
            trace_filter=query.trace_filter,
            tree_filter=query.tree_filter,
        )
        runs = select_runs(self.project, selection).filter(start_time__lt=query.max_start_time or timezone.now())
        if query.reference_dataset_id:
            own = tracing_projects(self.project).filter(experiment__dataset=self.dataset(query.reference_dataset_id))
            runs = runs.filter(experiment_id__in=own.values("experiment__public_id"))
        page, cursor = page_of_runs(runs, query.cursor, query.page_size)
        items = self._shown(page, query.selects, with_subtree=query.include_subtree_usage)
        return Response({"items": items, "next_cursor": cursor})

    def _shown(self, rows: Sequence[Observation], selects: Sequence[str], *, with_subtree: bool) -> list[Json]:
        names = _checked(["id", *(name.lower() for name in selects)], _V2_FIELDS)
        runs = map(_as_v2, rows, as_runs(rows, self.attachments))
        own = ({} if with_subtree else {name: getattr(row, field) for name, field in SPENT.items()} for row in rows)
        return [{name: spent.get(name, run[name]) for name in names} for run, spent in zip(runs, own, strict=True)]


def _as_v2(row: Observation, run: Json) -> Json:
    links = {key.partition(".")[2]: link["presigned_url"] for key, link in (run["s3_urls"] or {}).items()}
    return run | {
        **{name: run[first] for name, first in _RENAMED.items()},
        **{name: run[name].upper() for name in ("run_type", "status")},
        "attachments": links,
        "latency_seconds": None if row.is_open else row.latency_ms / 1000,
        "metadata": run["extra"]["metadata"],
        "is_root": not row.parent_span_id,
        "ls_user_id": row.user_id or None,
        "inserted_at": row.received_at,
    }
