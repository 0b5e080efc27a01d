"""Images and other attachments among a message's parts."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalhub.media.inline import MIN_LENGTH
from evalhub.media.references import REFERENCE, START, Reference

from .calls import kind_of
from .message import Attachment, first

_KINDS = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|blob|uri|binary|media)(?:[_-]url)?")
# Keys that hold the attachment in a part that has no type.
_HOLDERS = ("inline_data", "inlineData", "file_data", "fileData", "image_url", "image", "video", "document", "media")
_CONTENT_KEYS = (
    *_HOLDERS,
    "input_audio",
    "file",
    "source",
    "url",
    "uri",
    "file_uri",
    "fileUri",
    "data",
    "base64",
    "base64_image",
)
_TYPE_KEYS = ("mime_type", "mimeType", "media_type", "mediaType", "contentType", "image_mimetype")
_PART_KEYS = frozenset(
    {*_CONTENT_KEYS, *_TYPE_KEYS, "type", "kind", "block_type", "modality", "content", "detail", "source_type"}
    | {"cache_control", "filename", "identifier", "providerOptions", "vendor_metadata"}
)
_DATA_URI = re.compile(r"data:[\w.+/-]{1,100};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}={0,2}")
_EMBEDDED = re.compile(f"{REFERENCE.pattern}|{_DATA_URI.pattern}{_BASE64.pattern}")
# How common formats begin in base64.
_STARTS = {
    "image/png": "iVBOR",
    "image/jpeg": "/9j/|_9j_",
    "image/gif": "R0lGOD",
    "image/webp": "UklGR.{6}XRUJQ",
    "audio/wav": "UklGR.{6}XQVZF",
    "audio/mpeg": "SUQz[AB]",
    "audio/ogg": "T2dnUw",
    "audio/flac": "ZkxhQ",
    "application/pdf": "JVBERi",
}
_URL_SAFE = str.maketrans("-_", "+/")
_MEDIA = ("image", "audio", "video")


class Part(NamedTuple):
    kind: str
    content: Any
    media_type: str


def sniffed_type(base64: str) -> str:
    """The type that the first characters show, or nothing."""
    return next((name for name, start in _STARTS.items() if re.match(start, base64)), "")


def find_attachment(value: Any) -> Attachment | None:
    """In any data: a data URI, a stored file, or a provider's part that has its content.

    An application's own record is none of these.
    """
    if isinstance(value, str):
        found = attachment("file", value) if _DATA_URI.match(value) or Reference.parse(value) else None
    else:
        is_part = isinstance(value, dict) and all(key in _PART_KEYS or inner is None for key, inner in value.items())
        found = read_attachment(value) if is_part else None
    return found if found and found.url else None


def read_attachment(part: dict[str, Any]) -> Attachment | None:
    return attachment(*found) if (found := content_of(part)) else None


def content_of(part: dict[str, Any]) -> Part | None:
    named = _KINDS.fullmatch(kind_of(part))
    holder = None if kind_of(part) else next((key for key in _HOLDERS if isinstance(part.get(key), dict)), None)
    if not named and not holder:
        return None
    kind = str(part.get("modality") or (named[1] if named else holder)).removesuffix("_url")
    content: Any = part
    media_type = ""
    while isinstance(content, dict):
        media_type = str(first(content, *_TYPE_KEYS) or media_type)
        content = first(content, *_CONTENT_KEYS, "content", "binary_content", "bytes")
    return Part(kind, content, media_type)


def attachment(kind: str, content: Any, media_type: str = "") -> Attachment:
    """The content is an address, a data URI, bare base64 or the reference to a stored file."""
    url = content if isinstance(content, str) else ""
    if url.startswith("data:"):
        media_type, _, url = url.removeprefix("data:").partition(";base64,")
    if (family := media_type.partition("/")[0]) in _MEDIA:
        kind = family
    if reference := Reference.parse(url):
        kind = kind if reference.kind == "file" else reference.kind
    elif _BASE64.fullmatch(url):
        data = url.translate(_URL_SAFE)
        media_type = sniffed_type(data) or media_type
        url = f"data:{media_type};base64,{data}" if re.fullmatch(r"\w+/[\w.+-]+", media_type) else ""
    elif not url.startswith(("https://", "http://")):
        url = ""
    return Attachment(kind if kind in _MEDIA else "file", url)


def replace_attachments(text: str, replace: Callable[[Attachment], str], *, small_images: bool = False) -> str:
    """The text with something else in place of each file that `split_attachments` finds."""
    parts = split_attachments(text, small_images=small_images)
    return "".join(part if isinstance(part, str) else replace(part) for part in parts)


def split_attachments(text: str, *, small_images: bool = False) -> Iterator[str | Attachment]:
    """A text in pieces, with the references and long data URIs within it as files. A short one may be part of code."""
    done = 0
    for found in _EMBEDDED.finditer(text) if START in text or ";base64," in text else ():
        one = attachment("file", found[0])
        if one.url and (found["id"] or len(found[0]) >= MIN_LENGTH or (small_images and one.is_image)):
            yield from (text[done : found.start()], one)
            done = found.end()
    yield text[done:]
