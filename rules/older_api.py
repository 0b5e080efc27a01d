"""Evaluators and rules under `/unstable/`, as earlier releases of Langfuse's SDK 4 call them.

Each request is translated into one of `/v2/`. In this form an evaluator is known by its name, and a rule has only one.
"""

from typing import Any, Literal, NotRequired, TypedDict

from django.db.models import Count, QuerySet
from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Choice, Conditions, Constant, Id, Number, OptionalText, Time
from evalhub.api.pagination import NumberedPages
from evalhub.api.serializers import MessageSerializer, Serializer
from evalhub.api.viewsets import describe
from evalhub.traces.filters import COLUMNS, entry
from evaluators.api import EvaluatorViewSet
from evaluators.models import Evaluator
from evaluators.serializers import EvaluatorSerializer, ModelConfig, SaveBodySerializer, Variable, json_field
from scoring.models import TargetKind

from .api import RuleViewSet
from .models import Rule
from .serializers import RuleBody

_JUDGE = "llm_as_judge"
_OF_EXPERIMENTS = entry("isExperimentItemRootSpan", "boolean", "=", True)
_OF_CATEGORIES = ("categories", "shouldAllowMultipleMatches")


class _Described(TypedDict):
    description: str
    categories: NotRequired[list[str]]
    shouldAllowMultipleMatches: NotRequired[bool]


class _OlderOutput(TypedDict):
    dataType: str
    reasoning: _Described
    score: _Described


class OutputPartBody(serializers.Serializer):
    description = OptionalText()
    categories = serializers.ListField(child=serializers.CharField(), required=False)
    shouldAllowMultipleMatches = serializers.BooleanField(required=False)


class OutputBody(serializers.Serializer):
    dataType = serializers.CharField()
    reasoning = OutputPartBody()
    score = OutputPartBody()

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "dataType": given["dataType"],
            "scoreReasoningInstructions": given["reasoning"]["description"],
            "scoreValueInstructions": given["score"].pop("description"),
            **given["score"],
        }


class OlderEvaluatorBody(SaveBodySerializer):
    type = Choice([_JUDGE, "code"], default=_JUDGE)
    outputDefinition = OutputBody(required=False)


class OlderEvaluatorSerializer(Serializer):
    id = Id()
    name = serializers.CharField()
    type = serializers.ChoiceField([_JUDGE, "code"])
    version = serializers.IntegerField()
    scope = Constant("project")
    variables = serializers.ListField(child=serializers.CharField())
    evaluationRuleCount = serializers.IntegerField()
    sourceCode = serializers.CharField()
    sourceCodeLanguage = serializers.CharField()
    prompt = serializers.CharField(help_text="The texts of its messages, with an empty line between them.")
    outputDefinition = json_field(_OlderOutput)
    modelConfig = json_field(ModelConfig, allow_null=True)
    createdAt = Time()
    updatedAt = Time()

    class Meta:
        optional = ("sourceCode", "sourceCodeLanguage", "prompt", "outputDefinition", "modelConfig")

    def to_representation(self, evaluator: Evaluator) -> dict[str, Any]:
        new: dict[str, Any] = EvaluatorSerializer(context=self.context).to_representation(evaluator)
        new.setdefault("variables", [])
        new |= {"scope": "project", "evaluationRuleCount": len(new["evaluationRuleAssignments"])}
        if output := new.get("outputDefinition"):
            score = {key: output[key] for key in _OF_CATEGORIES if key in output}
            new["prompt"] = "\n\n".join(message["content"] for message in new["prompt"])
            new["outputDefinition"] = {
                "dataType": output["dataType"],
                "reasoning": {"description": output.get("scoreReasoningInstructions", "")},
                "score": {"description": output.get("scoreValueInstructions", ""), **score},
            }
        return {name: new[name] for name, _ in self.fields.items() if name in new}


class OlderEvaluatorViewSet(EvaluatorViewSet):
    queryset = EvaluatorViewSet.queryset.order_by("-pk")
    serializer_class = OlderEvaluatorSerializer  # type: ignore[assignment]
    pagination_class = NumberedPages  # type: ignore[assignment]

    @describe(body=OlderEvaluatorBody, status=(200, 201))
    def create(self, request: Request) -> Response:
        """Makes the evaluator, or the next version of the one with this name."""
        if earlier := self.get_queryset().filter(name=self.body["name"]).first():
            self.kwargs["pk"] = str(earlier.pk)
            return self.partial_update(request, **self.kwargs)
        return super().create(request)

    @describe(answer=MessageSerializer)
    def destroy(self, request: Request, pk: str) -> Response:
        """Answers 409 while a rule has it."""
        if rule := self.get_object().rules.first():
            raise ConflictError(f"The rule “{rule}” has this evaluator. Delete that rule first.")
        return super().destroy(request, pk)


class EvaluatorReferenceBody(Serializer):
    name = serializers.CharField()
    scope = Choice(["project"], error_messages={"invalid_choice": "evalhub has no managed evaluators. Make your own."})


