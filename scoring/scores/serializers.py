"""A score in each of Langfuse's two shapes."""

from functools import cached_property, lru_cache
from typing import Any, Literal, NotRequired, TypedDict

from rest_framework import serializers

from evalhub.api.serializers import LongListSerializer
from evalhub.projects.models import Project
from evaluators.contract.values import DataType
from scoring.models import Score

_CORE = ("id", "projectId", "name", "dataType", "source", "timestamp", "environment", "createdAt", "updatedAt", "value")
_DETAILS = ("comment", "configId", "metadata")
_ANNOTATION = ("authorUserId", "queueId")
_TARGETS = ("traceId", "observationId", "sessionId", "datasetRunId")
_SOURCES = {"id": "public_id", "authorUserId": "author_id", "observationId": "span_id", "datasetRunId": "experiment_id"}


class Subject(TypedDict):
    kind: Literal["observation", "trace", "session", "experiment"]
    id: str
    traceId: NotRequired[str]


class _ScoreSerializer(LongListSerializer):
    metadata = serializers.SerializerMethodField()

    @cached_property
    def _readers(self) -> Any:
        """Building the fields takes as long as writing a page of scores, so requests share them."""
        return _shared_readers(type(self), None if self.groups is None else frozenset(self.groups), self.project.slug)

    def get_metadata(self, score: Score) -> dict[str, Any]:
        origin = {"job_execution_id": score.execution_id, "evaluator_id": score.evaluator_id, "variant": score.variant}
        return (score.metadata or {}) | {key: str(value) for key, value in origin.items() if value}


@lru_cache(maxsize=256)
def _shared_readers(kind: type[_ScoreSerializer], groups: frozenset[str] | None, slug: str) -> Any:
    return super(_ScoreSerializer, kind(groups=groups, context={"project": Project(slug=slug)}))._readers


class ScoreV3Serializer(_ScoreSerializer):
    subject = serializers.SerializerMethodField()

    class Meta:
        model = Score
        fields = (*_CORE, *_DETAILS, "subject", *_ANNOTATION)
        groups = {"core": (), "details": _DETAILS, "subject": ("subject",), "annotation": _ANNOTATION}
        sources = _SOURCES
        null_if_blank = ("comment", "queueId")

    def get_subject(self, score: Score) -> Subject:
        if score.span_id:
            return {"kind": "observation", "id": score.span_id, "traceId": score.trace_id}
        if score.trace_id:
            return {"kind": "trace", "id": score.trace_id}
        return {"kind": "session" if score.session_id else "experiment", "id": score.session_id or score.experiment_id}


class ScoreV2Serializer(_ScoreSerializer):
    value = serializers.SerializerMethodField("get_number")
    stringValue = serializers.SerializerMethodField()

    class Meta:
        model = Score
        fields = (*_CORE, "stringValue", *_DETAILS, *_ANNOTATION, *_TARGETS)
        sources = _SOURCES
        null_if_blank = ("comment", "queueId", *_TARGETS)

    def get_number(self, score: Score) -> float:
        return score.number or 0

    def get_stringValue(self, score: Score) -> str | None:
        return None if score.data_type == DataType.NUMERIC else score.text
