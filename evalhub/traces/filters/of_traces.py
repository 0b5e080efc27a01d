"""A trace's fields and totals in SQL, and the columns that lists of traces are filtered on.

The expressions and the conditions need only `project` and `trace_id`, so they serve observations and scores alike.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import (
    BooleanField,
    Case,
    Count,
    Exists,
    Expression,
    Func,
    Max,
    Min,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    TextField,
    Value,
    When,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Least
from django.db.models.lookups import Exact

from evalhub.db.planner import one_of

from ..models import Observation, ObservationQuerySet, Trace
from . import derived
from .columns import Column, Columns, Flag, JSONObject, List, Metadata, Number, Options, Text, Time, by_name
from .expressions import ByVendor, Later, Milliseconds, TextAt, ValueAt

_LEVELS = Observation.Level.values
LATENCY_MS = Milliseconds(Max("end_time")) - Milliseconds(Min("start_time"))
SPENDING = {
    **{f"{side}Tokens": Coalesce(Sum(f"{side}_tokens"), 0) for side in ("input", "output", "total")},
    **{f"{side}Cost": Coalesce(Sum(derived.cost_of(side)), 0.0) for side in ("input", "output")},
    "totalCost": Coalesce(Sum("cost"), 0.0),
}
# The totals of a trace's observations that are columns of traces.
TOTALS: dict[str, Combinable] = {
    "latency": LATENCY_MS / 1000.0,
    **SPENDING,
    **{f"{level.lower()}Count": Count("pk", filter=Q(level=level, is_stand_in=None)) for level in _LEVELS},
}
_WORST_RANK = Max(Case(*(When(level=level, then=rank) for rank, level in enumerate(_LEVELS))))
# A trace has the most severe of its observations' levels.
WORST_LEVEL = Case(*(When(Exact(_WORST_RANK, rank), then=Value(level)) for rank, level in enumerate(_LEVELS)))
# The field of each column that is a text.
TEXTS = {
    "name": "trace_name",
    "userId": "user_id",
    "sessionId": "session_id",
    "version": "version",
    "release": "release",
    "environment": "environment",
}
# A trace event hands its other fields down to the observations, but not these.
STATED_ONLY = ("version", "environment")
_PUBLIC: Exact[str] = Exact(TextAt("labels", "public"), "true")
_SAME_TRACE = {"project": OuterRef("project"), "trace_id": OuterRef("trace_id")}


class Distinct(ByVendor):
    """The texts in a JSON list, or in a list of lists, each once and in a fixed order."""

    output_field = TextField()
    by_vendor = {
        "sqlite": "(SELECT json_group_array(atom) FROM "
        "(SELECT DISTINCT atom FROM json_tree({}) WHERE atom IS NOT NULL ORDER BY atom))",
        "postgresql": "(SELECT coalesce(jsonb_agg(DISTINCT one ORDER BY one), '[]')::text "
        "FROM jsonb_path_query(({})::jsonb, '$[*][*]') AS one)",
    }


class _Gathered(ByVendor):
    output_field = TextField()
    by_vendor = {"sqlite": "json_group_array(json({}))", "postgresql": "jsonb_agg({}::jsonb)"}


def _members() -> ObservationQuerySet:
    return Observation.objects.filter(**_SAME_TRACE)


TAGS = Distinct(Later(lambda: Subquery(_members().values(all=_Gathered("tags")))))


def total_of(aggregate: Combinable) -> Expression:
    return Later(lambda: Subquery(_members().values("trace_id").annotate(total=aggregate).values("total")))


def _is_set(field: str, blank: str) -> Q:
    return Q((f"{field}__gt", "")) & (~Q((field, blank)) if blank else Q())


def blank_of(field: str) -> str:
    """The value that yields to any other."""
    return "default" if field == "environment" else ""


def value_of(field: str) -> Expression:
    """A text of the trace as `trace_fields` gives it."""
    blank = blank_of(field)

    def make() -> Expression:
        rank = Case(When(is_root=True, parent_span_id="", then=0), When(is_root=True, then=1), default=2)
        ranked = _members().order_by(rank, Case(When(is_root=True, then="start_time")), "-end_time")
        stated = Trace.objects.filter(**_SAME_TRACE).annotate(label=ValueAt("labels", field))
        sources = [
            stated.filter(_is_set("label", blank)).values("label"),
            ranked.filter(_is_set(field, blank)).values(field),
        ]
        if field == "trace_name":
            sources.append(ranked.roots().values("name"))
        return Coalesce(*(Subquery(rows[:1]) for rows in sources), Value(blank), output_field=TextField())

    return Later(make)


IS_PUBLIC = Later(lambda: Exists(Trace.objects.filter(_PUBLIC, **_SAME_TRACE)))


class _ForEachGroup(Subquery):
    def get_group_by_cols(self) -> list[Any]:
        """It depends on nothing but the id that is grouped by. Django would run it for each row, to group by it too."""
        return []


def stated_times(project_id: int) -> QuerySet[Trace]:
    return Trace.objects.filter(project_id=project_id, timestamp__isnull=False)


def timestamp_of(project_id: int, first_start: Combinable) -> Expression:
    """A trace event may date a trace before its first observation."""
    stated = _ForEachGroup(stated_times(project_id).filter(trace_id=OuterRef("trace_id")).values("timestamp"))
    return Coalesce(Least(first_start, stated), first_start)


class _NotAmong(Func):
    """PostgreSQL answers NOT IN by reading the whole subquery for each row, once that is too large to hash."""

    output_field = BooleanField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        (id, _), (ids, parameters) = map(compiler.compile, self.source_expressions)
        if connection.vendor == "sqlite":
            return f"{id} NOT IN {ids}", parameters
        return f"NOT EXISTS (SELECT 1 FROM {ids} AS found WHERE found.trace_id = {id})", parameters


def among(*sources: QuerySet[Any, Any], wanted: bool = True) -> Q:
    """The condition that some of the rows belong to the trace, or if they are not `wanted`, that none does."""
    ids, *more = (rows.values("trace_id") for rows in sources)
    ids = ids.union(*more, all=True) if more else ids
    return Q(trace_id__in=ids) if wanted else Q(_NotAmong("trace_id", Subquery(ids)))


@dataclass(frozen=True, kw_only=True)
class _OfTraces(Column):
    # All observations of the traces in question, and their rows in `Trace`.
    observations: ObservationQuerySet
    traces: QuerySet[Trace]


def _holds(operator: str, value: Any, text: str) -> bool:
    """Whether a condition on text holds for this one."""
    if value is None:
        return bool(text) != (operator == "is null")
    if isinstance(value, list):
        return (text in value) == (operator == "any of")
    ends = {"=": text == value, "starts with": text.startswith(value), "ends with": text.endswith(value)}
    return ends.get(operator, (value in text) == (operator == "contains"))


class _Text(_OfTraces, Text):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        """This looks for the values that decide otherwise than the blank one, which says nothing of a trace.

        Where the root has no value and the others have several, each of those counts.
        """
        blank = blank_of(self.field)
        if_blank, is_set = _holds(operator, value, blank), _is_set(self.field, blank)

        def decides(field: str) -> Q:
            matches = Text("", "", field).q(type, operator, value, key)
            return _is_set(field, blank) & (~matches if if_blank else matches)

        rows = decides(self.field) & (Q(is_root=True) | Q(~Exists(_members().roots().filter(is_set))))
        if self.field == "trace_name":
            rows |= Q(decides("name"), ~is_set, ~Exists(_members().filter(is_set)), is_root=True)
        if self.field not in STATED_ONLY:
            return among(self.observations.filter(rows), wanted=not if_blank)
        stated = self.traces.filter(timestamp__isnull=False).alias(label=ValueAt("labels", self.field))
        unstated = self.observations.filter(rows, ~Exists(stated.filter(_is_set("label", blank), **_SAME_TRACE)))
        return among(unstated, stated.filter(decides("label")), wanted=not if_blank)


class _Tags(_OfTraces, List):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        sets = [[tag] for tag in value] if operator == "all of" else [value]
        tagged = (self.observations.filter(List.q(self, type, "any of", tags, key)) for tags in sets)
        return Q(*(among(rows, wanted=operator != "none of") for rows in tagged))


class TraceMetadata(_OfTraces, Metadata):
    def q(self, type: str, operator: str, value: Any, key: str, narrow: Callable[[Any], Any] = QuerySet.all) -> Q:
        """`narrow` may turn the query of the roots into a quicker one."""
        wanted, operator = operator != "is not set", operator.replace("is not set", "is set")
        stated, in_json = self.traces.alias(metadata=ValueAt("content", "metadata")), JSONObject("", "", "metadata")
        is_stated = Exists(stated.filter(in_json.q("stringObject", "is set", None, key), **_SAME_TRACE))
        roots = narrow(self.observations.roots().filter(super().q(type, operator, value, key))).filter(~is_stated)
        return among(roots, stated.filter(in_json.q(type, operator, value, key)), wanted=wanted)


@dataclass(frozen=True, kw_only=True)
class _Total(_OfTraces, Number):
    total: Combinable

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        totals = self.observations.values("trace_id").annotate(total=self.total)
        return among(totals.filter(Number("", "", "total").q(type, operator, value, key)))


class _Level(_OfTraces, Text):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        levels = self.observations.values("trace_id").annotate(worst=WORST_LEVEL)
        return among(levels.filter(Text("", "", "worst").q(type, operator, value, key)))


class _Public(_OfTraces, Flag):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return among(self.traces.filter(_PUBLIC), wanted=value == (operator == "="))


class _Never(Flag):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return Q(pk__in=[]) if value == (operator == "=") else Q()


def trace_columns(project_id: int, since: datetime | None = None, only: Collection[str] | None = None) -> Columns:
    """With `since` or `only`, the conditions are quicker, and right only for traces from then on or with those ids."""
    own = Q(project_id=project_id) & (Q() if only is None else one_of("trace_id", only))
    observations = Observation.objects.filter(own, Q(start_time__gte=since) if since else Q())
    of: dict[str, Any] = {"observations": observations, "traces": Trace.objects.filter(own)}
    return by_name(
        Options("id", "Trace id", "trace_id"),
        Time("timestamp", "Time", "start_time"),
        *(_Text(name, name, field, **of) for name, field in TEXTS.items()),
        _Tags("tags", "Tags", "tags", **of),
        TraceMetadata("metadata", "Metadata", "metadata_index", **of),
        _Level("level", "Level", choices=tuple(Observation.Level.values), **of),
        _Public("public", "Public", **of),
        _Never("bookmarked", "Bookmarked"),
        *(_Total(name, name, total=total, **of) for name, total in TOTALS.items()),
    )
