"""An input or an output in one line, for lists. A long one may be given as its start and its end."""

import re
from typing import Any

from evalhub.lib.text import as_text, decode

from .exchange import Exchange, Side
from .media import replace_attachments
from .message import Message

_LENGTH = 200
_CONTENT = re.compile(r'"(?:content|text)":\s*"((?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4}){1,400})')


def input_preview(text: str | None) -> str:
    exchange = Exchange(text, None)
    return _preview(exchange.input, exchange.question)


def output_preview(text: str | None) -> str:
    exchange = Exchange(None, text)
    return _preview(exchange.output, exchange.reply)


def _preview(side: Side, message: Message | None) -> str:
    if side.chat:
        line = _line(message or side.messages[-1]) if message or side.messages else ""
    elif isinstance(side.value, list) and side.value:
        line = " | ".join(map(_fields, side.value))
    elif side.value is side.text and side.value and side.value[0] in "{[" and (found := _CONTENT.findall(side.value)):
        line = decode(f'"{found[-1]}"')
    else:
        line = _fields(side.value)
    line = replace_attachments(line, lambda attachment: f"[{attachment.kind}]")
    return " ".join(line[: 2 * _LENGTH].split())[:_LENGTH]


def _line(message: Message) -> str:
    calls = ", ".join(f"{call['name']}({as_text(call['arguments'])})" for call in message.tool_calls)
    return message.text or calls or " ".join(f"[{attachment.kind}]" for attachment in message.attachments)


def _fields(value: Any) -> str:
    if not isinstance(value, dict) or not value:
        return as_text(value) or ""
    if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
        return only
    return " · ".join(f"{key}: {as_text(item)}" for key, item in value.items())
