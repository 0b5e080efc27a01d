from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from evalhub.db.planner import switch_off_jit


class AnalyticsConfig(AppConfig):
    name = "scoring.analytics"

    def ready(self) -> None:
        from .rollups import triggers

        connection_created.connect(switch_off_jit)
        pre_migrate.connect(triggers.remove, sender=self)
        post_migrate.connect(triggers.install, sender=self)