class OlderRuleBody(Serializer):
    name = serializers.CharField()
    evaluator = EvaluatorReferenceBody()
    target = Choice(["observation", "experiment"])
    enabled = serializers.BooleanField()
    sampling = Number(required=False, allow_null=True)
    filter = Conditions(COLUMNS, required=False, allow_null=True)
    mapping = json_field(list[Variable], allow_null=True)


class _EvaluatorOfRule(TypedDict):
    id: str
    name: str
    scope: Literal["project"]
    type: str


class OlderRuleSerializer(Serializer):
    id = Id()
    name = serializers.CharField()
    evaluator = json_field(_EvaluatorOfRule)
    target = serializers.ChoiceField(["observation", "experiment"])
    enabled = serializers.BooleanField()
    status = serializers.ChoiceField(["active", "inactive", "paused"])
    pausedReason = OptionalText()
    pausedMessage = OptionalText()
    sampling = Number()
    filter = Conditions(COLUMNS)
    mapping = json_field(list[Variable])
    createdAt = Time()
    updatedAt = Time()

    def to_representation(self, rule: Rule) -> dict[str, Any]:
        [assignment] = rule.assignments
        evaluator, version = assignment.evaluator, assignment.evaluator.current
        own = [variable.to_json() for variable in version.judge.mapping] if version.is_judge else []
        of_evaluator = {"id": str(evaluator.pk), "name": evaluator.name, "type": version.program.api_type}
        translated = {
            "id": rule.pk,
            "evaluator": of_evaluator | {"scope": "project"},
            "target": "experiment" if _OF_EXPERIMENTS in rule.filter else "observation",
            "status": "inactive" if not rule.enabled else "active" if evaluator.is_active else "paused",
            "paused_reason": evaluator.paused_reason,
            "paused_message": evaluator.blocked_reason,
            "filter": [condition for condition in rule.filter if condition != _OF_EXPERIMENTS],
            "mapping": assignment.mapping or own,
        }
        return super().to_representation(vars(rule) | translated)


class OlderRuleViewSet(RuleViewSet):
    """The rules on observations that have one evaluator. The others are only under `/v2/`."""

    serializer_class = OlderRuleSerializer  # type: ignore[assignment]
    pagination_class = NumberedPages  # type: ignore[assignment]
    query_class = None  # type: ignore[assignment]
    noun = "rule on observations with one evaluator and the id"

    def get_queryset(self) -> QuerySet[Rule]:
        rules = self.project.rules.filter(target=TargetKind.OBSERVATION).alias(count=Count("stored_assignments"))
        return rules.filter(count=1).order_by("-pk")

    @describe(body=OlderRuleBody)
    def create(self, request: Request) -> Response:
        """Answers 409 if a rule has this name."""
        if self.project.rules.filter(name=self.body["name"]).exists():
            raise ConflictError(f"There is a rule named “{self.body['name']}” already. Update that one instead.")
        return self._translate(Rule(project=self.project))

    @describe(body=OlderRuleBody)
    def partial_update(self, request: Request, pk: str) -> Response:
        return self._translate(self.get_object())

    @describe(answer=MessageSerializer)
    def destroy(self, request: Request, pk: str) -> Response:
        return super().destroy(request, pk)

    def _translate(self, rule: Rule) -> Response:
        given = {key: value for key, value in self.body.items() if value is not None}
        [assignment] = [one.to_json() for one in rule.assignments] or [{}]
        if "evaluator" in given:
            evaluator = self.find(Evaluator.objects.existing(), given["evaluator"]["name"], "name")
            if assignment.get("evaluatorId") != str(evaluator.pk):
                assignment = {"evaluatorId": str(evaluator.pk), "variableMapping": assignment.get("variableMapping")}
        if "mapping" in given:
            assignment["variableMapping"] = given["mapping"] or None
        conditions = [one for one in given.get("filter", rule.filter) if one != _OF_EXPERIMENTS]
        if given["target"] == "experiment" if "target" in given else _OF_EXPERIMENTS in rule.filter:
            conditions.append(_OF_EXPERIMENTS)
        body = {key: given[key] for key in ("name", "enabled", "sampling") if key in given}
        self.body = self.read(
            RuleBody, body | {"filter": conditions, "evaluatorAssignments": [assignment]}, partial=True
        )
        return self.save(rule)


_OF_LIST: dict[str, Any] = {"get": "list", "post": "create"}
_OF_ONE: dict[str, Any] = {"get": "retrieve", "delete": "destroy"}
urlpatterns = [
    path("api/public/unstable/evaluators", OlderEvaluatorViewSet.as_view(_OF_LIST)),
    path("api/public/unstable/evaluators/<pk>", OlderEvaluatorViewSet.as_view(_OF_ONE)),
    path("api/public/unstable/evaluation-rules", OlderRuleViewSet.as_view(_OF_LIST)),
    path("api/public/unstable/evaluation-rules/<pk>", OlderRuleViewSet.as_view(_OF_ONE | {"patch": "partial_update"})),
]
