"""The sign-on settings, read from the environment. The project's settings import this, so it knows no model."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

PROVIDER_BACKEND = "evalhub.sign_on.backends.ProviderBackend"
ADMINISTRATOR = "administrator"
EVERY_PROJECT = "*"

_PREFIX = "EVALHUB_OIDC_"
_REQUIRED = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
_OPTIONAL = ("ACCESS", "NAME", "SCOPES", "GROUPS_CLAIM")
_SWITCH = dict.fromkeys(("", "true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
# A group's name may hold commas and equals signs, as those of a directory do.
_RULE = re.compile(
    r"(?P<kind>group|domain|email)\s*:\s*(?P<name>\S.*?)\s*=\s*"
    rf"(?:{ADMINISTRATOR}|(?P<project>\*|[-\w]+)\s*:\s*(?P<role>viewer|editor|owner))"
)
_NAMES = {
    "group": re.compile(r".+"),
    "domain": re.compile(r"[-\w]+(\.[-\w]+)*"),
    "email": re.compile(r"[^@\s]+@[-\w.]+"),
}


class AccessRule(NamedTuple):
    """Whoever is in a group, or has a verified address or one at a domain, gets a role."""

    kind: str
    name: str
    # A project's slug or EVERY_PROJECT. It is empty where the role is ADMINISTRATOR.
    project: str
    role: str


@dataclass(frozen=True)
class SignOn:
    # It is empty while single sign-on is not configured.
    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    name: str = "single sign-on"
    scopes: str = ""
    groups_claim: str = "groups"
    rules: tuple[AccessRule, ...] = ()
    allows_passwords: bool = True

    @property
    def backends(self) -> list[str]:
        """A session lasts only while its backend is listed, so switching a way of signing in off ends its sessions."""
        passwords = ["axes.backends.AxesStandaloneBackend"]
        passwords += ["django.contrib.auth.backends.ModelBackend"] if self.allows_passwords else []
        return [*passwords, PROVIDER_BACKEND] if self.issuer else passwords


def read_sign_on(environment: Mapping[str, str]) -> SignOn:
    """Raises ImproperlyConfigured with the cause."""
    given = {
        name.removeprefix(_PREFIX): value.strip()
        for name, value in environment.items()
        if name.startswith(_PREFIX) and value.strip()
    }
    allows_passwords = _SWITCH.get(environment.get("EVALHUB_PASSWORDS", "").strip().lower())
    if allows_passwords is None:
        raise ImproperlyConfigured("EVALHUB_PASSWORDS must be on or off.")
    if not given:
        if not allows_passwords:
            raise ImproperlyConfigured(f"With EVALHUB_PASSWORDS=off nobody could sign in. Set {_PREFIX}ISSUER too.")
        return SignOn()
    if unknown := sorted(given.keys() - {*_REQUIRED, *_OPTIONAL}):
        known = ", ".join(_PREFIX + name for name in (*_REQUIRED, *_OPTIONAL))
        raise ImproperlyConfigured(f"There is no setting {_PREFIX}{unknown[0]}. Single sign-on has {known}.")
    if missing := [_PREFIX + name for name in _REQUIRED if name not in given]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    if not is_protected(given["ISSUER"]) or re.search(r"[?#@\s]|/\.well-known/", given["ISSUER"]):
        raise ImproperlyConfigured(
            f"{_PREFIX}ISSUER must be the provider's https address, such as https://login.example.com/realms/staff, "
            "without /.well-known/openid-configuration. Only a provider on this machine may use http."
        )
    if "openid" not in given.get("SCOPES", "openid").split():
        raise ImproperlyConfigured(f"{_PREFIX}SCOPES must be separated by spaces, and include openid.")
    rules = tuple(_rule(text.strip()) for text in re.split(r"[;\n]", given.pop("ACCESS", "")) if text.strip())
    return SignOn(
        **{name.lower(): value for name, value in given.items()}, rules=rules, allows_passwords=allows_passwords
    )


def is_protected(address: str) -> bool:
    """Whether what is sent to this address is encrypted, or stays on this machine."""
    try:
        url = urlsplit(address)
        if not url.hostname or url.port == 0 or url.scheme not in ("http", "https"):
            return False
        return url.scheme == "https" or url.hostname == "localhost" or ipaddress.ip_address(url.hostname).is_loopback
    except ValueError:
        return False


def _rule(text: str) -> AccessRule:
    found = _RULE.fullmatch(text)
    # Rules that are joined by a comma or a space would read as one, for a group with a strange name.
    if not found or not _NAMES[found["kind"]].fullmatch(found["name"]) or _RULE.match(text[: found.end("name")]):
        raise ImproperlyConfigured(
            f"{_PREFIX}ACCESS has a rule that cannot be read: “{text}”. Write group:NAME, domain:DOMAIN or "
            f"email:ADDRESS, then =, then {ADMINISTRATOR} or PROJECT:ROLE, where the role is viewer, editor or owner. "
            "Separate rules by semicolons."
        )
    return AccessRule(found["kind"], found["name"], found["project"] or "", found["role"] or ADMINISTRATOR)
