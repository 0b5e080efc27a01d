"""Keeps the program and the database's tables in step."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click
from django.core.management import call_command
from django.core.management.commands.migrate import Command
from django.db import DEFAULT_DB_ALIAS, NotSupportedError, OperationalError, connections
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from evalhub.db.failures import DISK_FULL, diagnose

_SECONDS_BETWEEN_REPORTS = 10
# A table that is measured while it is small would be taken for small while it grows.
_LARGE_TABLES = (
    "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname = ANY(%s) AND pg_table_is_visible(oid) "
    "AND pg_relation_size(oid) > 1000000"
)


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (NotSupportedError, OperationalError) as error:
        advice = " The disk is full: make room, and start again." if diagnose(error) is DISK_FULL else ""
        raise click.ClickException(f"Cannot use the database: {str(error).rstrip('.')}.{advice}") from None


def refuse_newer_database(alias: str = DEFAULT_DB_ALIAS) -> int:
    """Return by how many migrations the database is behind."""
    executor = MigrationExecutor(connections[alias])
    loader = executor.loader
    known = {
        *loader.disk_migrations,
        *(key for migration in loader.disk_migrations.values() for key in migration.replaces),
    }
    if unknown := sorted(set(loader.applied_migrations) - known):
        raise click.ClickException(
            f"This data was written by a newer evalhub: it has the migration {'.'.join(unknown[0])}, which this one "
            "does not know. Nothing was changed. Upgrade evalhub, or restore a backup from before the upgrade."
        )
    return len(executor.migration_plan(loader.graph.leaf_nodes()))


def migrate(alias: str = DEFAULT_DB_ALIAS) -> None:
    """An upgrade is one transaction, so one that is killed leaves the data as the earlier release had it."""
    connection: Any = connections[alias]
    with explaining_failures():
        command = _Migrate(refuse_newer_database(alias))
        run = partial(call_command, command, database=alias, verbosity=0, skip_checks=True)
        if not command.steps:
            # This still installs today's triggers and the planner's statistics.
            run()
            return
        if MigrationRecorder(connection).has_table():
            click.echo(
                "Upgrading the database, which takes up to a minute for each million observations. "
                "If this is stopped, the data stays as it was.",
                err=True,
            )
        with command.reporting(), connection.migrating():
            command.activity = "starting"
            run()
            if connection.vendor == "postgresql" and command.begun:
                measure_large_tables(alias)


class _Migrate(Command):
    """Django's command, which here says now and then what it is doing."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps, self.begun = steps, 0
        self.activity = "waiting for another process that is changing it"

    def migration_progress_callback(self, action: str, migration: Migration | None = None, fake: bool = False) -> None:
        if action == "apply_start":
            self.begun += 1
            self.activity = f"step {self.begun} of {self.steps}, {migration}"
        elif action == "apply_success" and self.begun == self.steps:
            self.activity = "checking and saving the result"

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """From a thread, since one statement can take long."""

        def report() -> None:
            while not ended.wait(_SECONDS_BETWEEN_REPORTS):
                seconds = time.monotonic() - started
                click.echo(f"Bringing the database up to date, {seconds:.0f} s so far: {self.activity}.", err=True)

        started, ended = time.monotonic(), threading.Event()
        (thread := threading.Thread(target=report)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


def measure_large_tables(alias: str = DEFAULT_DB_ALIAS) -> None:
    """PostgreSQL would plan without knowing the new rows for a while, and a new column until a tenth had changed."""
    with connections[alias].cursor() as cursor:
        cursor.execute(_LARGE_TABLES, [connections[alias].introspection.django_table_names()])
        for (table,) in cursor.fetchall():
            cursor.execute(f"ANALYZE {table}")
