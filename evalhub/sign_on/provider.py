"""The authorization code flow with the provider. Authlib validates what comes back, and `outbound` makes the calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from django.conf import settings
from django.http import HttpRequest
from joserfc.errors import JoseError

from evalhub.lib import outbound

from .accounts import Person, SignOnError
from .config import is_protected

_TIMEOUT_SECONDS = 8
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# It keeps the attempts that are under way in the session, each for an hour.
_ATTEMPTS = FrameworkIntegration("provider")
_LATEST_STATE = "sign_on_state"


class _Client(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    client_cls = OAuth2Client


def begin(request: HttpRequest, callback: str, wanted_page: str) -> str:
    """Return the provider's address to which the person goes. Raises SignOnError."""
    with _client() as client:
        attempt = client.create_authorization_url(callback, scope=_scopes(client.server_metadata))
    address = attempt.pop("url")
    _ATTEMPTS.set_state_data(request.session, attempt["state"], attempt | {"callback": callback, "page": wanted_page})
    request.session[_LATEST_STATE] = attempt["state"]
    return address


def take_attempt(request: HttpRequest) -> dict[str, str] | None:
    """What `begin` kept for the sign-in that this request ends. It can be taken once, and only in the same browser."""
    # Some providers leave the state out of a refusal. That signs nobody in, so it may end the latest attempt.
    state = request.GET.get("state") or (request.session.get(_LATEST_STATE) if request.GET.get("error") else None)
    attempt = _ATTEMPTS.get_state_data(request.session, state)
    _ATTEMPTS.clear_state_data(request.session, state)
    return attempt


def finish(request: HttpRequest, attempt: dict[str, str]) -> Person:
    """Return whom the provider vouches for. Raises SignOnError."""
    with _client() as client:
        token = client.fetch_access_token(
            attempt["callback"], code=request.GET.get("code", ""), code_verifier=attempt["code_verifier"]
        )
        signed = token["userinfo"] = client.parse_id_token(token, attempt["nonce"])
        if signed is None:
            raise SignOnError("The provider sent no ID token. Check that its client uses OpenID Connect.", 502)
        # Some providers give the address and the groups only there.
        fetched = client.userinfo(token=token) if client.server_metadata.get("userinfo_endpoint") else {}
    return Person.of(signed, fetched)


@contextmanager
def _client() -> Iterator[_Client]:
    """Nothing is kept between sign-ins, so new keys and addresses of the provider hold at once."""
    config = settings.SIGN_ON
    transport = httpx2.MockTransport(lambda request: outbound.send(request, _TIMEOUT_SECONDS, is_trusted=True))
    client = _Client(
        _ATTEMPTS,
        client_id=config.client_id,
        client_secret=config.client_secret,
        server_metadata_url=f"{config.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"transport": transport, "trust_env": False, "code_challenge_method": "S256"},
    )
    try:
        _discover(client)
        yield client
    except outbound.NoAnswerError as error:
        raise SignOnError(f"The provider does not answer: {error}", 502) from None
    except httpx2.HTTPStatusError as error:
        raise SignOnError(f"The provider answered {error.response.status_code} at {error.request.url}.", 502) from None
    except (outbound.RefusedError, AuthlibBaseError, JoseError) as error:
        raise SignOnError(f"The exchange with the provider failed: {str(error)[:500]}", 502) from None
    except (ValueError, LookupError, TypeError, AttributeError, httpx2.InvalidURL):
        raise SignOnError("The provider's answer is not one of OpenID Connect. Check the issuer.", 502) from None


def _discover(client: _Client) -> None:
    """Authlib has checked that the document is that of the issuer."""
    metadata = client.load_server_metadata()
    for name in (*_ENDPOINTS, *(["userinfo_endpoint"] if metadata.get("userinfo_endpoint") else [])):
        if not is_protected(metadata.get(name, "")):
            raise SignOnError(f"The provider's discovery document gives no https address as {name}.", 502)
    methods = metadata.get("token_endpoint_auth_methods_supported") or []
    if "client_secret_post" in methods and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"


def _scopes(metadata: dict[str, Any]) -> str:
    """Some providers tell the groups only for a scope of that name, and others refuse a scope that they lack."""
    config = settings.SIGN_ON
    needs_groups = any(rule.kind == "group" for rule in config.rules)
    has_scope = "groups" in (metadata.get("scopes_supported") or [])
    return config.scopes or "openid email profile" + (" groups" if needs_groups and has_scope else "")
