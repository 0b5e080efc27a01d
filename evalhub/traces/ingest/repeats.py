"""Counts a call's tokens once where several spans state them, in whatever order the spans arrive.

An agent or a chain adds up the calls within it, and two instrumentations may each give one call a span.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models.functions import Coalesce

from evalhub.db import Given, Prepared, update_rows
from evalhub.projects.models import Project

from ..models import Observation

Row = dict[str, Any]

_SPENDING = ("usage", "input_tokens", "output_tokens", "total_tokens", "cost", "input_cost", "output_cost")
_COLUMNS = ("id", "trace_id", "span_id", "parent_span_id", "type", "name", "start_time", "end_time", *_SPENDING)
_CALLS = ("GENERATION", "EMBEDDING")
# What is called within these is not the work of the agent around them.
_ASIDES = ("TOOL", "RETRIEVER", "EMBEDDING")
# A span overlaps in time with those that it repeats, as far as their clocks agree. This spares reading a long trace.
_CLOCK_SKEW = timedelta(minutes=1)

_overlapping = Prepared(
    # As a bare column, the start would tempt a planner without statistics to go by time and not by trace.
    lambda: (
        Observation.objects.alias(start=Coalesce("start_time", "end_time"))
        .filter(project_id=Given("project"), trace_id__one_of=Given("traces"))
        .filter(start__lte=Given("end"), end_time__gte=Given("start"))
        .values(*_COLUMNS)
    )
)


@dataclass(slots=True)
class _Within:
    """The spans below one whose tokens count."""

    spans: int = 0
    last: Row | None = None
    input: int = 0
    output: int = 0
    has_cost: bool = False
    has_own_call: bool = False

    def add(self, other: "_Within") -> None:
        self.spans += other.spans
        self.last = other.last or self.last
        self.input += other.input
        self.output += other.output
        self.has_cost |= other.has_cost
        self.has_own_call |= other.has_own_call


def count_once(project: Project, arriving: list[Row]) -> None:
    """Take the repeated tokens and cost off the arriving rows, and off the stored rows of their traces."""
    stored = _overlapping(
        project=project.pk,
        traces={row["trace_id"] for row in arriving},
        end=max(row["end_time"] for row in arriving) + _CLOCK_SKEW,
        start=min(row["start_time"] for row in arriving) - _CLOCK_SKEW,
    )
    traces: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in [*stored, *arriving]:
        traces[row["trace_id"]][row["span_id"]] = row
    changed = [row for rows in traces.values() for row in _settle(rows)]
    unsaved = {id(row) for row in arriving}
    update_rows(
        Observation, [{key: row[key] for key in ("id", *_SPENDING)} for row in changed if id(row) not in unsaved]
    )


def _settle(rows: dict[str, Row]) -> list[Row]:
    """Clear the repeats in one trace, from the leaves up, and return them."""
    if sum(bool(row["total_tokens"]) for row in rows.values()) < 2:
        return []
    parents = _parents(rows)
    children = defaultdict(list)
    for span_id, parent in parents.items():
        children[parent].append(span_id)
    order = list(children[""])
    for span_id in order:
        order += children[span_id]

    cleared = []
    below: dict[str, _Within] = defaultdict(_Within)
    for span_id in reversed(order):
        row, within = rows[span_id], below[span_id]
        if row["total_tokens"]:
            if (repeat := _repeat(row, within)) is None:
                within.add(_alone(row))
            elif repeat is row:
                _clear(row, keep_cost=not within.has_cost)
                within.has_cost |= row["cost"] is not None
            else:
                _clear(repeat, keep_cost=row["cost"] is None)
                within = _alone(row)
            cleared += [repeat] if repeat else []
        # A parent that is missing may turn out to be a tool.
        is_placed = row["parent_span_id"] in rows or _is_sdks(row)
        within.has_own_call &= is_placed and row["type"] not in _ASIDES
        below[parents[span_id]].add(within)
    return cleared


def _parents(rows: dict[str, Row]) -> dict[str, str]:
    """Span → the span around it. One whose parent was never exported still lies within the root."""
    root = next((span_id for span_id, row in rows.items() if not row["parent_span_id"]), "")
    parents = {
        span_id: parent if (parent := row["parent_span_id"]) in rows or not parent else root
        for span_id, row in rows.items()
    }
    # Anthropic's SDK traces its own requests. Where an instrumentation does not make its span the current one, the
    # SDK's span lies within it in time but has the same parent.
    calls = [row for row in rows.values() if row["type"] == "GENERATION" and row["total_tokens"]]
    alike = defaultdict(list)
    for row in calls:
        if not _is_sdks(row):
            alike[row["parent_span_id"], _counts(row)].append(row)
    for row in filter(_is_sdks, calls):
        others = alike[row["parent_span_id"], _counts(row)]
        if outer := next((o for o in others if o["start_time"] <= row["start_time"] <= o["end_time"]), None):
            others.remove(outer)
            parents[row["span_id"]] = outer["span_id"]
    return parents


def _is_sdks(row: Row) -> bool:
    return bool(row["name"].startswith(("anthropic.messages.", "anthropic.beta.messages.")))


def _repeat(row: Row, within: _Within) -> Row | None:
    """The span whose tokens another one has too: this one, or the only call within it."""
    if not within.last:
        return None
    is_sum = _counts(row) == (within.input, within.output)
    if row["type"] not in _CALLS:
        return row if is_sum or within.has_own_call else None
    inner = within.last
    # Google ADK puts the tools that a model asked for below its call.
    if not within.has_own_call and not row["type"] == inner["type"] == "EMBEDDING":
        return None
    if within.spans > 1:
        return row if is_sum else None
    # One of the two may have left the cache out of the input.
    is_uncached = row["output_tokens"] == inner["output_tokens"] and _uncached(row) == _uncached(inner) != 0
    if not is_sum and not is_uncached:
        return None
    # The outer span usually has the content, so it keeps the tokens unless the inner one breaks them down further.
    return row if _detail(inner) > _detail(row) else inner


def _counts(row: Row) -> tuple[int, int]:
    if row["input_tokens"] is None and row["output_tokens"] is None:
        return row["total_tokens"], 0
    return row["input_tokens"] or 0, row["output_tokens"] or 0


def _uncached(row: Row) -> int:
    return int(row["usage"].get("input", 0))


def _detail(row: Row) -> int:
    return sum(map(bool, row["usage"].values()))


def _alone(row: Row) -> _Within:
    return _Within(1, row, *_counts(row), has_cost=row["cost"] is not None, has_own_call=True)


def _clear(row: Row, *, keep_cost: bool) -> None:
    """A cost stays where no other span of the call has one."""
    row |= {key: None for key in _SPENDING if not (keep_cost and key.endswith("cost"))} | {"usage": {}}
