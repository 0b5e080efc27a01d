"""What can be filtered on, and how each kind of column turns a condition into a query."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

from django.db.models import F, Q, TextField, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Left
from django.db.models.lookups import Exact, GreaterThan, GreaterThanOrEqual, In, IsNull, LessThan, LessThanOrEqual

from evalhub.projects.models import Project

from ..models import Observation
from . import derived
from .expressions import Holds, TextAt, ValueAt, as_number, has_words, json_text_matches, text_matches

COMPARISONS = {"=": Exact, ">": GreaterThan, "<": LessThan, ">=": GreaterThanOrEqual, "<=": LessThanOrEqual}
# The filter builder suggests values from this many of the newest rows.
RECENT_ROWS = 2000


@dataclass(frozen=True)
class Column:
    # The types of condition that it takes, the usual one first.
    types: ClassVar[tuple[str, ...]]
    # The types and operators that Langfuse's clients may send besides. The filter builder does not offer them.
    also: ClassVar[dict[str, list[str]]] = {}

    name: str
    label: str
    field: str = ""
    # The only values that it can have, if those are known.
    choices: tuple[str, ...] = ()
    # Whether a child may get the value from a root that has not arrived yet.
    of_trace: bool = False

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        raise NotImplementedError

    def read(self, value: Any) -> Any:
        """Turn a condition's value into the one that `q` gets. Raises ValueError."""
        return value

    def actual(self, key: str) -> Combinable:
        """The value that a condition looks at."""
        return F(self.field)

    def suggestions(self, project: Project, key: str) -> list[str]:
        """The commonest recent values. A column with keys gives those of `key`, or without one its keys."""
        counts = Counter(value for value in self.seen(project, key) if value and len(value) <= 200)
        return [value for value, _ in counts.most_common(100)]

    def seen(self, project: Project, key: str) -> Iterable[str]:
        return []

    def _recent(self, project: Project) -> Iterable[Any]:
        return project.observations.order_by("-start_time").values_list(self.field, flat=True)[:RECENT_ROWS]


Columns = dict[str, Column]


def _text_q(text: Combinable, operator: str, value: str, matches: Callable[..., Q] = text_matches) -> Q:
    if operator == "is not empty":
        return ~text_matches(text, "=", "")
    return ~matches(text, "contains", value) if operator == "does not contain" else matches(text, operator, value)


class Text(Column):
    types = ("string", "stringOptions", "null")

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        if type == "string":
            return _text_q(F(self.field), operator, value)
        among = Q(**{f"{self.field}__in": value if type == "stringOptions" else [""]})
        return among if operator in ("any of", "is null") else ~among

    def seen(self, project: Project, key: str) -> Iterable[str]:
        return self._recent(project)


class Options(Text):
    types = ("stringOptions", "string", "null")


class Reference(Text):
    types = ("null", "string", "stringOptions")


class LongText(Column):
    types = ("string",)
    also = {"string": ["matches"]}

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        text = Coalesce(self.field, Value(""), output_field=TextField())
        if operator == "matches":
            return has_words(text, value, in_any_case=True)
        return _text_q(text, operator, value, json_text_matches)

    def actual(self, key: str) -> Combinable:
        return Left(self.field, 200)


class List(Column):
    types = ("arrayOptions",)

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        held = [self.holds(item) for item in value]
        return Q(*held) if operator == "all of" else any_of(held) if operator == "any of" else ~any_of(held)

    def holds(self, item: str) -> Q:
        return Q(Holds(self.field, item))

    def seen(self, project: Project, key: str) -> Iterable[str]:
        return (item for items in self._recent(project) for item in items)


class Number(Column):
    types: ClassVar[tuple[str, ...]] = ("number",)
    also = {"null": ["is null", "is not null"]}

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        if type == "null":
            return Q(IsNull(self.actual(key), operator == "is null"))
        return Q(COMPARISONS[operator](self.actual(key), Value(value)))


@dataclass(frozen=True, kw_only=True)
class Derived(Number):
    """A number that is worked out from what is stored."""

    expression: Combinable

    def actual(self, key: str) -> Combinable:
        return self.expression


class Time(Number):
    types = ("datetime",)


class EndTime(Time):
    def actual(self, key: str) -> Combinable:
        return derived.once_ended(self.field)


class Flag(Column):
    types = ("boolean",)

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return Q(**{self.field: value == (operator == "=")})


