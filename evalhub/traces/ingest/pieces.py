"""The parts in which a span may come, and how they add up. Nothing here uses the database."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Self

import msgspec
import zstandard

from ..ids import MAX_ID_BYTES, is_too_long
from .otlp import MAX_ATTRIBUTES, Event, Span
from .overlay import Ranks, overlay

TYPE = "langfuse.observation.type"

_STATED = ("parent_id", "name", "end_ns", "failed", "status_message", "resource", "scope", "scope_version")
# Added to the microseconds at which an update was sent, so that it outranks every create.
_UPDATE_RANK = 2**60
# From this size on, zstd's usual tables no longer remember all of a text.
_LARGE_BYTES = 2**16


@dataclass(slots=True)
class Piece:
    """What a sender said of a span. An empty text, a time of 0 and an attribute that is None say nothing."""

    class Kind(Enum):
        CREATE = auto()
        UPDATE = auto()
        # A finished span, as OTLP sends it. It replaces an earlier whole one.
        WHOLE = auto()
        # Its events are log records.
        LOG = auto()
        # Its attributes are those of the trace, and it has no span id.
        TRACE = auto()

    span: Span
    kind: Kind = Kind.CREATE
    # Of two creates or two updates the one that was sent later wins, and of equals the one that arrives later.
    sent_ns: int = 0
    # The observation's type, unless some piece states one.
    usual_type: str = ""
    # The content hash that a whole span has on its own.
    own_hash: str = ""

    @property
    def rank(self) -> int:
        return self.sent_ns // 1000 + (_UPDATE_RANK if self.kind is Piece.Kind.UPDATE else 0)

    def problem(self) -> str | None:
        span = self.span
        if not (span.trace_id if self.kind is Piece.Kind.TRACE else span.span_id):
            return "It needs an id."
        if any(map(is_too_long, (span.trace_id, span.span_id, span.parent_id))):
            return f"An id may have at most {MAX_ID_BYTES} bytes in UTF-8."
        if not all(0 <= ns < 2**63 for ns in (span.start_ns, span.end_ns, self.sent_ns, *_times(span.events))):
            return "Its times must lie between the years 1970 and 2262."
        return None


@dataclass(slots=True)
class Merged:
    """All that is known of one span."""

    # The span as it came whole, or as it was restored from its observation. All other pieces lie over it.
    base: Span | None = None
    base_hash: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    ranks: Ranks = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    logs: list[Event] = field(default_factory=list)
    start_ns: int = 0
    first_sent_ns: int = 0
    usual_type: str = ""
    is_created: bool = False

    def add(self, piece: Piece) -> None:
        """Adding a piece twice changes nothing. Raises ValueError."""
        span = piece.span
        if piece.kind is Piece.Kind.LOG:
            self.logs = _united(self.logs, span.events)
        elif piece.kind is Piece.Kind.WHOLE:
            if not piece.own_hash or piece.own_hash != self.base_hash:
                self.base, self.base_hash = replace(span, end_ns=span.end_ns or span.start_ns), piece.own_hash
        else:
            self.usual_type = piece.usual_type or self.usual_type
            overlay(self.values, self.ranks, _stated(span), piece.rank)
            self.events = _united(self.events, span.events)
            self.start_ns = _earliest(self.start_ns, span.start_ns)
            self.first_sent_ns = _earliest(self.first_sent_ns, piece.sent_ns)
            self.is_created |= piece.kind is Piece.Kind.CREATE

    def span(self, trace_id: str, span_id: str) -> Span:
        base = self.base or Span(trace_id, span_id)
        values = _stated(base)
        overlay(values, {}, self.values, 0)
        if self.usual_type and not self.base:
            values["attributes"].setdefault(TYPE, self.usual_type)
        start = _earliest(base.start_ns, self.start_ns) or _earliest(self.first_sent_ns, values.get("end_ns", 0))
        return Span(trace_id, span_id, start_ns=start, events=[*base.events, *self.events, *self.logs], **values)

    def pack(self, content: dict[str, Any] | None) -> bytes:
        """Compress it against its observation's content, if it has an observation."""
        data, known = msgspec.json.encode(self), _dictionary(content)
        size = len(data) + len(known)
        large = {"window_log": 27, "hash_log": min(size.bit_length(), 24)} if size > _LARGE_BYTES else {}
        parameters = zstandard.ZstdCompressionParameters.from_level(
            3, source_size=len(data), dict_size=len(known), write_checksum=1, **large
        )
        return zstandard.ZstdCompressor(dict_data=known, compression_params=parameters).compress(data)

    @classmethod
    def unpack(cls, packed: bytes, content: dict[str, Any] | None) -> Self | None:
        """None if the content is no longer the one that it was packed against."""
        try:
            data = zstandard.ZstdDecompressor(dict_data=_dictionary(content)).decompress(packed)
        except zstandard.ZstdError:
            return None
        return msgspec.json.decode(data, type=cls)


def _dictionary(content: dict[str, Any] | None) -> zstandard.ZstdCompressionDict:
    """Input and output are there twice, since a piece may hold them as data or as text, which JSON escapes."""
    texts = [content["input"] or "", content["output"] or ""] if content else []
    data = "".join(texts).encode() + msgspec.json.encode([content and content["metadata"], *texts])
    return zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def _stated(span: Span) -> dict[str, Any]:
    attributes = {key: value for key, value in span.attributes.items() if value is not None}
    return {name: value for name in _STATED if (value := getattr(span, name))} | {"attributes": attributes}


def _earliest(*times: int) -> int:
    return min(filter(None, times), default=0)


def _times(events: list[Event]) -> list[int]:
    return [event.time_ns for event in events]


def _united(kept: list[Event], arriving: list[Event]) -> list[Event]:
    """In the order of time. Equal events that arrive together are all kept, as a chat may repeat a message."""
    if not arriving:
        return kept
    united, unmatched = list(kept), Counter(map(msgspec.json.encode, kept))
    for event in arriving:
        unmatched[key := msgspec.json.encode(event)] -= 1
        if unmatched[key] < 0:
            united.append(event)
    if len(united) > MAX_ATTRIBUTES:
        raise ValueError(f"it has more than {MAX_ATTRIBUTES:,} events")
    return sorted(united, key=lambda event: event.time_ns)
