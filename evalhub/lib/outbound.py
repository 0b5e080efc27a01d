"""The one client for calls to other servers: model providers, applications, webhooks and the sign-on provider.

It refuses private addresses, also through a proxy. It follows no redirect, keeps no cookie, and reads a bounded answer.
"""

import ipaddress
import re
import socket
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

import httpcore2
import httpx2
from django.conf import settings
from django.core.exceptions import ValidationError

from .network import NetworkSettingError, proxy_for, tls_context

MAX_ANSWER_BYTES = 8 * 2**20
_REDIRECTS = (301, 302, 303, 307, 308)
_FAILURES = (httpcore2.NetworkError, httpcore2.TimeoutException, httpcore2.ProtocolError, httpcore2.UnsupportedProtocol)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Well-known services. No member decides where these names lead, so a proxy may resolve them.
_WELL_KNOWN = re.compile(
    r"api\.(openai|anthropic)\.com|[-\w]+\.openai\.azure\.com|openrouter\.ai|hooks\.slack\.com"
    r"|bedrock-runtime(-fips)?\.[a-z]+(-[a-z]+)+-\d\.amazonaws\.com"
    r"|(generativelanguage|oauth2|([-\w]+-)?aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com"
)


class RefusedError(Exception):
    """A request or an answer that evalhub does not allow. Trying again changes nothing."""


class AddressRefusedError(RefusedError):
    """The address itself is not allowed, so every other request to it would be refused too."""


class NoAnswerError(Exception):
    """The server could not be reached, or broke off. Another attempt may succeed."""


