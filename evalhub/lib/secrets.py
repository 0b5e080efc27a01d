"""Secrets that the server must be able to read again, such as providers' keys, encrypted under its secret key."""

import base64
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

# It takes 6 MB, so it is loaded by the first secret.
if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_HEADER_VALUE = re.compile(r"[!-~]+(?: +[!-~]+)*")
_CREDENTIAL_NAME = re.compile(
    r"auth|key|token|secret|pass|pwd|cookie|session|sig|cred|jwt|bearer|access", re.IGNORECASE
)
# A scheme and what follows it, or a long run of letters and digits that is no word.
_CREDENTIAL_VALUE = re.compile(r"^(?:bearer|basic|token) |^sk-|(?=[a-z]*\d)[a-z\d]{12}|[a-z]{24}", re.IGNORECASE)
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


class UnreadableError(Exception):
    def __init__(self) -> None:
        super().__init__("The stored secret cannot be decrypted, as the server's secret key changed. Enter it again.")


def seal(value: Any) -> str:
    return _fernet().encrypt(json.dumps(value).encode()).decode()


def unseal(token: str) -> Any:
    from cryptography.fernet import InvalidToken

    try:
        return json.loads(_fernet().decrypt(token))
    except InvalidToken:
        raise UnreadableError from None


def reseal(token: str, old_key: str) -> str:
    """Seal a secret again under this server's key. One that the old key does not open either stays as it is."""
    from cryptography.fernet import InvalidToken

    try:
        return _fernet(old_key).rotate(token).decode()
    except InvalidToken:
        return token


def credentials_among(headers: Iterable[tuple[str, str]]) -> list[str]:
    """The values that are credentials, by their header's name or by their looks. "production" is none."""
    return [value for name, value in headers if _CREDENTIAL_NAME.search(name) or _CREDENTIAL_VALUE.search(value)]


def redact(text: str, secrets: Iterable[str]) -> str:
    """Servers repeat what they were sent in their errors, with or without a scheme such as "Bearer"."""
    words = {word for secret in secrets for word in (secret, secret.rpartition(" ")[2]) if len(word) > 7}
    for word in sorted(words, key=len, reverse=True):
        text = text.replace(word, "[secret]").replace(json.dumps(word)[1:-1], "[secret]")
    return text


def validate_headers(headers: dict[str, str]) -> None:
    """The messages leave the values out, since they are secrets."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not value or name.lower() in _OWN_HEADERS:
            raise ValidationError("Write each header as “Name: value”. Host and the framing headers cannot be set.")
        if not _HEADER_VALUE.fullmatch(value):
            raise ValidationError(f"The value of {name} must be one line of ASCII text.")


def _fernet(*further_keys: str) -> "MultiFernet":
    from cryptography.fernet import Fernet, MultiFernet

    keys = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS, *further_keys]
    # Stored secrets depend on this salt.
    digests = (salted_hmac("evalhub.vault", "", key, algorithm="sha256").digest() for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])
