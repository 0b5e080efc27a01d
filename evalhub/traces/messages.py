"""Recognises a chat in an input or output, so that pages can show it as one."""

import re
from dataclasses import dataclass
from typing import Any

from evalhub.text import as_text, decode, dump_json

from .tool_calls import find_tool_calls

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_ROLES_BY_TYPE = {
    **{name: name for name in ("human", "ai", "system", "tool")},
    "function_call": "assistant",
    "function_call_output": "tool",
    "reasoning": "assistant",
}
_LIST_KEYS = ("messages", "choices", "candidates", "contents", "output", "input")
_TEXT_KEYS = ("text", "content", "parts", "response", "result", "output", "summary")
_PREVIEW_LENGTH = 200
_FIRST_CONTENT = re.compile(r'"(?:content|text)":\s*"((?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4}){1,400})')


@dataclass
class Message:
    role: str
    text: str
    tool_calls: list[dict[str, Any]]


def chat(value: Any) -> list[Message]:
    """The messages of a value that is a chat. Empty for any other."""
    if isinstance(value, dict) and "role" not in value:
        messages = next(
            (found for key in _LIST_KEYS if isinstance(value.get(key), list) and (found := chat(value[key]))), []
        )
        system = _text(value.get("system") or value.get("instructions")) if messages else ""
        return [Message("system", system, []), *messages] if system else messages
    items = value if isinstance(value, list) else [value]
    messages = [message for item in items if (message := _message(item))]
    return messages if len(messages) == len(items) else []


def _message(item: Any) -> Message | None:
    if not isinstance(item, dict):
        return None
    role = item.get("role") or _ROLES_BY_TYPE.get(str(item.get("type")))
    if not isinstance(role, str):
        return _message(item.get("message") or item.get("content"))
    message = Message(_ROLES.get(role, role), _text(item), find_tool_calls(dump_json(item)))
    return message if message.text or message.tool_calls or item.keys() & _TEXT_KEYS else None


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if not isinstance(content, dict):
        return as_text(content) or ""
    for key in _TEXT_KEYS:
        if inner := content.get(key):
            return dump_json(inner) if isinstance(inner, dict) else _text(inner)
    kind = str(content.get("type", ""))
    return f"[{kind}]" if any(medium in kind for medium in ("image", "audio", "file", "document")) else ""


def gist(text: str | None) -> str:
    """The text that a person would look for: a chat's last message, or the values of a flat object."""
    value = decode(text)
    if messages := chat(value):
        last = next((message for message in reversed(messages) if message.text or message.tool_calls), messages[-1])
        return last.text or _calls(last.tool_calls)
    if isinstance(value, dict | list) and (calls := find_tool_calls(text)):
        return _calls(calls)
    return " | ".join(map(_fields, value)) if isinstance(value, list) and value else _fields(value)


def _fields(value: Any) -> str:
    if not isinstance(value, dict) or not value:
        return as_text(value) or ""
    if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
        return only
    return " · ".join(f"{key}: {as_text(item)}" for key, item in value.items())


def preview(start: str | None) -> str:
    """One line from the start of a text, which may be JSON that was cut off."""
    if start and start[0] in "{[" and decode(start) is start and (found := _FIRST_CONTENT.search(start)):
        start = f'"{found[1]}"'
    return " ".join(gist(start)[: 2 * _PREVIEW_LENGTH].split())[:_PREVIEW_LENGTH]


def _calls(calls: list[dict[str, Any]]) -> str:
    return ", ".join(f"{call['name']}({as_text(call['arguments'])})" for call in calls)
