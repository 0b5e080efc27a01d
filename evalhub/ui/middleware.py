from collections.abc import Callable
from functools import cache
from urllib.parse import unquote
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils import timezone

from evalhub.lib.text import clean

Handler = Callable[[HttpRequest], HttpResponse]

# Alpine, which Unfold is built on, evaluates the expressions in attributes; it and Ace set styles.
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "media-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_known_zones = cache(available_timezones)


def viewer_time_zone(get_response: Handler) -> Handler:
    """Show and read times in the zone that the browser left in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        name = unquote(request.COOKIES.get("evalhub_zone", ""))
        with timezone.override(name if name and name in _known_zones() else None):
            return get_response(request)

    return middleware


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", _POLICY)
        return response

    return middleware


def storable_text(get_response: Handler) -> Handler:
    """A NUL in an address or a form becomes U+FFFD, as it does in a span. PostgreSQL would refuse the query."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request.path_info = clean(request.path_info)
        request.META["QUERY_STRING"] = request.META.get("QUERY_STRING", "").replace("%00", "%EF%BF%BD")
        is_form = request.content_type == "application/x-www-form-urlencoded" and not request.path_info.startswith(
            "/api/"
        )
        if is_form and b"%00" in request.body:
            request.POST = QueryDict(request.body.replace(b"%00", b"%EF%BF%BD"))
        return get_response(request)

    return middleware
