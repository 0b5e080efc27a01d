from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate


class SearchConfig(AppConfig):
    name = "evalhub.search"

    def ready(self) -> None:
        from evalhub.db.space import clearing
        from evalhub.traces.signals import deleting_traces

        from . import grams, indexing, tidying, triggers

        pre_migrate.connect(triggers.remove, sender=self)
        post_migrate.connect(triggers.install, sender=self)
        connection_created.connect(grams.define_function)
        clearing.connect(tidying.clear_deleted)
        deleting_traces.connect(indexing.withdraw)
