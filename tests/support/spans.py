"""Spans in OTLP's JSON, with Langfuse's attributes."""

import json
import secrets
import time

_KEYS = {
    "user": "user.id",
    "session": "session.id",
    "tags": "langfuse.trace.tags",
    "trace_name": "langfuse.trace.name",
    "environment": "langfuse.environment",
    "version": "langfuse.version",
    "model": "langfuse.observation.model.name",
    "usage": "langfuse.observation.usage_details",
    "cost": "langfuse.observation.cost_details",
}


def span(name="reply", *, trace=None, id=None, parent=None, start=None, seconds=1.0, attributes=None, **fields):
    """`parent` is a span or an id. Values that are not text go as JSON, as the SDKs send them."""
    if isinstance(parent, dict):
        trace, parent = parent["traceId"], parent["spanId"]
    start = int((time.time() - 60 if start is None else start) * 1e6) * 1000
    named = {_KEYS.get(key, f"langfuse.observation.{key}"): value for key, value in fields.items() if value is not None}
    return {
        "name": name,
        "traceId": trace or secrets.token_hex(16),
        "spanId": id or secrets.token_hex(8),
        "parentSpanId": parent or "",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + int(seconds * 1e9)),
        "attributes": as_attributes(named | (attributes or {})),
    }


def as_attributes(values):
    return [
        {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
        for key, value in values.items()
    ]


def with_output(original, output):
    """The same span, sent again with another output."""
    others = [pair for pair in original["attributes"] if pair["key"] != "langfuse.observation.output"]
    return original | {"attributes": others + as_attributes({"langfuse.observation.output": output})}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "tests"}, "spans": list(spans)}]}]}


def where(column, operator, value="", key=None, type=None):
    """A filter's entry. Its type follows from the value unless it is given."""
    if type is None:
        kind = {bool: "boolean", int: "number", float: "number", str: "string", list: "stringOptions"}[value.__class__]
        type = "arrayOptions" if column in ("tags", "calledToolNames") else f"{kind}Object" if key else kind
    return {"type": type, "column": column, "operator": operator, "value": value} | ({"key": key} if key else {})
