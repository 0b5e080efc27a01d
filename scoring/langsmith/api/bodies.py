"""Reads compressed and multipart bodies, within the limits."""

import io
import re
import zlib
from gzip import GzipFile
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.utils.http import parse_header_parameters
from rest_framework.exceptions import ParseError
from rest_framework.request import Request

from evalhub.api.parsers import read_body
from evalhub.lib.limits import SMALL_BODY_BYTES, check_values, count_values, limiting_values, load_json
from evalhub.lib.text import clean, clean_data

_MAX_HEADERS_BYTES = 4096
# A part takes about as much memory as this many values of JSON.
_VALUES_PER_PART = 4
# The SDKs send this for each of a run's parts, and the general parser would take as long as storing the run's row.
_PLAIN_DISPOSITION = re.compile(r' form-data; name="([\w.-]+)"', re.ASCII)


class Part(NamedTuple):
    name: str
    content_type: str
    data: bytes

    def json(self) -> Any:
        return read_json(self.data, f"The part {self.name[:100]}")


def request_body(request: Request) -> bytes:
    """No more than the limit is ever decompressed."""
    import zstandard

    body = read_body(request.stream or io.BytesIO())
    try:
        match encoding := request.headers.get("Content-Encoding", "identity").lower():
            case "identity":
                return body
            case "gzip":
                return read_body(GzipFile(fileobj=io.BytesIO(body)))
            case "zstd":
                return read_body(zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True))
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise ParseError(f"The body is not valid {encoding}: {error}.") from None
    raise ParseError("The Content-Encoding must be zstd, gzip, or absent.")


def read_json(data: bytes, subject: str = "The body") -> Any:
    try:
        return clean_data(load_json(data))
    except (ValueError, RecursionError) as error:
        raise ValidationError(f"{subject} is not valid JSON: {error}.") from None


def request_parts(request: Request) -> list[Part]:
    """Django's parser drops the content type of a part without a file name, which is how attachments come."""
    kind, options = parse_header_parameters(request.content_type)
    if kind != "multipart/form-data" or not options.get("boundary"):
        raise ParseError("The Content-Type must be multipart/form-data, with a boundary.")
    body, delimiter = b"\r\n" + request_body(request), f"\r\n--{options['boundary']}".encode()
    check_values(body.count(delimiter) * _VALUES_PER_PART)
    pieces = body.split(delimiter)
    if len(pieces) < 2 or not pieces[-1].startswith(b"--"):
        raise ParseError("The multipart body is cut off: its closing boundary is missing.")
    parts = [_part(piece) for piece in pieces[1:-1]]
    with limiting_values():
        for part in parts if len(body) > SMALL_BODY_BYTES else ():
            if "attachment" not in part.name.split(".")[:2]:
                count_values(part.data.decode(errors="replace"))
    return parts


def _part(piece: bytes) -> Part:
    head, blank_line, data = piece.partition(b"\r\n\r\n")
    lines = (line.partition(":") for line in clean(head[:_MAX_HEADERS_BYTES].decode(errors="replace")).split("\r\n"))
    headers = {name.lower(): value for name, _, value in lines}
    disposition = headers.get("content-disposition", "")
    plain = _PLAIN_DISPOSITION.fullmatch(disposition)
    name = plain[1] if plain else parse_header_parameters(disposition)[1].get("name")
    if not blank_line or not name:
        raise ParseError("Each part of a multipart body needs a Content-Disposition with a name.")
    return Part(name, headers.get("content-type", "").partition(";")[0].strip().lower(), data)
