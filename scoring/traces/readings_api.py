"""A trace, a session or an observation as an evaluator gets it: its conversation, its trajectory, and its scores."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.urls import path
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import TooLargeError
from evalhub.api.fields import OptionalText
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.masking.masks import stored_ids
from evalhub.traces.conversation import SpansTooLargeError
from evalhub.traces.ids import stored_id
from evalhub.traces.models import Observation
from evaluators.contract.samples import Sample
from scoring.executions.targets import sample_around
from scoring.models import Score, TargetKind
from scoring.scores.serializers import ScoreV3Serializer


class ReadingQuery(Serializer):
    traceId = serializers.CharField(default="")
    sessionId = serializers.CharField(default="", trim_whitespace=False)
    observationId = serializers.CharField(default="", help_text="traceId may say which trace it is in.")
    offset = serializers.IntegerField(
        default=0, min_value=-(10**9), max_value=10**9, help_text="A negative one counts from the end."
    )
    limit = serializers.IntegerField(default=50, min_value=1, max_value=1000)

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        if bool(query["session_id"]) == bool(query["trace_id"] or query["observation_id"]):
            raise serializers.ValidationError("Name either a session, or a trace or an observation.")
        return query


class MessageAttachment(Serializer):
    kind = serializers.CharField()
    url = OptionalText()


class ConversationMessage(Serializer):
    role = serializers.CharField()
    text = serializers.CharField(allow_blank=True)
    reasoning = OptionalText()
    toolCalls = serializers.ListField(child=serializers.DictField())
    attachments = MessageAttachment(many=True)
    callId = OptionalText(help_text="The call that a tool's result answers.")
    toolName = OptionalText()
    isError = serializers.BooleanField()


class TrajectoryStep(Serializer):
    name = serializers.CharField(allow_blank=True)
    arguments = serializers.JSONField(allow_null=True)
    result = serializers.JSONField(allow_null=True)
    error = serializers.CharField(allow_null=True)


class _Part(Serializer):
    total = serializers.IntegerField()
    offset = serializers.IntegerField(help_text="How many come before the first of `data`.")


class ConversationPart(_Part):
    data_ = ConversationMessage(many=True)


class TrajectoryPart(_Part):
    data_ = TrajectoryStep(many=True)


class TargetScoresPart(_Part):
    data_ = ScoreV3Serializer(many=True)


class ReadingViewSet(ProjectViewSet):
    @describe(query=ReadingQuery, answer=ConversationPart)
    def conversation(self, request: Request) -> Response:
        """Each message once, oldest first, as `ctx.conversation` has them."""
        return self._answer_part(self._sample().conversation)

    @describe(query=ReadingQuery, answer=TrajectoryPart)
    def trajectory(self, request: Request) -> Response:
        """Each use of a tool, in order, as `ctx.trajectory` has them."""
        return self._answer_part(self._sample().trajectory)

    @describe(query=ReadingQuery, answer=TargetScoresPart)
    def scores(self, request: Request) -> Response:
        """The current scores and the corrections of it and of all that it holds, oldest first."""
        member, kind = self._target()
        own = Q(trace_id=member.trace_id, **({"span_id": member.span_id} if kind == TargetKind.OBSERVATION else {}))
        if kind == TargetKind.SESSION:
            traces = self.project.observations.filter(session_id=member.session_id).values("trace_id")
            # With "or", neither index would be used.
            ids = self.project.scores.values("pk")
            of_session = ids.filter(session_id__gt="", session_id=member.session_id)
            own = Q(pk__in=of_session.union(ids.filter(trace_id__in=traces), all=True))
        return self._answer_part(self.project.scores.listed().filter(own).order_by("timestamp", "pk"))

    def _target(self) -> tuple[Observation, str]:
        """Return one of its observations, and what kind of thing it is."""
        trace_id, session_id = self.query["trace_id"], self.query["session_id"]
        if span_id := self.query["observation_id"]:
            return self.find_observation(stored_id(span_id), trace_id and stored_id(trace_id)), TargetKind.OBSERVATION
        if trace_id:
            kind, own = TargetKind.TRACE, Q(trace_id=stored_id(trace_id))
        else:
            kind, own = TargetKind.SESSION, Q(session_id__in=stored_ids(self.project.pk, session_id))
        for member in self.project.observations.filter(own)[:1]:
            return member, kind
        raise NotFound(f"This project has no {kind} {trace_id or session_id!r}.")

    def _sample(self) -> Sample:
        try:
            return sample_around(*self._target())
        except ValueError as error:
            raise NotFound(str(error)) from None

    def _answer_part(self, rows: Sequence[object] | QuerySet[Score]) -> Response:
        total, offset = rows.count() if isinstance(rows, QuerySet) else len(rows), self.query["offset"]
        offset = max(total + offset, 0) if offset < 0 else min(offset, total)
        return self.answer({"total": total, "offset": offset, "data": rows[offset : offset + self.query["limit"]]})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, SpansTooLargeError):
            exc = TooLargeError(f"{exc} Read its traces or observations one at a time.")
        return super().handle_exception(exc)


urlpatterns = [
    path("api/v1/conversation", ReadingViewSet.as_view({"get": "conversation"})),
    path("api/v1/trajectory", ReadingViewSet.as_view({"get": "trajectory"})),
    path("api/v1/target-scores", ReadingViewSet.as_view({"get": "scores"})),
]
