"""Moves the base64 of arriving spans into the store, and claims every file that they refer to."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from evalhub.lib.text import decode
from evalhub.masking.masks import mask_of
from evalhub.projects.models import Project
from evalhub.traces.conversation.media import content_of, sniffed_type
from evalhub.traces.ingest.otlp import Span

from .inline import MIN_LENGTH, find_base64, forms_within, next_stretch, read_base64, unescaped
from .references import Reference, id_of, map_texts, references_in
from .services import MAX_BYTES, Upload, Wish, check_counts, keep, usable_type

# No shorter text can hold a reference.
_SHORTEST = len(str(Reference("a/b", "c"))) - 4
# So many of its first characters tell one run of base64 from the others of its text.
_KEY_LENGTH = 64


def take_media_out(project: Project, spans: list[Span]) -> None:
    """Change the spans in place. Their files are durable when this returns. Raises StorageError and OverLimitError."""
    mask = cache(partial(mask_of, project.pk))
    taker = _Taker(lambda data, content_type: mask().file(data, content_type))
    for span in spans:
        taker.take_from(span, span.attributes)
        for event in span.events:
            taker.take_from(span, event.attributes)
    if taker.wishes:
        keep(project.pk, taker.wishes, taker.uploads)


class _File(NamedTuple):
    media_id: str
    data: bytes
    form: str


class _Taker:
    def __init__(self, mask_file: Callable[[bytes, str], bytes]) -> None:
        self._mask_file = mask_file
        self.wishes: set[Wish] = set()
        self.uploads: dict[str, Upload] = {}
        # An agent's spans repeat their history, so what was read once is remembered by its spelling.
        self._known: dict[tuple[str, str], _File | None] = {}

    def take_from(self, span: Span, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            if type(value) is str:
                if len(value) >= _SHORTEST and ("@" in value or (len(value) >= MIN_LENGTH and next_stretch(value))):
                    attributes[key] = self._from_text(span, value)
            elif type(value) in (list, dict):
                attributes[key] = map_texts(value, partial(self._from_text, span, around=value))

    def _from_text(self, span: Span, text: str, around: Any = None) -> str:
        if runs := list(find_base64(text)):
            text = self._without(runs, text, around or text)
        if "@" in text:
            self.wishes.update(Wish(one.media_id, span.trace_id, span.span_id) for one in references_in(text))
            check_counts(self.uploads, self.wishes)
        return text

    def _without(self, runs: list[tuple[int, int, str]], text: str, around: Any) -> str:
        pieces, done = [], 0
        declared, fitting = cache(lambda: dict(_declared_types(around))), forms_within(text)
        for start, end, uri_type in runs:
            key = unescaped(text[start : start + 6 * _KEY_LENGTH])[0][:_KEY_LENGTH]
            content_type = uri_type or sniffed_type(key) or declared().get(key)
            if not content_type:
                continue
            if (file := self._read(text[start:end], uri_type, content_type)) and fitting(file.form) == file.form:
                self.uploads.setdefault(file.media_id, Upload(content_type, file.data, is_masked=True))
                check_counts(self.uploads, self.wishes)
                pieces += [text[done:start], str(Reference(content_type, file.media_id, len(file.data), file.form))]
                done = end
        return "".join([*pieces, text[done:]])

    def _read(self, spelled: str, uri_type: str, content_type: str) -> _File | None:
        if (key := (spelled, content_type)) not in self._known:
            self._known[key] = None
            if (read := read_base64(spelled, uri_type)) and len(read[0]) <= MAX_BYTES:
                data = self._mask_file(read[0], content_type)
                self._known[key] = _File(id_of(data), data, read[1])
        return self._known[key]


def _declared_types(value: Any) -> Iterator[tuple[str, str]]:
    """The start of each provider's part's content, with its type. Other base64, such as a signature, is no file."""
    if isinstance(value, str) and len(value) >= MIN_LENGTH and (held := decode(value)) is not value:
        yield from _declared_types(held)
    elif isinstance(value, dict) and (part := content_of(value)) and isinstance(part.content, str):
        yield part.content[:_KEY_LENGTH], usable_type(part.media_type)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _declared_types(inner)
