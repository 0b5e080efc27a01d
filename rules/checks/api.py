"""`POST /api/v1/checks`."""

import time
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import APIException, NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Id, OptionalText, check_id
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.ids import parse_id
from evalhub.traces.ids import stored_id
from evaluators.contract.results import Status
from evaluators.contract.samples import Sample
from evaluators.contract.values import DataType
from scoring.executions.serializers import ExecutionErrorSerializer

from .plans import find_plan
from .running import StepResult
from .services import BusyError, RuleDisabledError, check


class CheckBody(Serializer):
    ruleId = Id(help_text="A rule with the target request.")
    context_ = serializers.JSONField(help_text="`ctx` in its TypeScript spelling.")
    traceId = OptionalText(validators=[check_id], help_text="With it, the scores are stored on that trace.")
    observationId = OptionalText(validators=[check_id])

    def validate_context(self, context: Any) -> Sample:
        try:
            sample = Sample.from_context(context)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        if not (context.get("observation") or context.get("trace")):
            raise serializers.ValidationError("It needs an observation, with the input or the output to check.")
        return sample


class CheckScoreSerializer(Serializer):
    name = serializers.CharField()
    value = serializers.JSONField()
    dataType = serializers.ChoiceField([one.value for one in DataType])
    comment = serializers.CharField(allow_null=True)


class CheckResultSerializer(Serializer):
    evaluator = serializers.CharField(help_text="Its name.")
    evaluatorId = Id()
    status = serializers.ChoiceField([one.value for one in Status if one is not Status.PENDING])
    scores = CheckScoreSerializer(many=True)
    error = ExecutionErrorSerializer(allow_null=True)
    skipReason = serializers.CharField(allow_null=True)

    def to_representation(self, result: StepResult) -> dict[str, Any]:
        return {
            "evaluator": result.evaluator.name,
            "evaluatorId": str(result.evaluator.pk),
            "status": result.status,
            "scores": [score.as_json() for score in result.scores],
            "error": result.error,
            "skipReason": result.skip_reason or None,
        }


class CheckSerializer(Serializer):
    passed = serializers.BooleanField(help_text="Whether no boolean score is false, and no result has an error.")
    results = CheckResultSerializer(many=True)
    latencyMs = serializers.FloatField()


class _UnavailableError(APIException):
    status_code = 503


# Making their fields would take as long as the rest of a check. They keep nothing of a request, so all share them.
_body, _answer = CheckBody(), CheckSerializer()


class CheckViewSet(ProjectViewSet):
    serializer_class = CheckSerializer
    application_actions = ("create",)

    @describe(body=CheckBody)
    def create(self, request: Request) -> Response:
        """Run a rule's evaluators on a context now. A disabled rule is answered with 409."""
        started = request.META.get("evalhub.received_at") or time.monotonic()
        body = _body.run_validation({} if request.data is None else request.data)
        if "parameters" in request.data:
            raise serializers.ValidationError({"parameters": "A check runs with the rule's values. Set them there."})
        if (plan := find_plan(self.project.pk, parse_id(body["rule_id"]))) is None:
            raise NotFound(f"This project has no rule {body['rule_id']!r}.")
        if not plan.rule.is_check:
            problem = f"The rule's target is {plan.rule.target}. A check needs a rule whose target is request."
            raise serializers.ValidationError({"ruleId": problem})
        trace_id, span_id = stored_id(body.get("trace_id", "")), stored_id(body.get("observation_id", ""))
        if span_id and not trace_id:
            try:
                trace_id = self.find_observation(span_id).trace_id
            except NotFound:
                raise serializers.ValidationError("observationId needs traceId until its span has arrived.") from None
        try:
            return Response(_answer.to_representation(check(plan, body["context"], started, trace_id, span_id)))
        except RuleDisabledError as error:
            raise ConflictError(str(error)) from None
        except BusyError as error:
            raise _UnavailableError(str(error)) from None


router = Router()
router.register("api/v1/checks", CheckViewSet)
urlpatterns = router.urls
