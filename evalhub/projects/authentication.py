from collections.abc import Iterator
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.utils.crypto import constant_time_compare
from rest_framework.authentication import BaseAuthentication, BasicAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from evalhub.db import Given, Prepared
from evalhub.lib.text import clean

from .models import ApiKey, Project

_KEY_FIELDS = [field.attname for field in ApiKey._meta.concrete_fields]
_PROJECT_FIELDS = [field.attname for field in Project._meta.concrete_fields]


def _keys_by(field: str) -> Prepared:
    """Every request reads its key anew, so one that was revoked is refused at once."""
    return Prepared(
        lambda: ApiKey.objects.filter(**{field: Given("value")}).values(
            *_KEY_FIELDS, *(f"project__{name}" for name in _PROJECT_FIELDS)
        )
    )


_by_public_key, _by_secret_hash = _keys_by("public_key"), _keys_by("secret_hash")


def _find_keys(query: Prepared, value: str) -> Iterator[ApiKey]:
    for row in query(value=value):
        values = list(row.values())
        key = ApiKey.from_db(DEFAULT_DB_ALIAS, _KEY_FIELDS, values[: len(_KEY_FIELDS)])
        key.project = Project.from_db(DEFAULT_DB_ALIAS, _PROJECT_FIELDS, values[len(_KEY_FIELDS) :])
        yield key


def _admitted(key: ApiKey) -> tuple[None, ApiKey]:
    if key.revoked_at:
        raise AuthenticationFailed("This key was revoked. An owner of the project can create a new one.")
    return None, key


class KeyAuthentication(BasicAuthentication):
    def authenticate_credentials(self, userid: str, password: str, request: Any = None) -> Any:
        key = next(_find_keys(_by_public_key, clean(userid)), None)
        if key is None or not constant_time_compare(key.secret_hash, ApiKey.hash(password)):
            raise AuthenticationFailed("Wrong keys. Send the public key as user and the secret key as password.")
        return _admitted(key)


class SecretKeyAuthentication(BaseAuthentication):
    """The secret key alone, in the header in which LangSmith's SDKs send theirs."""

    def authenticate(self, request: Request) -> Any:
        keys = list(_find_keys(_by_secret_hash, ApiKey.hash(clean(request.headers.get("X-API-Key", "")))))
        if not keys:
            raise AuthenticationFailed("Wrong key. Set LANGSMITH_API_KEY, or the header X-API-Key, to a secret key.")
        valid = [key for key in keys if not key.revoked_at]
        # Only a secret that a person chose, for an unattended first start, can be that of several keys.
        if len({(key.project_id, key.scope) for key in valid}) > 1:
            raise AuthenticationFailed("Several keys have this secret. Create a key of its own for LangSmith's SDK.")
        return _admitted((valid or keys)[0])

    def authenticate_header(self, request: Request) -> str:
        return "X-API-Key"


class KeyScope(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        key = request.auth
        if not isinstance(key, ApiKey):
            return False
        if key.scope == ApiKey.Scope.FULL or view.is_ingestion:
            return True
        is_for_applications = view.action in view.application_actions
        if key.scope == ApiKey.Scope.APPLICATION:
            allowed = "send traces and scores, run checks and fetch prompts"
        else:
            allowed = "send traces and scores"
        needed = "application or everything" if is_for_applications else "everything"
        self.message = f"This key may only {allowed}. Use a key whose scope is {needed}."
        return is_for_applications and key.scope == ApiKey.Scope.APPLICATION
