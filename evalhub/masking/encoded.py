"""Reaches the text in a file's bytes, and in base64. What needs no change keeps every byte."""

import base64
import binascii
import re
from collections.abc import Callable

Change = Callable[[str], str]

# The keys under which providers put a file's base64.
FILE_KEY = re.compile(r"(?i)(?:data|bytes|base64|blob|content)$")
_TEXT_TYPE = re.compile(
    r"(?i)text/|message/|[^;]*[/+.-](?:(?:nd)?jsonl?|xml|yaml|toml|csv|sql|javascript|urlencoded)\b"
)
_UNREAD_TYPE = re.compile(r"(?i)(?:image|audio|video)/|application/pdf")
_CONTROL = re.compile(rb"\A%PDF|[\x00-\x08\x0e-\x1a]")
_WIDE = {b"\xff\xfe\0\0": "utf-32le", b"\0\0\xfe\xff": "utf-32be", b"\xff\xfe": "utf-16le", b"\xfe\xff": "utf-16be"}
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}+={0,2}")
_DATA_URI = re.compile(r"(data:([\w.+/;= \\-]{0,300}?);base64,)((?:[A-Za-z0-9+/_-]|\\/)++={0,2})")


def in_file(data: bytes, content_type: str, change: Change) -> bytes:
    """A file is text if its type says so, or if its type says nothing and its bytes do."""
    is_text = bool(_TEXT_TYPE.match(content_type))
    if not is_text and _UNREAD_TYPE.match(content_type):
        return data
    declared = re.search(r"(?i)utf-(?:16|32)[lb]e", content_type)
    wide = next((name for start, name in _WIDE.items() if data.startswith(start)), declared[0] if declared else "")
    if wide and is_text:
        codec, errors = wide, "replace"
    elif is_text or not _CONTROL.search(data):
        # The bytes of another encoding pass through as they are, and its ASCII is read.
        codec, errors = "utf-8", "surrogateescape" if is_text else "strict"
    else:
        return data
    try:
        text = data.decode(codec, errors)
    except UnicodeDecodeError:
        return data
    body = text.removeprefix("\ufeff")
    changed = text[: len(text) - len(body)] + change(body)
    return data if changed == text else changed.encode(codec, errors)


def in_base64(spelled: str, content_type: str, change: Change) -> str:
    if not _BASE64.fullmatch(spelled):
        return spelled
    try:
        data = base64.urlsafe_b64decode(spelled + "==")
    except binascii.Error:
        return spelled
    if (changed := in_file(data, content_type, change)) == data:
        return spelled
    return base64.b64encode(changed, b"-_" if "-" in spelled or "_" in spelled else None).decode()


def in_data_uris(text: str, change: Change) -> str:
    def replace(uri: re.Match[str]) -> str:
        spelled = uri[3].replace("\\", "")
        changed = in_base64(spelled, uri[2].replace("\\", ""), change)
        return uri[0] if changed == spelled else uri[1] + changed

    return _DATA_URI.sub(replace, text) if ";base64," in text else text
