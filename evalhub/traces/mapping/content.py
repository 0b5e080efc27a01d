"""A span's input and output. What came as one attribute stays the text that was sent."""

from typing import Any

from evalhub.text import as_text, decode, dump_json

from ..otlp import Event
from .attributes import Attributes

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CARRIERS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


def event_attributes(events: list[Event]) -> dict[str, Any]:
    """What the GenAI conventions put in span events, as the attributes that would have said the same."""
    attributes: dict[str, Any] = {}
    for event in events:
        if event.name in _CARRIERS:
            attributes |= event.attributes
    if messages := [{"role": _ROLES[e.name]} | _body(e) for e in events if e.name in _ROLES]:
        attributes["gen_ai.input.messages"] = messages
    if choices := [_body(event) for event in events if event.name == "gen_ai.choice"]:
        attributes["gen_ai.output.messages"] = choices[0] if len(choices) == 1 else choices
    return attributes


def is_content(event: Event) -> bool:
    return event.name in _ROLES or event.name in _CARRIERS or event.name == "gen_ai.choice"


def _body(event: Event) -> dict[str, Any]:
    return {
        key: decode(value) if key in ("message", "tool_calls") and isinstance(value, str) else value
        for key, value in event.attributes.items()
    }


def read_input(attributes: Attributes) -> str | None:
    """The input, joined by the system instructions and tool definitions that some conventions send apart from it."""
    text = as_text(attributes.take("input"))
    if text is None:
        return None
    instructions, tools = attributes.take_data("instructions"), attributes.take_data("tools")
    if not instructions and not tools:
        return text
    sent = whole = decode(text)
    if instructions:
        whole = _with_instructions(whole, instructions)
    if tools:
        whole = _with_tools(whole, [_definition(tool) for tool in (tools if isinstance(tools, list) else [tools])])
    return text if whole is sent else dump_json(whole)


def _with_instructions(prompt: Any, instructions: Any) -> Any:
    parts = instructions if isinstance(instructions, list) else [instructions]
    text = "\n".join(as_text(part.get("content", part) if isinstance(part, dict) else part) or "" for part in parts)
    if isinstance(prompt, dict):
        return {"system": text} | prompt
    messages = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
    if any(isinstance(message, dict) and message.get("role") == "system" for message in messages):
        return prompt
    return [{"role": "system", "content": text}, *messages]


def _with_tools(prompt: Any, tools: list[Any]) -> Any:
    if isinstance(prompt, dict):
        return prompt if prompt.get("tools") else prompt | {"tools": tools}
    return {"messages" if isinstance(prompt, list) else "prompt": prompt, "tools": tools}


def _definition(tool: Any) -> Any:
    match tool:
        case {"tool": {"json_schema": str(text)}} | str(text):
            return decode(text)
    return tool


def read_output(attributes: Attributes) -> str | None:
    text, calls = as_text(attributes.take("output")), as_text(attributes.take("tool_calls"))
    if text and calls:
        return dump_json({"role": "assistant", "content": text, "tool_calls": decode(calls)})
    return calls or text
