"""`/api/v1/batches`. The rules app adds `ruleId` to this viewset, and routes it."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from msgspec.structs import asdict
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Conditions, Id, Number, OptionalText, ProjectRow, Time
from evalhub.api.pagination import CursorPages, Unpaged
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.traces.filters import between
from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment, validate_assignments
from scoring.executions.estimates import estimate_costs
from scoring.executions.serializers import Assignments, DelaySerializer
from scoring.models import Batch
from scoring.scores.filters import LIST_COLUMNS
from scoring.scores.summaries import DistributionJson

from .counting import freshly_counted
from .results import ScoreResult, results_of
from .selection import estimate_targets
from .services import cancel_batches, retry_batch, start_batch


class BatchSerializer(ModelSerializer):
    """The counts are of executions. `resolved` are those of the errors that a later result has replaced."""

    delay = DelaySerializer(allow_null=True)

    class Meta:
        model = Batch
        fields = (
            *("id", "name", "status", "total", "pending", "completed", "errors", "skipped", "reused"),
            *("resolved", "delay", "createdAt", "finishedAt"),
        )

    def to_representation(self, batch: Batch) -> dict[str, Any]:
        return super().to_representation(freshly_counted(batch))


class BatchBody(ModelSerializer):
    evaluatorIds = serializers.ListField(child=ProjectRow(Evaluator.objects.existing()), max_length=100, default=list)
    evaluatorAssignments = Assignments(default=list)
    experimentIds = serializers.ListField(child=serializers.CharField(), max_length=100, default=list)
    filter = Conditions(LIST_COLUMNS, default=list)
    fromStartTime = Time(default=None, allow_null=True)
    toStartTime = Time(default=None, allow_null=True)

    class Meta:
        model = Batch
        fields: tuple[str, ...] = (
            *("evaluatorIds", "evaluatorAssignments", "experimentIds", "filter", "fromStartTime", "toStartTime"),
            *Batch.OPTIONS,
        )
        extra_kwargs = {"sampling": {"allow_null": True}}

    def validate_experimentIds(self, ids: list[str]) -> list[int]:
        found = list(self.project.experiments.filter(public_id__in=ids).values_list("pk", flat=True))
        if len(found) < len(set(ids)):
            raise serializers.ValidationError("This project has no such experiment.")
        return found


class JudgeEstimate(Serializer):
    evaluatorId = Id(source="assignment.evaluator.pk")
    model = OptionalText()
    noModel = OptionalText(help_text="Why it has no model to call.")
    costPerCall = Number(allow_null=True)
    cost = Number(allow_null=True, help_text="In US dollars, if it runs on every target. Null if it is unknown.")
    tried = serializers.IntegerField(help_text="The newest targets from which this was worked out.")
    problems = serializers.DictField(
        child=serializers.IntegerField(), help_text="How many of those would fail, by why."
    )


class BatchEstimate(Serializer):
    matching = serializers.IntegerField()
    targets = serializers.IntegerField(help_text="Those of the matching that sampling and the limit leave.")
    executions = serializers.IntegerField(help_text="Without rerun, those that have completed before are reused.")
    isExact = serializers.BooleanField(help_text="False if the matches are so many that a sample stood for them.")
    judges = JudgeEstimate(many=True)


class BatchResult(Serializer):
    evaluatorId = Id()
    errors_ = serializers.IntegerField()
    skipped = serializers.IntegerField()
    scores = serializers.SerializerMethodField()
    asOf = Time(allow_null=True, help_text="Set while a worker has yet to sum up a large batch's latest changes.")

    @extend_schema_field(list[DistributionJson])  # type: ignore[arg-type]
    def get_scores(self, result: dict[str, list[ScoreResult]]) -> list[DistributionJson]:
        return [score.as_json for score in result["scores"]]


class BatchViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Batch.objects.all()
    serializer_class = BatchSerializer
    pagination_class = CursorPages

    @property
    def assignments(self) -> list[Assignment]:
        return [*map(Assignment, self.body["evaluator_ids"]), *self.body["assignments"]]

    def with_body(self, batch: Batch) -> Batch:
        """The body's conditions are added to the unsaved batch's, and its options replace the batch's."""
        body = self.body
        batch.filter = [*batch.filter, *body["filter"], *between(body["from_start_time"], body["to_start_time"])]
        batch.experiment_ids = body["experiment_ids"] or None
        for option in Batch.OPTIONS:
            if body.get(option) is not None:
                setattr(batch, option, body[option])
        return batch

    @describe(body=BatchBody, status=202)
    def create(self, request: Request) -> Response:
        return self.answer(start_batch(self.with_body(Batch(project=self.project)), self.assignments))

    @action(["post"], detail=False)
    @describe(body=BatchBody, answer=BatchEstimate)
    def estimate(self, request: Request) -> Response:
        """The size of a batch, and what its judges would cost. Nothing is started."""
        if not (assignments := validate_assignments(self.assignments)):
            raise serializers.ValidationError("Choose at least one evaluator.")
        batch = self.with_body(Batch(project=self.project))
        targets, matching, is_exact, observations = estimate_targets(batch)
        judges = estimate_costs(assignments, observations, batch.target, targets)
        sizes = {"matching": matching, "targets": targets, "executions": targets * len(assignments)}
        return self.answer(sizes | {"judges": judges, "is_exact": is_exact})

    @action(["get"], detail=True, pagination_class=Unpaged)
    @describe(answer=BatchResult, many=True)
    def results(self, request: Request, pk: str) -> Response:
        """Each evaluator's scores so far, as the batch's page sums them up."""
        summed = results_of(self.get_object())
        as_of = summed.summed_at if summed.is_behind else None
        return self.answer_page(asdict(result) | {"as_of": as_of} for result in summed.evaluators)

    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        cancel_batches(Batch.objects.filter(pk=self.get_object().pk))
        return self.answer(self.get_object())

    @action(["post"], detail=True)
    @describe(status=202)
    def retry(self, request: Request, pk: str) -> Response:
        """Runs in this batch what failed, or was skipped for a block, with the evaluators' newest versions."""
        retry_batch(self.get_object())
        return self.answer(self.get_object())
