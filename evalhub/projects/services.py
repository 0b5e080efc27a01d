import itertools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.text import slugify

from evalhub.work.wakeups import Work, wake

from . import audit
from .models import ApiKey, Membership, Project, Role


@dataclass(frozen=True)
class IssuedKey:
    """The only place where a secret key ever is in full."""

    key: ApiKey
    secret: str


@transaction.atomic
def create_project(name: str, owner: User | None, *, is_demo: bool = False) -> Project:
    stem = slugify(name)[:40].strip("-_") or "project"
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    slug = next(slug for slug in candidates if not Project.objects.filter(slug=slug).exists())
    project = Project.objects.create(name=name, slug=slug, is_demo=is_demo)
    if owner:
        Membership.objects.create(project=project, user=owner, role=Role.OWNER)
    return project


@transaction.atomic
def issue_key(project: Project, name: str, scope: str, *, public_key: str = "", secret: str = "") -> IssuedKey:
    secret = secret or f"sk-lf-{secrets.token_hex(20)}"
    public_key = public_key or f"pk-lf-{secrets.token_hex(12)}"
    key = project.keys.create(name=name, scope=scope, public_key=public_key, secret_hash=ApiKey.hash(secret))
    audit.record(project.pk, f"Created the key “{name}” ({public_key}), scope {scope}")
    return IssuedKey(key, secret)


@transaction.atomic
def revoke_key(key: ApiKey) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(key.project_id, f"Revoked the key “{key}” ({key.public_key})")


@transaction.atomic
def set_role(project: Project, user: User, role: Role | None) -> None:
    """Give a user a role in the project, or with None take them out of it."""
    owners = list(project.memberships.select_for_update().filter(role=Role.OWNER).values_list("user_id", flat=True))
    if owners == [user.pk] and role != Role.OWNER:
        raise ValidationError(f"{user} is the only owner. Make someone else an owner first.")
    provided = project.memberships.select_for_update().filter(user=user).values_list("provided_role", flat=True).first()
    if role and provided and role < provided:
        raise ValidationError(f"Single sign-on makes {user} {Role(provided).label.lower()}. Change their groups there.")
    if role:
        project.memberships.update_or_create(user=user, defaults={"role": role, "own_role": role if provided else None})
    else:
        project.memberships.filter(user=user).delete()
    _record_role(project.pk, user, role)


@transaction.atomic
def provide_roles(user: User, roles: Mapping[int, Role]) -> None:
    """Replace the roles that single sign-on provides, which are given by project id. What an owner gave stays."""
    present = {one.project_id: one for one in Membership.objects.select_for_update().filter(user=user)}
    for project_id in sorted(present.keys() | roles.keys()):
        before, provided = present.get(project_id), roles.get(project_id)
        if before and before.provided_role == provided:
            continue
        by_hand = before.role_by_hand if before else None
        if role := max(provided or 0, by_hand or 0):
            values = {"role": role, "provided_role": provided, "own_role": by_hand if provided else None}
            Membership.objects.update_or_create(project_id=project_id, user=user, defaults=values)
        else:
            present[project_id].delete()
        if not before or before.role != role:
            _record_role(project_id, user, role)


def _record_role(project_id: int, user: User, role: int | None) -> None:
    audit.record(project_id, f"Made {user} {Role(role).label.lower()}" if role else f"Removed the member {user}")


def users_with_email(address: str) -> list[User]:
    """Only the case of ASCII letters is ignored, which is the same on both databases."""
    found = User.objects.filter(email__iexact=address).exclude(email="").order_by("pk")
    return [user for user in found if user.email.encode().lower() == address.encode().lower()]


def users_who_claim(address: str) -> list[User]:
    """Those who came through single sign-on with this address, without the provider having verified it."""
    field = "identities__unverified_names"
    found = User.objects.filter(**{f"{field}__icontains": address}).values_list("pk", field)
    ids = [pk for pk, names in found if address.encode().lower() in names.encode().lower().split(b"\n")]
    return list(User.objects.filter(pk__in=ids).order_by("pk"))


@transaction.atomic
def set_retention(project: Project, days: int | None) -> None:
    Project.objects.filter(pk=project.pk).update(retention_days=days, tidy_at=timezone.now())
    audit.record(project.pk, f"Set the retention to {days} days" if days else "Switched retention off")
    wake(Work.UPKEEP)


@transaction.atomic
def delete_project(project: Project) -> None:
    """It is closed at once. A worker deletes its data."""
    if not Project.objects.filter(is_deleted=False).exclude(pk=project.pk).exists():
        raise ValidationError("This is the only project. Create another one first.")
    Project.objects.filter(pk=project.pk).update(is_deleted=True, tidy_at=timezone.now())
    project.keys.all().delete()
    wake(Work.UPKEEP)
