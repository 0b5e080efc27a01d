"""`/api/v1/score-causes`."""

from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Number, OptionalText, Time
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe

from ..api import AnalyticsQuery, trend_of
from .failing import Choice
from .finding import Causes, Dip, can_find_themes


class CausesQuery(AnalyticsQuery):
    category = serializers.CharField(default="", help_text="The label of a categorical score that counts as failing.")
    cutoff = Number(default=None, help_text="A number fails below this, or above it if lower is better.")
    withThemes = serializers.BooleanField(default=True, help_text="Themes take about half of the time.")


class SegmentName(Serializer):
    field = serializers.CharField(help_text="For example model, promptVersion, tool or metadata.plan.")
    value = serializers.CharField()


class FailingSegment(SegmentName):
    n = serializers.IntegerField()
    mean = Number(help_text="Of a categorical score, the share of the failing labels.")
    restMean = Number()
    pValue = Number(help_text="Corrected for the number of segments that were tried.")
    failures = serializers.IntegerField()
    explained = Number(help_text="The failures that would go if it failed as rarely as the rest.")
    aliases = SegmentName(many=True, help_text="Other names for nearly the same scores.")


class FailingComment(Serializer):
    text = serializers.CharField(help_text="An ellipsis stands for a detail that varies.")
    n = serializers.IntegerField()
    examples = serializers.ListField(child=serializers.CharField())


class FailingTheme(Serializer):
    label_ = serializers.CharField()
    n = serializers.IntegerField()
    observationIds = serializers.ListField(child=serializers.CharField(), help_text="The most typical come first.")
    examples = serializers.ListField(child=serializers.CharField())


class DipChange(SegmentName):
    kind = serializers.ChoiceField(["mix", "rate"])
    effect = Number(help_text="By how much it raised the failure rate of the whole.")
    shareBefore = Number()
    shareAfter = Number()
    failureRateBefore = Number(allow_null=True)
    failureRateAfter = Number()


class ScoreDip(Serializer):
    edges = serializers.ListField(child=Time(), help_text="The earlier period's start, and the worse one's two ends.")
    failureRateBefore = Number()
    failureRateAfter = Number()
    changes = DipChange(many=True)


class CausesSample(Serializer):
    failures = serializers.IntegerField(help_text="The failing scores that were read. Comments count among these.")
    others = serializers.IntegerField()


class ScoreCauses(Serializer):
    name = serializers.CharField()
    source_ = OptionalText()
    variant = OptionalText()
    failing = OptionalText(help_text="What counts as failing, in words.")
    n = serializers.IntegerField()
    failures = serializers.IntegerField()
    sample = CausesSample(allow_null=True, help_text="Null if all scores were read. Otherwise figures are estimates.")
    segments = FailingSegment(many=True)
    comments = FailingComment(many=True)
    themes = FailingTheme(many=True)
    themesAmong = serializers.IntegerField(help_text="The number of failing questions that were clustered.")
    missingExtra = OptionalText(help_text="The extra that has to be installed before there can be themes.")
    dip = ScoreDip(allow_null=True)


class CausesViewSet(ProjectViewSet):
    @describe(query=CausesQuery, answer=ScoreCauses)
    def causes(self, request: Request) -> Response:
        """Why a score is failing: the segments that fail more than the rest, and groups of comments and questions."""
        query = self.query
        trend = trend_of(self.project, query | {"split": ""})
        causes = Causes(
            trend.selection, Choice(None, query["cutoff"], (trend.label,) * bool(trend.label)), trend.period
        )
        counts, with_themes = causes.counts, query["with_themes"] and can_find_themes()
        segments = [
            {"field": one.key.field, "value": causes.value_of(one.key), "n": round(one.inside.n)}
            | dict(zip(("mean", "rest_mean"), causes.means(one), strict=True))
            | {"p_value": one.p_value, "failures": round(one.inside.failures), "explained": one.explained}
            | {"aliases": [{"field": key.field, "value": causes.value_of(key)} for key in one.aliases]}
            for one in causes.segments
        ]
        comments = [one._asdict() | {"examples": [text for text, _ in one.examples]} for one in causes.comments]
        themes = [
            {"label": one.label, "n": len(one.observations), "examples": one.questions}
            | {"observation_ids": [span.span_id for span in one.observations]}
            for one in (causes.themes() if with_themes else ())
        ]
        return self.answer(
            {"name": trend.name, "source": trend.source, "variant": trend.variant}
            | {"failing": str(causes.failing) if counts.n else "", "n": round(counts.n)}
            | {"failures": round(counts.failures), "segments": segments, "comments": comments, "themes": themes}
            | {"sample": {"failures": counts.failed, "others": counts.passed} if causes.is_sampled else None}
            | {"themes_among": len(causes.questions) if with_themes else 0}
            | {"missing_extra": "" if can_find_themes() else "science", "dip": causes.dip and _dip(causes, causes.dip)}
        )


def _dip(causes: Causes, dip: Dip) -> dict[str, object]:
    changes = [
        one._asdict()
        | {"field": one.key.field, "value": causes.value_of(one.key), "failure_rate_after": one.after.rate}
        | {"failure_rate_before": one.before.rate if one.before.read else None}
        for one in dip.changes
    ]
    rates = {"failure_rate_before": dip.before.rate, "failure_rate_after": dip.after.rate}
    return {"edges": dip.edges, "changes": changes, **rates}


urlpatterns = [path("api/v1/score-causes", CausesViewSet.as_view({"get": "causes"}))]
