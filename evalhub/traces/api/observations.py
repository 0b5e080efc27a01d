"""`/observations` and `/v2/observations`."""

from typing import Any, cast

from django.db.models import Case, F, QuerySet, When
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, CommaSeparated, Time
from evalhub.api.filtering import FilterParameter, combined
from evalhub.api.pagination import CursorPages, NumberedPages
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db.keyset import Keyset, Position

from ..filters.columns import LIST_COLUMNS
from ..filters.of_traces import IS_PUBLIC, value_of
from ..ids import stored_id
from ..models import Observation
from ..summaries.matches import Matches
from .parameters import Environments, ExactId, Exactly, MaskableId
from .serializers import ALL_GROUPS, ObservationSerializer, ObservationV1Serializer

# Clients take a trace's name from its root, so a root has one even if none was sent.
_TRACE_NAME = Case(When(is_root=True, trace_name="", then=value_of("trace_name")), default=F("trace_name"))


class InTraceQuery(Serializer):
    traceId = ExactId()


class ObservationV1Query(InTraceQuery):
    name = Exactly()
    userId = MaskableId(source="user_id__in")
    sessionId = MaskableId(source="session_id__in")
    parentObservationId = ExactId(source="parent_span_id")
    version = Exactly()
    type = Choice(Observation.Type.values, required=False)
    level = Choice(Observation.Level.values, required=False)
    environment = Environments(source="environment__in")
    fromStartTime = Time(source="start_time__gte", required=False)
    toStartTime = Time(source="start_time__lt", required=False)
    filter = FilterParameter(LIST_COLUMNS)


class ObservationQuery(ObservationV1Query):
    isRootObservation = serializers.BooleanField(source="is_root", allow_null=True, required=False)
    fields_ = CommaSeparated(child=Choice(["core", *ALL_GROUPS]))
    expandMetadata = CommaSeparated(help_text="Metadata is always whole, so these keys are too.")
    parseIoAsJson = serializers.BooleanField(default=False)

    def validate_parseIoAsJson(self, wanted: bool) -> None:
        if wanted:
            raise serializers.ValidationError("Input and output are served as the text that was sent.")


def _sifted(rows: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
    """For a paginator, which only counts and slices."""
    return cast(QuerySet[Any, Any], Matches(rows))


class _SiftingKeyset(Keyset):
    def after(self, rows: QuerySet[Any, Any], position: Position | None) -> QuerySet[Any, Any]:
        return _sifted(super().after(rows, position))


class _NewestFirst(CursorPages):
    keyset = _SiftingKeyset("-start_time")
    max_limit = 1000


class ObservationViewSet(ProjectViewSet):
    serializer_class = ObservationSerializer
    pagination_class = _NewestFirst
    query_class = ObservationQuery

    def list(self, request: Request) -> Response:
        lookups = {key: value for key, value in self.query.items() if value is not None and key != "expand_metadata"}
        groups = set(lookups.pop("fields", None) or ["basic"])
        rows = self.project.observations.sent().filter(combined(lookups))
        rows = rows.annotate(is_public=IS_PUBLIC) if "basic" in groups else rows
        rows = rows.annotate(name_of_trace=_TRACE_NAME) if "trace_context" in groups else rows
        needs_content = groups - {"core", "basic", "trace_context"}
        return self.answer_page(rows.select_related("content") if needs_content else rows, groups=groups)


class ObservationV1ViewSet(ProjectViewSet):
    serializer_class = ObservationV1Serializer
    pagination_class = NumberedPages
    query_class = ObservationV1Query
    lookup_field = "span_id"
    lookup_value_converter = "path"

    def list(self, request: Request) -> Response:
        rows = self.project.observations.sent().filter(combined(self.query))
        return self.answer_page(_sifted(rows.order_by("-start_time", "-pk").prefetch_related("content")))

    @describe(query=InTraceQuery)
    def retrieve(self, request: Request, span_id: str) -> Response:
        row = self.find_observation(stored_id(span_id), self.query.get("trace_id", ""))
        if row.is_stand_in:
            raise NotFound(f"This project has no observation {span_id!r}.")
        return self.answer(row)
