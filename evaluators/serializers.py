"""The bodies and answers of the evaluators' API."""

from typing import Any, Literal, Required, TypedDict

from drf_spectacular.plumbing import resolve_type_hint
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evalhub.api.fields import Choice, Id, Number, OptionalText, Time
from evalhub.api.serializers import ModelSerializer, Serializer

from .drafts import REQUIRED_KEYS
from .judges.definition import FIELDS
from .models import Evaluator, Version
from .modules.serializers import DryRunSerializer
from .sandbox import Language

# The fields of code and those of a judge. An evaluator has one set or the other.
OF_ONE_KIND = ("sourceCode", "sourceCodeLanguage", "timeoutSeconds", "variables", "modelOptions", *FIELDS)
_PROGRAM = ("type", "parameters", *OF_ONE_KIND)
_SETTINGS = ("name", "description", "dailyBudget", "active", "testCases")


class _Message(TypedDict):
    role: str
    content: str


class Variable(TypedDict, total=False):
    variable: Required[str]
    source: Required[str]
    jsonPath: str | None


class ModelConfig(TypedDict, total=False):
    provider: str
    model: str
    temperature: float
    maxTokens: int


class _Output(TypedDict, total=False):
    dataType: Required[str]
    minValue: float
    maxValue: float
    categories: list[str]
    shouldAllowMultipleMatches: bool
    scoreReasoningInstructions: str
    scoreValueInstructions: str


def json_field(shape: object, **options: Any) -> serializers.Field:
    """JSON that passes as it is. `shape` describes it in the schema."""
    described = extend_schema_field(resolve_type_hint(shape))(type("Json", (serializers.JSONField,), {}))
    return described(required=False, **options)


class PersonSerializer(Serializer):
    id = Id()
    name = serializers.CharField(source="username")


class PlaceInRuleSerializer(Serializer):
    evaluationRuleId = Id(source="rule_id")
    variableMappingOverride = json_field(list[Variable], source="mapping", allow_null=True)


class ProgramSerializer(Serializer):
    # It has no Meta, which would clash with that of ModelSerializer in a class that inherits both.

    type = Choice(list(REQUIRED_KEYS))
    parameters = json_field(dict[str, Any], allow_null=True, help_text="The default of each parameter.")
    sourceCode = serializers.CharField(trim_whitespace=False, required=False)
    sourceCodeLanguage = Choice(list(Language), required=False)
    timeoutSeconds = Number(required=False)
    prompt = json_field(list[_Message])
    variables = serializers.ListField(child=serializers.CharField(), read_only=True)
    variableMapping = json_field(list[Variable], allow_null=True)
    modelConfig = json_field(ModelConfig, allow_null=True)
    modelOptions = json_field(ModelConfig, allow_null=True, help_text="The modelConfig, if that names no model.")
    outputDefinition = json_field(_Output)


class EvaluatorBodySerializer(ProgramSerializer, ModelSerializer):
    prompt = json_field(str | list[_Message])
    active = serializers.BooleanField(required=False)
    testCases = serializers.ListField(required=False)
    allowFailingCases = serializers.BooleanField(required=False)
    note = OptionalText()

    class Meta:
        model = Evaluator
        fields: tuple[str, ...] = (*_PROGRAM, *_SETTINGS, "allowFailingCases", "note", "revision")
        null_if_blank = ("description",)

    def to_internal_value(self, data: object) -> dict[str, object]:
        """The values keep the API's names, which `Draft.from_json` reads."""
        values = super().to_internal_value(data)
        return {name: values[field.source] for name, field in self.fields.items() if field.source in values}


class SaveBodySerializer(DryRunSerializer, EvaluatorBodySerializer):
    allowLostOverrides = serializers.BooleanField(
        required=False, help_text="Remove the values that rules and datasets have for removed or retyped parameters."
    )
    replacedRuleIds = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Rules that are saved next, and so lose nothing."
    )

    class Meta(EvaluatorBodySerializer.Meta):
        fields = (*EvaluatorBodySerializer.Meta.fields, "allowLostOverrides", "replacedRuleIds", "dryRun", "modules")


class _VersionedSerializer(ProgramSerializer, ModelSerializer):
    # The program's fields come from the program, and the others from the row.

    def to_representation(self, row: Evaluator | Version) -> dict[str, object]:
        version = row.current if isinstance(row, Evaluator) else row
        answer = {"type": version.program.api_type, "parameters": {}} | version.program.to_json()
        if version.is_judge:
            answer = dict.fromkeys(FIELDS) | answer | {"variables": version.judge.variables}
            # Langfuse's clients take a modelConfig only with a provider and a model.
            if not version.judge.provider:
                answer |= {"modelConfig": None, "modelOptions": answer["modelConfig"]}
        for name in self.fields.keys() - _PROGRAM:
            value = self.fields[name].get_attribute(row)
            answer[name] = None if value is None else self.fields[name].to_representation(value)
        return {name: answer[name] for name, _ in self.fields.items() if name in answer}


class EvaluatorVersionSerializer(_VersionedSerializer):
    createdBy = PersonSerializer(source="author", allow_null=True)
    modules = serializers.DictField(child=serializers.CharField(allow_blank=True), help_text="Its pinned texts.")

    class Meta:
        model = Version
        fields = ("id", "version", *_PROGRAM, "modules", "note", "createdAt", "createdBy")
        optional = OF_ONE_KIND
        sources = {"version": "number"}
        null_if_blank = ("note",)


class EvaluatorSerializer(_VersionedSerializer):
    status = serializers.SerializerMethodField()
    pausedAt = Time(allow_null=True)
    pausedReason = serializers.CharField(allow_null=True)
    evaluationRuleAssignments = PlaceInRuleSerializer(source="ruleassignments", many=True)
    testCases = serializers.ListField(child=serializers.DictField(), source="cases")
    createdBy = PersonSerializer(allow_null=True)
    versionId = Id()
    version = serializers.IntegerField(source="current.number")
    versionCreatedAt = Time(source="current.created_at")
    versionCreatedBy = PersonSerializer(source="current.author", allow_null=True)

    class Meta:
        model = Evaluator
        fields = (
            *("id", *_SETTINGS, *_PROGRAM, "evaluationRuleAssignments"),
            *("activeUnlessBlocked", "status", "pausedAt", "pausedReason", "pausedMessage"),
            *("revision", "createdAt", "createdBy", "updatedAt"),
            *("versionId", "version", "versionCreatedAt", "versionCreatedBy"),
        )
        optional = OF_ONE_KIND
        sources = {"active": "is_active", "pausedMessage": "blocked_reason"}
        null_if_blank = ("description", "pausedMessage")

    def get_status(self, evaluator: Evaluator) -> Literal["active", "paused"]:
        return "active" if evaluator.is_active else "paused"
