"""`/api/v1/score-analytics`."""

from typing import Any
from zoneinfo import available_timezones

from django.urls import path
from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, Id, Number, OptionalText, ProjectRow, Time
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.projects.models import Project
from evalhub.ui.forms import PERIODS
from evaluators.models import Evaluator
from scoring.models import Score
from scoring.scores.dimensions import DIMENSIONS

from .periods import Period
from .rollups.cells import Tally
from .trends import Trend

_MAX_SERIES = 100


class AnalyticsQuery(Serializer):
    name = serializers.CharField(trim_whitespace=False)
    source_ = Choice(
        Score.Source.values,
        default=None,
        help_text="Without it, the first of EVAL, API and ANNOTATION that has scores.",
    )
    variant = serializers.CharField(
        default=None,
        allow_blank=True,
        trim_whitespace=False,
        help_text="Overridden parameters, as in max_words=50. Without it, the defaults, or else the commonest variant.",
    )
    period = Choice(list(PERIODS), default="7d")
    split = Choice(["", *DIMENSIONS], default="")
    category = serializers.CharField(default="", help_text="The label of a categorical score whose share is wanted.")
    timeZone = serializers.CharField(default="UTC")
    withTrials = serializers.BooleanField(default=False)
    evaluatorId = ProjectRow(
        Evaluator.objects.all(), source="evaluator", default=None, help_text="Only the scores that this one gave."
    )

    def validate_timeZone(self, name: str) -> str:
        if name not in available_timezones():
            raise serializers.ValidationError("Name a time zone such as Europe/Lisbon.")
        return name


def trend_of(project: Project, query: dict[str, Any]) -> Trend:
    """The trend that a validated `AnalyticsQuery` asks for. Its `selection` has the scores."""
    with timezone.override(query["time_zone"]):
        period = Period.named(query["period"])
    options = (query.get("split", ""), query["category"], query["with_trials"], query["source"], query["variant"])
    return Trend(project, query["name"], period, *options, evaluator_id=query["evaluator"] and query["evaluator"].pk)


class ScoreTally(Serializer):
    n = serializers.IntegerField()
    mean = Number(allow_null=True)
    interval = serializers.ListField(child=Number(), allow_null=True, help_text="The bounds of the 95 % interval.")


class ScoreSeries(ScoreTally):
    key = OptionalText()
    buckets = ScoreTally(many=True)


class DistributionBar(Serializer):
    label_ = serializers.CharField()
    count = serializers.IntegerField(source="amount")


class EvaluatorEdit(Serializer):
    evaluatorId = Id()
    version = serializers.IntegerField(source="number")
    at = Time(source="created_at")


class ScoreOrigin(Serializer):
    source_ = OptionalText()
    variant = OptionalText()
    n = serializers.IntegerField()


class ScoreAnalytics(ScoreTally):
    name = serializers.CharField()
    source_ = OptionalText()
    variant = OptionalText()
    origins = ScoreOrigin(many=True, help_text="Each source and variant of the name in the period. None is pooled.")
    mixedDefaults = OptionalText(help_text="Names the differing defaults, if any. split=evaluatorVersion parts them.")
    dataType = OptionalText()
    category = OptionalText()
    errors_ = serializers.IntegerField()
    skipped = serializers.IntegerField()
    previous = ScoreTally()
    bucketEdges = serializers.ListField(child=Time())
    series = ScoreSeries(many=True)
    distribution = DistributionBar(many=True)
    edits = EvaluatorEdit(many=True)


class AnalyticsViewSet(ProjectViewSet):
    @describe(query=AnalyticsQuery, answer=ScoreAnalytics)
    def trend(self, request: Request) -> Response:
        """A score over a period, with the figures of its trend page."""
        trend = trend_of(self.project, self.query)

        def figures(tally: Tally) -> dict[str, object]:
            return {"n": tally.n, "mean": tally.mean, "interval": tally.interval(trend.is_rate)}

        series = [
            figures(trend.total_of(key)) | {"key": trend.titles[key], "buckets": list(map(figures, tallies))}
            for key, tallies in list(trend.series.items())[:_MAX_SERIES]
        ]
        return self.answer(
            {"name": trend.name, "data_type": trend.data_type, "category": trend.label, "series": series}
            | figures(trend.whole)
            | trend.without_score()._asdict()
            | {"previous": figures(trend.previous()), "bucket_edges": trend.period.edges}
            | {"distribution": trend.bars(), "edits": trend.edits}
            | {"source": trend.source, "variant": trend.variant, "mixed_defaults": trend.mixed_defaults}
            | {"origins": [origin._asdict() | {"n": n} for origin, n in list(trend.origins.items())[:_MAX_SERIES]]}
        )


urlpatterns = [path("api/v1/score-analytics", AnalyticsViewSet.as_view({"get": "trend"}))]
