import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from evalhub.lib.text import as_text, decode
from evalhub.traces.conversation import find_tool_calls

from ..otlp import Span
from .attributes import Attributes
from .content import read_input, read_output
from .conventions import FIELDS
from .dialects import plain_attributes
from .events import is_content
from .kinds import is_summary, read_kind
from .metadata import read_metadata, value_reader
from .spending import read_cost, read_usage, renamed_usage
from .usage import as_number, side_total

# Of the id of a session or an experiment, in characters. PostgreSQL's indexes take no longer values.
MAX_ID_LENGTH = 500

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MILLISECOND = timedelta(microseconds=1), timedelta(milliseconds=1)
_LEVELS = {
    **dict.fromkeys(["DEBUG", "TRACE", "VERBOSE"], "DEBUG"),
    **dict.fromkeys(["DEFAULT", "INFO", "LOG", "NOTICE", "OK", "SUCCESS"], "DEFAULT"),
    **dict.fromkeys(["WARNING", "WARN"], "WARNING"),
    **dict.fromkeys(["ERROR", "FATAL", "CRITICAL"], "ERROR"),
}
_RESERVED_PREFIX = re.compile(r"^(?:langfuse[-_]?)+")
_ENVIRONMENT = re.compile(r"[a-z0-9_-]+")


@dataclass(slots=True)
class Incoming:
    """An observation on its way in: the values of its row, and of its content's row."""

    row: dict[str, Any]
    content: dict[str, Any]
    span: Span
    # What the span says of its whole trace: any of input, output, metadata and public.
    of_trace: dict[str, Any]
    # Whether its content may yet come as log records.
    awaits_logs: bool = False
    # Whether its start or its end has yet to come.
    awaits_pieces: bool = False


def map_span(span: Span) -> Incoming:
    """Raises ValueError, with the reason, for a span that cannot be stored."""
    attributes = Attributes(plain_attributes(span))
    read = value_reader(span)
    start = _time(span.start_ns or span.end_ns)
    end = _time(span.end_ns) if span.end_ns else start
    model = attributes.take_text("model", _unquote)
    kind = read_kind(span, model)
    usage: dict[str, int] = {}
    costs: dict[str, float] = {}
    if not is_summary(span, kind):
        costs, usage = read_cost(attributes), read_usage(attributes, model, is_call=kind == "GENERATION")
    elif span.scope != "ai":
        model = ""
    failed = attributes.take("failed") is True or span.failed
    content: dict[str, Any] = {"input": read_input(attributes), "output": read_output(attributes)}
    calls = content["tool_calls"] = find_tool_calls(content["output"])
    row = {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_span_id": span.parent_id,
        "is_root": attributes.take("is_root") in (True, "true") or not span.parent_id,
        "type": kind,
        "name": _name(span, attributes, kind),
        "level": _LEVELS.get(attributes.take_text("level").upper()) or ("ERROR" if failed else "DEFAULT"),
        "status_message": attributes.take_text("status_message") or span.status_message or _exception(span),
        "environment": clean_environment(_here_or_on_resource("environment", span, attributes)),
        "version": _here_or_on_resource("version", span, attributes),
        "release": _here_or_on_resource("release", span, attributes),
        "trace_name": attributes.take_text("trace_name"),
        "user_id": attributes.take_text("user_id", _unquote),
        "session_id": attributes.take_text("session_id", _unquote)[:MAX_ID_LENGTH],
        "tags": _tags(attributes.take_data("tags")),
        "start_time": start,
        "end_time": end,
        "latency_ms": (end - start) / _MILLISECOND,
        "model": model,
        "usage": usage,
        "input_tokens": side_total(usage, "input"),
        "output_tokens": side_total(usage, "output"),
        "total_tokens": usage.get("total"),
        "cost": costs.get("total"),
        "tool_names": list(dict.fromkeys(call["name"] for call in calls)) if calls else [],
        "tool_call_count": len(calls),
        "prompt_name": attributes.take_text("prompt_name"),
        "experiment_id": attributes.take_text("experiment_id")[:MAX_ID_LENGTH],
        "dataset_id": attributes.take_text("dataset_id"),
        "item_id": attributes.take_text("item_id"),
        "is_item_root": attributes.take_text("item_root").lower() == span.span_id.lower(),
    }
    content["expected_output"] = as_text(attributes.take("item_expected_output"))
    content["item_metadata"] = attributes.take_data("item_metadata")
    content["metadata"], trace_metadata = read_metadata(attributes, read)
    of_trace = _of_trace(span, attributes, content) | ({"metadata": trace_metadata} if trace_metadata else {})
    content["details"] = _details(span, attributes, row, content, costs)
    return Incoming(row, content, span, of_trace)


