"""`evalhub backup` and `evalhub restore`. A backup is a zip file of the SQLite database, the media and the secret key.

Both work on a copy of the database that has no name, so a command that is killed leaves none behind.
"""

import os
import shutil
import sqlite3
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import IO

import click
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import DatabaseError, connection, connections, transaction
from django.db.models import Model
from django.template.defaultfilters import pluralize

from evalhub.db.foreign_keys import checking_keys_in_one_pass
from evalhub.lib.drafts import publishing, scratch_file
from evalhub.lib.secrets import reseal
from evalhub.media import storage
from evalhub.media.errors import MissingMediaError, StorageError
from evalhub.media.models import Media
from evalhub.projects.models import Project
from evalhub.traces.summaries.models import SUMMARIES
from scoring.analytics.models import Rollup, StaleSlot
from scoring.experiments.models import RunChange, Snapshot

from .schema import explaining_failures, measure_large_tables, migrate

_DATABASE, _KEY, _SOURCE = "evalhub.sqlite3", "secret-key", "backup"
# One member for all files, since a zip's list of members is held in memory.
_MEDIA = "media.tar"
# A journal would be a second file, named after the first. A copy that fails is thrown away, and needs none.
_WITHOUT_JOURNAL = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
_SPOOLED_IN_MEMORY = 8 * 2**20


def backup(path: Path) -> None:
    if connection.vendor != "sqlite":
        raise click.ClickException(
            "On PostgreSQL, back up with pg_dump, and keep EVALHUB_SECRET_KEY and a copy of the media with the dump."
        )
    with explaining_failures():
        tables = connection.introspection.table_names()
    if not tables:
        raise click.ClickException(f"{settings.DATA_DIR} holds no data. EVALHUB_DATA_DIR names the data folder.")
    if path.exists():
        raise click.ClickException(f"{path} exists already. Choose another name.")
    try:
        _write(path, with_media=Media._meta.db_table in tables and not settings.MEDIA_BUCKET)
    except (OSError, sqlite3.Error, StorageError) as error:
        raise click.ClickException(f"The backup failed: {error}") from None
    click.echo(f"Wrote {path}. It holds your data and the key to your providers' keys, so keep it private.")
    if settings.MEDIA_BUCKET:
        click.echo(f"The media stay in the bucket {settings.MEDIA_BUCKET}, and are not in the backup.")


def _write(path: Path, *, with_media: bool) -> None:
    # The connection that writes the copy would go on to look for its log, so another one reads it.
    scratch = scratch_file(path.parent, lambda name: (_connect(name), _connect(name)))
    with scratch as (file, (writer, copy)), closing(copy), publishing(path) as draft:
        with closing(writer):
            # One read transaction, so it is consistent, and writers go on meanwhile.
            connection.connection.backup(writer)
        _leave_wal_mode(file)
        if copy.execute("PRAGMA freelist_count").fetchone()[0]:
            _rewrite(copy, path.parent)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_KEY, settings.SECRET_KEY)
            if with_media:
                _add_media(archive, copy)
            with archive.open(_DATABASE, "w", force_zip64=True) as member:
                shutil.copyfileobj(file, member)


def _connect(name: str) -> sqlite3.Connection:
    copy = sqlite3.connect(name, isolation_level=None)
    copy.executescript(_WITHOUT_JOURNAL)
    return copy


def _leave_wal_mode(file: IO[bytes]) -> None:
    """SQLite's file format has the mode in bytes 18 and 19. No statement can change it without opening the log."""
    file.flush()
    os.pwrite(file.fileno(), b"\x01\x01", 18)


def _rewrite(copy: sqlite3.Connection, folder: Path) -> None:
    """Drop the free pages. SQLite's temporary file has no name either, and goes where there is known to be room."""
    quoted = str(folder).replace("'", "''")
    copy.executescript(f"PRAGMA temp_store_directory = '{quoted}'; PRAGMA auto_vacuum = INCREMENTAL; VACUUM")


def _add_media(archive: zipfile.ZipFile, copy: sqlite3.Connection) -> None:
    """Add the files that the copy refers to. They are compressed already."""
    stored = copy.execute(f"SELECT project_id, public_id FROM {Media._meta.db_table} WHERE uploaded_at IS NOT NULL")
    missing = 0
    with (
        archive.open(zipfile.ZipInfo(_MEDIA), "w", force_zip64=True) as member,
        tarfile.open(None, "w|", member) as tar,
    ):
        for project_id, media_id in stored:
            try:
                with storage.open_file(project_id, media_id) as file:
                    entry = tarfile.TarInfo(storage.name_of(project_id, media_id))
                    entry.size = file.size
                    tar.addfile(entry, file)
            except MissingMediaError:
                missing += 1
            tar.members.clear()  # type: ignore[attr-defined]
    if missing:
        click.echo(f"Left out {missing} media file{pluralize(missing)} that the data folder no longer has.", err=True)


