"""Where applications send scores: `POST /scores` for the newer SDKs, `POST /ingestion` for the older.

The second also takes traces and observations.
"""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.routers import Router
from evalhub.api.serializers import MessageSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet
from evalhub.lib.limits import check_entries, limiting_values
from evalhub.traces.ingest.langfuse_events import EVENT_TYPES, store_events
from evaluators.contract.values import DataType

from ..sent import store_scores
from .scores import OneScoreViewSet

_SCORE_EVENT, _LOG_EVENT = "score-create", "sdk-log"
# `store_scores` reads the bodies, so that a bad score costs no other. These only describe them.
_SCORE = {
    "type": "object",
    "required": ["name", "value"],
    "properties": {
        **{
            name: {"type": "string"} for name in ("name", "id", "traceId", "observationId", "sessionId", "datasetRunId")
        },
        **{name: {"type": "string"} for name in ("comment", "configId", "environment", "timestamp", "source")},
        "value": {"oneOf": [{"type": kind} for kind in ("number", "boolean", "string")]},
        "dataType": {"enum": [*DataType, "CORRECTION"]},
        "metadata": {"type": "object"},
    },
}
_EVENT = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "timestamp": {"type": "string"},
        "type": {"enum": [*EVENT_TYPES, _SCORE_EVENT, _LOG_EVENT]},
        "body": {"anyOf": [_SCORE, {"type": "object"}]},
    },
}


class StoredScoreSerializer(Serializer):
    id = serializers.CharField()


class RejectedScoresSerializer(Serializer):
    accepted = serializers.IntegerField()
    rejected = serializers.IntegerField()
    errors_ = MessageSerializer(many=True)


class AcceptedEventSerializer(StoredScoreSerializer):
    status = serializers.IntegerField()


class RejectedEventSerializer(AcceptedEventSerializer, MessageSerializer):
    error = serializers.CharField()


class IngestionResultSerializer(Serializer):
    successes = AcceptedEventSerializer(many=True)
    errors_ = RejectedEventSerializer(many=True)


class SentScoreViewSet(OneScoreViewSet):
    ingestion_actions = ("create",)

    @extend_schema(
        request={"application/json": {"oneOf": [_SCORE, {"type": "array", "items": _SCORE}]}},
        responses={200: StoredScoreSerializer, 202: MessageSerializer, 207: RejectedScoresSerializer},
    )
    def create(self, request: Request) -> Response:
        """One score is answered with its id. A list is answered with 202, or with 207 if some are rejected."""
        body: Any = request.data
        if not isinstance(body, list):
            [outcome] = store_scores(self.project, [body])
            if isinstance(outcome, ValueError):
                raise ValidationError(str(outcome))
            return Response({"id": outcome})
        errors = [
            {"message": str(error)} for error in store_scores(self.project, body) if isinstance(error, ValueError)
        ]
        if errors:
            return Response({"accepted": len(body) - len(errors), "rejected": len(errors), "errors": errors}, 207)
        return Response({"message": "Accepted"}, 202)


class IngestionViewSet(ProjectViewSet):
    ingestion_actions = ("create",)

    @extend_schema(
        request={"application/json": {"type": "object", "properties": {"batch": {"type": "array", "items": _EVENT}}}},
        responses={207: IngestionResultSerializer},
    )
    def create(self, request: Request) -> Response:
        events = request.data.get("batch") if isinstance(request.data, dict) else None
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise ValidationError({"batch": "A list of events is required."})
        check_entries(len(events), "events")
        others = [event for event in events if event.get("type") not in (_SCORE_EVENT, _LOG_EVENT)]
        with limiting_values():
            problems = iter(store_events(self.project, others))
        scores = iter(store_scores(self.project, [_score(e) for e in events if e.get("type") == _SCORE_EVENT]))
        successes, errors = [], []
        for event in events:
            kind, identity = event.get("type"), {"id": str(event.get("id", ""))}
            outcome = next(scores) if kind == _SCORE_EVENT else None if kind == _LOG_EVENT else next(problems)
            if isinstance(outcome, ValueError):
                errors.append(identity | {"status": 400, "message": str(outcome), "error": str(outcome)})
            else:
                successes.append(identity | {"status": 201})
        return Response({"successes": successes, "errors": errors}, 207)


def _score(event: dict[str, Any]) -> Any:
    """The envelope has the time, and an id that stays the same when the event is sent again."""
    body = event.get("body")
    if not isinstance(body, dict):
        return body
    return body | {key: body.get(key) or event.get(key) for key in ("id", "timestamp")}


router = Router()
router.register("api/public/scores", SentScoreViewSet)
router.register("api/public/ingestion", IngestionViewSet)
urlpatterns = router.urls
