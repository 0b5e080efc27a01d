"""Which scores fail, where and why: `/api/v1/score-summaries`, `score-failures` and `score-causes`."""

from typing import Any

from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api import fields
from evalhub.api.fields import Id, Number, OptionalText, Time
from evalhub.api.pagination import CursorPages, ListPages
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.db.keyset import Keyset
from evalhub.ui.forms import PERIODS
from scoring.scores.dimensions import EVALUATOR_VERSION
from scoring.scores.serializers import ScoreV3Serializer

from ..api import AnalyticsQuery, trend_of
from ..periods import Period
from ..trends import Trend, all_trends
from .evidence import Key
from .failing import SIDES, Choice, misfits
from .finding import Causes, Dip, can_find_themes
from .reading import FIELDS, METADATA, in_segment
from .segments import Segment


class CausesQuery(AnalyticsQuery):
    split = fields.Choice(
        [""], default="", error_messages={"invalid_choice": "Leave it out. Causes are sought in every dimension."}
    )
    category = serializers.CharField(default="", help_text="The label of a categorical score that counts as failing.")
    fails = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False), default=list, help_text="As category, for several labels."
    )
    side = fields.Choice(
        SIDES, default=None, help_text="Which values fail. Without it, the low ones, unless lower is better."
    )
    cutoff = Number(default=None, help_text="A number fails if it is beyond this, on the failing side.")
    withThemes = serializers.BooleanField(default=True, help_text="Themes take about half of the time.")


class SegmentName(Serializer):
    field = serializers.CharField(help_text="For example model, promptVersion, tool or metadata.plan.")
    value = serializers.CharField()


class SegmentTest(Serializer):
    without = SegmentName(many=True, help_text="The segments whose scores were set aside before it was tested.")
    failureRate = Number()
    restFailureRate = Number()


class FailingSegment(SegmentName):
    n = serializers.IntegerField()
    mean = Number(help_text="Of a categorical score, the share of the failing labels.")
    restMean = Number()
    pValue = Number(help_text="Corrected for the number of segments that were tried.")
    tested = SegmentTest(help_text="The comparison that the p-value is about.")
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
    share = Number(help_text="Its share of the failing questions.")
    passingShare = Number(allow_null=True, help_text="The share of a sample of the passing questions that are like it.")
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
    evaluatorIds = serializers.ListField(child=Id(), help_text="The evaluators whose scores are counted together.")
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


class FailuresQuery(CausesQuery):
    withThemes = None  # type: ignore[assignment]
    segment = serializers.CharField(
        default="", trim_whitespace=False, help_text="As field=value, such as model=gpt-4o or metadata.plan=free."
    )


class SummariesQuery(Serializer):
    period = fields.Choice(list(PERIODS), default="7d")
    withTrials = serializers.BooleanField(default=False)


class ScoreSummary(Serializer):
    name = serializers.CharField()
    source_ = OptionalText()
    variant = OptionalText()
    evaluatorId = Id(allow_null=True, help_text="With trials, each evaluator of a name has a row of its own.")
    dataType = OptionalText()
    n = serializers.IntegerField()
    mean = Number(allow_null=True)
    meanOf = OptionalText(help_text="The label whose share the mean of a categorical score is.")
    previousMean = Number(allow_null=True)
    failing = OptionalText(help_text="What counts as failing, in words.")
    failures = serializers.IntegerField()
    errors_ = serializers.IntegerField()
    skipped = serializers.IntegerField()


class _NewestFirst(CursorPages):
    keyset = Keyset("-timestamp")


class SummariesViewSet(ProjectViewSet):
    serializer_class = ScoreSummary
    pagination_class = ListPages
    query_class = SummariesQuery

    def list(self, request: Request) -> Response:
        """Each name, source and variant that has scores in the period, as on the overview, with its failures."""
        trends: Any = all_trends(self.project, Period.named(self.query["period"]), self.query["with_trials"])
        if self.query["with_trials"]:
            trends = (own for trend in trends for own in trend.by_evaluator())
        page = map(_summary, self.paginate_queryset(trends) or ())
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


def _summary(trend: Trend) -> dict[str, object]:
    causes = Causes(trend.selection, Choice())
    return (
        {"name": trend.name, "source": trend.source, "variant": trend.variant, "data_type": trend.data_type}
        | {"evaluator_id": trend.evaluator_id}
        | {"n": trend.whole.n, "mean": trend.whole.mean, "previous_mean": trend.previous().mean}
        | {"mean_of": trend.main_label, "failing": str(causes.failing) if causes.glance.values else ""}
        | {"failures": causes.failures}
        | trend.without_score()._asdict()
    )


