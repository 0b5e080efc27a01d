"""The summaries of traces and of sessions: how they are made, and how a trace's column is found in its summary."""

import json
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Case, F, Max, Min, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast

from evalhub.db.planner import of_project, one_of

from ..filters import Condition
from ..filters.columns import List, Number, Text
from ..filters.expressions import text_matches
from ..filters.of_traces import STATED_ONLY, TEXTS, TOTALS, WORST_LEVEL, TraceMetadata, blank_of
from ..models import Observation, Trace
from .matches import narrowed

Row = dict[str, Any]

# PostgreSQL can index 2,700 bytes.
_MAX_LENGTH = 500
_LABELS = tuple(TEXTS.values())
# The field of `TraceSummary` for each column with a total.
_TOTALS = {name: "".join(f"_{c.lower()}" if c.isupper() else c for c in name) for name in TOTALS}


class _Said(NamedTuple):
    """What an observation says of its trace."""

    is_root: bool
    # Only a root's name counts.
    name: str
    # As JSON.
    tags: str
    # In the order of `_LABELS`.
    labels: tuple[str, ...]


def _label(name: str, said: Collection[_Said], stated: Row) -> str | None:
    """The one value that both filters and orders go by, if there is one."""
    place, blank = _LABELS.index(name), blank_of(name)
    unset, roots = {"", blank}, [one for one in said if one.is_root]
    values = {one.labels[place] for one in roots} - unset or {one.labels[place] for one in said} - unset
    if not values and name == "trace_name":
        values = {root.name for root in roots}
    if (label := stated.get("labels", {}).get(name)) and label != blank:
        values = {label} if name in STATED_ONLY and stated["timestamp"] else {label, *(values or [blank])}
    return _single(values or {blank})


def _described(said: frozenset[_Said], stated: Row) -> Row:
    tags = sorted({tag for one in said for tag in json.loads(one.tags)})
    return _with_labels({name: _label(name, said, stated) for name in _LABELS}) | {"tags": "".join(map(_line, tags))}


def _single(values: set[str]) -> str | None:
    value, *others = values
    return None if others or len(value) > _MAX_LENGTH else value


def _with_labels(labels: dict[str, str | None]) -> Row:
    return labels | {"is_mixed": True if None in labels.values() else None}


def _members(project_id: int, column: str, ids: Collection[str]) -> QuerySet[Observation]:
    return Observation.objects.filter(of_project(project_id), one_of(column, ids))


def _line(tag: str) -> str:
    return f"\n{json.dumps(tag)}\n"


def summaries_of_traces(project_id: int, ids: Collection[str]) -> list[Row]:
    members, said = _members(project_id, "trace_id", ids), defaultdict(set)
    name = Case(When(is_root=True, then="name"), default=Value(""), output_field=TextField())
    for id, *row in members.values_list("trace_id", "is_root", name, Cast("tags", TextField()), *_LABELS).distinct():
        said[id].add(_Said(row[0], row[1], row[2], tuple(row[3:])))
    events = Trace.objects.filter(of_project(project_id), one_of("trace_id", ids))
    stated = {row["trace_id"]: row for row in events.values("trace_id", "timestamp", "labels")}
    totals = members.values_list("trace_id").annotate(start=Min("start_time"), worst=WORST_LEVEL, **TOTALS)
    # Most traces have no events, and the turns of a session are alike.
    rows, without_events = [], cache(lambda said: _described(said, {}))
    for id, start, level, *numbers in totals:
        own, event = frozenset(said[id]), dict(stated.get(id, {}))
        rows.append(
            {"trace_id": id, "first": min(start, event.get("timestamp") or start), "level": level}
            | dict(zip(_TOTALS.values(), numbers, strict=True))
            | (_described(own, event) if event else without_events(own))
        )
    return sorted(rows, key=lambda row: row["first"])


def summaries_of_sessions(project_id: int, ids: Collection[str]) -> list[Row]:
    alike = _members(project_id, "session_id", ids).values_list("session_id", "user_id", "environment")
    parts = defaultdict(list)
    for id, *part in alike.annotate(Min("start_time"), Max("start_time")):
        parts[id].append(part)
    rows = []
    for id, own in parts.items():
        users, environments, firsts, lasts = zip(*own, strict=True)
        labels = {"user_id": _single(set(users) - {""} or {""}), "environment": _single(set(environments))}
        rows.append({"session_id": id, "first": min(firsts), "last": max(lasts)} | _with_labels(labels))
    return sorted(rows, key=lambda row: row["first"])


class _Tags(List):
    def holds(self, item: str) -> Q:
        return text_matches(F(self.field), "contains", _line(item))


_COLUMNS = {
    **{name: Text("", "", field) for name, field in (TEXTS | {"level": "level"}).items()},
    **{name: Number("", "", field) for name, field in _TOTALS.items()},
    "tags": _Tags("", "", "tags"),
}


def on_summary(condition: Condition) -> Q:
    """A condition on traces as one on their summaries. What those do not hold is looked up by the trace's id."""
    column = _COLUMNS.get(condition.column.name, condition.column)
    asked = condition.type, condition.operator, condition.value, condition.key
    return column.q(*asked, narrowed) if isinstance(column, TraceMetadata) else column.q(*asked)
