import re
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password

from evalhub.ui.forms import Form
from evalhub.ui.model_forms import ProjectModelForm

from .models import Role
from .services import users_with_email

_ROLES = "Viewers read. Editors also write evaluators and rules, and run them. Owners also manage members and keys."
_INVITING = (
    "Or the e-mail address of someone who will use single sign-on. That needs a provider that verifies addresses, "
    "which Microsoft Entra ID does not."
)


class NameForm(Form):
    name = forms.CharField(max_length=100)


class SettingsForm(ProjectModelForm):
    retention_days = forms.IntegerField(
        label="Days to keep traces",
        min_value=1,
        max_value=36_500,
        required=False,
        help_text="Empty keeps everything. A trace that a dataset, an experiment or a review refers to is always kept.",
    )


class RoleForm(ProjectModelForm):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=int, initial=Role.EDITOR, help_text=_ROLES)


class NewMemberForm(RoleForm):
    username = forms.CharField(label="User name", max_length=150, validators=[User.username_validator])
    password = forms.CharField(
        label="Password, for a new user",
        required=False,
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if settings.SIGN_ON.issuer:
            self.fields["username"].help_text = _INVITING
        if not settings.SIGN_ON.allows_passwords:
            del self.fields["password"]

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        name = data["username"]
        data.setdefault("password", "")
        is_invited = bool(settings.SIGN_ON.issuer and not data["password"] and re.fullmatch(r"[^@]+@[^@]+", name))
        namesakes = users_with_email(name) if is_invited else []
        # An address that was given to someone else belongs to the newest of its accounts.
        user = namesakes[-1] if namesakes else User.objects.filter(username__iexact=name).first()
        if not user and is_invited:
            # The account becomes theirs when the provider has verified this address.
            user = User(username=User.normalize_username(name), email=name)
            user.set_unusable_password()
        elif not user and not settings.SIGN_ON.allows_passwords:
            self.add_error("username", f"There is no user “{name}”. Give their e-mail address to invite them.")
        elif not user and not data["password"]:
            self.add_error("password", f"There is no user “{name}”. Give a password to create one.")
        elif user and data["password"]:
            self.add_error("password", f"“{user}” exists already and keeps their password. Leave this empty.")
        elif not user:
            # Hashing is slow, so it is done before the write transaction.
            user = User(username=User.normalize_username(name))
            user.set_password(data["password"])
        return data | {"user": user}
