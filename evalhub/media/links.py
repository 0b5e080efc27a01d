"""Addresses that need no key. Each is signed, is good for one file and one purpose, and expires."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.core import signing
from django.http import HttpRequest
from django.utils import timezone
from rest_framework.exceptions import PermissionDenied

PATH = "api/public/media-files/"
LIFETIME = timedelta(hours=1)
_SALT = "evalhub.media"


class Link(NamedTuple):
    url: str
    expires_at: datetime


class Permit(NamedTuple):
    """What an address allows. Only one for an upload says what the file must be."""

    method: str
    expires: int
    project_id: int
    media_id: str
    sha256: str = ""
    size: int = 0
    content_type: str = ""
    trace_id: str = ""
    part: str = ""


def sign(request: HttpRequest, method: str, project_id: int, media_id: str, *expected: str | int) -> Link:
    expires_at = (timezone.now() + LIFETIME).replace(microsecond=0)
    token = signing.Signer(salt=_SALT, sep=".").sign_object(
        [method, int(expires_at.timestamp()), project_id, media_id, *expected]
    )
    return Link(request.build_absolute_uri(f"/{PATH}{token}"), expires_at)


def download_link(request: HttpRequest, project_id: int, media_id: str) -> Link:
    return sign(request, "GET", project_id, media_id)


def read_permit(token: str, method: str) -> Permit:
    """Raises PermissionDenied."""
    try:
        permit = Permit(*signing.Signer(salt=_SALT, sep=".").unsign_object(token))
    except signing.BadSignature:
        raise PermissionDenied("This address is not one that the server gave out. Ask for a new one.") from None
    if permit.method != method:
        raise PermissionDenied(f"This address is only for {permit.method} requests.")
    if permit.expires < timezone.now().timestamp():
        raise PermissionDenied("This address has expired. Ask for a new one.")
    return permit
