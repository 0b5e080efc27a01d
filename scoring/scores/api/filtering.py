"""The columns by which `/v2/scores` filters, and what it shows of a score's trace."""

from collections.abc import Collection, Iterable
from typing import Any, TypedDict

from django.db.models import Exists, OuterRef, Q

from evalhub.projects.models import Project
from evalhub.traces.filters import COLUMNS, Condition, columns
from evalhub.traces.models import Observation
from evalhub.traces.summaries.matches import narrowed
from evaluators.contract.values import DataType
from scoring.models import Score

from ..models import CORRECTION

DATA_TYPES = (*map(str, DataType), CORRECTION)
_POSITIVE = {"none of": "any of", "does not contain": "contains", "is null": "is not null"}


class _OfTrace(columns.Text):
    """A column of the observations. Some span of the trace must match, or for a negative condition none."""

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        spans = Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
        found = Q(Exists(spans.filter(COLUMNS[self.name].q(type, _POSITIVE.get(operator, operator), value, key))))
        return ~found if operator in _POSITIVE else found


class _TraceTags(_OfTrace):
    types = ("arrayOptions",)  # type: ignore[assignment]

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        if operator == "all of":
            return Q(*(self.q(type, "any of", [tag], key) for tag in value))
        return super().q(type, operator, value, key)


class _Word(columns.Options):
    """One of some upper-case words, which may be given in any letter case."""

    def read(self, value: Any) -> Any:
        return [word.upper() for word in value] if isinstance(value, list) else value.upper()


USER, TAGS = _OfTrace("userId", "User", "user_id"), _TraceTags("tags", "Tags", "trace_tags")
SCORE_COLUMNS = columns.by_name(
    columns.Options("name", "Name", "name"),
    _Word("source", "Source", "source", tuple(Score.Source.values)),
    _Word("dataType", "Type", "data_type", DATA_TYPES),
    columns.Options("environment", "Environment", "environment"),
    columns.Time("timestamp", "Time", "timestamp"),
    columns.Number("value", "Value", "number"),
    columns.Text("stringValue", "Text", "text"),
    columns.Text("comment", "Comment", "comment"),
    columns.JSONObject("metadata", "Metadata", "metadata"),
    columns.Text("traceId", "Trace id", "trace_id"),
    columns.Text("observationId", "Observation id", "span_id"),
    columns.Text("sessionId", "Session", "session_id"),
    columns.Text("datasetRunId", "Experiment id", "experiment_id"),
    columns.Text("queueId", "Queue id", "queue_id"),
    _OfTrace("traceName", "Trace name", "trace_name"),
    USER,
    TAGS,
)


def in_their_traces(project: Project, conditions: Iterable[Condition]) -> Q:
    """It follows from the conditions on a score's trace, and lets the database start from the matching spans."""
    for one in conditions:
        if isinstance(one.column, _OfTrace) and one.operator not in _POSITIVE:
            operator = one.operator.replace("all of", "any of")
            spans = project.observations.filter(COLUMNS[one.column.name].q(one.type, operator, one.value, one.key))
            if one.value:
                return Q(trace_id__in=narrowed(spans).values("trace_id"))
    return Q()


class TraceOfScore(TypedDict):
    userId: str | None
    sessionId: str | None
    environment: str
    tags: list[str]


def traces_called(project: Project, trace_ids: Collection[str]) -> dict[str, TraceOfScore]:
    """A root's values come first, and the other spans fill in what it lacks."""
    found: dict[str, TraceOfScore] = {}
    spans = project.observations.filter(trace_id__in=trace_ids)
    rows = spans.values_list("is_root", "trace_id", "user_id", "session_id", "environment", "tags").distinct()
    for _, trace_id, user, session, environment, tags in sorted(rows, reverse=True):
        trace = found.setdefault(trace_id, {"userId": None, "sessionId": None, "environment": environment, "tags": []})
        trace["userId"], trace["sessionId"] = trace["userId"] or user or None, trace["sessionId"] or session or None
        trace["tags"] = sorted({*trace["tags"], *tags})
    return found
