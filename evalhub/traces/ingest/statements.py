"""Keeps what spans and trace events say of a trace as a whole."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from evalhub.db import Given, Prepared, insert_rows, update_rows
from evalhub.lib.text import dump_json
from evalhub.projects.models import Project

from ..models import Trace
from .overlay import overlay

Row = dict[str, Any]

_CONTENT = ("input", "output", "metadata")


def _query(*columns: str, **conditions: bool) -> Prepared:
    return Prepared(
        lambda: Trace.objects.filter(
            project_id=Given("project"), trace_id__one_of=Given("traces"), **conditions
        ).values(*columns)
    )


_traces = _query("id", "trace_id", "timestamp", "labels", "ranks", "content")
_labels = _query("trace_id", "labels", timestamp__isnull=False)


@dataclass(slots=True)
class Statement:
    trace_id: str
    said: Row
    rank: int
    # Only a trace event has one.
    timestamp: datetime | None = None


def labels_of(project: Project, trace_ids: Collection[str]) -> dict[str, Row]:
    """The labels of those traces that had a trace event."""
    return {row["trace_id"]: row["labels"] for row in _labels(project=project.pk, traces=trace_ids)}


def record(project: Project, statements: list[Statement]) -> dict[str, Row]:
    """Within a transaction on OBSERVATIONS. Return the rows of the traces that have changed."""
    if not statements:
        return {}
    rows = {row["trace_id"]: row for row in _traces(project=project.pk, traces={one.trace_id for one in statements})}
    before = {trace_id: _state(row) for trace_id, row in rows.items()}
    for one in statements:
        empty: Row = {"trace_id": one.trace_id, "timestamp": None, "labels": {}, "ranks": {}, "content": {}}
        _add(rows.setdefault(one.trace_id, empty), one)
    rows = {key: row for key, row in rows.items() if key not in before or _state(row) != before[key]}
    update_rows(Trace, [row for key, row in rows.items() if key in before])
    insert_rows(Trace, [row for key, row in rows.items() if key not in before], shared={"project_id": project.pk})
    return rows


def _state(row: Row) -> tuple[datetime | None, str]:
    return row["timestamp"], dump_json([row["labels"], row["ranks"], row["content"]])


def _add(row: Row, statement: Statement) -> None:
    for name, value in statement.said.items():
        if name == "tags":
            row["labels"]["tags"] = sorted({*row["labels"].get("tags", ()), *value})
        else:
            overlay(row["content" if name in _CONTENT else "labels"], row["ranks"], {name: value}, statement.rank)
    row["timestamp"] = min(filter(None, (row["timestamp"], statement.timestamp)), default=None)