class Metadata(Column):
    types = ("stringObject", "numberObject")
    also = {"stringObject": ["matches"], "categoryOptions": ["any of", "none of"]}

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        text = self.actual(key)
        if type == "numberObject":
            return Q(IsNull(text, False), COMPARISONS[operator](as_number(text), Value(value)))
        if operator in ("is set", "is not set"):
            return Q(IsNull(text, operator == "is not set"))
        if operator == "matches":
            return has_words(text, value, in_any_case=False)
        # A missing key fails every comparison, "does not contain" too.
        if type == "categoryOptions":
            among = Q(In(text, value))
            return Q(IsNull(text, False)) & (among if operator == "any of" else ~among)
        return Q(IsNull(text, False)) & _text_q(text, operator, value)

    def actual(self, key: str) -> Combinable:
        return ValueAt(self.field, key)

    def seen(self, project: Project, key: str) -> Iterable[str]:
        return (text for index in self._recent(project) for text in ([index.get(key, "")] if key else index))


class JSONObject(Metadata):
    """A column of users' JSON as it was sent. A value that is no text is compared as its JSON."""

    def actual(self, key: str) -> Combinable:
        return TextAt(self.field, key)


def any_of(conditions: list[Q]) -> Q:
    return reduce(operator.or_, conditions)


def by_name(*columns: Column) -> Columns:
    return {column.name: column for column in columns}


COLUMNS = by_name(
    Options("name", "Name", "name"),
    Options("type", "Type", "type", tuple(Observation.Type.values)),
    Options("environment", "Environment", "environment"),
    Options("level", "Level", "level", tuple(Observation.Level.values)),
    Flag("isRootObservation", "Is root", "is_root"),
    LongText("input", "Input", "content__input"),
    LongText("output", "Output", "content__output"),
    Metadata("metadata", "Metadata", "metadata_index"),
    Text("providedModelName", "Model", "model"),
    Options("traceName", "Trace name", "trace_name", of_trace=True),
    Text("userId", "User", "user_id", of_trace=True),
    Text("sessionId", "Session", "session_id", of_trace=True),
    List("tags", "Tags", "tags", of_trace=True),
    List("calledToolNames", "Tools called", "tool_names"),
    Number("toolCalls", "Number of tool calls", "tool_call_count"),
    Derived("latency", "Latency in seconds", "latency_ms", expression=derived.LATENCY_MS / 1000.0),
    Number("inputTokens", "Input tokens", "input_tokens"),
    Number("outputTokens", "Output tokens", "output_tokens"),
    Number("totalTokens", "Total tokens", "total_tokens"),
    Number("totalCost", "Cost in USD", "cost"),
    Text("version", "Version", "version"),
    Text("release", "Release", "release"),
    Text("statusMessage", "Status message", "status_message"),
    Text("promptName", "Prompt", "prompt_name"),
    Flag("isExperimentItemRootSpan", "Is experiment item", "is_item_root"),
    Options("experimentId", "Experiment id", "experiment_id"),
    Options("datasetId", "Dataset id", "dataset_id"),
    Text("traceId", "Trace id", "trace_id"),
    Text("id", "Observation id", "span_id"),
    Reference("parentObservationId", "Parent id", "parent_span_id"),
)
# A rule sees only what arrives from now on, so time is for lists and batches.
TIME_COLUMNS = by_name(Time("startTime", "Start time", "start_time"), EndTime("endTime", "End time", "end_time"))
# The columns of lists and batches. The scoring app adds the one for scores.
LIST_COLUMNS = (
    COLUMNS
    | TIME_COLUMNS
    | by_name(
        Derived("timeToFirstToken", "Seconds to the first token", expression=derived.FIRST_TOKEN_MS / 1000.0),
        Derived("tokensPerSecond", "Output tokens per second", expression=derived.per_second("output_tokens")),
        Derived("inputCost", "Input cost in USD", expression=derived.cost_of("input")),
        Derived("outputCost", "Output cost in USD", expression=derived.cost_of("output")),
        Derived("promptVersion", "Prompt version", expression=derived.prompt_version()),
    )
)
# Names that parts of Langfuse's API use for the same columns.
ALIASES = {
    "traceTags": "tags",
    "traceEnvironment": "environment",
    "experimentDatasetId": "datasetId",
    "model": "providedModelName",
    "tokens": "totalTokens",
}