def clean_environment(name: str) -> str:
    """Names that start with "langfuse" are kept for the execution log."""
    name = _RESERVED_PREFIX.sub("", name.lower())[:40]
    return name if _ENVIRONMENT.fullmatch(name) else "default"


def _time(nanoseconds: int) -> datetime:
    if not 0 < nanoseconds < 2**63:
        raise ValueError("its start and end must be nanoseconds since 1970")
    return _EPOCH + _MICROSECOND * (nanoseconds // 1000)


def _of_trace(span: Span, attributes: Attributes, content: dict[str, Any]) -> dict[str, Any]:
    """An input or output of None is that of the root, which is not kept twice."""
    said: dict[str, Any] = {}
    for key in attributes.sources("trace"):
        attributes.unread.pop(key, None)
        name = key.rpartition(".")[2]
        if (text := as_text(span.attributes.get(key))) is None:
            continue
        is_roots = span.span_id and not span.parent_id and text == content.get(name)
        said[name] = text == "true" if name == "public" else None if is_roots else text
    return said


def _exception(span: Span) -> str:
    """Some senders give the reason for a failure only in an event."""
    if not span.failed:
        return ""
    reasons = (event.attributes.get("exception.message") for event in reversed(span.events))
    return as_text(next(filter(None, reasons), "")) or ""


def _name(span: Span, attributes: Attributes, kind: str) -> str:
    if kind == "TOOL" and (tool := attributes.take_text("tool_name")):
        return tool
    name, prefix = attributes.take_text("name"), attributes.take_text("name_prefix")
    return f"{prefix}:{name}" if name and prefix and kind != "TOOL" else name or span.name


def _here_or_on_resource(field: str, span: Span, attributes: Attributes) -> str:
    if text := attributes.take_text(field):
        return text
    for key in FIELDS[field]:
        if key in span.resource:
            return str(span.resource[key])
    return ""


def _unquote(text: str) -> Any:
    """An id that was set through metadata may arrive as a JSON string, as does all that MLflow sends."""
    return decode(text) if text.startswith('"') else text


def _tags(value: Any) -> list[str]:
    if value is None:
        return []
    tags = value if isinstance(value, list) else [tag.strip() for tag in str(as_text(value)).split(",")]
    return list(dict.fromkeys(text for tag in tags if (text := as_text(tag))))


def _details(
    span: Span, attributes: Attributes, row: dict[str, Any], content: dict[str, Any], costs: dict[str, float]
) -> dict[str, Any]:
    """What is shown and served, but neither filtered on nor given to `evaluate`. It takes the unread attributes."""
    completion_start = attributes.take_data("completion_start")
    if (delay := as_number(attributes.take("first_chunk_ms"))) is not None:
        with suppress(OverflowError):
            completion_start = (row["start_time"] + timedelta(milliseconds=delay)).isoformat()
    details = {
        "model_parameters": attributes.take_data("model_parameters"),
        "costs": costs,
        "sent_usage": row["usage"] and renamed_usage(span.attributes, row["usage"]),
        **(_served_by(attributes, content["metadata"]) if row["model"] or row["usage"] else {}),
        "tool_call_id": row["type"] == "TOOL" and _tool_call_id(attributes, content["metadata"]),
        "completion_start": completion_start,
        "prompt_version": attributes.take("prompt_version"),
        "experiment_name": attributes.take_text("experiment_name"),
        "experiment_description": attributes.take_text("experiment_description"),
        "experiment_metadata": attributes.take_data("experiment_metadata"),
        "item_version": attributes.take_text("item_version"),
        "events": [
            {"name": event.name, "time": _time(event.time_ns).isoformat() if event.time_ns else None}
            | {"attributes": event.attributes}
            for event in span.events
            if not is_content(event)
        ],
        "attributes": {
            key: value
            for key, value in attributes.unread.items()
            if key != "langfuse.observation.type" and value != content["input"] and value != content["output"]
        },
        "resource": span.resource,
        "scope": f"{span.scope} {span.scope_version}".strip(),
    }
    return {key: value for key, value in details.items() if value}


def _served_by(attributes: Attributes, metadata: dict[str, Any]) -> dict[str, str]:
    """LangChain names the provider in a call's metadata, whichever instrumentation passes it on."""
    provider = as_text(metadata.get("ls_provider")) or attributes.take_text("provider", _unquote)
    return {"provider": provider, "server": attributes.take_text("server")}


def _tool_call_id(attributes: Attributes, metadata: dict[str, Any]) -> str | None:
    return attributes.take_text("tool_call_id") or as_text(
        metadata.get("tool_call_id", metadata.get("lc_tool_call_id"))
    )
