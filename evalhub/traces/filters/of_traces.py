"""A trace's fields and totals in SQL, and the columns that lists of traces are filtered on.

The expressions and the conditions need only `project` and `trace_id`, so they serve observations and scores alike.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import (
    Case,
    Count,
    Exists,
    Expression,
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
from django.db.models.functions import Coalesce, NullIf
from django.db.models.lookups import Exact

from ..groups import is_edge
from ..models import Observation, Trace
from . import derived
from .columns import Column, Columns, Flag, JSONObject, List, Metadata, Number, Options, Text, Time, by_name
from .expressions import ByVendor, Later, Milliseconds, TextAt, ValueAt

LATENCY_MS = Milliseconds(Max("end_time")) - Milliseconds(Min("start_time"))
SPENDING = {
    **{f"{side}Tokens": Coalesce(Sum(f"{side}_tokens"), 0) for side in ("input", "output", "total")},
    **{f"{side}Cost": Coalesce(Sum(derived.cost_of(side)), 0.0) for side in ("input", "output")},
    "totalCost": Coalesce(Sum("cost"), 0.0),
}
_PUBLIC = Exact(TextAt("labels", "public"), "true")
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


def _members() -> QuerySet[Observation]:
    return Observation.objects.filter(**_SAME_TRACE)


TAGS = Distinct(Later(lambda: Subquery(_members().values(all=_Gathered("tags")))))


def total_of(aggregate: Combinable) -> Expression:
    return Later(lambda: Subquery(_members().values("trace_id").annotate(total=aggregate).values("total")))


def _label(field: str) -> Subquery:
    return Subquery(Trace.objects.filter(**_SAME_TRACE).values(value=ValueAt("labels", field)))


def _first(field: str, **conditions: object) -> Subquery:
    return Subquery(_members().filter(**conditions).order_by("-is_root", "start_time", "span_id").values(field)[:1])


def value_of(field: str) -> Expression:
    """A text of the trace as `trace_fields` gives it, or "" if it has none."""

    def make() -> Expression:
        otherwise = _first("name") if field == "trace_name" else Value("")
        stated = NullIf(_label(field), Value(""), output_field=TextField())
        return Coalesce(stated, _first(field, **{f"{field}__gt": ""}), otherwise, Value(""), output_field=TextField())

    return Later(make)


IS_PUBLIC = Later(lambda: Exists(Trace.objects.filter(_PUBLIC, **_SAME_TRACE)))


def among(rows: QuerySet[Any, Any]) -> Q:
    return Q(trace_id__in=rows.values("trace_id"))


@dataclass(frozen=True, kw_only=True)
class _OfTraces(Column):
    # All observations of the traces in question, and their rows in `Trace`.
    observations: QuerySet[Observation]
    traces: QuerySet[Trace]


def _holds_if_empty(type: str, operator: str, value: Any) -> bool:
    if type == "stringOptions":
        return ("" in value) == (operator == "any of")
    return bool(value) if operator == "does not contain" else operator == "is null" or value == ""


def _roots() -> QuerySet[Observation]:
    return Observation.objects.roots().filter(**_SAME_TRACE)


class _Text(_OfTraces, Text):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        """This finds the traces whose value decides, since a row without one says nothing of its trace."""
        if_empty = _holds_if_empty(type, operator, value)

        def decides(field: str) -> Q:
            matches = Text("", "", field).q(type, operator, value, key)
            return Q((f"{field}__gt", "")) & (~matches if if_empty else matches)

        has_value = Q((f"{self.field}__gt", ""))
        rows = decides(self.field) & (Q(is_root=True) | Q(~Exists(_roots().filter(has_value))))
        if self.field == "trace_name":
            is_top = Q(is_root=True) | Q(~Exists(_roots()), is_edge("trace_id"))
            rows |= Q(decides("name"), ~has_value, is_top, ~Exists(_members().filter(has_value)))
        found = among(self.observations.filter(rows))
        if self.field == "version":
            # A trace event hands its other fields down to the observations.
            labelled = self.traces.alias(label=ValueAt("labels", self.field))
            found = among(labelled.filter(decides("label"))) | found & ~among(labelled.filter(label__gt=""))
        return ~found if if_empty else found


class _Environment(_OfTraces, Text):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        is_top = Q(is_root=True) | Q(~Exists(_roots()))
        return among(self.observations.filter(super().q(type, operator, value, key), is_top))


class _Tags(_OfTraces, List):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        sets = [[tag] for tag in value] if operator == "all of" else [value]
        found = Q(*(among(self.observations.filter(List.q(self, type, "any of", tags, key))) for tags in sets))
        return ~found if operator == "none of" else found


class _Metadata(_OfTraces, Metadata):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        if operator == "is not set":
            return ~self.q(type, "is set", value, key)
        stated = self.traces.alias(metadata=ValueAt("content", "metadata"))
        in_stated = JSONObject("", "", "metadata").q(type, operator, value, key)
        return among(self.observations.filter(super().q(type, operator, value, key))) | among(stated.filter(in_stated))


@dataclass(frozen=True, kw_only=True)
class _Total(_OfTraces, Number):
    total: Combinable

    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        totals = self.observations.values("trace_id").annotate(total=self.total)
        return among(totals.filter(Number("", "", "total").q(type, operator, value, key)))


class _Level(_OfTraces, Text):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        """A trace has the most severe of its observations' levels."""
        levels = Observation.Level.values
        ranks = self.observations.values("trace_id").annotate(
            rank=Max(Case(*(When(level=level, then=rank) for rank, level in enumerate(levels))))
        )
        worst = Case(*(When(rank=rank, then=Value(level)) for rank, level in enumerate(levels)))
        return among(ranks.alias(worst=worst).filter(Text("", "", "worst").q(type, operator, value, key)))


class _Public(_OfTraces, Flag):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        found = among(self.traces.filter(_PUBLIC))
        return found if value == (operator == "=") else ~found


class _Never(Flag):
    def q(self, type: str, operator: str, value: Any, key: str) -> Q:
        return Q(pk__in=[]) if value == (operator == "=") else Q()


def trace_columns(project_id: int, since: datetime | None = None) -> Columns:
    """With `since`, the conditions are right only for traces that began then or later, and are quicker."""
    observations = Observation.objects.filter(Q(start_time__gte=since) if since else Q(), project_id=project_id)
    of: dict[str, Any] = {"observations": observations, "traces": Trace.objects.filter(project_id=project_id)}
    texts = {
        "name": "trace_name",
        "userId": "user_id",
        "sessionId": "session_id",
        "version": "version",
        "release": "release",
    }
    counts = {
        f"{level.lower()}Count": Count("pk", filter=Q(level=level, is_stand_in=None))
        for level in Observation.Level.values
    }
    totals = {"latency": LATENCY_MS / 1000.0, **SPENDING, **counts}
    return by_name(
        Options("id", "Trace id", "trace_id"),
        Time("timestamp", "Time", "start_time"),
        *(_Text(name, name, field, **of) for name, field in texts.items()),
        _Environment("environment", "Environment", "environment", **of),
        _Tags("tags", "Tags", "tags", **of),
        _Metadata("metadata", "Metadata", "metadata_index", **of),
        _Level("level", "Level", choices=tuple(Observation.Level.values), **of),
        _Public("public", "Public", **of),
        _Never("bookmarked", "Bookmarked"),
        *(_Total(name, name, total=total, **of) for name, total in totals.items()),
    )
