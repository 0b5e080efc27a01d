"""`/api/v1/calibration` and `/api/v1/true-rate`."""

from typing import TypedDict

from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Number, OptionalText
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from scoring.analytics.api import AnalyticsQuery, trend_of
from scoring.analytics.calibration import Calibration, chosen
from scoring.analytics.statistics import LabelFigures

from ..true_rate import TrueRate, from_people, questions_for

_CHOICE = "A score's name, or its source and name as in ANNOTATION:correct."


class TrueRateQuery(AnalyticsQuery):
    split = None  # type: ignore[assignment]
    reference = serializers.CharField(
        default="", help_text=f"{_CHOICE} Without it, people's score of the same name, or else their most answered."
    )


class VerdictCounts(Serializer):
    verdict = serializers.BooleanField()
    n = serializers.IntegerField()
    labelled = serializers.IntegerField()
    passed = serializers.IntegerField(help_text="How many of the labelled ones pass by their label.")


class TrueRateSerializer(Serializer):
    reference = serializers.CharField()
    category = OptionalText(source="label")
    n = serializers.IntegerField()
    raw = Number(allow_null=True)
    corrected = Number(allow_null=True, source="estimate.rate")
    interval = serializers.ListField(
        child=Number(), allow_null=True, source="estimate.interval", help_text="The bounds of the 95 % interval."
    )
    problem = OptionalText(help_text="Why there is no corrected rate.")
    caveat = OptionalText()
    labelled = serializers.IntegerField()
    ties = serializers.IntegerField()
    leftOut = serializers.IntegerField(help_text="Labels on items picked by more than chance or the verdict.")
    verdicts = VerdictCounts(many=True, source="strata")


class CalibrationQuery(Serializer):
    reference = serializers.CharField(help_text=_CHOICE)
    candidate = serializers.CharField()
    variant = serializers.CharField(
        default=None, allow_blank=True, trim_whitespace=False, help_text="The candidate's, as in max_words=50."
    )


class ConfusionCell(TypedDict):
    reference: str
    candidate: str
    count: int


class CalibrationSerializer(Serializer):
    """It has the figures for labels or those for numbers, and none if no target has both scores."""

    n = serializers.IntegerField()
    ties = serializers.IntegerField(help_text="Targets that are left out because no label is their commonest.")
    agreement = Number(allow_null=True, source="figures.agreement")
    kappa = Number(allow_null=True, source="figures.kappa")
    precision = Number(allow_null=True, source="figures.precision")
    recall = Number(allow_null=True, source="figures.recall")
    f1 = Number(allow_null=True, source="figures.f1")
    labels = serializers.SerializerMethodField()
    confusion = serializers.SerializerMethodField()
    trueRate = TrueRateSerializer()
    pearson = Number(allow_null=True, source="figures.pearson")
    spearman = Number(allow_null=True, source="figures.spearman")
    meanAbsoluteError = Number(allow_null=True, source="figures.meanAbsoluteError")

    class Meta:
        groups = {
            "labels": ("ties", "agreement", "kappa", "precision", "recall", "f1", "labels", "confusion", "trueRate"),
            "numbers": ("pearson", "spearman", "meanAbsoluteError"),
        }

    def get_labels(self, answer: dict[str, Calibration]) -> list[LabelFigures]:
        return labels.per_label if (labels := answer["found"].labels) else []

    def get_confusion(self, answer: dict[str, Calibration]) -> list[ConfusionCell]:
        cells = sorted(labels.matrix.items()) if (labels := answer["found"].labels) else []
        return [{"reference": one, "candidate": other, "count": count} for (one, other), count in cells]


class CalibrationViewSet(ProjectViewSet):
    @describe(query=CalibrationQuery, answer=CalibrationSerializer)
    def calibration(self, request: Request) -> Response:
        """How far two scores agree on the targets that have both."""
        truth = chosen(self.project, self.query["reference"], as_truth=True)
        checked = chosen(self.project, self.query["candidate"], self.query["variant"])
        found = Calibration.of(self.project, truth, checked)
        answer = {"found": found, "n": found.n, "ties": len(found.ties), "figures": found.figures}
        if found.is_numeric or not found.targets:
            return self.answer(answer, groups=["numbers"] if found.targets else [])
        return self.answer(answer | {"true_rate": TrueRate.overall(self.project, checked, truth)}, groups=["labels"])

    @describe(query=TrueRateQuery, answer=TrueRateSerializer)
    def true_rate(self, request: Request) -> Response:
        """A score's pass rate over a period, corrected for its mistakes by the labels on some of its items."""
        trend = trend_of(self.project, self.query)
        if self.query["reference"]:
            truth = chosen(self.project, self.query["reference"], as_truth=True)
        else:
            truth = from_people(self.project, questions_for(self.project, trend.selection)[0])
        return self.answer(TrueRate.of_trend(trend, truth))


urlpatterns = [
    path("api/v1/calibration", CalibrationViewSet.as_view({"get": "calibration"})),
    path("api/v1/true-rate", CalibrationViewSet.as_view({"get": "true_rate"})),
]
