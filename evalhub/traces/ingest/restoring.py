"""Turns a stored observation back into a span, for a piece that joins a span which came whole."""

from datetime import datetime
from typing import Any

from ..models import Observation
from .otlp import Event, Span, nanoseconds
from .trace_events import LABELS

_OBSERVATION, _EXPERIMENT = "langfuse.observation.", "langfuse.experiment."
_FROM_ROW = LABELS | {
    "type": f"{_OBSERVATION}type",
    "level": f"{_OBSERVATION}level",
    "model": f"{_OBSERVATION}model.name",
    "usage": f"{_OBSERVATION}usage_details",
    "prompt_name": f"{_OBSERVATION}prompt.name",
    "is_root": "langfuse.internal.is_app_root",
    "experiment_id": f"{_EXPERIMENT}id",
    "dataset_id": f"{_EXPERIMENT}dataset.id",
    "item_id": f"{_EXPERIMENT}item.id",
}
_FROM_CONTENT = {
    "input": f"{_OBSERVATION}input",
    "output": f"{_OBSERVATION}output",
    "metadata": f"{_OBSERVATION}metadata",
    "expected_output": f"{_EXPERIMENT}item.expected_output",
    "item_metadata": f"{_EXPERIMENT}item.metadata",
}
_FROM_DETAILS = {
    "model_parameters": f"{_OBSERVATION}model.parameters",
    "costs": f"{_OBSERVATION}cost_details",
    "sent_usage": f"{_OBSERVATION}usage_details",
    "completion_start": f"{_OBSERVATION}completion_start_time",
    "prompt_version": f"{_OBSERVATION}prompt.version",
    "provider": "gen_ai.provider.name",
    "server": "server.address",
    "tool_call_id": "gen_ai.tool.call.id",
    "experiment_name": f"{_EXPERIMENT}name",
    "experiment_description": f"{_EXPERIMENT}description",
    "experiment_metadata": f"{_EXPERIMENT}metadata",
    "item_version": f"{_EXPERIMENT}item.version",
}


def restore(observation: Observation) -> Span:
    """A span that maps to this observation again."""
    content = observation.content
    details = content.details
    attributes: dict[str, Any] = {
        **details.get("attributes", {}),
        **{key: value for name, key in _FROM_ROW.items() if (value := getattr(observation, name))},
        **{key: value for name, key in _FROM_CONTENT.items() if (value := getattr(content, name)) is not None},
        **{key: details[name] for name, key in _FROM_DETAILS.items() if name in details},
    }
    if observation.is_item_root:
        attributes[f"{_EXPERIMENT}item.root_observation_id"] = observation.span_id
    scope, _, scope_version = details.get("scope", "").partition(" ")
    return Span(
        observation.trace_id,
        observation.span_id,
        parent_id=observation.parent_span_id,
        name=observation.name,
        start_ns=nanoseconds(observation.start_time),
        end_ns=0 if observation.is_open else nanoseconds(observation.end_time),
        status_message=observation.status_message,
        attributes=attributes,
        events=[stored_event(event) for event in details.get("events", ())],
        resource=details.get("resource", {}),
        scope=scope,
        scope_version=scope_version,
    )


def stored_event(stored: dict[str, Any]) -> Event:
    time_ns = nanoseconds(datetime.fromisoformat(stored["time"])) if stored["time"] else 0
    return Event(stored["name"], time_ns, stored["attributes"])
