"""`/traces` and `/sessions`."""

from typing import Any, cast

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, CommaSeparated, Time
from evalhub.api.filtering import FilterParameter
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.traces.api.parameters import Environments, Exactly, MaskableId
from evalhub.traces.filters import Condition, Filter
from evalhub.traces.groups import Groups
from evalhub.traces.ids import stored_id
from evalhub.traces.services import delete_traces
from evalhub.traces.sessions import find_session, find_sessions, read_sessions, traces_of
from evalhub.traces.summaries.groups import SummarizedGroups

from .filters import scored_trace_columns
from .finding import ORDERS, find_traces
from .serializers import (
    GROUPS,
    ListedTraceSerializer,
    SessionSerializer,
    SessionWithTracesSerializer,
    WholeTraceSerializer,
    read_traces,
)

_TRACES_PER_QUERY = 500
# These only check a filter. A request takes those of its own project.
_COLUMNS = scored_trace_columns(0)
# The condition that each parameter stands for: its column, its type and its operator.
_CONDITIONS = {
    **{name: (name, "string", "=") for name in ("name", "release", "version")},
    **{name: (name, "stringOptions", "any of") for name in ("userId", "sessionId", "environment")},
    "tags": ("tags", "arrayOptions", "all of"),
    "fromTimestamp": ("timestamp", "datetime", ">="),
    "toTimestamp": ("timestamp", "datetime", "<"),
}


def _page_of(view: ProjectViewSet, groups: Groups | SummarizedGroups) -> list[str]:
    return view.paginate_queryset(cast(QuerySet[Any, str], groups)) or []


class _PeriodQuery(Serializer):
    fromTimestamp = Time(required=False)
    toTimestamp = Time(required=False)
    environment = Environments()


class FieldsQuery(Serializer):
    fields_ = CommaSeparated(child=Choice(GROUPS), help_text="All groups by default.")


class TraceQuery(_PeriodQuery, FieldsQuery):
    name = Exactly()
    userId = MaskableId()
    sessionId = MaskableId()
    release = Exactly()
    version = Exactly()
    tags = serializers.ListField(child=Exactly(), required=False, max_length=20)
    orderBy = Choice([f"{name}.{way}" for name in ORDERS for way in ("asc", "desc")], default="timestamp.desc")
    filter = FilterParameter(_COLUMNS)

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        """The parameters become conditions, unless the filter has one on the same column."""
        conditions = list(query["filter"].conditions)
        replaced = {condition.column.name for condition in conditions}
        for name, (column, type, operator) in _CONDITIONS.items():
            if (source := self.fields[name].source) in query and column not in replaced:
                conditions.append(Condition(_COLUMNS[column], type, operator, query[source]))
        return query | {"filter": Filter(tuple(conditions))}


class TraceIdsBody(Serializer):
    traceIds = serializers.ListField(child=serializers.CharField(), min_length=1, max_length=1000)


class TraceViewSet(ProjectViewSet):
    serializer_class = ListedTraceSerializer
    pagination_class = NumberedPages
    query_class = TraceQuery
    lookup_field = "trace_id"
    lookup_value_converter = "path"

    def list(self, request: Request) -> Response:
        order, _, way = self.query["order_by"].partition(".")
        traces = find_traces(self.project, self.query["filter"], order, descending=way == "desc")
        page = read_traces(self.project, _page_of(self, traces), self.query.get("fields") or GROUPS)
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @describe(query=FieldsQuery, answer=WholeTraceSerializer)
    def retrieve(self, request: Request, trace_id: str) -> Response:
        if found := read_traces(self.project, [stored_id(trace_id)], self.query.get("fields") or GROUPS, whole=True):
            return self.answer(found[0])
        raise NotFound(f"This project has no trace {trace_id!r}.")

    @describe(body=TraceIdsBody)
    def destroy_many(self, request: Request) -> Response:
        ids = map(stored_id, self.body["trace_ids"])
        count = delete_traces(self.project, self.project.observations.filter(trace_id__in=ids))
        return self.answer({"message": f"Deleted {count} trace{pluralize(count)}."})

    def destroy(self, request: Request, trace_id: str) -> Response:
        if not delete_traces(self.project, self.project.observations.filter(trace_id=stored_id(trace_id))):
            raise NotFound(f"This project has no trace {trace_id!r}.")
        return self.answer({"message": "Deleted 1 trace."})


class SessionViewSet(ProjectViewSet):
    serializer_class = SessionSerializer
    pagination_class = NumberedPages
    query_class = _PeriodQuery
    lookup_field = "session_id"
    lookup_value_converter = "path"

    def list(self, request: Request) -> Response:
        query, bounds = self.query, {"gte": "from_timestamp", "lt": "to_timestamp"}
        period = [(lookup, query[name]) for lookup, name in bounds.items() if name in query]
        labelled = Q(environment__in=query["environment"]) if "environment" in query else Q()
        ids = _page_of(self, find_sessions(self.project, labelled, order="first", period=period))
        return self.get_paginated_response(self.get_serializer(read_sessions(self.project, ids), many=True).data)

    @describe(answer=SessionWithTracesSerializer)
    def retrieve(self, request: Request, session_id: str) -> Response:
        if not (session := find_session(self.project, session_id)):
            raise NotFound(f"This project has no session {session_id!r}.")
        ids = [*traces_of(self.project, session.session_id)]
        parts = (ids[at : at + _TRACES_PER_QUERY] for at in range(0, len(ids), _TRACES_PER_QUERY))
        traces = [trace for part in parts for trace in read_traces(self.project, part, ["io"])]
        return self.answer(vars(session) | {"traces": traces})


router = Router()
router.register("api/public/traces", TraceViewSet)
router.register("api/public/sessions", SessionViewSet)
urlpatterns = router.urls
