"""Running an evaluator without scoring: `/api/v1/test-runs` and `/api/v1/impact-previews`."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.fields import Choice, Conditions, ProjectRow
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.text import clean
from evalhub.masking.masks import mask_of
from evalhub.traces.models import Observation
from evaluators.contract.samples import Sample
from evaluators.drafts import REQUIRED_KEYS, Draft
from evaluators.models import Evaluator
from evaluators.modules.library import pinned
from evaluators.parameters import read_overrides
from evaluators.serializers import EvaluatorBodySerializer, json_field
from scoring.executions.evaluation import make_test_run
from scoring.executions.overrides import Overrides
from scoring.executions.serializers import JudgeCallSerializer
from scoring.executions.targets import group_members, group_name, sample_around
from scoring.models import TargetKind, TestRun
from scoring.scores.filters import LIST_COLUMNS
from scoring.scores.summaries import DistributionJson

from .impact import Impact, preview_impact
from .masking import mask_sample
from .places import Place, places_of, stored_target


class UnsavedEvaluatorSerializer(EvaluatorBodySerializer):
    type = Choice(list(REQUIRED_KEYS), default="code")

    class Meta(EvaluatorBodySerializer.Meta):
        extra_kwargs = {"name": {"required": False}}


class _PreviewSerializer(Serializer):
    evaluatorId = ProjectRow(Evaluator.objects.existing(), source="saved", default=None, allow_null=True)
    evaluator = UnsavedEvaluatorSerializer(default=None, allow_null=True)
    parameters = json_field(dict[str, Any], default=None, allow_null=True, help_text="Values in place of the defaults.")

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        saved, unsaved = body["saved"], body["evaluator"]
        if not saved and not unsaved:
            raise serializers.ValidationError("Send evaluatorId, or an evaluator.")
        draft = Draft.from_json(unsaved, self.project.pk) if unsaved else Draft.of(saved)
        draft.program = pinned(draft.program)
        try:
            read_overrides({} if body["parameters"] is None else body["parameters"], draft.program.parameters)
        except ValueError as error:
            raise serializers.ValidationError({"parameters": str(error)}) from None
        return body | {"draft": draft}


class TestRunBodySerializer(_PreviewSerializer):
    observationId = serializers.CharField(default=None, allow_null=True)
    traceId = serializers.CharField(default="")
    sessionId = serializers.CharField(default="")
    target = Choice(TargetKind.values, default=None, allow_null=True)
    context_ = serializers.JSONField(default=None, allow_null=True)

    def validate_context(self, context: Any) -> Sample | None:
        try:
            return None if context is None else Sample.from_context(context)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class _Score(TypedDict):
    name: str
    value: bool | float | str
    dataType: str
    comment: str | None


class _Failure(TypedDict):
    code: str
    message: str
    line: int | None


class TestRunSerializer(ModelSerializer):
    scores = json_field(list[_Score])
    error = json_field(_Failure, allow_null=True)
    calls = JudgeCallSerializer(many=True)

    class Meta:
        model = TestRun
        fields = ("id", "status", "scores", "logs", "error", "skipReason", "latencyMs", "calls")
        null_if_blank = ("skipReason",)


class _Serializers(threading.local):
    """Making their fields takes as long as the rest of a test run, so each thread keeps a pair."""

    @cached_property
    def body(self) -> TestRunBodySerializer:
        return TestRunBodySerializer(context={})

    @cached_property
    def answer(self) -> TestRunSerializer:
        return TestRunSerializer()


_kept = _Serializers()


class TestRunViewSet(ProjectViewSet):
    serializer_class = TestRunSerializer

    @describe(body=TestRunBodySerializer)
    def create(self, request: Request) -> Response:
        """Run a saved or an unsaved evaluator on one sample. No score is stored."""
        _kept.body.context["project"] = self.project
        body = _kept.body.run_validation({} if request.data is None else request.data)
        draft, sample, observation = body["draft"], body["context"], None
        if bool(sample) == bool(body["observation_id"] or body["trace_id"] or body["session_id"]):
            raise serializers.ValidationError("Send either observationId or context, or else traceId or sessionId.")
        if sample is None:
            observation, kind = self._stored(body["observation_id"], body["trace_id"], body["session_id"])
            try:
                sample = sample_around(observation, body["target"] or kind)
            except ValueError as error:
                raise serializers.ValidationError(str(error)) from None
        else:
            sample = mask_sample(mask_of(self.project.pk), sample)
        program = draft.program.with_parameters(body["parameters"])
        run, _ = make_test_run(program, draft.name, sample, evaluator=body["saved"], observation=observation)
        return Response(_kept.answer.to_representation(run))

    def _stored(self, span_id: str | None, trace_id: str, session_id: str) -> tuple[Observation, str]:
        """Return an observation of what is to be scored, and the kind of target that the ids imply."""
        if span_id:
            return self.find_observation(span_id, trace_id), TargetKind.OBSERVATION
        kind, key = TargetKind.TRACE if trace_id else TargetKind.SESSION, trace_id or session_id
        found = group_members(self.project.pk, group_name(kind, clean(key))).order_by("-is_root", "start_time").first()
        if found is None:
            raise NotFound(f"This project has no {kind} {key!r}.")
        return found, kind


class ImpactBodySerializer(_PreviewSerializer):
    filter = Conditions(LIST_COLUMNS, required=False)
    target = Choice(TargetKind.values, required=False)


class ImpactErrorSerializer(Serializer):
    message = serializers.CharField(allow_blank=True)
    count = serializers.IntegerField()


class ImpactChangeSerializer(Serializer):
    """`before` and `after` have the scores that differ by their names, or are "skipped" or "error"."""

    observationId = serializers.CharField(source="sample.id", allow_null=True, allow_blank=True)
    traceId = serializers.CharField(source="sample.trace_id", allow_null=True, allow_blank=True)
    before = json_field(dict | str)
    after = json_field(dict | str)


class ImpactSerializer(Serializer):
    evaluated = serializers.IntegerField()
    matching = serializers.IntegerField()
    skipped = serializers.IntegerField(source="after.skipped")
    scores = serializers.SerializerMethodField()
    errors_ = ImpactErrorSerializer(many=True)
    changes = ImpactChangeSerializer(many=True)

    @extend_schema_field(list[DistributionJson])  # type: ignore[arg-type]
    def get_scores(self, impact: Impact) -> Sequence[object]:
        return [distribution.as_json() for distribution in impact.after.scores]


class ImpactViewSet(ProjectViewSet):
    serializer_class = ImpactSerializer

    @describe(body=ImpactBodySerializer)
    def create(self, request: Request) -> Response:
        """Run an evaluator over the newest matches of a filter, beside its saved version. Nothing is stored.

        Without a filter, a saved evaluator runs as its first rule does: on that target, traffic and parameters.
        """
        body, saved = self.body, self.body["saved"]
        place = places_of(saved)[0] if saved and "filter" not in body else Place(filter=body.get("filter", []))
        parameters = (place.overrides.parameters or {}) | (body["parameters"] or {})
        overrides = Overrides(place.overrides.mapping, parameters)
        place = replace(place, target=stored_target(body.get("target", place.target)), overrides=overrides)
        return self.answer(preview_impact(body["draft"], saved, place))


router = Router()
router.register("api/v1/test-runs", TestRunViewSet)
router.register("api/v1/impact-previews", ImpactViewSet)
urlpatterns = router.urls
