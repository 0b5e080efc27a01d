"""Sends a file so that nothing in it can run, whatever it holds and whatever type it was given."""

import mimetypes
import re
from collections.abc import Iterator

from django.core.files import File
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase

from . import storage
from .errors import MissingMediaError
from .models import Media
from .references import UNKNOWN_TYPE, is_shown

_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_CHUNK_BYTES = 2**18


def find_stored(project_id: int, media_id: str) -> Media:
    files = Media.objects.stored().filter(project=project_id, project__is_deleted=False)
    if (media := files.filter(public_id=media_id).first()) is None:
        raise Http404(f"This project has no file {media_id!r}. It has not been uploaded, or it was deleted.")
    return media


def serve(request: HttpRequest, media: Media) -> HttpResponseBase:
    """Images, audio and video are shown, and all else is a download. Raises StorageError."""
    content_type = media.content_type.partition(";")[0].lower()
    name = media.public_id + (mimetypes.guess_extension(content_type) or "")
    headers = {
        "Content-Type": content_type if is_shown(content_type) or content_type == "application/pdf" else UNKNOWN_TYPE,
        "Content-Disposition": f'{"inline" if is_shown(content_type) else "attachment"}; filename="{name}"',
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "private, no-store",
        "Accept-Ranges": "bytes",
    }
    asked = _asked_range(request.headers.get("Range", ""), media.size)
    if asked is not None and not asked:
        return HttpResponse(status=416, headers=headers | {"Content-Range": f"bytes */{media.size}"})
    if asked:
        headers["Content-Range"] = f"bytes {asked.start}-{asked[-1]}/{media.size}"
    part = asked or range(media.size)
    headers["Content-Length"] = str(len(part))
    try:
        chunks = () if request.method == "HEAD" else _chunks(storage.open_file(media.project_id, media.public_id), part)
    except MissingMediaError as error:
        raise Http404(str(error)) from None
    return StreamingHttpResponse(chunks, status=206 if asked else 200, headers=headers)


def _asked_range(header: str, size: int) -> range | None:
    """None for the whole file, which is also the answer to several ranges and to one that cannot be read."""
    if not (found := _RANGE.fullmatch(header)) or not any(found.groups()):
        return None
    first, last = found.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _chunks(file: File, part: range) -> Iterator[bytes]:
    with file:
        file.seek(part.start)
        for start in part[::_CHUNK_BYTES]:
            yield file.read(min(_CHUNK_BYTES, part.stop - start))
