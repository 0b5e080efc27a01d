"""Stores trace events, which speak of a trace and of none of its spans."""

import time
from typing import Any

from evalhub.db import OBSERVATIONS, write_transaction
from evalhub.projects.models import Project

from .inheritance import hand_down
from .mapping import Incoming, map_span
from .measuring import measure
from .otlp import Span, nanoseconds
from .pieces import Piece
from .statements import Row, Statement, labels_of, record
from .writing import WRITE_TIMEOUT_SECONDS, chunks, stand_in_id, write_chunk, write_heirs

# A label → the attribute that sets it on a span.
LABELS = {
    "trace_name": "langfuse.trace.name",
    "user_id": "langfuse.user.id",
    "session_id": "langfuse.session.id",
    "tags": "langfuse.trace.tags",
    "release": "langfuse.release",
    "version": "langfuse.version",
    "environment": "langfuse.environment",
}


def store_trace_events(project: Project, pieces: list[Piece], *, imported: bool) -> None:
    """The pieces have been checked and screened."""
    for statements in chunks(map(_statement, pieces), lambda one: len(repr(one.said))):
        trace_ids = {one.trace_id for one in statements}
        with write_transaction(project.pk, OBSERVATIONS, timeout=WRITE_TIMEOUT_SECONDS):
            before = labels_of(project, trace_ids)
            traces = record(project, statements)
            spans = project.observations.sent().filter(trace_id__in=traces)
            with_spans = set(spans.values_list("trace_id", flat=True).distinct())
            with_content = {one.trace_id for one in statements if one.said.keys() & {"input", "output"}} & with_spans
            heirs = hand_down(project, before, {key: traces[key]["labels"] for key in with_spans}, with_content)
            write_heirs(project, heirs, imported=imported)
            if bare := [_stand_in(row) for key, row in traces.items() if key not in with_spans]:
                write_chunk(project, bare, imported=imported)


def _statement(piece: Piece) -> Statement:
    span = piece.span
    span.start_ns = span.start_ns or piece.sent_ns or time.time_ns()
    mapped = map_span(span)
    labels = {name: mapped.row[name] for name, key in LABELS.items() if span.attributes.get(key)}
    return Statement(span.trace_id, labels | mapped.of_trace, piece.rank, mapped.row["start_time"])


def _stand_in(trace: Row) -> Incoming:
    """A row that lists a trace which has no observation. More is expected until the trace has an output."""
    labels, trace_id = trace["labels"], trace["trace_id"]
    attributes: dict[str, Any] = {key: labels[name] for name, key in LABELS.items() if name in labels}
    attributes |= {f"langfuse.observation.{name}": value for name, value in trace["content"].items()}
    name, start = labels.get("trace_name", ""), nanoseconds(trace["timestamp"])
    incoming = map_span(Span(trace_id, stand_in_id(trace_id), name=name, start_ns=start, attributes=attributes))
    incoming.awaits_pieces = incoming.content["output"] is None
    measure(incoming).row.update(is_open=True, is_stand_in=True)
    return incoming
