from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate

from . import triggers


class ExperimentsConfig(AppConfig):
    name = "scoring.experiments"

    def ready(self) -> None:
        pre_migrate.connect(triggers.remove, sender=self)
        post_migrate.connect(triggers.install, sender=self)
