"""Counts what a protobuf export holds, without building it. Protobuf's decoder has no limit of its own."""

from dataclasses import dataclass
from functools import cache

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from evalhub.lib.limits import MAX_VALUES, SMALL_BODY_BYTES, check_entries, check_values

ENTRIES = "spans, events, links, resources and scopes"

_ENTRY_NAMES = ("ResourceSpans", "ScopeSpans", "Span", "Event", "Link", "ResourceLogs", "ScopeLogs", "LogRecord")
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


@dataclass(slots=True)
class _Layout:
    is_entry: bool
    # The fields that hold messages, by their tags.
    inner: dict[int, "_Layout"]


def _layout(message: Descriptor, known: dict[str, _Layout], *, only_entries: bool) -> _Layout:
    if message.full_name not in known:
        layout = known[message.full_name] = _Layout(message.name in _ENTRY_NAMES, {})
        for field in message.fields:
            if (inner := field.message_type) and (inner.name in _ENTRY_NAMES or not only_entries):
                layout.inner[field.number << 3 | _SIZED] = _layout(inner, known, only_entries=only_entries)
    return known[message.full_name]


@cache
def _request_layout(request: Descriptor, only_entries: bool) -> _Layout:
    return _layout(request, {}, only_entries=only_entries)


def check_limits(body: bytes, request: Descriptor) -> None:
    """Raises OverLimitError as soon as a limit is passed, and DecodeError for what is not protobuf."""
    layout = _request_layout(request, len(body) <= SMALL_BODY_BYTES)
    position, end, values, entries = 0, len(body), 0, 0
    around: list[tuple[_Layout, int]] = []
    try:
        while position < end or around:
            if position > end:
                raise DecodeError
            if position == end:
                layout, end = around.pop()
                continue
            if (values := values + 1) > MAX_VALUES:
                check_values(values)
            tag, position = body[position], position + 1
            if tag >= 0x80:
                tag, position = _varint(body, position, tag)
            if (kind := tag & 7) in (_VARINT, _SIZED):
                size, position = body[position], position + 1
                if size >= 0x80:
                    size, position = _varint(body, position, size)
                if kind == _VARINT:
                    continue
                if (inner := layout.inner.get(tag)) is None:
                    position += size
                    continue
                if inner.is_entry:
                    check_entries(entries := entries + 1, ENTRIES)
                if size:
                    around.append((layout, end))
                    layout, end = inner, position + size
            else:
                position += 8 if kind == _FIXED64 else 4 if kind == _FIXED32 else 0
    except IndexError:
        raise DecodeError from None


def _varint(body: bytes, position: int, first_byte: int) -> tuple[int, int]:
    """A number of several bytes that goes on here, and the position after it."""
    number, shift = first_byte & 0x7F, 7
    while (byte := body[position]) >= 0x80:
        number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
        if shift > 63:
            raise DecodeError
    return number | byte << shift, position + 1
