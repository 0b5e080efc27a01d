"""Traces and sessions as the API gives them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.db.models import Max, Min, Sum
from django.urls import reverse
from rest_framework import serializers

from evalhub.api.fields import Constant, Number, OptionalText, ProjectId, Time
from evalhub.api.serializers import Serializer
from evalhub.projects.models import Project
from evalhub.traces.api.serializers import ObservationV1Serializer, any_json, as_content
from evalhub.traces.models import Observation
from evalhub.traces.trace_fields import TraceFields, trace_fields
from scoring.models import Score
from scoring.scores.serializers import ScoreV2Serializer

GROUPS = ("core", "io", "scores", "observations", "metrics")


@dataclass
class Found:
    """A trace with the groups of fields that were asked for. The others have the values that Langfuse gives them."""

    id: str
    own: TraceFields
    latency: float = -1
    total_cost: float = -1
    observations: list[Observation] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)


def read_traces(project: Project, ids: list[str], groups: Collection[str], *, whole: bool = False) -> list[Found]:
    """In the order of the ids. Unless they are wanted `whole`, observations and scores have only their ids."""
    own = trace_fields(project.pk, ids, with_content="io" in groups)
    found = {id: Found(id, own[id]) for id in ids if id in own}
    members = project.observations.filter(trace_id__in=found)
    if "metrics" in groups:
        totals = members.values_list("trace_id").annotate(Min("start_time"), Max("end_time"), Sum("cost"))
        for id, start, end, cost in totals:
            found[id].latency, found[id].total_cost = (end - start).total_seconds(), cost or 0
    if "observations" in groups:
        rows = (
            members.select_related("content") if whole else members.only("project", "trace_id", "span_id", "start_time")
        )
        # They are sorted here, as the database might go along the index of times to spare itself the sorting.
        for row in sorted(rows.sent(), key=lambda row: (row.start_time, row.pk)):
            found[row.trace_id].observations.append(row)
    if "scores" in groups:
        scores = project.scores.current().filter(trace_id__in=found)
        for score in sorted(
            scores if whole else scores.only("project", "trace_id", "sent_id"), key=lambda score: score.pk
        ):
            found[score.trace_id].scores.append(score)
    return list(found.values())


class TraceSerializer(Serializer):
    id = serializers.CharField()
    projectId = ProjectId()
    timestamp = Time(source="own.timestamp")
    createdAt = Time(source="own.timestamp")
    updatedAt = Time(source="own.updated_at")
    name = OptionalText(source="own.name")
    userId = OptionalText(source="own.user_id")
    sessionId = OptionalText(source="own.session_id")
    release = OptionalText(source="own.release")
    version = OptionalText(source="own.version")
    environment = serializers.CharField(source="own.environment")
    tags = serializers.ListField(source="own.tags", child=serializers.CharField())
    public = serializers.BooleanField(source="own.public", help_text="As it was sent. It opens no page to strangers.")
    bookmarked = Constant(False)
    externalId = Constant(None)
    input = serializers.SerializerMethodField()
    output = serializers.SerializerMethodField()
    metadata = serializers.JSONField(source="own.metadata")

    @any_json
    def get_input(self, trace: Found) -> object:
        return as_content(trace.own.input)

    @any_json
    def get_output(self, trace: Found) -> object:
        return as_content(trace.own.output)


class _TraceWithTotals(TraceSerializer):
    htmlPath = serializers.SerializerMethodField()
    latency = Number(help_text="In seconds. It is -1 without the group `metrics`, and so is the cost.")
    totalCost = Number()

    def get_htmlPath(self, trace: Found) -> str:
        return self.project.get_absolute_url() + reverse("admin:trace", args=[trace.id]).removeprefix("/")


class ListedTraceSerializer(_TraceWithTotals):
    observations = serializers.SerializerMethodField()
    scores = serializers.SerializerMethodField()

    def get_observations(self, trace: Found) -> list[str]:
        return [row.span_id for row in trace.observations]

    def get_scores(self, trace: Found) -> list[str]:
        return [score.public_id for score in trace.scores]


class WholeTraceSerializer(_TraceWithTotals):
    observations = ObservationV1Serializer(many=True)
    scores = ScoreV2Serializer(many=True)


class SessionSerializer(Serializer):
    id = serializers.CharField(source="session_id")
    projectId = ProjectId()
    createdAt = Time(source="first")
    environment = serializers.CharField(source="main_environment")


class SessionWithTracesSerializer(SessionSerializer):
    traces = TraceSerializer(many=True)
