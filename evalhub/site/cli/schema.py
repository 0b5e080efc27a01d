"""Keeps the program and the database's tables in step."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import click
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, NotSupportedError, OperationalError, connections
from django.db.migrations.executor import MigrationExecutor

from evalhub.db.failures import DISK_FULL, diagnose


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (NotSupportedError, OperationalError) as error:
        advice = " The disk is full: make room, and start again." if diagnose(error) is DISK_FULL else ""
        raise click.ClickException(f"Cannot use the database: {str(error).rstrip('.')}.{advice}") from None


def refuse_newer_database(alias: str = DEFAULT_DB_ALIAS) -> bool:
    """Returns whether the database is behind."""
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
    return bool(executor.migration_plan(loader.graph.leaf_nodes()))


def migrate(alias: str = DEFAULT_DB_ALIAS) -> None:
    """An upgrade is one transaction, so one that is killed leaves the data as the earlier release had it."""
    connection: Any = connections[alias]
    with explaining_failures(), connection.migrating() if refuse_newer_database(alias) else nullcontext():
        # With nothing to apply, this still installs today's triggers and the planner's statistics.
        call_command("migrate", database=alias, verbosity=0, skip_checks=True)
