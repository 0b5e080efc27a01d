"""`/metrics` and `/v2/metrics`."""

from collections.abc import Collection, Iterable
from typing import Any

from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, Time
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.text import parse_json
from evalhub.traces.filters import Filter

from .figures import AGGREGATIONS, MAX_GROUPS, TIME, Metric, Question, answer
from .summaries import SUMMARIES
from .times import GRANULARITIES, unit_for
from .views import VIEWS

_MAX_ENTRIES = 30
# Langfuse's version 2 filters by these, and refuses to group by them.
_IDS = ("id", "traceId", "userId", "sessionId", "parentObservationId", "observationId")


class _Strict(Serializer):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        """A null counts as left out, and an unknown key is refused."""
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if value is not None}
            _check("key", data, self.fields)
        return super().to_internal_value(data)


def _check(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            problem = f"There is no {what} “{name}” here. Use one of {', '.join(known)}."
            raise serializers.ValidationError({"non_field_errors": [problem]})


def _several(child: Serializer) -> serializers.ListField:
    return serializers.ListField(child=child, default=list, max_length=_MAX_ENTRIES)


class _Dimension(_Strict):
    field = serializers.CharField()


class _Metric(_Strict):
    measure = serializers.CharField()
    aggregation = Choice(AGGREGATIONS)


class _TimeDimension(_Strict):
    granularity = Choice(GRANULARITIES)


class _Order(_Dimension):
    direction = Choice(["asc", "desc"], default="asc")


class _Config(_Strict):
    bins = serializers.IntegerField(min_value=1, max_value=100, required=False)
    row_limit = serializers.IntegerField(min_value=1, max_value=1000, required=False)


class _Question(_Strict):
    view = Choice(list(VIEWS))
    dimensions = _several(_Dimension())
    metrics = _several(_Metric())
    filters = serializers.ListField(default=list)
    timeDimension = _TimeDimension(required=False)
    fromTimestamp = Time()
    toTimestamp = Time()
    orderBy = _several(_Order())
    config = _Config(default=dict)

    usual_limit = MAX_GROUPS

    def validate(self, asked: dict[str, Any]) -> Question:
        view, start, end = VIEWS[asked["view"]], asked["from_timestamp"], asked["to_timestamp"]
        dimensions = list(dict.fromkeys(one["field"] for one in asked["dimensions"]))
        metrics = [Metric(**one) for one in asked["metrics"]]
        unit = unit_for(asked["time_dimension"]["granularity"], end - start) if "time_dimension" in asked else None
        if start >= end:
            raise serializers.ValidationError("fromTimestamp must be before toTimestamp.")
        if not metrics and not dimensions:
            raise serializers.ValidationError({"metrics": "Name at least one metric."})
        _check("dimension", dimensions, view.dimensions)
        _check("measure", (metric.measure for metric in metrics), view.measures)
        for metric in metrics:
            if view.measures[metric.measure].is_id and metric.aggregation not in ("uniq", "count"):
                raise serializers.ValidationError({"metrics": f"{metric.measure} can only be counted. Use uniq."})
        # A measure's bare name stands for its first metric.
        fields = {metric.measure: metric.name for metric in reversed(metrics)}
        fields |= {name: name for name in (*dimensions, *(one.name for one in metrics), *([TIME] if unit else []))}
        _check("field to order by", (one["field"] for one in asked["order_by"]), fields)
        return Question(
            view=view,
            summary=SUMMARIES[asked["view"]],
            dimensions=dimensions,
            metrics=metrics,
            filter=Filter.parse(asked["filters"], view.columns(self.project)),
            start=start,
            end=end,
            unit=unit,
            order=[(fields[one["field"]], one["direction"] == "desc") for one in asked["order_by"]],
            bins=asked["config"].get("bins", 10),
            limit=asked["config"].get("row_limit", self.usual_limit),
        )


class _QuestionV2(_Question):
    usual_limit = 100

    def validate(self, asked: dict[str, Any]) -> Question:
        if asked["view"] == "traces":
            raise serializers.ValidationError({"view": "Only /api/public/metrics has the view of traces."})
        if ids := [one["field"] for one in asked["dimensions"] if one["field"] in _IDS]:
            problem = f"Version 2 only filters by {ids[0]}, as it has many values. /api/public/metrics groups by it."
            raise serializers.ValidationError({"dimensions": problem})
        return super().validate(asked)


class MetricsQuery(Serializer):
    query = serializers.CharField(help_text="JSON with view, metrics, fromTimestamp and toTimestamp, as in Langfuse.")

    def validate_query(self, text: str) -> Any:
        try:
            return parse_json(text)
        except ValueError as error:
            raise serializers.ValidationError(f"It is not valid JSON: {error}.") from None


class MetricsSerializer(Serializer):
    data_ = serializers.ListField(child=serializers.DictField(child=serializers.JSONField(allow_null=True)))


class MetricsViewSet(ProjectViewSet):
    question_class = _Question

    @describe(query=MetricsQuery, answer=MetricsSerializer)
    def figures(self, request: Request) -> Response:
        question = self.question_class(data=self.query["query"], context=self.get_serializer_context())
        question.is_valid(raise_exception=True)
        return self.answer({"data": answer(self.project, question.validated_data)})


class MetricsV2ViewSet(MetricsViewSet):
    question_class = _QuestionV2


urlpatterns = [
    path("api/public/metrics", MetricsViewSet.as_view({"get": "figures"})),
    path("api/public/v2/metrics", MetricsV2ViewSet.as_view({"get": "figures"})),
]
