"""The two steps of signing in through the provider. Authlib is imported by the first of them."""

import logging
from datetime import timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import auth
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from .accounts import SignOnError, admit
from .config import PROVIDER_BACKEND

# The provider is asked only when someone signs in, so this is how long a change there can go unnoticed.
SESSION_LENGTH = timedelta(hours=12)

logger = logging.getLogger(__name__)


def start_address(wanted_page: str) -> str:
    """It is at the public address, since the provider's answer must find the cookie that this step sets."""
    return _public(reverse("sign_on")) + (f"?{urlencode({'next': wanted_page})}" if wanted_page else "")


@require_GET
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    """A link leads here. The content security policy would not let a form's answer lead on to another site."""
    _require_provider()
    from . import provider

    # Every attempt stores a session, also one that is never finished.
    request.session.clear_expired()
    page = request.GET.get("next", "")
    page = page if page.startswith("/") and url_has_allowed_host_and_scheme(page, None) else settings.LOGIN_REDIRECT_URL
    try:
        callback = request.build_absolute_uri(_public(reverse("sign_on_callback")))
        return HttpResponseRedirect(provider.begin(request, callback, page))
    except SignOnError as error:
        return _refuse(request, error, page)


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    _require_provider()
    from . import provider

    attempt = provider.take_attempt(request)
    if attempt is None:
        if request.user.is_authenticated:
            return HttpResponseRedirect(settings.LOGIN_REDIRECT_URL)
        # Anyone can write such an address, so its words are not shown.
        was_refused = "The provider refused this sign-in, which also" if "error" in request.GET else "This sign-in"
        return _refuse(request, SignOnError(f"{was_refused} has expired or was begun in another browser.", 400), "")
    try:
        if refusal := request.GET.get("error"):
            reason = request.GET.get("error_description", "")
            raise SignOnError(f"The provider refused the sign-in ({refusal[:100]}). {reason[:500]}")
        user = admit(provider.finish(request, attempt))
    except SignOnError as error:
        return _refuse(request, error, attempt["page"])
    auth.login(request, user, PROVIDER_BACKEND)
    request.session.set_expiry(SESSION_LENGTH)
    return HttpResponseRedirect(attempt["page"])


def _require_provider() -> None:
    if not settings.SIGN_ON.issuer:
        raise Http404("Single sign-on is not set up on this server.")


def _public(path: str) -> str:
    return settings.PUBLIC_URL.geturl().rstrip("/") + path


def _refuse(request: HttpRequest, error: SignOnError, page: str) -> HttpResponse:
    if error.status >= 500:
        logger.warning("A sign-in failed: %r", str(error))
    return render(request, "sign_on/refused.html", {"reason": error, "again": start_address(page)}, status=error.status)