def restore(path: Path) -> None:
    """Into the configured database, SQLite or PostgreSQL, which must be empty. Secrets get this server's key."""
    with explaining_failures():
        has_tables = Project._meta.db_table in connection.introspection.table_names()
        if has_tables and (Project.objects.exists() or User.objects.exists()):
            raise click.ClickException(
                "The database holds data already. Restore into an empty data folder or database."
            )
    try:
        with zipfile.ZipFile(path) as archive, scratch_file(settings.DATA_DIR, _open_source) as (file, source):
            old_key = archive.read(_KEY).decode()
            with archive.open(_DATABASE) as member:
                shutil.copyfileobj(member, file)
            _leave_wal_mode(file)
            migrate(_SOURCE)
            _reseal(old_key)
            if connection.vendor == "sqlite" and not source.execute("PRAGMA auto_vacuum").fetchone()[0]:
                _rewrite(source, settings.DATA_DIR)
            # The database comes last, so that until all is there the command can simply be run again.
            _put_media(archive)
            if connection.vendor == "sqlite":
                _put_database(file)
            else:
                _copy_tables(source)
    except (zipfile.BadZipFile, zlib.error, tarfile.TarError, KeyError, EOFError) as error:
        raise click.ClickException(f"Cannot read {path} as a backup of evalhub: {error}") from None
    except (OSError, sqlite3.Error, DatabaseError) as error:
        raise click.ClickException(f"The restore failed, and can be run again: {error}") from None
    count = Project.objects.count()
    click.echo(f"Restored {count} project{pluralize(count)}. Start the server with `evalhub serve`.")


def _open_source(name: str) -> sqlite3.Connection:
    options = {"init_command": _WITHOUT_JOURNAL, "timeout": 1}
    source = {"ENGINE": "evalhub.db.backends.sqlite3", "NAME": name, "OPTIONS": options}
    connections.settings[_SOURCE] = connections.settings["default"] | source
    connections[_SOURCE].ensure_connection()
    return connections[_SOURCE].connection


def _reseal(old_key: str) -> None:
    """Whatever is sealed stands in a field named `secrets`."""
    for model in apps.get_models():
        if any(field.name == "secrets" for field in model._meta.concrete_fields):
            rows = model._base_manager.using(_SOURCE)
            for pk, token in list(rows.exclude(secrets="").values_list("pk", "secrets")):
                rows.filter(pk=pk).update(secrets=reseal(token, old_key))


def _put_media(archive: zipfile.ZipFile) -> None:
    if _MEDIA not in archive.namelist():
        return
    with archive.open(_MEDIA) as member, tarfile.open(None, "r|", member) as tar:
        while entry := tar.next():
            if content := tar.extractfile(entry):
                # A storage may rewind what it is given, which a stream cannot do.
                with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY, dir=str(settings.DATA_DIR)) as file:
                    shutil.copyfileobj(content, file)
                    default_storage.save(entry.name, File(file))
            tar.members.clear()  # type: ignore[attr-defined]


def _put_database(file: IO[bytes]) -> None:
    """The new file takes the empty one's place. Written through SQLite, it would first fill a log of its own size."""
    path = Path(connection.settings_dict["NAME"])
    with publishing(path) as draft:
        file.seek(0)
        shutil.copyfileobj(file, draft)
        connection.close()
        if Path(f"{path}-wal").exists():
            raise click.ClickException("A server or a worker is using this data folder. Stop it, and restore again.")
        path.unlink()


def _copy_tables(source: sqlite3.Connection) -> None:
    migrate()
    models = [one for one in apps.get_models(include_auto_created=True) if one._meta.managed and not one._meta.proxy]
    tables = [model._meta.db_table for model in models]
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), tables):
            cursor.execute(statement)
        # Triggers mark the rows that are copied. A worker then makes anew what is derived from them.
        derived = (Rollup, StaleSlot, Snapshot, RunChange, *SUMMARIES, *apps.get_app_config("search").get_models())
        with checking_keys_in_one_pass(connection, *tables):
            for model in (one for one in models if one not in derived):
                _copy_rows(model, source)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    measure_large_tables()


def _copy_rows(model: type[Model], source: sqlite3.Connection) -> None:
    """PostgreSQL reads each value as SQLite spells it. The plus keeps Python from making a time or a bool of it."""
    table, columns = f'"{model._meta.db_table}"', [f'"{field.column}"' for field in model._meta.concrete_fields]
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy,
    ):
        for row in source.execute(f"SELECT +{', +'.join(columns)} FROM {table} NOT INDEXED"):
            copy.write_row(row)
