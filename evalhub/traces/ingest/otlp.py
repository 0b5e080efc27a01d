"""Reads an OTLP/HTTP trace export, in protobuf or JSON, into plain spans."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from evalhub.lib.limits import OverLimitError, check_entries, load_json
from evalhub.lib.text import clean

from .otlp_values import SHAPE_ERRORS, json_attributes, json_integer, json_text, protobuf_attributes
from .wire import ENTRIES, check_limits

MAX_ATTRIBUTES = 10_000
# Each span is stored with a copy of its resource and its scope.
MAX_COPIED_BYTES = 64 * 2**20

_TRACE_ID, _SPAN_ID = (re.compile(f"(?!0{{{length}}})[0-9a-f]{{{length}}}") for length in (32, 16))
_OF_TELEMETRY = re.compile("span|trace|log|metric|batch", re.IGNORECASE)
_REQUEST = ExportTraceServiceRequest.DESCRIPTOR
_FAILED = trace_pb2.Status.STATUS_CODE_ERROR


class UnreadableBodyError(Exception):
    pass


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int
    attributes: dict[str, Any]


@dataclass(slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    failed: bool = False
    status_message: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    resource: dict[str, Any] = field(default_factory=dict)
    scope: str = ""
    scope_version: str = ""


def nanoseconds(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


@dataclass
class Export:
    spans: list[Span] = field(default_factory=list)
    # One reason for each span that was left out.
    rejections: list[str] = field(default_factory=list)
    _copied: int = field(default=0, init=False)

    def expect(self, count: int, *shared: object) -> None:
        """Make room for this many spans that share a resource and a scope. Raises OverLimitError."""
        self._copied += count and count * len(repr(shared))
        if self._copied > MAX_COPIED_BYTES:
            raise OverLimitError(
                f"Counted once for each span, the resources and scopes are larger than {MAX_COPIED_BYTES >> 20} MiB. "
                "Split the request."
            )

    def add(self, span: Span) -> None:
        if not span.parent_id.strip("0"):
            span.parent_id = ""
        if problem := _problem(span):
            self.reject(span.name, problem)
        else:
            self.spans.append(span)

    def reject(self, name: object, reason: object) -> None:
        self.rejections.append(clean(f"Span “{str(name)[:100]}”: {str(reason)[:200]}."))


def has_ids(trace_id: str, span_id: str) -> bool:
    return bool(_TRACE_ID.fullmatch(trace_id) and _SPAN_ID.fullmatch(span_id))


def _problem(span: Span) -> str | None:
    if not _TRACE_ID.fullmatch(span.trace_id):
        return "its trace id must be 32 hexadecimal digits, not all zero"
    if not _SPAN_ID.fullmatch(span.span_id):
        return "its span id must be 16 hexadecimal digits, not all zero"
    if span.parent_id and not _SPAN_ID.fullmatch(span.parent_id):
        return "its parent id must be 16 hexadecimal digits, not all zero"
    in_events = sum(1 + len(event.attributes) for event in span.events) if span.events else 0
    if len(span.attributes) + in_events > MAX_ATTRIBUTES:
        return f"it has more than {MAX_ATTRIBUTES:,} attributes and events"
    return None


def read_protobuf(body: bytes) -> Export:
    """Raises UnreadableBodyError and OverLimitError, as `read_json` does."""
    try:
        check_limits(body, _REQUEST)
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise UnreadableBodyError("The body is not an OTLP trace export in protobuf.") from None
    export = Export()
    for resource_spans in request.resource_spans:
        resource = protobuf_attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            scope, scope_version = clean(scope_spans.scope.name), clean(scope_spans.scope.version)
            export.expect(len(scope_spans.spans), resource, scope, scope_version)
            for span in scope_spans.spans:
                export.add(_protobuf_span(span, resource, scope, scope_version))
    return export


def _protobuf_span(span: trace_pb2.Span, resource: dict[str, Any], scope: str, scope_version: str) -> Span:
    status, events = span.status, span.events
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        clean(span.name),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code == _FAILED,
        clean(status.message),
        protobuf_attributes(span.attributes),
        [Event(clean(e.name), e.time_unix_nano, protobuf_attributes(e.attributes)) for e in events] if events else [],
        resource,
        scope,
        scope_version,
    )


def read_json(body: bytes) -> Export:
    """Protobuf's own JSON parser would take OTLP's hexadecimal ids for base64, and stop at the first bad span."""
    export = Export()
    try:
        for resource_spans in json_resources(body, "resourceSpans", ["scopeSpans"], ["spans"], ["events", "links"]):
            resource = json_attributes((resource_spans.get("resource") or {}).get("attributes"))
            for scope_spans in resource_spans.get("scopeSpans") or []:
                spans, scope = scope_spans.get("spans") or [], scope_spans.get("scope") or {}
                export.expect(len(spans), resource, scope)
                for span in spans:
                    try:
                        export.add(_json_span(span, resource, scope))
                    except SHAPE_ERRORS as error:
                        export.reject(span.get("name") if isinstance(span, dict) else span, f"not OTLP ({error})")
    except SHAPE_ERRORS as error:
        raise UnreadableBodyError(f"The body is not an OTLP trace export in JSON ({error!r}).") from None
    return export


def json_resources(body: bytes, name: str, *below: list[str]) -> Any:
    """The list of this name, once its entries and those at each level below have been counted."""
    request = load_json(body)
    # Unknown fields are ignored, but a body of another kind would be lost whole.
    if name not in request and any(map(_OF_TELEMETRY.search, request)):
        raise KeyError(name)
    level = resources = request.get(name) or []
    check_entries(count := len(resources), ENTRIES)
    for keys in below:
        lists = (entry.get(key) for entry in level if isinstance(entry, dict) for key in keys)
        # Text or an object in the place of a list would be gone through as well.
        found = [entries for entries in lists if isinstance(entries, list | dict | str)]
        check_entries(count := count + sum(map(len, found)), ENTRIES)
        level = [entry for entries in found for entry in entries]
    return resources


def _json_span(span: dict[str, Any], resource: dict[str, Any], scope: dict[str, Any]) -> Span:
    status = span.get("status") or {}
    events = [
        Event(
            json_text(event, "name"), json_integer(event.get("timeUnixNano")), json_attributes(event.get("attributes"))
        )
        for event in span.get("events") or []
    ]
    return Span(
        trace_id=json_text(span, "traceId").lower(),
        span_id=json_text(span, "spanId").lower(),
        parent_id=json_text(span, "parentSpanId").lower(),
        name=json_text(span, "name"),
        start_ns=json_integer(span.get("startTimeUnixNano")),
        end_ns=json_integer(span.get("endTimeUnixNano")),
        failed=status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
        status_message=json_text(status, "message"),
        attributes=json_attributes(span.get("attributes")),
        events=events,
        resource=resource,
        scope=json_text(scope, "name"),
        scope_version=json_text(scope, "version"),
    )
