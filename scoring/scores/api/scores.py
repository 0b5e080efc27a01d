"""Reading and deleting scores, in each of Langfuse's shapes. Lists leave out the superseded ones."""

from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import mixins, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, CommaSeparated, Ids, Number, Time
from evalhub.api.filtering import FilterParameter, combined
from evalhub.api.pagination import CursorPages, NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db.keyset import Keyset
from evalhub.masking.masks import mask_of
from evalhub.projects.models import Project
from evalhub.traces.filters import Condition, Filter
from evalhub.traces.filters.columns import COMPARISONS
from evaluators.contract.values import MAX_NAME_LENGTH, DataType, typed
from scoring.analytics.listing import Listing, Lookups, is_summed
from scoring.models import Score

from ..models import CORRECTION, OF_EXPERIMENT, OF_REVIEWER, SENT_TO_SPAN
from ..serializers import ScoreV2Serializer, ScoreV3Serializer
from .filtering import DATA_TYPES, SCORE_COLUMNS, TAGS, USER, TraceOfScore, in_their_traces, traces_called

# The lookups whose rows a partial index has, each with the index's condition.
_PARTIAL_INDEXES = {
    "session_id__in": Q(session_id__gt=""),
    "config_id__in": Q(config__isnull=False),
    "experiment_id__in": OF_EXPERIMENT,
    "author_id__in": OF_REVIEWER,
    "queue_id__in": OF_REVIEWER,
}


class _Query(Serializer):
    """A source that is a lookup is applied as it is."""

    name = CommaSeparated(source="name__in")
    dataType = CommaSeparated(source="data_type__in", child=Choice(DATA_TYPES))
    environment = CommaSeparated(source="environment__in")
    configId = Ids(source="config_id__in")
    queueId = CommaSeparated(source="queue_id__in")
    traceId = CommaSeparated(source="trace_id__in")
    observationId = CommaSeparated(source="span_id__in")
    sessionId = CommaSeparated(source="session_id__in")
    fromTimestamp = Time(source="timestamp__gte", required=False)
    toTimestamp = Time(source="timestamp__lt", required=False)
    source_ = CommaSeparated(source="source__in", child=Choice(Score.Source.values))


class _QueryV2(_Query):
    name = serializers.CharField(source="name__exact", required=False)  # type: ignore[assignment]
    datasetRunId = CommaSeparated(source="experiment_id__in")
    scoreIds = CommaSeparated(source="ids")
    userId = serializers.CharField(required=False)
    traceTags = CommaSeparated()
    operator = Choice([*COMPARISONS, "!="], required=False, help_text="How to compare with value. By default =.")
    value = Number(required=False)
    filter = FilterParameter(SCORE_COLUMNS)
    fields_ = CommaSeparated(child=Choice(["score", "trace"]), help_text="By default both.")

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        if "operator" in query and query.get("value") is None:
            raise serializers.ValidationError({"operator": "It needs value."})
        return query


class _QueryV3(_Query):
    id = CommaSeparated(source="ids")
    authorUserId = Ids(source="author_id__in")
    experimentId = CommaSeparated(source="experiment_id__in")
    value = CommaSeparated()
    valueMin = Number(source="number__gte", required=False)
    valueMax = Number(source="number__lte", required=False)
    fields_ = CommaSeparated(child=Choice(list(ScoreV3Serializer.Meta.groups)))


def _lookups(query: dict[str, Any], **more: Any) -> Lookups:
    """Those that apply. A condition of the filter takes the place of the others on its field."""
    given = {key: value for key, value in query.items() if "__" in key and value != []} | more
    replaced = {condition.column.field for condition in query.get("filter", Filter()).conditions}
    kept = {key: value for key, value in given.items() if key.split("__")[0] not in replaced}
    return kept | {"filter": query["filter"]} if replaced else kept


def _select(project: Project, ids: list[str] | None, lookups: dict[str, Any]) -> QuerySet[Score]:
    rows, lookups = project.scores.with_public_ids(ids) if ids else project.scores.listed(), dict(lookups)
    if sessions := lookups.get("session_id__in"):
        lookups["session_id__in"] = [*sessions, *map(mask_of(project.pk).id, sessions)]
    if (spans := lookups.get("span_id__in")) and "trace_id__in" not in lookups:
        # The index of targets begins with the trace.
        stored, awaited = (own.filter(span_id__in=spans) for own in (project.observations, project.scores))
        traces = [own.values_list("trace_id", flat=True) for own in (stored, awaited.filter(SENT_TO_SPAN))]
        rows = rows.filter(trace_id__in={*traces[0], *traces[1]})
    return rows.filter(combined(lookups), *(held for key, held in _PARTIAL_INDEXES.items() if key in lookups))


