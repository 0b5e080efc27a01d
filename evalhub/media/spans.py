"""Moves the base64 of arriving spans into the store, and claims every file that they refer to."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from evalhub.lib.text import decode
from evalhub.projects.models import Project
from evalhub.traces.conversation.media import content_of, sniffed_type
from evalhub.traces.ingest.otlp import Span

from .inline import MIN_LENGTH, find_base64, read_base64, unescaped
from .references import START, Reference, id_of, map_texts, references_in
from .services import MAX_BYTES, Upload, Wish, keep, usable_type

# No shorter text can hold a reference.
_SHORTEST = len(str(Reference("a/b", "c"))) - 4
# So many of its first characters tell one run of base64 from the others of its text.
_KEY_LENGTH = 64


def take_media_out(project: Project, spans: list[Span]) -> None:
    """Change the spans in place. Their files are durable when this returns. Raises StorageError."""
    taker = _Taker()
    for span in spans:
        taker.take_from(span, span.attributes)
        for event in span.events:
            taker.take_from(span, event.attributes)
    if taker.wishes:
        keep(project.pk, taker.wishes, taker.uploads)


class _Taker:
    def __init__(self) -> None:
        self.wishes: set[Wish] = set()
        self.uploads: dict[str, Upload] = {}
        # An agent's spans repeat their history, so what was read once is remembered by its spelling.
        self._known: dict[str, tuple[str, bytes, str]] = {}

    def take_from(self, span: Span, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            if type(value) is str:
                if len(value) >= MIN_LENGTH or (len(value) >= _SHORTEST and "@" in value):
                    attributes[key] = self._from_text(span, value)
            elif type(value) in (list, dict):
                attributes[key] = map_texts(value, partial(self._from_text, span, around=value))

    def _from_text(self, span: Span, text: str, around: Any = None) -> str:
        pieces, done = [], 0
        declared: dict[str, str] | None = None
        for start, end, uri_type in find_base64(text):
            key = unescaped(text[start : start + 6 * _KEY_LENGTH])[0][:_KEY_LENGTH]
            if not (content_type := uri_type or sniffed_type(key)):
                declared = dict(_declared_types(around or text)) if declared is None else declared
                content_type = declared.get(key, "")
            if content_type and (reference := self._take(text[start:end], content_type, uri_type, text)):
                pieces += [text[done:start], str(reference)]
                done = end
        text = "".join([*pieces, text[done:]]) if pieces else text
        if "@" in text and START in text:
            self.wishes.update(Wish(one.media_id, span.trace_id, span.span_id) for one in references_in(text))
        return text

    def _take(self, spelled: str, content_type: str, uri_type: str, within: str) -> Reference | None:
        # Whether escapes can be put back depends on the text around them.
        if "\\" in spelled or spelled not in self._known:
            if not (read := read_base64(spelled, uri_type, within)) or len(read[0]) > MAX_BYTES:
                return None
            self._known[spelled] = id_of(read[0]), *read
        media_id, data, form = self._known[spelled]
        self.uploads.setdefault(media_id, Upload(content_type, data))
        return Reference(content_type, media_id, len(data), form)


def _declared_types(value: Any) -> Iterator[tuple[str, str]]:
    """The start of each provider's part's content, with its type. Other base64, such as a signature, is no file."""
    if isinstance(value, str) and len(value) >= MIN_LENGTH and (held := decode(value)) is not value:
        yield from _declared_types(held)
    elif isinstance(value, dict) and (part := content_of(value)) and isinstance(part.content, str):
        yield part.content[:_KEY_LENGTH], usable_type(part.media_type)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _declared_types(inner)
