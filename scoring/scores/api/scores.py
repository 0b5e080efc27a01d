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
from evalhub.traces.filters.columns import COMPARISONS
from evaluators.contract.values import DataType, typed
from scoring.models import Score

from ..models import CORRECTION
from ..serializers import ScoreV2Serializer, ScoreV3Serializer
from .filtering import DATA_TYPES, SCORE_COLUMNS, TAGS, USER, TraceOfScore, traces_called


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


def _select(project: Project, query: dict[str, Any], **conditions: Q) -> QuerySet[Score]:
    rows = project.scores.with_public_ids(query["ids"]) if query.get("ids") else project.scores.listed()
    lookups = {key: value for key, value in query.items() if ("__" in key or key == "filter") and value != []}
    if sessions := lookups.get("session_id__in"):
        # The second condition is that of the partial index.
        lookups["session_id__in"] = Q(
            session_id__in=[*sessions, *map(mask_of(project.pk).id, sessions)], session_id__gt=""
        )
    return rows.filter(combined(lookups | conditions))


def _with_values(query: dict[str, Any]) -> Q:
    if not query.get("value"):
        return Q()
    if len(query.get("data_type__in", ())) != 1:
        raise serializers.ValidationError({"value": "Filtering by value needs exactly one dataType."})
    [data_type] = query["data_type__in"]
    if data_type in (DataType.CATEGORICAL, DataType.TEXT, CORRECTION):
        return Q(text__in=query["value"])
    try:
        sent = [float(value) if data_type == DataType.NUMERIC else value for value in query["value"]]
        return Q(number__in=[float(typed(value, data_type)[0]) for value in sent])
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
    listed = Q(trace_id__gt="")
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
        if user := query.get("user_id"):
            conditions[USER.field] = USER.q("stringOptions", "any of", [user, mask_of(self.project.pk).id(user)], "")
        if tags := query.get("trace_tags"):
            conditions[TAGS.field] = TAGS.q("arrayOptions", "all of", tags, "")
        rows = _select(self.project, query, **conditions).filter(self.listed)
        page, groups = (
            self.paginate_queryset(rows.order_by("-timestamp", "-pk")) or [],
            query.get("fields") or ["trace"],
        )
        traces = traces_called(self.project, {score.trace_id for score in page}) if "trace" in groups else {}
        for score in page:
            vars(score)["trace"] = traces.get(score.trace_id)
        return self.get_paginated_response(self.get_serializer(page, many=True, groups=groups).data)


class ScoreV2ViewSet(OneScoreViewSet):
    listed = Q()


class _NewestFirst(CursorPages):
    keyset = Keyset("-timestamp")


class ScoreV3ViewSet(ProjectViewSet):
    serializer_class = ScoreV3Serializer
    pagination_class = _NewestFirst
    query_class = _QueryV3

    def list(self, request: Request) -> Response:
        rows = _select(self.project, self.query).filter(_with_values(self.query))
        return self.answer_page(rows, groups=self.query.get("fields", ()))


router = Router()
router.register("api/public/v2/scores", ScoreV2ViewSet)
router.register("api/public/v3/scores", ScoreV3ViewSet)
urlpatterns = router.urls
