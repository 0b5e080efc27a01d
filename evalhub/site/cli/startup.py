"""What the server and the worker both do first."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from evaluators.sandbox import SandboxUnavailableError
from evaluators.sandbox.packages import added_packages


@contextmanager
def _hiding(packages: list[str]) -> Iterator[None]:
    """Unfold and the REST framework load these if they are installed: 15 MB, for features not used here."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def set_up() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "evalhub.settings"
    # A thread that holds the database's write lock should not wait long for the interpreter after each statement.
    sys.setswitchinterval(0.001)
    try:
        unused = ["requests", "pygments"]
        if "sqlite" in settings.DATABASES["default"]["ENGINE"]:
            unused += ["psycopg", "psycopg2"]
        with _hiding(unused):
            django.setup()
        added_packages()
        # A chunk makes many objects and few cycles, and what is loaded by now stays.
        gc.freeze()
        gc.set_threshold(20_000)
    except (ImproperlyConfigured, SandboxUnavailableError) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"Cannot use the data folder: {error}. EVALHUB_DATA_DIR sets another.") from None
