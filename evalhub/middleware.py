from collections.abc import Callable
from functools import cache
from urllib.parse import unquote
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

Handler = Callable[[HttpRequest], HttpResponse]

_known_zones = cache(available_timezones)


def viewer_time_zone(get_response: Handler) -> Handler:
    """Show and read times in the zone that the browser left in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        name = unquote(request.COOKIES.get("evalhub_zone", ""))
        with timezone.override(name if name and name in _known_zones() else None):
            return get_response(request)

    return middleware
