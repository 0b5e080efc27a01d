"""Brings the database up to date, and fills an empty one."""

import os
import secrets

import click
from axes.utils import reset
from django.conf import settings
from django.contrib.auth.models import User

from evalhub.db import write_transaction
from evalhub.projects.models import ApiKey, Project
from evalhub.projects.services import create_project, issue_key
from evalhub.projects.sessions import end_sessions_of_closed_ways
from evalhub.projects.users import record_for
from evalhub.sign_on.config import ADMINISTRATOR, EVERY_PROJECT

from .schema import migrate


def prepare(url: str, *, with_demo: bool) -> bool:
    """Return whether the Demo was added."""
    migrate()
    end_sessions_of_closed_ways()
    # Of several servers that start together, one does this.
    with write_transaction(0, "first start"):
        welcome = "" if Project.objects.exists() else _set_up_access(url)
    if welcome:
        click.echo(welcome)
    named = {rule.project for rule in settings.SIGN_ON.rules} - {"", EVERY_PROJECT, *(["demo"] if with_demo else [])}
    for slug in sorted(named - set(Project.objects.filter(is_deleted=False).values_list("slug", flat=True))):
        click.echo(f"EVALHUB_OIDC_ACCESS names the project “{slug}”, but there is no /project/{slug}/ yet.", err=True)
    if with_demo and not Project.objects.filter(is_demo=True).exists():
        from ..demo import add_demo

        add_demo()
        return True
    return False


def _set_up_access(url: str) -> str:
    """Create the administrator and the first project, and say how to get in. Given secrets are not repeated."""
    given = {
        name: os.environ.get(f"EVALHUB_INIT_{name}", "") for name in ("USER", "PASSWORD", "PUBLIC_KEY", "SECRET_KEY")
    }
    if bool(given["PUBLIC_KEY"]) != bool(given["SECRET_KEY"]):
        raise click.ClickException("Set both EVALHUB_INIT_PUBLIC_KEY and EVALHUB_INIT_SECRET_KEY, or neither.")
    admin, password = User.objects.filter(is_superuser=True).first(), "(the one that you chose)"
    allows_passwords = settings.SIGN_ON.allows_passwords
    if admin is None:
        if not allows_passwords and all(rule.role != ADMINISTRATOR for rule in settings.SIGN_ON.rules):
            raise click.ClickException(
                "With EVALHUB_PASSWORDS=off there would be no administrator. "
                "Add a rule such as email:you@example.com=administrator to EVALHUB_OIDC_ACCESS."
            )
        password = given["PASSWORD"] or secrets.token_hex(10)
        admin = User.objects.create_superuser(given["USER"] or "admin", password=password if allows_passwords else None)
    password = "(as in EVALHUB_INIT_PASSWORD)" if given["PASSWORD"] else password
    project = create_project("Default", admin)
    issued = issue_key(
        project, "First key", ApiKey.Scope.FULL, public_key=given["PUBLIC_KEY"], secret=given["SECRET_KEY"]
    )
    return f"""
Welcome to evalhub. Keep the following: it is shown only this once.

  Sign in at  {url}
  User        {admin.get_username()}
  Password    {password if allows_passwords else "(none: passwords are off, so use single sign-on)"}

For your application, to send traces to the project “{project}”:

  export LANGFUSE_BASE_URL={url}
  export LANGFUSE_PUBLIC_KEY={issued.key.public_key}
  export LANGFUSE_SECRET_KEY={"$EVALHUB_INIT_SECRET_KEY" if given["SECRET_KEY"] else issued.secret}

The data folder is {settings.DATA_DIR}.
"""


def reset_password(username: str) -> str:
    if not settings.SIGN_ON.allows_passwords:
        raise click.ClickException("Passwords are off. Set EVALHUB_PASSWORDS=on, for this command and for the server.")
    migrate()
    if (user := User.objects.filter(username=username).first()) is None:
        administrators = ", ".join(User.objects.filter(is_superuser=True).values_list("username", flat=True))
        raise click.ClickException(
            f"There is no user “{username}”. The administrators are: {administrators or 'none'}."
        )
    user.set_password(password := secrets.token_hex(10))
    user.save(update_fields=["password"])
    record_for(user, f"Reset the password of {user} with evalhub reset-password")
    reset(username=username)
    return password
