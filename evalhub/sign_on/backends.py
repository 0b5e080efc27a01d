"""What Django's authentication is told about the two ways of signing in."""

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.core.exceptions import ValidationError

PASSWORDS_ARE_OFF = "Passwords are switched off on this server. Everyone uses single sign-on."


class ProviderBackend(ModelBackend):
    """Keeps the sessions of active users who came through the provider. It accepts no password."""

    def authenticate(self, *args: object, **credentials: object) -> None:
        return None


class PasswordsAllowedValidator:
    """Every form and command that sets a password asks the validators, so this one closes them all."""

    def validate(self, password: str, user: object = None) -> None:
        if not settings.SIGN_ON.allows_passwords:
            raise ValidationError(PASSWORDS_ARE_OFF)

    def get_help_text(self) -> str:
        return "Your password is for evalhub alone." if settings.SIGN_ON.allows_passwords else PASSWORDS_ARE_OFF
