"""The text that stands for a file, in the form that Langfuse's SDKs write and read. This needs no Django."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

START = "@@@langfuseMedia:"
# Every reference to base64 that evalhub took out of a text has this in it. One to an upload has another source.
INLINE_MARK = "|source=inline|"
ID = r"[A-Za-z0-9_-]{1,64}"
CONTENT_TYPE = r"[A-Za-z0-9.+_-]{1,60}/[A-Za-z0-9.+_-]{1,100}(?:; ?[A-Za-z0-9_-]{1,20}=[A-Za-z0-9.+_-]{1,40}){0,2}"
UNKNOWN_TYPE = "application/octet-stream"
REFERENCE = re.compile(
    rf"{START}type=(?P<type>[^|@\s\"][^|@\"\n]{{0,299}})\|id=(?P<id>{ID})\|source="
    r"(?:inline\|size=(?P<size>[0-9]{1,9})\|form=(?P<form>[a-zA-Z]{1,9})|[a-z0-9_]{1,40})@@@"
)
_SHOWN_KINDS = ("image", "audio", "video")
_SHOWN_TYPES = re.compile(r"image/(?:a?png|jpe?g|gif|webp|avif|bmp)|(?:audio|video)/[a-z0-9.-]+")


class Reference(NamedTuple):
    content_type: str
    media_id: str
    # For base64 that was taken out of a text: its bytes, and how it was spelled. An upload has neither.
    size: int = 0
    form: str = ""

    @classmethod
    def of(cls, found: re.Match[str]) -> "Reference":
        """In JSON, the type's slash may be escaped."""
        return cls(found["type"].replace("\\", ""), found["id"], int(found["size"] or 0), found["form"] or "")

    @classmethod
    def parse(cls, text: str) -> "Reference | None":
        return cls.of(found) if (found := REFERENCE.fullmatch(text)) else None

    def __str__(self) -> str:
        source = f"{INLINE_MARK}size={self.size}|form={self.form}" if self.form else "|source=bytes"
        return f"{START}type={self.content_type}|id={self.media_id}{source}@@@"

    @property
    def kind(self) -> str:
        """Image, audio, video or file."""
        family = self.content_type.partition("/")[0].lower()
        return family if family in _SHOWN_KINDS else "file"


def id_of_digest(sha256: bytes) -> str:
    """The SDKs work the id out in the same way, and cancel an upload that is given another."""
    return base64.urlsafe_b64encode(sha256).decode()[:22]


def id_of(data: bytes) -> str:
    return id_of_digest(hashlib.sha256(data).digest())


def references_in(text: str) -> list[Reference]:
    return list(map(Reference.of, REFERENCE.finditer(text))) if START in text else []


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with each text changed. Keys stay as they are."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_texts(inner, change) for key, inner in value.items()}
    return [map_texts(inner, change) for inner in value] if isinstance(value, list | tuple) else value


def texts_in(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each text in JSON data, after the keys and positions that lead to it."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(inner, (*path, key))


def is_shown(content_type: str) -> bool:
    """Whether a browser may show or play it. SVG and other kinds of XML can hold scripts."""
    return bool(_SHOWN_TYPES.fullmatch(content_type.partition(";")[0].lower()))