def _narrowed(project: Project, rows: QuerySet[Score], ids: list[str] | None, lookups: Lookups) -> QuerySet[Score]:
    """Roll-ups help where no index leads to the rows."""
    summed = {key: value for key, value in lookups.items() if is_summed(key)}
    is_indexed = ids or lookups.keys() & {"trace_id__in", "span_id__in", *_PARTIAL_INDEXES}
    if is_indexed or all(key.startswith(("name", "timestamp")) for key in summed):
        return rows
    return Listing(project.pk, rows, summed).narrowed()


def _with_values(query: dict[str, Any]) -> Lookups:
    if not (values := query.get("value")):
        return {}
    if len(query.get("data_type__in", ())) != 1:
        raise serializers.ValidationError({"value": "Filtering by value needs exactly one dataType."})
    [data_type] = query["data_type__in"]
    if data_type == DataType.CATEGORICAL:
        return {"text__in": values, "label__in": [value[:MAX_NAME_LENGTH] for value in values]}
    if data_type in (DataType.TEXT, CORRECTION):
        return {"text__in": values}
    try:
        sent = [float(value) if data_type == DataType.NUMERIC else value for value in values]
        return {"number__in": [float(typed(value, data_type)[0]) for value in sent]}
    except ValueError as error:
        raise serializers.ValidationError({"value": f"{error}."}) from None


class ListedScoreSerializer(ScoreV2Serializer):
    trace = serializers.SerializerMethodField()

    class Meta(ScoreV2Serializer.Meta):
        fields = (*ScoreV2Serializer.Meta.fields, "trace")  # type: ignore[assignment]
        groups = {"trace": ("trace",)}

    def get_trace(self, score: Score) -> TraceOfScore | None:
        return vars(score).get("trace")


class OneScoreViewSet(mixins.RetrieveModelMixin, ProjectViewSet):
    """The first version of Langfuse's API lists only the scores of traces and observations. The second lists all."""

    serializer_class = ScoreV2Serializer
    pagination_class = NumberedPages
    unlisted = Q(trace_id="")
    lookup_url_kwarg = "score_id"
    lookup_value_converter = "path"

    def get_object(self) -> Score:
        if score := self.project.scores.with_public_ids([self.kwargs["score_id"]]).first():
            return score
        raise NotFound(f"This project has no score {self.kwargs['score_id']!r}.")

    @describe(status=202)
    def destroy(self, request: Request, score_id: str) -> Response:
        self.get_object().delete()
        return self.answer({"message": "Deleted the score."})

    @describe(query=_QueryV2, answer=ListedScoreSerializer)
    def list(self, request: Request) -> Response:
        query, conditions = self.query, {}
        if (value := query.get("value")) is not None:
            comparison = COMPARISONS.get(query.get("operator", "="))
            conditions["number"] = Q((f"number__{comparison.lookup_name}", value)) if comparison else ~Q(number=value)
        of_traces = []
        if user := query.get("user_id"):
            of_traces.append(Condition(USER, "stringOptions", "any of", [user, mask_of(self.project.pk).id(user)], ""))
        if tags := query.get("trace_tags"):
            of_traces.append(Condition(TAGS, "arrayOptions", "all of", tags, ""))
        conditions |= {one.column.field: one.q() for one in of_traces}
        ids, lookups = query.get("ids"), _lookups(query, **conditions)
        rows: Any = _select(self.project, ids, lookups)
        if not ids and all(map(is_summed, lookups)):
            rows = Listing(self.project.pk, rows, lookups, self.unlisted)
        else:
            applied = [one for one in of_traces if one.column.field in lookups]
            rows = rows.filter(in_their_traces(self.project, [*applied, *query["filter"].conditions]))
            rows = _narrowed(self.project, rows, ids, lookups).filter(~self.unlisted).order_by("-timestamp", "-pk")
        page, groups = self.paginate_queryset(rows) or [], query.get("fields") or ["trace"]
        traces = traces_called(self.project, {score.trace_id for score in page}) if "trace" in groups else {}
        for score in page:
            vars(score)["trace"] = traces.get(score.trace_id)
        return self.get_paginated_response(self.get_serializer(page, many=True, groups=groups).data)


class ScoreV2ViewSet(OneScoreViewSet):
    unlisted = Q()


class _NewestFirst(CursorPages):
    keyset = Keyset("-timestamp")


class ScoreV3ViewSet(ProjectViewSet):
    serializer_class = ScoreV3Serializer
    pagination_class = _NewestFirst
    query_class = _QueryV3

    def list(self, request: Request) -> Response:
        ids, lookups = self.query.get("ids"), _lookups(self.query, **_with_values(self.query))
        rows = _narrowed(self.project, _select(self.project, ids, lookups), ids, lookups)
        return self.answer_page(rows, groups=self.query.get("fields", ()))


router = Router()
router.register("api/public/v2/scores", ScoreV2ViewSet)
router.register("api/public/v3/scores", ScoreV3ViewSet)
urlpatterns = router.urls
