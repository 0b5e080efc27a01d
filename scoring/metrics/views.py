"""What metrics can be asked of: each view's rows, with their dimensions and their measures."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import (
    BooleanField,
    Count,
    ExpressionWrapper,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce, Concat, NullIf

from evalhub.projects.models import Project
from evalhub.traces.filters import Column, Columns, derived
from evalhub.traces.filters import of_traces as traces
from evalhub.traces.filters.columns import Flag, JSONObject, List, Metadata, Number, Text, Time, by_name
from evalhub.traces.groups import is_edge
from scoring.models import Score
from scoring.scores.models import EVALUATOR_ID_PREFIX, SUM_SCALE

from .times import Start


class Dimension(NamedTuple):
    value: Combinable
    # How a filter compares it.
    kind: type[Column] = Text


class Measure(NamedTuple):
    value: Combinable
    # An id is only ever counted, and each value once.
    is_id: bool = False
    # Values are summed times this.
    scale: float = 1


@dataclass(frozen=True)
class View:
    # A project's rows. Those dated before the time may be left out.
    rows: Callable[[Project, datetime], QuerySet[Any]]
    # The field that dates a row.
    time: str
    dimensions: dict[str, Dimension]
    measures: dict[str, Measure]
    # What can be filtered on besides the dimensions.
    other_columns: Callable[[Project], Columns]

    def columns(self, project: Project) -> Columns:
        """A dimension's column needs its value as an alias of the rows, under the name of the column's field."""
        of_dimensions = (one.kind(name, name, f"of_{name}") for name, one in self.dimensions.items())
        return by_name(*of_dimensions) | self.other_columns(project)


def _texts(**fields: str) -> dict[str, Dimension]:
    return {name: Dimension(F(field)) for name, field in fields.items()}


def _of_trace(**fields: str) -> dict[str, Dimension]:
    return {name: Dimension(traces.value_of(field)) for name, field in fields.items()}


def _of_observation(**fields: str) -> dict[str, Dimension]:
    return {
        name: Dimension(Coalesce(f"observation__{field}", Value(""), output_field=TextField()))
        for name, field in fields.items()
    }


def _score_count(*fields: str) -> Measure:
    scores = Score.objects.current().filter(**{field: OuterRef(field) for field in ("project", *fields)})
    return Measure(Coalesce(Subquery(scores.values("trace_id").annotate(n=Count("*")).values("n")), 0))


def _unique(value: Combinable) -> Measure:
    return Measure(NullIf(value, Value(""), output_field=TextField()), is_id=True)


def _time_columns(field: str, *names: str) -> Columns:
    return by_name(*(Time(name, name, field) for name in names))


SCORE_TYPES = {
    "scores-numeric": ("NUMERIC", "BOOLEAN"),
    "scores-boolean": ("BOOLEAN",),
    "scores-categorical": ("CATEGORICAL",),
}
_COUNT = Measure(Value(1))
_STREAMING_MS = derived.LATENCY_MS - derived.FIRST_TOKEN_MS
_TAGS_OF_TRACE = Dimension(traces.TAGS, List)

_OBSERVATIONS = View(
    rows=lambda project, since: project.observations.sent(),
    time="start_time",
    dimensions={
        **_texts(id="span_id", traceId="trace_id", parentObservationId="parent_span_id", type="type", name="name"),
        **_texts(level="level", environment="environment", version="version", release="release"),
        **_texts(traceName="trace_name", traceRelease="release", traceVersion="version"),
        **_texts(userId="user_id", sessionId="session_id", providedModelName="model", promptName="prompt_name"),
        "tags": Dimension(traces.Distinct("tags"), List),
        "calledToolNames": Dimension(traces.Distinct("tool_names"), List),
        "promptVersion": Dimension(derived.prompt_version(), Number),
        "isRootObservation": Dimension(F("is_root"), Flag),
        "startTimeMonth": Dimension(Start("start_time", "month")),
    },
    measures={
        "count": _COUNT,
        "latency": Measure(derived.LATENCY_MS),
        "timeToFirstToken": Measure(derived.FIRST_TOKEN_MS),
        "streamingLatency": Measure(_STREAMING_MS),
        **{f"{side}Tokens": Measure(F(f"{side}_tokens")) for side in ("input", "output", "total")},
        "inputTokensPerSecond": Measure(derived.per_second("input_tokens")),
        "outputTokensPerSecond": Measure(derived.per_second("output_tokens", _STREAMING_MS)),
        "tokensPerSecond": Measure(derived.per_second("total_tokens")),
        **{f"{side}Cost": Measure(derived.cost_of(side)) for side in ("input", "output")},
        "totalCost": Measure(F("cost")),
        "toolCalls": Measure(F("tool_call_count")),
        "countScores": _score_count("trace_id", "span_id"),
        "traceId": _unique(F("trace_id")),
        "uniqueUserIds": _unique(F("user_id")),
        "uniqueSessionIds": _unique(F("session_id")),
    },
    other_columns=lambda project: (
        by_name(Metadata("metadata", "Metadata", "metadata_index"))
        | _time_columns("start_time", "startTime", "start_time")
    ),
)

_TRACES = View(
    rows=lambda project, since: project.observations.filter(is_edge("trace_id"), start_time__gte=since).alias(
        began=traces.timestamp_of(project.pk, F("start_time"))
    ),
    time="began",
    dimensions={
        **_texts(id="trace_id"),
        **_of_trace(name="trace_name", userId="user_id", sessionId="session_id"),
        **_of_trace(release="release", version="version", environment="environment"),
        "tags": _TAGS_OF_TRACE,
        "timestampMonth": Dimension(Start("began", "month")),
    },
    measures={
        "count": _COUNT,
        "observationsCount": Measure(traces.total_of(Count("*"))),
        "scoresCount": _score_count("trace_id"),
        "latency": Measure(traces.total_of(traces.LATENCY_MS)),
        **{name: Measure(traces.total_of(total)) for name, total in traces.SPENDING.items()},
        "uniqueUserIds": _unique(traces.value_of("user_id")),
        "uniqueSessionIds": _unique(traces.value_of("session_id")),
    },
    other_columns=lambda project: (
        by_name(traces.trace_columns(project.pk)["metadata"]) | _time_columns("began", "timestamp")
    ),
)


def _scores(name: str, **values: Dimension) -> View:
    return View(
        rows=lambda project, since: project.scores.current().filter(data_type__in=SCORE_TYPES[name]),
        time="timestamp",
        dimensions={
            "id": Dimension(_PUBLIC_ID),
            **_texts(name="name", source="source", dataType="data_type", environment="environment"),
            **_texts(traceId="trace_id", observationId="span_id", datasetRunId="experiment_id"),
            **_of_trace(traceName="trace_name", userId="user_id", traceRelease="release", traceVersion="version"),
            **_of_observation(
                observationName="name", observationModelName="model", observationPromptName="prompt_name"
            ),
            "observationPromptVersion": Dimension(derived.prompt_version("observation__"), Number),
            "sessionId": Dimension(
                Coalesce(NullIf("session_id", Value("")), traces.value_of("session_id"), output_field=TextField())
            ),
            "configId": Dimension(Coalesce(Cast("config_id", TextField()), Value(""), output_field=TextField())),
            "tags": _TAGS_OF_TRACE,
            "timestampMonth": Dimension(Start("timestamp", "month")),
            "timestampDay": Dimension(Start("timestamp", "day")),
            **values,
        },
        measures={"count": _COUNT} | ({"value": Measure(F("number"), scale=SUM_SCALE)} if "value" in values else {}),
        other_columns=lambda project: (
            by_name(JSONObject("metadata", "Metadata", "metadata")) | _time_columns("timestamp", "timestamp")
        ),
    )


_PUBLIC_ID = Coalesce("sent_id", Concat(Value(EVALUATOR_ID_PREFIX), Cast("pk", TextField())), output_field=TextField())
_VALUE = Dimension(F("number"), Number)
_IS_TRUE = Dimension(ExpressionWrapper(Q(number=1), BooleanField()), Flag)

VIEWS = {
    "traces": _TRACES,
    "observations": _OBSERVATIONS,
    "scores-numeric": _scores("scores-numeric", value=_VALUE),
    "scores-boolean": _scores("scores-boolean", value=_VALUE, booleanValue=_IS_TRUE),
    "scores-categorical": _scores("scores-categorical", stringValue=Dimension(F("text"))),
}
