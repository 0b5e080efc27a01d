"""What the API says of assignments, executions and a judge's calls."""

from functools import cached_property
from typing import Any

from rest_framework import serializers

from evalhub.api.fields import Choice, OptionalText, ProjectRow, Time
from evalhub.api.serializers import LongListSerializer, ModelSerializer, Serializer
from evaluators.contract.results import Status
from evaluators.contract.values import MAX_NAME_LENGTH
from evaluators.models import Evaluator
from evaluators.sandbox import ErrorCode
from scoring.models import Execution, JudgeCall, TargetKind

from .assignments import MAX_ASSIGNMENTS, Assignment, When, try_values, with_overrides


class GateSerializer(Serializer):
    evaluatorId = ProjectRow(Evaluator.objects.existing(), source="evaluator")
    scoreName = OptionalText(max_length=MAX_NAME_LENGTH)
    when = Choice(When.values, required=False, allow_null=True)


class AssignmentSerializer(Serializer):
    evaluatorId = ProjectRow(Evaluator.objects.existing(), source="evaluator")
    variableMapping = serializers.JSONField(required=False, allow_null=True)
    parameters = serializers.JSONField(required=False, allow_null=True, help_text="Values in place of the defaults.")
    gate = GateSerializer(required=False, allow_null=True)

    class Meta:
        optional = ("parameters",)

    def validate(self, body: dict[str, Any]) -> Assignment:
        gate = body.get("gate")
        assignment = Assignment(body["evaluator"])
        if gate:
            when = gate.get("when") or When.PASSED.value
            assignment = Assignment(assignment.evaluator, gate["evaluator"].pk, gate.get("score_name", ""), when)
        return try_values(with_overrides(assignment, body.get("variable_mapping"), body.get("parameters")))

    def to_representation(self, assignment: Assignment) -> Any:
        return assignment.to_json()


class Assignments(serializers.ListField):
    """`evaluatorAssignments`, which is read into and written from a list of `Assignment`."""

    def __init__(self, source: str = "assignments", **kwargs: Any) -> None:
        super().__init__(child=AssignmentSerializer(), source=source, max_length=MAX_ASSIGNMENTS, **kwargs)


class JudgeCallSerializer(ModelSerializer):
    """One request of a judge to its model."""

    class Meta:
        model = JudgeCall
        fields = ("model", "mode", "prompt", "reply", "cost", "error", "inputTokens", "outputTokens", "latencyMs")
        null_if_blank = ("error",)


class DelaySerializer(Serializer):
    """Calls that have failed and will be tried again."""

    calls = serializers.IntegerField()
    reason = serializers.CharField()
    nextAttemptAt = Time()


class ExecutionErrorSerializer(Serializer):
    code = serializers.CharField()
    message = serializers.CharField()
    line = serializers.IntegerField(allow_null=True)


class ExecutionSerializer(LongListSerializer):
    status = Choice([status.value for status in Status], source="shown_status")
    resolved = serializers.BooleanField(source="is_resolved", help_text="Whether a later result replaced its error.")
    target = serializers.SerializerMethodField()
    observationId = serializers.CharField(source="observation.span_id")
    traceId = serializers.CharField(source="observation.trace_id")
    sessionId = serializers.SerializerMethodField()
    version = serializers.IntegerField(source="version.number")
    error = ExecutionErrorSerializer(allow_null=True)
    variant = serializers.SerializerMethodField(help_text="Names what differs from the version's own settings.")

    class Meta:
        model = Execution
        fields: tuple[str, ...] = (
            *("id", "status", "target", "observationId", "traceId", "sessionId", "evaluatorId", "version", "trigger"),
            *("attempts", "sawOtherContent", "error", "skipReason", "logs", "latencyMs", "queuedAt", "finishedAt"),
            *("resolved", "variant"),
        )
        null_if_blank = ("skipReason",)

    def to_representation(self, execution: object) -> dict[str, Any]:
        """One that is queued again, or that a batch got no result from, holds an outcome that is not the answer."""
        row, reason = super().to_representation(execution), getattr(execution, "unrun_reason", "")
        if row["status"] == Status.PENDING:
            return row | dict.fromkeys(["error", "skipReason", "finishedAt"])
        if reason and row["status"] == Status.ERROR:
            return row | {"error": {"code": ErrorCode.MODEL_ERROR, "message": reason, "line": None}}
        return row | {"error": None, "skipReason": reason} if reason else row

    def get_target(self, execution: Execution) -> str:
        return execution.group.partition(":")[0] or TargetKind.OBSERVATION

    @cached_property
    def _variants(self) -> dict[str, str]:
        """By the key of their overrides, so that a page asks for each only once."""
        return {"": ""}

    def get_variant(self, execution: Execution) -> str | None:
        if execution.overrides_key not in self._variants:
            self._variants[execution.overrides_key] = execution.overrides.variant
        return self._variants[execution.overrides_key] or None

    def get_sessionId(self, execution: Execution) -> str | None:
        kind, _, identifier = execution.group.partition(":")
        return identifier if kind == TargetKind.SESSION else None


class ExecutionWithCallsSerializer(ExecutionSerializer):
    calls = JudgeCallSerializer(many=True)

    class Meta(ExecutionSerializer.Meta):
        fields = (*ExecutionSerializer.Meta.fields, "calls")
