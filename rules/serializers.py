"""What the API reads and says of rules and explanations."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalhub.api.fields import Choice, Conditions, Id, OptionalText, ProjectRow
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.traces.filters import COLUMNS
from scoring.batches.api import BatchBody
from scoring.executions.serializers import Assignments, AssignmentSerializer

from .definition import API_NAMES
from .explanations import Explanation, Reason
from .models import TARGET_CHOICES, Rule

_REASONS = [reason.value for reason in Reason]


class RuleBody(ModelSerializer):
    filter = Conditions(COLUMNS, required=False)
    evaluatorAssignments: serializers.Field = Assignments()

    class Meta:
        model = Rule
        fields: tuple[str, ...] = (*API_NAMES.values(), "evaluatorAssignments", "revision")


class RuleOrDryRunBody(RuleBody):
    dryRun = serializers.BooleanField(required=False, help_text="Validate everything, and store nothing.")

    class Meta(RuleBody.Meta):
        fields = (*RuleBody.Meta.fields, "dryRun")


class RuleAuthorSerializer(Serializer):
    id = Id()
    name = serializers.CharField(source="username")


class RuleSerializer(RuleBody):
    id = Id(allow_null=True, read_only=True, help_text="Null after a dry run of a new rule.")
    evaluatorAssignments = serializers.SerializerMethodField()
    createdBy = RuleAuthorSerializer(allow_null=True)

    class Meta(RuleBody.Meta):
        fields = ("id", *RuleBody.Meta.fields, "createdBy", "createdAt", "updatedAt")

    @extend_schema_field(AssignmentSerializer(many=True))
    def get_evaluatorAssignments(self, rule: Rule) -> list[object]:
        unsaved = self.context.get("assignments")
        assignments = (stored.assignment for stored in rule.stored_assignments.all()) if unsaved is None else unsaved
        return [assignment.to_json() for assignment in assignments]


class RuleQuery(Serializer):
    # No rule here has one of Langfuse's legacy targets, so those find none.
    target = Choice([*dict(TARGET_CHOICES), "legacy_trace", "legacy_dataset"], required=False)


class DeletedRuleSerializer(Serializer):
    id = Id()


class BatchOrBackfillBody(BatchBody):
    ruleId = ProjectRow(Rule.objects.all(), source="rule", default=None, allow_null=True)

    class Meta(BatchBody.Meta):
        fields = (*BatchBody.Meta.fields, "ruleId")


class FailedConditionSerializer(Serializer):
    column = serializers.CharField(source="condition.column.name")
    key = OptionalText(source="condition.key")
    operator = serializers.CharField(source="condition.operator")
    value = serializers.JSONField(source="condition.value", allow_null=True)
    actual = serializers.JSONField(allow_null=True)


class EvaluatorFindingSerializer(Serializer):
    evaluatorId = Id(source="evaluator.pk")
    evaluatorName = serializers.CharField(source="evaluator.name")
    reason = serializers.ChoiceField(_REASONS, source="finding.reason")
    message = serializers.CharField(source="finding.message")
    executionId = Id(source="finding.execution.pk", allow_null=True)


class ExplanationSerializer(Serializer):
    ruleId = Id(source="rule.pk")
    ruleName = serializers.CharField(source="rule.name")
    matches = serializers.SerializerMethodField()
    reason = serializers.ChoiceField(_REASONS, source="obstacle.reason", allow_null=True)
    message = serializers.CharField(source="obstacle.message", allow_null=True)
    failedConditions = FailedConditionSerializer(many=True)
    evaluators = EvaluatorFindingSerializer(many=True)

    def get_matches(self, explanation: Explanation) -> bool:
        return not explanation.failed_conditions


class ExplanationQuery(Serializer):
    traceId = serializers.CharField(default="")
