"""What the API says of a run, a comparison, a pairwise judging and a verdict."""

from rest_framework import serializers

from evalhub.api.fields import Id, Number, OptionalText, Time
from evalhub.api.serializers import Serializer
from scoring.executions.serializers import DelaySerializer
from scoring.scores.summaries import DistributionJson

from ..comparison import BETTER, CANNOT_TELL, UNDETECTED, WORSE
from ..overviews import Counts, Overview, ScoreTotals
from ..verdicts import FAILED, PASSED

_QUIET = "How long ago its sender's last result arrived. Null for a run that was started in the browser."


class _ScoreSummary(DistributionJson):
    """`n` counts results. The mean is that of the items' means."""

    items: int
    scoredBy: str
    differentVersions: bool
    flaky: int
    k: int | None
    passAtK: float | None
    passAllK: float | None


class _Count(serializers.IntegerField):
    def to_representation(self, keys: set[object]) -> int:  # type: ignore[override]
        return len(keys)


class RunScoreSerializer(Serializer):
    name = serializers.CharField()
    value = serializers.JSONField()


class ExperimentResultsSerializer(Serializer):
    id = serializers.CharField(source="experiment.public_id")
    name = serializers.CharField(source="experiment.name")
    datasetName = serializers.CharField(source="experiment.dataset.name", allow_null=True)
    datasetVersion = serializers.IntegerField(source="experiment.dataset_version")
    ranOn = serializers.CharField(source="experiment.origin", help_text="Its dataset, a deleted one, or local data.")
    isRunning = serializers.BooleanField()
    quietSeconds = Number(source="experiment.quiet_seconds", allow_null=True, help_text=_QUIET)
    stopped = OptionalText(source="experiment.stopped")
    delay = DelaySerializer(allow_null=True)
    items = serializers.SerializerMethodField(help_text="Each repetition of an item counts.")
    repetitions = serializers.IntegerField(help_text="How often most items were run.")
    flaky = serializers.IntegerField(source="totals.flaky", help_text="The items whose repetitions disagree.")
    replaced = serializers.IntegerField(
        source="totals.replaced", help_text="The earlier results that running it again has replaced."
    )
    scores = serializers.SerializerMethodField()
    runScores = RunScoreSerializer(many=True)
    latencyMs = Number(source="totals.latency_ms", allow_null=True)
    cost = Number(source="totals.cost", allow_null=True)
    createdAt = Time(source="experiment.created_at")
    updatedAt = Time(source="experiment.updated_at")

    def get_items(self, run: Overview) -> Counts:
        return run.counts

    def get_scores(self, run: Overview) -> list[_ScoreSummary]:
        return [_summary(run, score) for score in run.score_totals().values()]


def _summary(run: Overview, score: ScoreTotals) -> _ScoreSummary:
    k, pass_at_k, pass_all_k = score.reliabilities[run.is_lower_better(score.distribution["name"])] or (None,) * 3
    return {
        **score.distribution,
        "name": score.name,
        "items": score.items,
        "scoredBy": score.scored_by,
        "differentVersions": score.is_mixed,
        "flaky": score.flaky,
        "k": k,
        "passAtK": pass_at_k,
        "passAllK": pass_all_k,
    }


class _Tested(Serializer):
    difference = Number(source="change", allow_null=True)
    interval = serializers.ListField(
        child=Number(), allow_null=True, help_text="Of the difference. It excludes 0 exactly if that is significant."
    )
    confidence = Number(help_text="The interval's level: 0.95, or more after Holm's correction.")
    pValue = Number(allow_null=True)
    adjustedPValue = Number(
        source="adjusted_p_value", allow_null=True, help_text="After Holm's correction. Below 0.05 is significant."
    )
    missedDrop = Number(allow_null=True, help_text="If nothing was detected, how large a worsening may be hidden.")
    verdict = serializers.ChoiceField([BETTER, WORSE, UNDETECTED, CANNOT_TELL])


class DifferenceSerializer(_Tested):
    name = serializers.CharField()
    paired = serializers.IntegerField()
    baselineMean = Number(allow_null=True)
    candidateMean = Number(allow_null=True)
    improved = _Count()
    regressed = _Count()
    lowerIsBetter = serializers.BooleanField()
    differentVersions = serializers.BooleanField(source="has_different_rulers")


class JudgingSerializer(_Tested):
    """Wins and losses are the candidate's. The difference is the share of wins less the share of losses."""

    id = Id(source="outcome.judging.pk")
    name = serializers.CharField(source="outcome.name")
    criteria = serializers.CharField(source="outcome.judging.criteria")
    provider = serializers.CharField(source="outcome.judging.provider")
    model = serializers.CharField(source="outcome.judging.model")
    stopped = OptionalText(source="outcome.judging.stopped")
    cost = Number(source="outcome.judging.known_cost", allow_null=True)
    winRate = Number(source="outcome.win_rate", allow_null=True, help_text="A tie counts as half a win.")

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields()
        for name in _Tested().get_fields():
            fields[name].source = f"difference.{fields[name].source or name}"
        counts = ("total", "wins", "losses", "ties", "disagreements", "pending", "errors", "unjudged")
        return fields | {name: serializers.IntegerField(source=f"outcome.{name}") for name in counts}


class _NamedRunSerializer(Serializer):
    id = serializers.CharField(source="public_id")
    ranOn = serializers.CharField(source="origin")
    quietSeconds = Number(allow_null=True, help_text=_QUIET)
    createdAt = Time()


class _MatchSerializer(Serializer):
    candidate = _NamedRunSerializer()
    baseline = _NamedRunSerializer(allow_null=True)


class FoundRunsSerializer(Serializer):
    matches = serializers.ListField(child=_MatchSerializer(), help_text="Several if the name is ambiguous.")
    problem = OptionalText(help_text="Why there is no match.")
    notes = serializers.ListField(child=serializers.CharField())
    itemsArriving = serializers.BooleanField(help_text="Whether some of the project's results still wait for a worker.")


class VerdictSerializer(Serializer):
    verdict = serializers.ChoiceField([PASSED, FAILED, CANNOT_TELL], source="outcome")
    isFinal = serializers.BooleanField(help_text="False while results, scores or a judge's answers are on their way.")
    failures = serializers.ListField(child=serializers.CharField())
    doubts = serializers.ListField(child=serializers.CharField())
    notes = serializers.ListField(child=serializers.CharField())
    candidate = ExperimentResultsSerializer(source="run")


class ChangedItemSerializer(Serializer):
    score = serializers.CharField()
    change = serializers.ChoiceField(["regressed", "improved"])
    itemId = serializers.CharField()
    baselineValue = Number()
    candidateValue = Number()
    baselineTraceId = serializers.CharField()
    candidateTraceId = serializers.CharField()


class ComparisonSerializer(VerdictSerializer):
    baseline = ExperimentResultsSerializer(source="comparison.baseline")
    scores = serializers.ListField(child=DifferenceSerializer(), source="comparison.score_differences")
    pairwise = serializers.ListField(child=JudgingSerializer(), source="comparison.pairwise")
    changedItems = serializers.ListField(
        child=ChangedItemSerializer(),
        source="comparison.changed_items",
        help_text="For each score, the five items that regressed the most, and the five that improved the most.",
    )
    onlyInBaseline = _Count(source="comparison.only_in_baseline")
    onlyInCandidate = _Count(source="comparison.only_in_candidate")
    edited = _Count(source="comparison.edited")
