"""Messages that the GenAI conventions put in span events, as the attributes that would have said the same."""

from typing import Any

from ..otlp import Event
from .attributes import as_data

CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
DETAILS = "gen_ai.client.inference.operation.details"
CARRIERS = (DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion")
_BOOKKEEPING = frozenset({"event.name", "gen_ai.system", "gen_ai.provider.name", "gen_ai.message.index"})


def is_content(event: Event) -> bool:
    return event.name in ROLES or event.name in CARRIERS or event.name == CHOICE


def event_attributes(events: list[Event]) -> dict[str, Any]:
    carried: dict[str, list[Any]] = {}
    for event in events:
        for key, value in event.attributes.items() if event.name in CARRIERS else ():
            carried.setdefault(key, []).append(value)
    attributes = {key: _joined(values) for key, values in carried.items()}
    if messages := [{"role": ROLES[e.name]} | _body(e) for e in events if e.name in ROLES]:
        attributes["gen_ai.input.messages"] = messages
    if choices := [_body(event) for event in events if event.name == CHOICE]:
        attributes["gen_ai.output.messages"] = choices[0] if len(choices) == 1 else choices
    return attributes


def _joined(values: list[Any]) -> Any:
    """Several events may each add messages to one list."""
    if len(values) > 1:
        lists = [as_data(value) for value in values]
        if all(isinstance(items, list) for items in lists):
            return [item for items in lists for item in items]
    return values[-1]


def _body(event: Event) -> dict[str, Any]:
    body = {
        key: as_data(value) if key in ("message", "tool_calls", "gen_ai.event.content") else value
        for key, value in event.attributes.items()
        if key not in _BOOKKEEPING
    }
    # Azure's SDKs send the whole body as one attribute.
    if isinstance(body.get("gen_ai.event.content"), dict):
        body |= body.pop("gen_ai.event.content")
    return body
