"""Translates the trace and observation events of Langfuse's `/ingestion` into pieces."""

import time
from datetime import UTC, datetime
from typing import Any

from evalhub.lib.text import as_text
from evalhub.projects.models import Project

from ..models import Observation
from .assembling import store_pieces
from .otlp import Span, nanoseconds
from .pieces import TYPE, Piece

Body = dict[str, Any]

_TRACE_EVENT = "trace-create"
EVENT_TYPES = (
    _TRACE_EVENT,
    *(f"{kind.lower()}-create" for kind in [*Observation.Type.values, "observation"]),
    *(f"{kind}-update" for kind in ("span", "generation", "observation")),
)
_OBSERVATION, _TRACE = "langfuse.observation.", "langfuse.trace."
_SHARED_TEXTS = {"version": "langfuse.version", "environment": "langfuse.environment"}
_TRACE_TEXTS = _SHARED_TEXTS | {
    "name": f"{_TRACE}name",
    "userId": "langfuse.user.id",
    "sessionId": "langfuse.session.id",
    "release": "langfuse.release",
}
_OBSERVATION_TEXTS = _SHARED_TEXTS | {
    "statusMessage": f"{_OBSERVATION}status_message",
    "model": f"{_OBSERVATION}model.name",
    "promptName": f"{_OBSERVATION}prompt.name",
}
# The keys of the older `usage`, which holds counts and costs together.
_COUNTS = {name: name for name in ("input", "output", "total")} | {
    "promptTokens": "input",
    "completionTokens": "output",
    "totalTokens": "total",
}
_COSTS = {"inputCost": "input", "outputCost": "output", "totalCost": "total"}
_NOUNS = {str: "text", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}


def store_events(project: Project, events: list[Body]) -> list[ValueError | None]:
    """Commit the events. Return for each None, or what is wrong with it. A bad one costs no other."""
    read = [read_event(event) for event in events]
    problems = iter(store_pieces(project, [one for one in read if isinstance(one, Piece)]))
    found = (next(problems) if isinstance(one, Piece) else one for one in read)
    return [ValueError(problem) if problem else None for problem in found]


def read_time(body: Body, key: str) -> datetime | None:
    """A time without a zone is in UTC. Raises ValueError."""
    if body.get(key) is None:
        return None
    try:
        moment = datetime.fromisoformat(body[key])
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"the {key} must be a time such as 2026-01-31T12:00:00Z") from None


def read_event(event: Body) -> Piece | str:
    """Its piece, or what is wrong with it."""
    if (kind := event.get("type")) not in EVENT_TYPES:
        return f"Events of type {str(kind)[:100]!r} are not taken here. Use {', '.join(EVENT_TYPES)} or score-create."
    try:
        body, sent_ns = _field(event, "body", dict) or {}, _nanoseconds(event, "timestamp") or time.time_ns()
        # The envelope's id stays the same when the event is sent again.
        own_id = _field(body, "id", str) or (kind.endswith("-create") and _field(event, "id", str)) or ""
        return _trace(body, own_id, sent_ns) if kind == _TRACE_EVENT else _observation(kind, body, own_id, sent_ns)
    except ValueError as error:
        return f"In this {kind} event, {error}."


def _trace(body: Body, trace_id: str, sent_ns: int) -> Piece:
    tags = _field(body, "tags", list)
    if not all(isinstance(tag, str) for tag in tags or ()):
        raise ValueError("the tags must be texts")
    attributes = _attributes(body, _TRACE, _TRACE_TEXTS)
    attributes |= {f"{_TRACE}tags": tags, f"{_TRACE}public": _field(body, "public", bool)}
    span = Span(trace_id, "", start_ns=_nanoseconds(body, "timestamp"), attributes=_present(attributes))
    return Piece(span, Piece.Kind.TRACE, sent_ns)


def _observation(event_type: str, body: Body, span_id: str, sent_ns: int) -> Piece:
    noun, _, verb = event_type.upper().partition("-")
    kind = _choice(body, "type", Observation.Type.values) or "SPAN" if noun == "OBSERVATION" else noun
    usage, first_token = _field(body, "usage", dict) or {}, read_time(body, "completionStartTime")
    objects = {
        "model.parameters": _field(body, "modelParameters", dict),
        "usage_details": _field(body, "usageDetails", dict) or _renamed(usage, _COUNTS),
        "cost_details": _field(body, "costDetails", dict) or _renamed(usage, _COSTS),
    }
    attributes = _attributes(body, _OBSERVATION, _OBSERVATION_TEXTS) | {
        # An agent is updated as a span or as a generation, and stays an agent.
        TYPE: kind if verb == "CREATE" else None,
        f"{_OBSERVATION}level": _choice(body, "level", Observation.Level.values),
        f"{_OBSERVATION}prompt.version": _field(body, "promptVersion", int),
        f"{_OBSERVATION}completion_start_time": first_token and first_token.isoformat(),
        # As text, so that each replaces an earlier one whole.
        **{_OBSERVATION + name: as_text(value) for name, value in objects.items() if value},
    }
    start_ns = _nanoseconds(body, "startTime")
    span = Span(
        _field(body, "traceId", str) or "",
        span_id,
        parent_id=_field(body, "parentObservationId", str) or "",
        name=_field(body, "name", str) or "",
        start_ns=start_ns,
        # An event has no length, so it ends at once.
        end_ns=(start_ns or sent_ns) if (kind, verb) == ("EVENT", "CREATE") else _nanoseconds(body, "endTime"),
        attributes=_present(attributes),
    )
    return Piece(span, Piece.Kind[verb], sent_ns, usual_type=kind)


def _attributes(body: Body, prefix: str, texts: dict[str, str]) -> Body:
    metadata = body.get("metadata")
    return {key: _field(body, name, str) for name, key in texts.items()} | {
        f"{prefix}input": as_text(body.get("input")),
        f"{prefix}output": as_text(body.get("output")),
        f"{prefix}metadata": metadata if metadata is None or isinstance(metadata, dict) else {"metadata": metadata},
    }


def _present(values: Body) -> Body:
    return {key: value for key, value in values.items() if value is not None}


def _renamed(usage: Body, names: dict[str, str]) -> Body:
    return {name: usage[key] for key, name in names.items() if usage.get(key) is not None}


def _field(body: Body, key: str, kind: type) -> Any:
    if (value := body.get(key)) is not None and type(value) is not kind:
        raise ValueError(f"the {key} must be {_NOUNS[kind]}")
    return value


def _choice(body: Body, key: str, choices: list[str]) -> str | None:
    if (value := (_field(body, key, str) or "").upper()) and value not in choices:
        raise ValueError(f"the {key} must be one of {', '.join(choices)}")
    return value or None


def _nanoseconds(body: Body, key: str) -> int:
    return nanoseconds(moment) if (moment := read_time(body, key)) else 0
