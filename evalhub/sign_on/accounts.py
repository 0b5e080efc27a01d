"""Finds or creates the account of a person whom the provider vouches for, and applies the access rules to it."""

import itertools
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User

from evalhub.db import write_transaction
from evalhub.lib.text import clean
from evalhub.projects import audit
from evalhub.projects.models import Project, Role
from evalhub.projects.services import provide_roles, users_with_email
from evalhub.projects.users import record_for, save_user

from .config import ADMINISTRATOR, EVERY_PROJECT, AccessRule
from .models import Identity

# Lowering other letters would turn some of them, such as the Kelvin sign, into those of another address.
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class SignOnError(Exception):
    """Its message is shown to the person."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(clean(message))
        self.status = status


@dataclass(frozen=True)
class Person:
    issuer: str
    subject: str
    # What else the provider calls them, the best for a user name first. People may choose these themselves.
    unverified_names: tuple[str, ...]
    # It is empty unless the provider has verified it.
    email: str
    groups: frozenset[str]

    @classmethod
    def of(cls, signed: Mapping[str, Any], fetched: Mapping[str, Any]) -> Self:
        """The ID token's claims win over the user info's. An address counts as verified only by the one that has it."""
        claims, subject = {**fetched, **signed}, signed["sub"]
        if not isinstance(subject, str) or not 0 < len(subject) <= 255 or clean(subject) != subject:
            raise SignOnError("The provider's ID token has no usable subject.", 502)
        # Amazon Cognito sends the flag as text.
        verified = (one.get("email") for one in (signed, fetched) if one.get("email_verified") in (True, "true"))
        email = next((one for one in verified if isinstance(one, str) and re.fullmatch(r"[^@\s]+@[^@\s]+", one)), "")
        email = email.translate(_ASCII_LOWER) if len(email) <= 254 and clean(email) == email else ""
        given = (claims.get(name) for name in ("preferred_username", "email", "upn", "name"))
        names = dict.fromkeys(" ".join(clean(str(one)).split())[:254] for one in given if one)
        unverified = tuple(one for one in names if one and one.translate(_ASCII_LOWER) != email)
        return cls(signed["iss"], subject, unverified, email, _groups(fetched) | _groups(signed))

    def fits(self, rule: AccessRule) -> bool:
        if rule.kind == "group":
            return rule.name in self.groups
        return rule.name.translate(_ASCII_LOWER) == (
            self.email if rule.kind == "email" else self.email.partition("@")[2]
        )


def _groups(claims: Mapping[str, Any]) -> frozenset[str]:
    """The claim may be nested, as Keycloak's realm_access.roles is, or have dots in its own name, as Auth0's do."""
    name = settings.SIGN_ON.groups_claim
    found: object = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return frozenset(one for one in (found if isinstance(found, list) else [found]) if isinstance(one, str))


def admit(person: Person) -> User:
    """Return the account to sign in, with the roles that the rules give it now. Raises SignOnError."""
    rules = [rule for rule in settings.SIGN_ON.rules if person.fits(rule)]
    is_administrator, roles = any(rule.role == ADMINISTRATOR for rule in rules), _roles(rules)
    acting = audit.actor.set("single sign-on")
    try:
        # Users belong to no project, so all sign-ins share one lock.
        with write_transaction(0, "sign-on"):
            identity = Identity.objects.filter(issuer=person.issuer, subject=person.subject).first()
            is_first = identity is None
            identity = identity or _new_identity(person, is_welcome=is_administrator or bool(roles))
            user = identity.user
            if not user.is_active:
                raise SignOnError("Your account is deactivated. An administrator can activate it under Users.")
            identities = Identity.objects.filter(user=user)
            was_by_hand = user.is_superuser and not identities.filter(made_administrator=True).exists()
            user.is_superuser, user.email = is_administrator or was_by_hand, person.email or user.email
            save_user(user)
            identities.update(made_administrator=is_administrator and not was_by_hand)
            identities.filter(pk=identity.pk).update(unverified_names="\n".join(person.unverified_names))
            provide_roles(user, roles)
            if is_first:
                record_for(user, f"Linked the user {user} to {_describe(person)}")
    finally:
        audit.actor.reset(acting)
    return user


def _describe(person: Person) -> str:
    known = [f"verified as {person.email}"] if person.email else []
    known += [f"unverified as {', '.join(person.unverified_names)}"] if person.unverified_names else []
    return ", ".join([f"the subject {person.subject} at {person.issuer}", *known])


def _roles(rules: list[AccessRule]) -> dict[int, Role]:
    """The highest role that these rules give in each project, by the project's id."""
    return {
        pk: max(given)
        for pk, slug in Project.objects.filter(is_deleted=False).values_list("pk", "slug")
        if (given := [Role[rule.role.upper()] for rule in rules if rule.project in (slug, EVERY_PROJECT)])
    }


def _new_identity(person: Person, *, is_welcome: bool) -> Identity:
    """An account with the same verified address is the person's, unless someone else at this provider has it."""
    namesakes, claimed = users_with_email(person.email), Identity.objects.filter(issuer=person.issuer)
    unclaimed = [one for one in namesakes if not one.is_active or not claimed.filter(user=one).exists()]
    if len(unclaimed) > 1:
        raise SignOnError(f"Several accounts have the address {person.email}. An administrator can correct that.")
    if not unclaimed and not is_welcome:
        known = f"the address {person.email}" if person.email else "no verified e-mail address"
        raise SignOnError(
            f"The provider knows you, with {known} and {len(person.groups) or 'no'} "
            f"{'group' if len(person.groups) == 1 else 'groups'}, but you have no access to evalhub. "
            "Ask an owner of a project, or whoever runs the server."
        )
    user = unclaimed[0] if unclaimed else User.objects.create_user(_free_name(person), person.email)
    return Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)


def _free_name(person: Person) -> str:
    """Owners add members by name, so only a verified address may look like one."""
    wanted = User.normalize_username(person.email if person.email.isascii() else "")
    nickname = next(iter(person.unverified_names), person.email or f"user-{person.subject[:12]}")
    wanted = wanted or User.normalize_username(nickname).partition("@")[0]
    stem = re.sub(r"[^\w.@+-]+", "-", wanted)[:140].strip("-") or "user"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not User.objects.filter(username__iexact=name).exists())
