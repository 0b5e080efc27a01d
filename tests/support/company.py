"""A company's network on loopback: its name server, its certificate authority, its proxy and a server behind that."""

import os
import socket
import ssl
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from evalhub.lib import outbound

from .listener import Listener, Proxy

# It counts as public here, so that no test can reach another machine.
PUBLIC = "127.0.0.2"
ADDRESSES = {"llm.example": PUBLIC, "intranet.example": "127.0.0.1", "proxy.example": "127.0.0.1"}
CERTIFIED = [*ADDRESSES, "unlisted.example", "api.openai.com", "localhost"]


def private_pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _certificate(name, key, authority_key, *extensions):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, "Authority"))
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _server_tls(folder):
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
    (folder / "ca.pem").write_text(
        _certificate("Authority", authority, authority, x509.BasicConstraints(True, 0), signs)
    )
    names = x509.SubjectAlternativeName(map(x509.DNSName, CERTIFIED))
    (folder / "server.pem").write_text(_certificate("Server", key, authority, names) + private_pem(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context


@contextmanager
def company_network(folder, monkeypatch):
    tls, real, is_public = _server_tls(folder), socket.getaddrinfo, outbound.is_public

    def resolve(host, port, family=0, type=0, *rest, **options):
        address = (ADDRESSES | {"localhost": "127.0.0.1"}).get(host, host)
        return real(address, port, family, type, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(outbound, "is_public", lambda address: address == PUBLIC or is_public(address))
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "REQUESTS_CA_BUNDLE"]:
        monkeypatch.delenv(name)
    outbound._pool.cache_clear()
    with Listener(tls) as target, Proxy(target) as proxy:
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        yield SimpleNamespace(target=target, proxy=proxy, tls=tls)
    outbound._pool.cache_clear()