class CausesViewSet(ProjectViewSet):
    pagination_class = _NewestFirst

    def _find(self) -> tuple[Trend, Causes]:
        query = self.query
        trend = trend_of(self.project, query)
        given = query["side"], query["cutoff"], [*filter(None, [query["category"], *query["fails"]])]
        causes = Causes(trend.selection, Choice().changed(*given), trend.period)
        if problems := misfits(trend.selection, causes.glance.labels, *given):
            names = {} if query["fails"] else {"fails": "category"}
            raise serializers.ValidationError({names.get(name, name): [text] for name, text in problems.items()})
        return trend, causes

    @describe(query=FailuresQuery, answer=ScoreV3Serializer, many=True)
    def failures(self, request: Request) -> Response:
        """The scores that score-causes counts as failing, the newest first."""
        _, causes = self._find()
        failing = causes.failing.among(causes.selection)
        if wanted := self.query["segment"]:
            failing = in_segment(failing, _segment(causes, wanted))
        return self.answer_page(failing.scores(), groups=("details", "subject"))

    @describe(query=CausesQuery, answer=ScoreCauses)
    def causes(self, request: Request) -> Response:
        """Why a score is failing: the segments that fail more than the rest, and groups of comments and questions."""
        with_themes = self.query["with_themes"] and can_find_themes()
        trend, causes = self._find()
        counts = causes.counts
        segments = [
            {"field": one.key.field, "value": causes.value_of(one.key), "n": round(one.inside.n)}
            | dict(zip(("mean", "rest_mean"), causes.means(one), strict=True))
            | {"p_value": one.p_value, "failures": round(one.inside.failures), "explained": one.explained}
            | {"aliases": _names(causes, one.aliases), "tested": _tested(causes, one)}
            for one in causes.segments
        ]
        comments = [one._asdict() | {"examples": [text for text, _ in one.examples]} for one in causes.comments]
        themes = [
            {"label": one.label, "n": len(one.observations), "examples": one.questions}
            | {"share": one.share, "passing_share": one.passing_share}
            | {"observation_ids": [span.span_id for span in one.observations]}
            for one in (causes.themes() if with_themes else ())
        ]
        return self.answer(
            {"name": trend.name, "source": trend.source, "variant": trend.variant}
            | {"evaluator_ids": sorted(trend.evaluator_ids)}
            | {"failing": str(causes.failing) if counts.n else "", "n": round(counts.n)}
            | {"failures": round(counts.failures), "segments": segments, "comments": comments, "themes": themes}
            | {"sample": {"failures": counts.failed, "others": counts.passed} if causes.is_sampled else None}
            | {"themes_among": len(causes.questions) if with_themes else 0}
            | {"missing_extra": "" if can_find_themes() else "science", "dip": causes.dip and _dip(causes, causes.dip)}
        )


def _segment(causes: Causes, wanted: str) -> Key:
    """The causes' own names come first, since a metadata key may hold an equals sign."""
    keys = [key for one in causes.segments for key in (one.key, *one.aliases)]
    keys += [Key(EVALUATOR_VERSION, version) for version in {row.version for row in causes.sample.rows}]
    if found := next((key for key in keys if f"{key.field}={causes.value_of(key)}" == wanted), None):
        return found
    field, _, value = wanted.partition("=")
    if not value or not (field in FIELDS or (field.startswith(METADATA) and field != METADATA)):
        raise serializers.ValidationError(
            {"segment": f"Write field=value. The fields are {', '.join(FIELDS)} and {METADATA}KEY."}
        )
    return Key(field, value)


def _names(causes: Causes, keys: list[Key]) -> list[dict[str, str]]:
    return [{"field": key.field, "value": causes.value_of(key)} for key in keys]


def _tested(causes: Causes, segment: Segment) -> dict[str, object]:
    inside, rest = segment.tested
    return {"without": _names(causes, segment.without), "failure_rate": inside.rate, "rest_failure_rate": rest.rate}


def _dip(causes: Causes, dip: Dip) -> dict[str, object]:
    changes = [
        one._asdict()
        | {"field": one.key.field, "value": causes.value_of(one.key), "failure_rate_after": one.after.rate}
        | {"failure_rate_before": one.before.rate if one.before.read else None}
        for one in dip.changes
    ]
    rates = {"failure_rate_before": dip.before.rate, "failure_rate_after": dip.after.rate}
    return {"edges": dip.edges, "changes": changes, **rates}


urlpatterns = [
    path("api/v1/score-summaries", SummariesViewSet.as_view({"get": "list"})),
    path("api/v1/score-failures", CausesViewSet.as_view({"get": "failures"})),
    path("api/v1/score-causes", CausesViewSet.as_view({"get": "causes"})),
]
