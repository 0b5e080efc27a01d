"""The API knows its callers by their keys, so its requests skip what pages need: sessions, CSRF, messages, zones."""

import re
from functools import lru_cache

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template.response import SimpleTemplateResponse
from django.urls import Resolver404, resolve

from evalhub.ui.middleware import Handler

from .missing import refuse_address, refuse_method

_PROJECT_PREFIX = re.compile(r"\A/project/[-\w]+(?:/|\Z)")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_OF_SDKS = ("X-Api-Key", "X-Langfuse-Sdk-Name")
# Django tries every route in turn, and the same few addresses come again and again.
_resolve = lru_cache(maxsize=128)(resolve)


def straight_to_the_api(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith(("/api/", "/v1/")):
            return get_response(request) if _is_browser(request) or _wants_page(request) else refuse_address(request)
        # This refuses a host that is not allowed.
        request.get_host()
        match = request.resolver_match = _resolve(request.path_info)
        response: HttpResponse = match.func(request, *match.args, **match.kwargs)
        if response.status_code == 405:
            response = refuse_method(request, response.get("Allow", ""))
        if isinstance(response, SimpleTemplateResponse):
            response.render()
        if not response.streaming:
            # Without it, the server would close the connection.
            response["Content-Length"] = len(response.content)
        return response

    return middleware


def _is_browser(request: HttpRequest) -> bool:
    """A page's own scripts accept any type, but they send its cookies."""
    return (
        "text/html" in request.headers.get("Accept", "")
        or "HX-Request" in request.headers
        or not request.COOKIES.keys().isdisjoint({settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME})
    )


def _wants_page(request: HttpRequest) -> bool:
    """Any other request must not be sent to the sign-in form, whose 200 an SDK takes for success."""
    is_readable = request.method in ("GET", "HEAD") or (request.method == "POST" and request.content_type in _FORMS)
    if not is_readable or any(header in request.headers for header in _OF_SDKS):
        return False
    try:
        route = _resolve(_PROJECT_PREFIX.sub("/", request.path_info))
    except Resolver404:
        return False
    # These are the admin's and the API's last routes, which take every address.
    return route.func.__name__ != "catch_all_view" and not route.route.startswith(("api/", "^(?:api"))
