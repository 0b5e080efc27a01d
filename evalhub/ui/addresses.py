"""Tells whoever saves an address that calls to it will be refused, before anything depends on it."""

import socket
from contextlib import suppress

import httpx2
from django.contrib import messages
from django.http import HttpRequest

from evalhub.lib import outbound


def warn_if_refused(request: HttpRequest, address: str) -> None:
    """It looks the name up, so call it outside a transaction. A name that does not resolve gets no warning."""
    if not address.lower().startswith(("http://", "https://")):
        return
    host = httpx2.URL(address).raw_host.decode()
    try:
        with suppress(OSError, UnicodeError):
            if not outbound.is_allowed(host):
                outbound.check_addresses(host, [str(found[4][0]) for found in socket.getaddrinfo(host, None)])
    except outbound.AddressRefusedError as error:
        messages.warning(request, f"Nothing can be sent to this address yet. {error}")
