"""The way out of a company's network: its proxy and its certificate authority, as the environment names them."""

import ipaddress
import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.request import getproxies_environment

import httpx2


class NetworkSettingError(Exception):
    """The message names the variable, and never repeats a proxy's password."""


def proxy_for(url: httpx2.URL) -> httpx2.URL | None:
    """The proxy through which this address is reached, if any. A variable in lower case wins over its capitals."""
    variables = getproxies_environment()
    given = variables.get(url.scheme, "").strip()
    if not given or any(_exempts(entry, url) for entry in variables.get("no", "").lower().replace(",", " ").split()):
        return None
    with suppress(httpx2.InvalidURL):
        proxy = httpx2.URL(given if "://" in given else f"http://{given}")
        # A proxy on another machine would take "localhost" for itself.
        if _is_loopback(url.host) and not _is_loopback(proxy.host):
            return None
        if proxy.scheme in ("http", "https") and proxy.host and 0 < (proxy.port or 1) < 2**16:
            return proxy
    raise NetworkSettingError(
        f"The server's setting {url.scheme.upper()}_PROXY must be an http or https address, such as "
        "http://proxy.example.com:3128, with any signs in its password percent-encoded."
    )


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those that the usual variables name."""
    context = httpx2.create_ssl_context(trust_env=False)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"):
        if path := os.environ.get(name):
            kind = "capath" if name == "SSL_CERT_DIR" or Path(path).is_dir() else "cafile"
            try:
                context.load_verify_locations(**{kind: path})
            except OSError as error:
                raise NetworkSettingError(
                    f"The server's setting {name} must name certificates in PEM format ({error.strerror})."
                ) from None
    return context


def _exempts(entry: str, url: httpx2.URL) -> bool:
    """An entry of NO_PROXY is *, a range of addresses, or a host with its subdomains and perhaps a port."""
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    port = url.port or (443 if url.scheme == "https" else 80)
    name = entry.removesuffix(f":{port}").strip("*.[]")
    hosts = (f".{host.rstrip('.')}" for host in (url.host, url.raw_host.decode()))
    return entry == "*" or any(host.endswith(f".{name}") for host in hosts)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.rstrip(".") == "localhost"
