"""Takes base64 out of a text, and puts it back exactly as it was spelled. This needs no Django."""

import base64
import binascii
import re
import string
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from evalhub.lib.text import decode

from .errors import MissingMediaError
from .references import CONTENT_TYPE, INLINE_MARK, REFERENCE, START, Reference, map_texts

# Reads at most so many bytes of the file with this id. Raises StorageError.
Read = Callable[[str, int], bytes]

# Shorter base64 stays in its text.
MIN_LENGTH = 1024
# Any run of that length covers one of the stretches of half of it, so only their starts are looked at.
_STRETCH = MIN_LENGTH // 2
_CHARACTERS = string.ascii_letters + string.digits + "+/_-\\"
next_stretch = re.compile(rf"(?s)(?:.{{{_STRETCH}}})*?[{re.escape(_CHARACTERS)}]{{{_STRETCH}}}").match
_RUN = re.compile(r"(?:[A-Za-z0-9+/_-]++|\\/|\\u002[bB])*+(?:=|\\u003[dD]){0,2}")
_HEADER = re.compile(rf"data:({CONTENT_TYPE});base64,\Z".replace("/", r"\\?/"))
_MAX_HEADER_LENGTH = 320

# A reference's form is "d" for a data URI or "b" for bare base64, then any of "u" for the alphabet that is safe in
# addresses, "n" for no padding, and these letters for the escapes that some writers of JSON use.
_ESCAPES = {
    "s": ("/", "\\/"),
    "p": ("+", "\\u002b"),
    "P": ("+", "\\u002B"),
    "e": ("=", "\\u003d"),
    "E": ("=", "\\u003D"),
}


def find_base64(text: str) -> Iterator[tuple[int, int, str]]:
    """The start and the end of each long run of base64. A data URI is given whole, and with its type."""
    position = done = 0
    while (stretch := next_stretch(text, position)) and (
        run := _RUN.match(text, _start_of_run(text, done, within := stretch.end() - _STRETCH))
    ):
        start, end = run.span()
        if end - start >= MIN_LENGTH and text[start - 1 : start] != "\\":
            header = _HEADER.search(text, max(done, start - _MAX_HEADER_LENGTH), start)
            yield (header.start(), end, header[1].replace("\\", "")) if header else (start, end, "")
        done, position = max(end, within), max(end, stretch.end())


def _start_of_run(text: str, done: int, within: int) -> int:
    earliest = max(done, within - _STRETCH)
    return earliest + len(text[earliest:within].rstrip(_CHARACTERS))


def unescaped(spelled: str) -> tuple[str, str]:
    """Base64 without JSON's escapes, and the letters of those that it had."""
    letters = ""
    for letter, (character, escape) in _ESCAPES.items() if "\\" in spelled else ():
        if escape in spelled:
            letters, spelled = letters + letter, spelled.replace(escape, character)
    return spelled, letters


def read_base64(spelled: str, uri_type: str) -> tuple[bytes, str] | None:
    """The bytes and the form of what `find_base64` found in a text, if those two give the same spelling back."""
    plain, escapes = unescaped(spelled)
    payload = plain.partition(",")[2] if uri_type else plain
    is_url_safe, missing = "-" in payload or "_" in payload, -len(payload) % 4
    form = ("d" if uri_type else "b") + "u" * is_url_safe + "n" * bool(missing) + escapes
    with suppress(binascii.Error):
        data = base64.b64decode(payload + "=" * missing, b"-_" if is_url_safe else None)
        if spell(data, uri_type, form) == spelled:
            return data, form
    return None


def spell(data: bytes, content_type: str, form: str) -> str:
    text = base64.b64encode(data, b"-_" if "u" in form else None).decode()
    text = text.rstrip("=") if "n" in form else text
    text = f"data:{content_type};base64,{text}" if "d" in form else text
    for letter in form:
        if letter in _ESCAPES:
            text = text.replace(*_ESCAPES[letter])
    return text


def forms_within(text: str) -> Callable[[str], str]:
    """What turns a form into the one for this text. Escapes belong to JSON, so a text that was decoded gets none."""
    is_json = cache(lambda: decode(text) is not text)

    def fitting(form: str) -> str:
        plain = form.rstrip("".join(_ESCAPES))
        return form if plain == form or is_json() else plain

    return fitting


class Restorer:
    """Puts base64 back into data, while it fits into `room` characters. What does not fit stays a reference."""

    def __init__(self, read: Read, room: int, *, with_uploads: bool = False, is_strict: bool = True) -> None:
        """`with_uploads` makes a data URI of each upload. Unless it `is_strict`, a missing file stays a reference."""
        self._read, self._room, self._with_uploads, self._is_strict = read, room, with_uploads, is_strict
        # Whether something did not fit.
        self.is_full = False

    def restore(self, value: Any) -> Any:
        """Raises StorageError."""
        return map_texts(value, self._in_text)

    def _in_text(self, text: str) -> str:
        mark = START if self._with_uploads else INLINE_MARK
        return REFERENCE.sub(partial(self._spelled, forms_within(text)), text) if mark in text else text

    def _spelled(self, fitting: Callable[[str], str], found: re.Match[str]) -> str:
        reference, most = Reference.of(found), self._room * 3 // 4
        if not (reference.form or self._with_uploads):
            return found[0]
        try:
            if reference.size <= most and len(data := self._read(reference.media_id, most + 1)) <= most:
                text = spell(data, reference.content_type, fitting(reference.form or "d"))
                if len(text) <= self._room:
                    self._room -= len(text)
                    return text
        except MissingMediaError:
            if self._is_strict:
                raise
            return found[0]
        self.is_full = True
        return found[0]
