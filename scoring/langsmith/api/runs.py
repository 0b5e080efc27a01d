"""`/runs`, and LangSmith's address for OpenTelemetry."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet
from msgspec import Meta
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.db import among
from evalhub.db.keyset import Keyset, Position
from evalhub.lib.ids import parse_id
from evalhub.lib.limits import check_entries
from evalhub.lib.text import clean
from evalhub.media.services import store
from evalhub.projects.authentication import SecretKeyAuthentication
from evalhub.traces.filters import text_search
from evalhub.traces.filters.columns import any_of
from evalhub.traces.ingest.api import OtlpViewSet
from evalhub.traces.models import Observation

from ..examples import items_of
from ..feedback import Feedback, store_feedback
from ..reading import Json, Strict, read
from ..run_filters import FAILED, of_run_type, run_filter, with_ids
from ..runs import read_run
from ..stored_runs import FIELDS, as_runs, run_stats
from ..storing import place, store_runs
from ..tracing_projects import DEFAULT_NAME
from .base import LangSmithViewSet
from .bodies import request_parts

T = TypeVar("T")
_MAX_PAGE = 100
# In characters. A page ends early rather than hold more.
_MAX_PAGE_SIZE = 16 * 2**20
_MAX_PROBLEMS = 5
_Ids = Annotated[list[UUID], Meta(max_length=5000)]


class Batch(Strict):
    post: list[Any] = []
    patch: list[Any] = []


class RunSelection(Strict):
    id: _Ids | None = None
    session: Annotated[list[UUID], Meta(max_length=100)] = []
    # The Python SDK names the project so when it loads a run's children.
    session_id: UUID | None = None
    trace: UUID | None = None
    parent_run: UUID | None = None
    reference_example: _Ids = []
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


class RunQuery(RunSelection):
    select: list[str] = []
    order: Literal["asc", "desc"] = "desc"
    limit: Annotated[int, Meta(ge=1)] = _MAX_PAGE
    cursor: str = ""


class _SentRunViewSet(LangSmithViewSet):
    ingestion_actions = ("create", "partial_update", "batch", "multipart")

    def create(self, request: Request) -> Response:
        return self._store([{"id": str(uuid4())} | self.sent(Json)], [])

    def partial_update(self, request: Request, id: UUID) -> Response:
        return self._store([], [self.sent(Json) | {"id": str(id)}])

    def batch(self, request: Request) -> Response:
        batch = self.sent(Batch)
        return self._store(batch.post, batch.patch)

    def multipart(self, request: Request) -> Response:
        """A part is named by what it does, the id of its run or feedback, and the field or attachment that it holds."""
        sent: dict[str, dict[str, Json]] = {"post": defaultdict(dict), "patch": defaultdict(dict), "feedback": {}}
        media: dict[str, dict[str, str]] = defaultdict(dict)
        problems = []
        for part in request_parts(request):
            try:
                match part.name.split(".", 2):
                    case ["post" | "patch" | "feedback" as kind, id]:
                        sent[kind][id] = sent[kind].get(id, {}) | read(Json, part.json()) | {"id": id}
                    case ["post" | "patch" as kind, id, field]:
                        sent[kind][id] |= {field: part.json(), "id": id}
                    case ["attachment", id, name]:
                        media[id][name] = store(self.project, part.data, part.content_type)
                    case _:
                        raise ValidationError("evalhub knows no such part.")
            except ValidationError as error:
                problems.append(f"Part {part.name[:100]}: {error.messages[0]}")
        for id in media.keys() - sent["post"].keys():
            sent["patch"][id]["id"] = id
        posts, patches, feedback = (list(of_kind.values()) for of_kind in sent.values())
        return self._store(posts, patches, feedback, media, problems)

    def _store(
        self,
        posts: list[Any],
        patches: list[Any],
        feedback: Iterable[Json] = (),
        media: dict[str, dict[str, str]] | None = None,
        unreadable: Iterable[str] = (),
    ) -> Response:
        """A bad entry costs no other. The answer is then 400, which the SDKs log and do not retry."""
        check_entries(len(posts) + len(patches), "runs")
        problems = list(unreadable)
        runs = [_each(read_run, given, problems) for given in (posts, patches)]
        for run in (*runs[0], *runs[1]):
            run.media = (media or {}).get(str(run.id), {})
        problems += store_runs(self.project, *runs)
        problems += store_feedback(self.project, _each(lambda one: read(Feedback, one), feedback, problems))
        if problems:
            more = [f"{len(problems):,} entries were refused, and all others are stored."] * (len(problems) > 1)
            raise ValidationError(problems[:_MAX_PROBLEMS] + more)
        return Response({"message": "Stored."}, 202)


def _each(reader: Callable[[Any], T], entries: Iterable[Any], problems: list[str]) -> list[T]:
    found = []
    for entry in entries:
        try:
            found.append(reader(entry))
        except ValidationError as error:
            problems.append(f"{str(entry.get('id'))[:40] if isinstance(entry, dict) else 'Run'}: {error.messages[0]}")
    return found


class RunViewSet(_SentRunViewSet):
    def retrieve(self, request: Request, id: UUID) -> Response:
        rows = self.project.observations.sent().filter(with_ids("span_id", [id])).select_related("content")
        if not (row := rows.first()):
            raise NotFound(f"This project has no run {id}.")
        return Response(as_runs([row], self.attachments)[0])

    def stats(self, request: Request) -> Response:
        return Response(run_stats(self.project, self._selected(self.sent(RunSelection))))

    def search(self, request: Request) -> Response:
        query = self.sent(RunQuery)
        if unknown := {*query.select} - FIELDS:
            raise ValidationError(f"A run has no field “{min(unknown)[:60]}” here. It has {', '.join(sorted(FIELDS))}.")
        keyset, limit = Keyset("start_time" if query.order == "asc" else "-start_time"), min(query.limit, _MAX_PAGE)
        rows = keyset.after(self._selected(query), _position(query.cursor))
        found = list(rows.values_list("pk", "size")[: limit + 1])
        sizes = accumulate((size for _, size in found), initial=0)
        ids = [pk for (pk, _), before in zip(found[:limit], sizes, strict=False) if before < _MAX_PAGE_SIZE]
        page = list(keyset.after(Observation.objects.filter(among("pk", ids)).select_related("content"), None))
        cursor = f"{page[-1].start_time.isoformat()}_{page[-1].pk}" if page and len(found) > len(ids) else None
        return Response({"runs": as_runs(page, self.attachments, query.select or FIELDS), "cursors": {"next": cursor}})

    def _selected(self, query: RunSelection) -> QuerySet[Observation]:
        everything, conditions = self.project.observations.sent(), []
        if sessions := [*query.session, *filter(None, [query.session_id])]:
            conditions.append(any_of([self.tracing_project(id).holds() for id in sessions]))
        for field, ids in (("trace_id", [query.trace]), ("parent_span_id", [query.parent_run]), ("span_id", query.id)):
            if ids is not None and None not in ids:
                conditions.append(with_ids(field, [id for id in ids if id]))
        if query.parent_run:
            # A parent's id has no index, but its trace's has.
            parents = everything.filter(with_ids("span_id", [query.parent_run]))
            conditions.append(Q(trace_id__in=list(parents.values_list("trace_id", flat=True))))
        if query.reference_example:
            items = items_of(self.project, query.reference_example).values("item_id")
            conditions.append(Q(item_id__in=items, is_item_root=True))
        if query.run_type:
            conditions.append(of_run_type(query.run_type))
        if (is_root := True if query.execution_order else query.is_root) is not None:
            conditions.append(Q(parent_span_id="") if is_root else ~Q(parent_span_id=""))
        if query.error is not None:
            conditions.append(FAILED if query.error else ~FAILED)
        bounds = (("start_time__gte", query.start_time), ("start_time__lte", query.end_time))
        conditions += [Q(bound) for bound in bounds if bound[1]]
        conditions += [text_search(query.query), run_filter(query.filter) if query.filter else Q()]
        same_trace = Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
        for text, others in ((query.trace_filter, same_trace.roots()), (query.tree_filter, same_trace)):
            conditions += [Q(Exists(others.filter(run_filter(text))))] if text else []
        return everything.filter(*conditions)


def _position(cursor: str) -> Position | None:
    moment, _, pk = cursor.partition("_")
    return Position(read(datetime, moment), parse_id(pk)) if cursor else None


class SpanViewSet(OtlpViewSet):
    schema = None
    authentication_classes = (SecretKeyAuthentication,)

    def read_export(self, from_protobuf: Callable[[bytes], Any], from_json: Callable[[bytes], Any]) -> Any:
        """The header names the project of the spans that name none themselves."""
        export = super().read_export(from_protobuf, from_json)
        place(self.project, export.spans, clean(self.request.headers.get("Langsmith-Project", DEFAULT_NAME)))
        return export
