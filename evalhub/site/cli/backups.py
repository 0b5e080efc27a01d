"""`evalhub backup` and `evalhub restore`. A backup is a zip file of the SQLite database and the secret key."""

import os
import tempfile
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import click
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import DatabaseError, connection, connections, transaction

from evalhub.db import insert_rows
from evalhub.lib.secrets import reseal
from evalhub.projects.models import Project
from scoring.analytics.models import Rollup, StaleSlot

from .schema import migrate

_DATABASE, _KEY, _SOURCE = "evalhub.sqlite3", "secret-key", "backup"
_ROWS_PER_STEP = 500


def backup(path: Path) -> None:
    if connection.vendor != "sqlite":
        raise click.ClickException("On PostgreSQL, back up with pg_dump, and keep EVALHUB_SECRET_KEY with the dump.")
    if not connection.introspection.table_names():
        raise click.ClickException(f"{settings.DATA_DIR} holds no data. EVALHUB_DATA_DIR names the data folder.")
    if path.exists():
        raise click.ClickException(f"{path} exists already. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, connection.cursor() as cursor:
            # One read transaction, so it is consistent, and writers go on meanwhile.
            cursor.execute("VACUUM INTO %s", [str(copy := Path(folder) / _DATABASE)])
            (draft := Path(folder) / "draft").touch(mode=0o600)
            with draft.open("wb") as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.write(copy, _DATABASE)
                    archive.writestr(_KEY, settings.SECRET_KEY)
                os.fsync(file.fileno())
            draft.rename(path)
    except (OSError, DatabaseError) as error:
        raise click.ClickException(f"The backup failed: {error}") from None
    click.echo(f"Wrote {path}. It holds your data and the key to your providers' keys, so keep it private.")


def restore(path: Path) -> None:
    """Into the configured database, SQLite or PostgreSQL, which must be empty. Secrets get this server's key."""
    if Project._meta.db_table in connection.introspection.table_names() and (
        Project.objects.exists() or User.objects.exists()
    ):
        raise click.ClickException("The database holds data already. Restore into an empty data folder or database.")
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                old_key, copy = archive.read(_KEY).decode(), archive.extract(_DATABASE, folder)
        except (zipfile.BadZipFile, KeyError, OSError, EOFError) as error:
            raise click.ClickException(f"Cannot read {path} as a backup of evalhub: {error}") from None
        source = {"ENGINE": "django.db.backends.sqlite3", "NAME": copy, "OPTIONS": {}}
        connections.settings[_SOURCE] = connections.settings["default"] | source
        migrate(_SOURCE)
        _reseal(old_key)
        if connection.vendor == "sqlite":
            connection.ensure_connection()
            connections[_SOURCE].connection.backup(connection.connection)
        else:
            _copy_tables()
        connections[_SOURCE].close()
    click.echo(f"Restored {Project.objects.count()} projects. Start the server with `evalhub serve`.")


def _reseal(old_key: str) -> None:
    """Whatever is sealed stands in a field named `secrets`."""
    for model in apps.get_models():
        if any(field.name == "secrets" for field in model._meta.concrete_fields):
            rows: Any = model._base_manager.using(_SOURCE)
            for pk, token in list(rows.exclude(secrets="").values_list("pk", "secrets")):
                rows.filter(pk=pk).update(secrets=reseal(token, old_key))


def _copy_tables() -> None:
    migrate()
    models = apps.get_models(include_auto_created=True)
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        # Triggers mark each score that is copied, and a worker then makes the roll-ups anew.
        for model in (one for one in models if one not in (Rollup, StaleSlot)):
            rows = model._base_manager.using(_SOURCE).order_by("pk").values().iterator(_ROWS_PER_STEP)
            while part := list(islice(rows, _ROWS_PER_STEP)):
                insert_rows(model, part)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        cursor.execute("ANALYZE")