class SlowAnswerError(NoAnswerError):
    """The server took the request, and did not finish its answer in time."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None)
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def is_allowed(host: str) -> bool:
    """Whether the operator has opened this host, wherever its name leads."""
    return host.lower().rstrip(".") in {allowed.strip(" []").lower() for allowed in settings.ALLOWED_PRIVATE_HOSTS}


def check_addresses(host: str, addresses: list[str]) -> None:
    if not is_allowed(host) and not all(map(is_public, addresses)):
        raise AddressRefusedError(
            f"{host} is a private, loopback or link-local address. "
            f"To allow it, add {host} to the server's setting EVALHUB_ALLOWED_PRIVATE_HOSTS."
        )


def validate_url(text: str) -> None:
    try:
        url = httpx2.URL(text)
        url.host.encode("idna")
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ValidationError(f"This is not an address: {error}.") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 2**16:
        raise ValidationError("The address must start with https:// or http://, then name a host.")
    if url.userinfo:
        raise ValidationError("The address must not hold a user name or password. Send those in a header.")


def post_json(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> httpx2.Response:
    """Raises as `send` does."""
    usual = {"Accept": "*/*", "Content-Type": "application/json", "User-Agent": "evalhub"}
    request = httpx2.Request("POST", url, headers=usual, content=body)
    request.headers.update(headers)
    return send(request, timeout)


def send(
    request: httpx2.Request, timeout: float, *, is_trusted: bool = False, max_bytes: int = MAX_ANSWER_BYTES
) -> httpx2.Response:
    """Return the answer whatever its status. Raises RefusedError and NoAnswerError.

    The timeout holds for the whole answer, so a server that trickles cannot keep a thread. `is_trusted` is for an
    address that the operator chose, which may be private.
    """
    request.headers["Accept-Encoding"] = "identity"
    to, deadline, proxy = request.url, time.monotonic() + timeout, None
    try:
        proxy = proxy_for(to)
        host = _host_for_proxy(to) if proxy and not is_trusted else to.raw_host
        with _pool(proxy, is_trusted).stream(
            request.method,
            httpcore2.URL(scheme=to.raw_scheme, host=host, port=to.port, target=to.raw_path),
            headers=request.headers.raw,
            content=request.read() or None,
            extensions={"timeout": httpx2.Timeout(timeout).as_dict()},
        ) as answer:
            if proxy and answer.status == 407:
                raise httpcore2.ProxyError("407 Proxy Authentication Required")
            return _read(answer, to.host, deadline, max_bytes)
    except NetworkSettingError as error:
        raise AddressRefusedError(str(error)) from None
    except httpcore2.ProxyError as error:
        raise _refusal_of_proxy(str(error), to) from None
    except httpcore2.ReadTimeout as error:
        raise SlowAnswerError(str(error)) from error
    except _FAILURES as error:
        way = f" (through the proxy of {to.scheme.upper()}_PROXY)" if proxy else ""
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        advice = ". A private certificate authority goes into the server's SSL_CERT_FILE." if is_untrusted else ""
        raise NoAnswerError(f"{error}{way}{advice}") from error


def _host_for_proxy(url: httpx2.URL) -> bytes:
    """Check where a name leads before a proxy is asked for it, and return what to ask for."""
    name = url.raw_host.decode()
    if is_allowed(name):
        return url.raw_host
    try:
        addresses = _resolve(name, url.port)
    except httpcore2.ConnectError as error:
        if settings.PROXY_RESOLVES_NAMES or (url.scheme == "https" and _WELL_KNOWN.fullmatch(name)):
            return url.raw_host
        raise NoAnswerError(
            f"{error}, so evalhub cannot tell whether it is private. If only the proxy knows it, add {name} to the "
            "server's setting EVALHUB_ALLOWED_PRIVATE_HOSTS, or set EVALHUB_PROXY_RESOLVES_NAMES."
        ) from None
    check_addresses(name, addresses)
    # The proxy looks a name up again, and may be told a private address. With TLS, that server lacks the certificate.
    return url.raw_host if url.scheme == "https" or settings.PROXY_RESOLVES_NAMES else addresses[0].encode()


def _refusal_of_proxy(status: str, url: httpx2.URL) -> Exception:
    said = f"The proxy of {url.scheme.upper()}_PROXY answered {status[:100].strip()} for {url.host}."
    if status.startswith("407"):
        return AddressRefusedError(f"{said} Check the user name and the password in that setting of the server.")
    return AddressRefusedError(said) if status.startswith(("401", "403", "405")) else NoAnswerError(said)


def _read(answer: httpcore2.Response, host: str, deadline: float, max_bytes: int) -> httpx2.Response:
    headers, body = httpx2.Headers(answer.headers), bytearray()
    if answer.status in _REDIRECTS and "Location" in headers:
        raise AddressRefusedError(f"{host} answered with a redirect, which is not followed.")
    if headers.get("Content-Encoding", "identity") != "identity":
        raise RefusedError(f"{host} compressed its answer although it was asked not to.")
    for part in answer.iter_stream():
        body += part
        if len(body) > max_bytes:
            raise RefusedError(f"The answer is larger than {max_bytes >> 20} MiB.")
        if time.monotonic() > deadline:
            raise SlowAnswerError("The answer took too long.")
    return httpx2.Response(answer.status, headers=headers, content=bytes(body))


@cache
def _pool(proxy: httpx2.URL | None, is_trusted: bool) -> httpcore2.ConnectionPool:
    """The layer below httpx2, which unlike it lets a caller decide how connections are made."""
    context, through = tls_context(), None
    if proxy:
        through = httpcore2.Proxy(
            httpcore2.URL(scheme=proxy.raw_scheme, host=proxy.raw_host, port=proxy.port, target=b"/"),
            auth=(proxy.username.encode(), proxy.password.encode()) if proxy.userinfo else None,
            ssl_context=context if proxy.scheme == "https" else None,
        )
    return httpcore2.ConnectionPool(
        ssl_context=context,
        proxy=through,
        max_connections=None,
        max_keepalive_connections=64,
        keepalive_expiry=5,
        # The only connection of a pool with a proxy is to that proxy, which may be private.
        network_backend=None if proxy or is_trusted else _CheckingBackend(),
    )


def _resolve(host: str, port: int | None) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise httpcore2.ConnectError(f"the name {host} does not resolve ({error})") from None


class _CheckingBackend(httpcore2.SyncBackend):
    """Resolves a name once and connects to what it has checked, so the name cannot lead elsewhere in between."""

    def connect_tcp(self, host: str, port: int, timeout: float | None = None, *rest: Any, **options: Any) -> Any:
        addresses = _resolve(host, port)
        check_addresses(host, addresses)
        for address in addresses[:-1]:
            try:
                return super().connect_tcp(address, port, timeout, *rest, **options)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return super().connect_tcp(addresses[-1], port, timeout, *rest, **options)
