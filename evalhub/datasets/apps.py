from importlib import import_module

from django.apps import AppConfig


class DatasetsConfig(AppConfig):
    name = "evalhub.datasets"

    def ready(self) -> None:
        # It listens for traces that are deleted.
        import_module("evalhub.datasets.sources")
