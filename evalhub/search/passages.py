"""Which texts of an observation are searched. Each message is a passage of its own, since later calls repeat it."""

import re
import string
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from django.db.models import TextField
from django.db.models.functions import Cast

from evalhub.db import among
from evalhub.lib.text import clean, decode
from evalhub.media.references import REFERENCE, START
from evalhub.traces.conversation import Message, read_chat
from evalhub.traces.conversation.message import ASSISTANT, USER
from evalhub.traces.filters.grammar import MAX_TEXT_LENGTH
from evalhub.traces.models import Observation

from .folding import fold

ID_FIELDS = ("span_id", "trace_id", "session_id", "user_id")
LABEL_FIELDS = ("name", "trace_name", "model", "prompt_name", "status_message", "tags")
CONTENT_FIELDS = ("input", "output", "metadata")

# A longer text is cut into passages that overlap by the length of the longest search.
_PASSAGE_LENGTH = 8000
# From this length on, a value is a passage of its own, so that a document is stored once whatever stands beside it.
_LONG_VALUE = 200
_ROLES = frozenset({"system", "developer", "user", "human", "assistant", "ai", "model", "tool", "function"})
# Within a chat, these keys say what kind of thing an object is.
_KINDS = frozenset({"role", "type", "object", "finish_reason", "stop_reason"})
_DATA_URI = re.compile(r"data:[\w.+/-]{1,100};base64,[A-Za-z0-9+/_-]*=*")
_LONG_RUN = re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{60,}(?:\r?\n[A-Za-z0-9+/_-]{60,})*=*")
# This marks the bytes that such a run consists of. Looking for the marks is ten times as fast as the pattern.
_RUN_MARKS = bytes(chr(code) in f"{string.ascii_letters}{string.digits}+/_-" for code in range(256))
_MARKED_RUN = b"\1" * 60
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["/nrt])+')
_WITHOUT_CAPITALS = str.maketrans("", "", string.ascii_uppercase)
_SHORTEST_BASE64 = 80
_SHORTEST_VECTOR = 32


def read_passages(ids: Iterable[int]) -> dict[int, set[str]]:
    """The passages of each of these observations."""
    # JSON is read as text, so that what repeats is decoded once.
    fields = [Cast(field, TextField()) for field in (*LABEL_FIELDS, *(f"content__{name}" for name in CONTENT_FIELDS))]
    rows = Observation.objects.filter(among("pk", ids)).values_list("pk", *ID_FIELDS, *fields)
    of_texts = cache(_passages)

    @cache
    def of_labels(*texts: str) -> list[str]:
        return _passages(*_values(list(texts)))

    @cache
    def of_content(text: str | None, role: str) -> list[str]:
        return [passage for texts in _groups(text, role) for passage in of_texts(*texts)]

    # Short texts are grouped by how often they repeat: never, within a trace, or throughout a project.
    return {
        pk: {
            *_passages(span_id),
            *of_texts(trace_id, session_id, user_id),
            *of_labels(*labels, metadata),
            *of_content(given, USER),
            *of_content(answered, ASSISTANT),
        }
        for pk, span_id, trace_id, session_id, user_id, *labels, given, answered, metadata in rows
    }


def _groups(text: str | None, role: str) -> Iterator[Iterable[str]]:
    """Yield the texts of an input or an output that go together."""
    value = decode(text)
    if chat := read_chat(value, role):
        yield from map(_said, chat.messages)
        if chat.unread:
            yield _values(chat.unread, in_chat=True)
    else:
        yield _values(value)


def _said(message: Message) -> Iterator[str]:
    texts = list(_values(message.text))
    # JSON that a person wrote into a message is what they said, with its keys.
    yield from [message.text, *texts] if message.role == USER and message.text not in texts else texts
    yield from (message.reasoning, message.tool_name)
    for call in message.tool_calls:
        yield from _values([call["name"], call["id"], call["arguments"]])
    yield from (one.url for one in message.attachments if one.url.startswith("http"))
    if unread := message.unread:
        yield from _values(unread, in_chat=True)


def _values(value: Any, *, in_chat: bool = False) -> Iterator[str]:
    """Yield the texts and numbers in any data, also where a text holds JSON again."""
    left = [value]
    while left:
        value = left.pop()
        if isinstance(value, str):
            if isinstance(held := decode(value), dict | list):
                left.append(held)
                continue
            yield value
            # JSON that was cut off, or that stands within other text, still has its escapes.
            if "\\" in value:
                yield _ESCAPES.sub(lambda found: decode(f'"{found[0]}"'), value)
        elif isinstance(value, dict):
            for key, inner in value.items():
                if not (isinstance(inner, str) and (key in _KINDS if in_chat else key == "role" and inner in _ROLES)):
                    left.append(inner)
                # Such a key is somebody's words, and no field's name.
                if isinstance(key, str) and (" " in key or not key.isascii()):
                    yield key
        elif isinstance(value, list):
            if len(value) < _SHORTEST_VECTOR or not all(isinstance(item, float) for item in value):
                left += value
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _passages(*texts: str) -> list[str]:
    """A search has no line break, so it never matches across two texts."""
    passages: list[str] = []
    short: dict[str, None] = {}
    for text in filter(None, texts):
        if len(folded := fold(clean(_without_files(text)))) >= _LONG_VALUE:
            passages += _cut(folded)
        elif folded:
            short[folded] = None
    return passages + _cut("\n".join(short)) if short else passages


def _cut(text: str) -> list[str]:
    if len(text) <= _PASSAGE_LENGTH:
        return [text]
    starts = range(0, len(text) - MAX_TEXT_LENGTH, _PASSAGE_LENGTH - MAX_TEXT_LENGTH)
    return [text[start : start + _PASSAGE_LENGTH] for start in starts]


def _without_files(text: str) -> str:
    if START in text:
        text = REFERENCE.sub(" ", text)
    if ";base64," in text:
        text = _DATA_URI.sub(" ", text)
    if _MARKED_RUN not in text.encode(errors="replace").translate(_RUN_MARKS):
        return text
    return _LONG_RUN.sub(lambda found: " " if _is_base64(found[0]) else found[0], text)


def _is_base64(run: str) -> bool:
    """Unlike a long word, path or hexadecimal id, it mixes many capitals with small letters."""
    capitals = len(run) - len(run.translate(_WITHOUT_CAPITALS))
    return len(run) >= _SHORTEST_BASE64 and capitals > len(run) / 4 and not run.isupper()
