from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.utils.crypto import constant_time_compare
from rest_framework.authentication import BasicAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from evalhub.db import Given, Prepared
from evalhub.lib.text import clean

from .models import ApiKey, Project

_KEY_FIELDS = [field.attname for field in ApiKey._meta.concrete_fields]
_PROJECT_FIELDS = [field.attname for field in Project._meta.concrete_fields]
# Every request reads its key anew, so one that was revoked is refused at once.
_keys = Prepared(
    lambda: ApiKey.objects.filter(public_key=Given("public_key")).values(
        *_KEY_FIELDS, *(f"project__{name}" for name in _PROJECT_FIELDS)
    )
)


def _find_key(public_key: str) -> ApiKey | None:
    for row in _keys(public_key=public_key):
        values = list(row.values())
        key = ApiKey.from_db(DEFAULT_DB_ALIAS, _KEY_FIELDS, values[: len(_KEY_FIELDS)])
        key.project = Project.from_db(DEFAULT_DB_ALIAS, _PROJECT_FIELDS, values[len(_KEY_FIELDS) :])
        return key
    return None


class KeyAuthentication(BasicAuthentication):
    def authenticate_credentials(self, userid: str, password: str, request: Any = None) -> Any:
        key = _find_key(clean(userid))
        if key is None or not constant_time_compare(key.secret_hash, ApiKey.hash(password)):
            raise AuthenticationFailed("Wrong keys. Send the public key as user and the secret key as password.")
        if key.revoked_at:
            raise AuthenticationFailed("This key was revoked. An owner of the project can create a new one.")
        return None, key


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
