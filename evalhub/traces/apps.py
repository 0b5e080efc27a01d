from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from evalhub.db import sqlite_lock
from evalhub.db.migration_state import rebuild_only_dependents
from evalhub.db.planner import describe_tables


class TracesConfig(AppConfig):
    name = "evalhub.traces"

    def ready(self) -> None:
        from .summaries import triggers

        pre_migrate.connect(triggers.remove, sender=self)
        post_migrate.connect(triggers.install, sender=self)
        pre_migrate.connect(rebuild_only_dependents, sender=self)
        post_migrate.connect(describe_tables, sender=self)
        connection_created.connect(sqlite_lock.install)
