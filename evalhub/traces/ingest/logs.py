"""Reads an OTLP/HTTP export of logs, in protobuf or JSON, into pieces of the spans that the records belong to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from evalhub.lib.text import clean

from .mapping.attributes import as_data
from .mapping.events import CARRIERS, is_content
from .otlp import MAX_ATTRIBUTES, Event, Span, UnreadableBodyError, has_ids, json_resources
from .otlp_values import (
    SHAPE_ERRORS,
    json_attributes,
    json_integer,
    json_text,
    json_value,
    protobuf_attributes,
    protobuf_value,
)
from .pieces import Piece
from .wire import check_limits


@dataclass
class LogExport:
    # One for each trace id and span id.
    pieces: dict[tuple[str, str], Piece] = field(default_factory=dict)
    # How many records were left out for each reason.
    rejections: Counter[str] = field(default_factory=Counter)

    def add(self, trace_id: str, span_id: str, event: Event, body: Any) -> None:
        # Before OTLP had a field for the event's name, it was an attribute.
        event.name = event.name or str(event.attributes.get("event.name", ""))
        if not is_content(event):
            self.rejections["Of logs, evalhub stores only the GenAI events that hold a call's messages."] += 1
        elif not has_ids(trace_id, span_id):
            self.rejections["A GenAI event needs the trace id and the span id of its call."] += 1
        elif len(content := _content(event, body)) > MAX_ATTRIBUTES:
            self.rejections[f"A record may have at most {MAX_ATTRIBUTES:,} attributes."] += 1
        else:
            piece = self.pieces.setdefault((trace_id, span_id), Piece(Span(trace_id, span_id), Piece.Kind.LOG))
            piece.span.events.append(Event(event.name, event.time_ns, content))


def _content(event: Event, body: Any) -> dict[str, Any]:
    """As a span's event would have it. A message is in the body, and a whole call is in the attributes."""
    data = as_data(body)
    if event.name in CARRIERS:
        return (data if isinstance(data, dict) else {}) | event.attributes
    if isinstance(data, dict):
        return data
    return {"content": body} if body else event.attributes


def read_protobuf(body: bytes) -> LogExport:
    """Raises UnreadableBodyError and OverLimitError, as `read_json` does."""
    try:
        check_limits(body, ExportLogsServiceRequest.DESCRIPTOR)
        request = ExportLogsServiceRequest.FromString(body)
    except DecodeError:
        raise UnreadableBodyError("The body is not an OTLP export of logs in protobuf.") from None
    export = LogExport()
    for record in (
        one for resource in request.resource_logs for scope in resource.scope_logs for one in scope.log_records
    ):
        time_ns = record.time_unix_nano or record.observed_time_unix_nano
        event = Event(clean(record.event_name), time_ns, protobuf_attributes(record.attributes))
        export.add(record.trace_id.hex(), record.span_id.hex(), event, protobuf_value(record.body))
    return export


def read_json(body: bytes) -> LogExport:
    export = LogExport()
    try:
        for resource in json_resources(body, "resourceLogs", ["scopeLogs"], ["logRecords"]):
            for record in (one for scope in resource.get("scopeLogs") or [] for one in scope.get("logRecords") or []):
                try:
                    _add_json_record(export, record)
                except SHAPE_ERRORS as error:
                    export.rejections[clean(f"A record is not OTLP ({str(error)[:200]}).")] += 1
    except SHAPE_ERRORS as error:
        raise UnreadableBodyError(f"The body is not an OTLP export of logs in JSON ({error!r}).") from None
    return export


def _add_json_record(export: LogExport, record: dict[str, Any]) -> None:
    time_ns = json_integer(record.get("timeUnixNano")) or json_integer(record.get("observedTimeUnixNano"))
    event = Event(json_text(record, "eventName"), time_ns, json_attributes(record.get("attributes")))
    trace_id, span_id = json_text(record, "traceId").lower(), json_text(record, "spanId").lower()
    export.add(trace_id, span_id, event, json_value(record.get("body") or {}))
